# Within an hour on two cores, with the stand-ins.

TRAINING_IMAGES=80 # for bounds, and for fitting a head
DECODING=(--beams 1 --max-length 48)
MA_3=(--sample 5)
MA_3_SPARED=(--sample 12)
MA_3_NO_OVERFLOW=(--sample 12 --trials 2)
MA_5B=(--sample 4 --trials 24)
MA_6=(--limit 8 --trials 24)
MA_7=(--sample 24 --calibrate-limit 40)
MA_8A=(--sample 24 --rate 1e-7,1e-6,1e-5,1e-4,1e-3 --protect none,clamp,drop)
MA_8B=(--limit 24 --trials 6 --rate 1e-7,1e-6,3.2e-6,1e-5,1e-4,1e-3 --protect none,clamp,drop,range,repair
    --calibrate-limit 500)

# The model, the shape, and the part of the grid.
SAPKAL_3=(
    "small row   --bits 23-29    --layers 0,3,5 --heads 0,4,8 --sample 400 --margin 2"
    "small value --bits 23-29    --layers 0,3,5 --heads 0     --sample 400 --margin 2"
    "large row   --bits 25,27,29 --layers 3,9   --heads 0     --sample 48"
)
WORST_ROLES=([small-row-sts12]=2)
SAPKAL_SIZES=(--sample 48 --layers 3 --heads 0,4,8)
SAPKAL_BITS=(--sample 200)

HARM_TYPES=f32,int8
HARM=(--sample 8 --calibrate-limit 8)
HARM_RUNS=([minilm]=1000 [resnet]=100 [swin]=100 [smollm2]=100 [vit]=50)
