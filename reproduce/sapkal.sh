# Sapkal and others, "On the Fault Sensitivity of Natural Language Embeddings Computation", ETS 2025.
# Read by run.sh. The paper's exponent bits 0 to 7 are bits 23 to 30 here.
SAPKAL=(sapkal_3 sapkal_worst sapkal_sizes sapkal_bits sapkal_table_4)
declare -A WORST_ROLES=() # how many roles of a grid have their worst cell run exactly
SAPKAL_SETS=(sts12 twitter banking77 toxic)
needs[sapkal_3]="sts12/test.jsonl twittersemeval2015/test.jsonl banking77/test.jsonl banking77/train.jsonl
    toxic-conversations/test.jsonl toxic-conversations/train.jsonl"
needs[sapkal_worst]=${needs[sapkal_3]}
needs[sapkal_sizes]=twittersemeval2015/test.jsonl
needs[sapkal_bits]=sts12/test.jsonl
needs[sapkal_table_4]=toxic-conversations/test.jsonl

embedder() {
    case $1 in
    small) choose small Alibaba-NLP/gte-base-en-v1.5 sentence-transformers/all-MiniLM-L6-v2 ;;
    large) choose large NovaSearch/stella_en_400M_v5 sentence-transformers/all-mpnet-base-v2 ;;
    esac
}

# use_set NAME sets SET to that data set and its task.
use_set() {
    case $1 in
    sts12) SET=(--task sts --data data/sts12/test.jsonl) ;;
    twitter) SET=(--task pairs --data data/twittersemeval2015/test.jsonl) ;;
    banking77) SET=(--task classification --data data/banking77/test.jsonl --shots 8) ;;
    toxic) SET=(--task classification --data data/toxic-conversations/test.jsonl --shots 16) ;;
    *) fail 2 "the size names the set $1, which is none of ${SAPKAL_SETS[*]}" ;;
    esac
}

# for_each_grid FUNCTION calls FUNCTION NAME MODEL OPTION... for each set of each line of SAPKAL_3.
# A line holds the model, the shape, the sets if not all four, and the options that choose its cells.
for_each_grid() {
    local action=$1 line model name sets set
    for line in "${SAPKAL_3[@]}"; do
        read -ra line <<<"$line"
        model=$(embedder "${line[0]}") name=sapkal-${line[0]}-${line[1]} sets=()
        set -- "${line[@]:2}"
        while [[ $# -gt 0 && $1 != -* ]]; do sets+=("$1") && shift; done
        for set in "${sets[@]:-${SAPKAL_SETS[@]}}"; do
            use_set "$set"
            "$action" "$name-$set" "$model" "${SET[@]}" --sites attention --shape "${line[1]}" \
                --by role,layer,head,bit "$@"
        done
    done
}

scan_grid() {
    unflip scan "${@:2}" -o "$1.db"
}

# Algorithm 1, for Figs. 3 and 4 and Tables II and III. The paper flips a bit "at a random token",
# which may be one value or the token's whole row in a head, so both shapes are run.
sapkal_3() {
    local shape
    for_each_grid scan_grid
    for shape in row value; do
        set -- sapkal-*-$shape-*.db
        [[ -f $1 ]] || continue
        unflip report "$@" --figure curve:bit,role,model --value least -o figures/sapkal-3-$shape.svg
        unflip report "$@" --figure bars:bit,model --where role=attn.v --whiskers range \
            -o figures/sapkal-4-$shape.svg
        unflip report "$@" --over layer,head -o figures/sapkal-means-$shape.csv
        [[ ! -f sapkal-small-$shape-toxic.db ]] ||
            unflip report sapkal-small-$shape-toxic.db --over layer,head -o figures/sapkal-table-3-$shape.csv
    done
    set -- sapkal-*-row-*.db
    [[ ! -f $1 ]] || unflip report "$@" --over role,layer,head,bit -o figures/sapkal-table-2.csv
}

# Runs a sampled grid's worst cell again on every row, in each of the roles that lose most.
scan_worst_cells() {
    local name=$1 exact=() cells role layer head bit
    while shift && (($#)); do
        if [[ $1 == --margin ]]; then shift; else exact+=("$1"); fi
    done
    cells=$("$program" report "$name.db" --table cells --json | jq -r --argjson roles "${WORST_ROLES[${name#sapkal-}]:-0}" '
        group_by(.role) | map(min_by(.score)) | sort_by(.score) | .[:$roles][] | [.role, .layer, .head, .bit] | @tsv')
    while read -r role layer head bit && [[ -n $role ]]; do
        unflip scan "${exact[@]}" --sites "$role" --layers "$layer" --heads "$head" --bits "$bit" \
            -o "worst-${name#sapkal-}-$role.db" </dev/null
    done <<<"$cells"
}

# The least of many sampled scores is too low, so Fig. 3's worst cells are run exactly.
sapkal_worst() {
    ((${#WORST_ROLES[@]})) || return 0
    for_each_grid scan_grid
    for_each_grid scan_worst_cells
    unflip report worst-*.db -o figures/sapkal-worst.csv
}

# Fig. 4's comparison of the two sizes, in every head of V. Heads differ too much for a few to stand for all.
sapkal_sizes() {
    local slot model
    use_set twitter
    for slot in small large; do
        model=$(embedder $slot)
        unflip scan "$model" "${SET[@]}" --sites attn.v --shape row --bits 27 --by layer,head \
            "${SAPKAL_SIZES[@]}" -o "sapkal-sizes-$slot.db"
    done
    unflip report sapkal-sizes-*.db --over layer,head -o figures/sapkal-sizes.csv
}

# Section III-C: the bits that the paper leaves out. 22 is the mantissa's highest.
sapkal_bits() {
    local model
    model=$(embedder small)
    unflip scan "$model" --task sts --data data/sts12/test.jsonl --sites attention --shape row \
        --bits 22,30,31 --by role,bit "${SAPKAL_BITS[@]}" -o sapkal-bits.db
    unflip report sapkal-bits.db -o figures/sapkal-bits.csv
}

# Table IV: V's share of the memory of a layer's six tensors, and of the operations of its attention block.
sapkal_table_4() {
    local slot model table=model,tokens,memory_percent,kilobytes,compute_percent
    for slot in small large; do
        model=$(embedder $slot)
        table+=$'\n'$(unflip sites "$model" --data data/toxic-conversations/test.jsonl --json | jq -r '
            def share(field; roles):
                100 * (.v | field) / ([.sites[] | select(.layer == 0 and (.role | test(roles))) | field] | add);
            .v = first(.sites[] | select(.role == "attn.v"))
            | [(.model | split("/") | last), .tokens,
                share(.activation_percent; "^attn[.](q|k|v|scores|softmax|context)$"),
                .tokens * .v.shape[1] * 4 / 1000,
                share(.compute_percent; "^attn[.](q|k|v|scores|softmax|context|out)$")]
            | @csv')
    done
    echo "$table" | tee figures/sapkal-table-4.csv
}
