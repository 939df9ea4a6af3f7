#!/bin/sh
# From a model to a board: run.sh MODEL FOLDER_OF_IMAGES [RUNS], after `make` and `make board TARGET=aarch64`.
# MODEL is any image classifier: a Hub name, a folder, or an ONNX file beside its image processor's settings.
# Pillow turns one image into raw pixels, as a camera would give them.
set -eu
model=$1 images=$2 runs=${3:-200}
out=build/shipped
mkdir -p $out

echo "1. Which flips hurt the model in int8, and does repair stop them?"
build/unflip scan "$model" --data "$images" --dtype int8 --runs "$runs" --protect none,repair

echo "2. One file holds the graph, the weights, the protection and a code over all of them."
build/unflip pack "$model" --dtype int8 --protect repair -o $out/model.unflip

echo "3. The static program runs it. On a board, copy the three files in $out and leave out qemu."
photo=$(find "$images" -type f \( -iname '*.jp*g' -o -iname '*.png' \) | sort | head -n 1)
python3 -c 'import sys; from PIL import Image, ImageOps
ImageOps.exif_transpose(Image.open(sys.argv[1])).convert("RGB").save(sys.argv[2])' "$photo" $out/photo.ppm
cp build/aarch64/classify $out
qemu-aarch64 $out/classify $out/model.unflip $out/photo.ppm
build/unflip classify $out/model.unflip "$photo" # the same answer on this machine

echo "4. Flips at random instants, in registers, by a tester that knows nothing of the guard."
build/unflip stress $out/model.unflip --data "$images" --runs "$runs" --into vectors,integers
