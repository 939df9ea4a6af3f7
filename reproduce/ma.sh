# Ma, Amarnath and Chatterjee, "Error Resilient Transformers", ETS 2023. Read by run.sh.
MA=(ma_8b ma_8a ma_3 ma_5b ma_6 ma_7 ma_7_no_overflow)
for experiment in ma_3 ma_5b ma_7 ma_7_no_overflow ma_8a; do
    needs[$experiment]="cifar10/test_batch.bin cifar10/data_batch_1.bin cifar10/batches.meta.txt"
done
for experiment in ma_6 ma_8b; do
    needs[$experiment]="kde4-en-fr/test.jsonl kde4-en-fr/train.jsonl"
done

# Sets VIT to the model and its task. As in the paper, a collapsed model still names a class.
use_vit() {
    local model sites record_bytes=3073
    model=$(choose vit aaraki/vit-base-patch16-224-in21k-finetuned-cifar10 google/vit-base-patch16-224)
    sites=$("$program" sites "$model")
    mkdir -p cifar10
    ln -sf ../data/cifar10/test_batch.bin ../data/cifar10/batches.meta.txt cifar10
    head -c $((TRAINING_IMAGES * record_bytes)) data/cifar10/data_batch_1.bin >cifar10/data_batch_1.bin
    if ! grep -Eq '^head .* 10 x ' <<<"$sites"; then
        [[ -d vit-cifar10 ]] || fit_head "$model"
        model=vit-cifar10
    fi
    VIT=("$model" --task images --data cifar10/test_batch.bin --non-finite argmax)
}

# Saves the model as vit-cifar10, with a head for those ten classes.
fit_head() {
    [[ -f cifar10/embeddings.npy ]] ||
        unflip embed "$1" cifar10/data_batch_1.bin --protect none -o cifar10/embeddings.npy
    "$python" "$here/fit_head.py" "$1" cifar10 vit-cifar10.partial
    mv vit-cifar10.partial vit-cifar10
}

# Sets TRANSLATOR to the model and its task.
use_translator() {
    local model sites
    model=$(choose translator Helsinki-NLP/opus-mt-en-fr google-t5/t5-small)
    sites=$("$program" sites "$model")
    TRANSLATOR=("$model" --task translation --data data/kde4-en-fr/test.jsonl --columns en,fr)
    TRANSLATOR+=(--non-finite argmax "${DECODING[@]}")
    if [[ $sites == t5,* ]]; then TRANSLATOR+=(--prefix 'translate English to French: '); fi
}

# build_no_overflow RATE compiles that fault model as no-overflow-RATE.so.
build_no_overflow() {
    cc -O2 -shared -fPIC -I"$here/../include" -DRATE="$1" "$here/no_overflow.c" -lm -o "no-overflow-$1.so"
}

# Figs. 3 and 5a: faults in the outputs of one fully connected layer at a time. At this rate the top bit of
# the exponent overflows most runs, where the paper sees little harm. Two more scans look for the cause: one
# spares that bit, and one makes its flips huge without overflow, in one random block for each image.
ma_3() {
    use_vit
    build_no_overflow 1e-3
    set -- "${VIT[@]}" --sites linear
    unflip scan "$@" --rate 1e-3 --by role,layer "${MA_3[@]}" -o ma-3.db
    unflip scan "$@" --rate 1e-3 --by role,layer --bits 0-29,31 "${MA_3_SPARED[@]}" -o ma-3-spared.db
    unflip scan "$@" --plugin no-overflow-1e-3.so --count 1 --by role "${MA_3_NO_OVERFLOW[@]}" \
        -o ma-3-no-overflow.db
    local part
    for part in '' -spared; do
        unflip report "ma-3$part.db" --figure heat:role,layer -o "figures/ma-3$part.svg"
    done
    for part in '' -no-overflow; do
        unflip report "ma-3$part.db" --figure bars:role --value drop_percent -o "figures/ma-5a$part.svg"
    done
}

# Fig. 5b: faults in the weights of one role at a time. The paper's text gives no rate here or for Fig. 6.
ma_5b() {
    use_vit
    unflip scan "${VIT[@]}" --sites linear --target weights --rate 3.2e-6 --by role "${MA_5B[@]}" -o ma-5b.db
    unflip report ma-5b.db --figure bars:role --value drop_percent -o figures/ma-5b.svg
}

# Fig. 6: the same, in the translator's encoder and decoder.
ma_6() {
    use_translator
    unflip scan "${TRANSLATOR[@]}" --sites linear --target weights --rate 1e-5 --by stack,role "${MA_6[@]}" \
        -o ma-6.db
    unflip report ma-6.db --figure bars:role,stack --value drop_percent -o figures/ma-6.svg
}

# place_drop NAME FAULT_OPTION... places range-guided drop greedily. A search that was stopped starts again.
place_drop() {
    use_vit
    [[ -f $1.json ]] || unflip harden "${VIT[@]}" --sites linear "${@:2}" --method drop \
        --calibrate cifar10/data_batch_1.bin "${MA_7[@]}" -o "$1.json"
    unflip report "$1.json" --figure placement -o "figures/$1.svg"
}

# Fig. 7, with the faults as the paper gives them, and without their overflow.
ma_7() {
    place_drop ma-7 --rate 1e-4
}

ma_7_no_overflow() {
    build_no_overflow 1e-4
    place_drop ma-7-no-overflow --plugin no-overflow-1e-4.so
}

# Fig. 8a: accuracy against the rate of faults in activations.
ma_8a() {
    use_vit
    unflip scan "${VIT[@]}" --sites linear --flips 1,8 --by none --calibrate cifar10/data_batch_1.bin \
        "${MA_8A[@]}" -o ma-8a.db
    unflip report ma-8a.db --figure curve:rate,protect,flips -o figures/ma-8a.svg
}

# Fig. 8b: BLEU against the rate of faults in weights.
ma_8b() {
    use_translator
    unflip scan "${TRANSLATOR[@]}" --sites linear --target weights --by none \
        --calibrate data/kde4-en-fr/train.jsonl "${MA_8B[@]}" -o ma-8b.db
    unflip report ma-8b.db --figure curve:rate,protect --whiskers none --small-plots never \
        --title "${TRANSLATOR[0]##*/} with bit flips in its weights" -o figures/ma-8b.svg
}
