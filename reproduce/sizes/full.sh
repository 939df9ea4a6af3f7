# The papers' grids, on every row of the data. For large machines.

TRAINING_IMAGES=3000 # for bounds, and for fitting a head
DECODING=(--max-length 128)
RATES=1e-7,3.2e-7,1e-6,3.2e-6,1e-5,3.2e-5,1e-4,3.2e-4,1e-3
MA_3=(--margin 1)
MA_3_SPARED=(--margin 1)
MA_3_NO_OVERFLOW=(--trials 12)
MA_5B=(--trials 100)
MA_6=(--trials 100)
MA_7=()
MA_8A=(--rate "$RATES" --protect none,clamp,drop,range,repair --margin 1)
MA_8B=(--rate "$RATES" --protect none,clamp,drop,range,repair --trials 100)

# The model, the shape, and the part of the grid. The least of many sampled scores is too low, so these are exact.
SAPKAL_3=(
    "small row   --bits 23-29"
    "small value --bits 23-29"
    "large row   --bits 23-29"
    "large value --bits 23-29"
)
SAPKAL_SIZES=()
SAPKAL_BITS=()

HARM=()
HARM_RUNS=([minilm]=30000 [resnet]=30000 [swin]=30000 [smollm2]=30000 [vit]=30000)
