# Neither paper has this: silent harm in five models, for each number type and protection. Read by run.sh.
needs[harm]="imagenet-sample sts12/test.jsonl sts12/train.jsonl arc-easy/test.jsonl"
HARM_TYPES=f32,bf16,f16,bf16-pure,f16-pure,int8,int4
declare -A HARM_RUNS=() # for each model: how many runs a cell gets

# Splits a file's lines in turn, so that bounds are never learned from the inputs that are struck.
split_lines() {
    awk -v struck="$1" -v calibration="$2" '{ print >(NR % 2 ? struck : calibration) }'
}

# scan_harm NAME MODEL OPTION... makes the size's number of runs for that name, with one flipped bit in each.
scan_harm() {
    unflip scan "${@:2}" --dtype "$HARM_TYPES" --target activations,weights --protect none,range,repair \
        --by none --runs "${HARM_RUNS[$1]}" "${HARM[@]}" -o "harm-$1.db"
}

harm() {
    local images=(--data images.txt --calibrate calibration-images.txt) target
    find -L data/imagenet-sample -iname '*.jpeg' | LC_ALL=C sort | split_lines images.txt calibration-images.txt
    split_lines questions.jsonl calibration-questions.jsonl <data/arc-easy/test.jsonl

    # The default tolerance differs between the types, which would make their rates incomparable.
    scan_harm minilm sentence-transformers/all-MiniLM-L6-v2 --data data/sts12/test.jsonl --columns sentence1 \
        --calibrate data/sts12/train.jsonl --tolerance 0.99
    scan_harm resnet microsoft/resnet-50 "${images[@]}"
    scan_harm swin microsoft/swin-tiny-patch4-window7-224 "${images[@]}"
    scan_harm smollm2 HuggingFaceTB/SmolLM2-135M-Instruct --task choice --data questions.jsonl \
        --calibrate calibration-questions.jsonl
    scan_harm vit google/vit-base-patch16-224 "${images[@]}"

    unflip report harm-*.db --table coverage -o figures/harm.csv
    unflip report harm-*.db --figure bars:dtype,protect --value silent_percent -o figures/harm.svg
}
