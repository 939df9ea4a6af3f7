# Sapkal and others, "On the Fault Sensitivity of Natural Language Embeddings Computation", ETS 2025.
# Read by run.sh. The paper's exponent bits 0 to 7 are bits 23 to 30 here.
SAPKAL=(sapkal_3 sapkal_bits sapkal_table_4)
needs[sapkal_3]="sts12/test.jsonl twittersemeval2015/test.jsonl banking77/test.jsonl banking77/train.jsonl
    toxic-conversations/test.jsonl toxic-conversations/train.jsonl"
needs[sapkal_bits]=sts12/test.jsonl
needs[sapkal_table_4]=toxic-conversations/test.jsonl

embedder() {
    case $1 in
    small) choose small Alibaba-NLP/gte-base-en-v1.5 sentence-transformers/all-MiniLM-L6-v2 ;;
    large) choose large NovaSearch/stella_en_400M_v5 sentence-transformers/all-mpnet-base-v2 ;;
    esac
}

# Algorithm 1, for Figs. 3 and 4 and Tables II and III. The paper flips a bit "at a random token",
# which may be one value or the token's whole row in a head, so both shapes are run.
sapkal_3() {
    local grid words model shape name
    for grid in "${SAPKAL_3[@]}"; do
        read -ra words <<<"$grid"
        model=$(embedder "${words[0]}") shape=${words[1]} name=sapkal-${words[0]}-${words[1]}
        set -- --sites attention --shape "$shape" --by role,layer,head,bit "${words[@]:2}"
        unflip scan "$model" --task sts --data data/sts12/test.jsonl "$@" -o "$name-sts12.db"
        unflip scan "$model" --task pairs --data data/twittersemeval2015/test.jsonl "$@" -o "$name-twitter.db"
        unflip scan "$model" --task classification --data data/banking77/test.jsonl \
            --shots 8 "$@" -o "$name-banking77.db"
        unflip scan "$model" --task classification --data data/toxic-conversations/test.jsonl \
            --shots 16 "$@" -o "$name-toxic.db"
    done
    for shape in row value; do
        set -- sapkal-*-$shape-*.db
        unflip report "$@" --figure curve:bit,role,model --value least -o figures/sapkal-3-$shape.svg
        unflip report "$@" --figure bars:bit,model --where role=attn.v --whiskers range \
            -o figures/sapkal-4-$shape.svg
        unflip report sapkal-small-$shape-toxic.db --over layer,head -o figures/sapkal-table-3-$shape.csv
    done
    unflip report sapkal-*-row-*.db --over role,layer,head,bit -o figures/sapkal-table-2.csv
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
