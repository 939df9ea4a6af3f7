# Enough rows to settle each claim, in about two hours on two cores, with the stand-ins.

TRAINING_IMAGES=3000 # for bounds, and for fitting a head
DECODING=(--beams 1 --max-length 48)
MA_3=(--sample 200)
MA_3_SPARED=(--sample 200 --sites attn.v --layers 1,6,10)
MA_3_NO_OVERFLOW=(--sample 200 --trials 2)
MA_5B=(--sample 200 --runs 200)
MA_6=(--sample 200 --time 5m)
MA_7=(--sample 400) # half for the search, and half for the check
MA_8A=(--sample 200 --rate 1e-6,1e-5,1e-4,1e-3 --protect none,clamp,drop)
MA_8B=(--sample 200 --time 11m --rate 1e-7,1e-6,3.2e-6,1e-5,1e-4,1e-3 --protect none,clamp,drop,range,repair)

# The model, the shape, the sets if not all four, and the part of the grid.
SAPKAL_3=(
    "small row   sts12                   --margin 2 --bits 23-29"
    "small row   twitter banking77 toxic --margin 2 --bits 23-29 --layers 0,3,5 --heads 0,4,8"
    "small value sts12                   --margin 2 --bits 23-29 --layers 0,3,5 --heads 0,4,8"
)
WORST_ROLES=([small-row-sts12]=6 [small-row-twitter]=2 [small-row-banking77]=1 [small-row-toxic]=1)
SAPKAL_SIZES=(--margin 2)
SAPKAL_BITS=(--margin 2)

HARM=(--sample 25 --calibrate-limit 25)
HARM_RUNS=([minilm]=3000 [resnet]=500 [swin]=500 [smollm2]=500 [vit]=300)
