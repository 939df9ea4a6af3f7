/* Unigram: the split with the highest sum of scores, by Viterbi's algorithm. */
#include <math.h>

#include "text/pipeline.h"

static const double UNKNOWN_PENALTY = 10, RECENTER_AT = 1e5;

typedef struct uf_lattice_cell lattice_cell;

/* SentencePiece adds in single precision and tokenizers in double, which decides ties. */
static void offer(const uf_subword_model *model, lattice_cell *from, size_t size, int32_t piece,
                  double score) {
    score = model->unigram.from_spm ? (float)score + (float)from->score : score + from->score;
    if (!from[size].size || score > from[size].score)
        from[size] = (lattice_cell){score, (uint32_t)size, piece};
}

/* On long texts SentencePiece keeps its precision by moving the scores of the open splits back to zero. */
static void recenter(lattice_cell *from, size_t reach) {
    float offset = (float)from->score;
    for (size_t i = 0; i <= reach; i++)
        from[i].score = (float)from[i].score - offset;
}

static void fill(const uf_subword_model *model, uf_span word, lattice_cell *lattice) {
    const uf_trie *trie = model->unigram.from_spm ? &model->unigram.spm_pieces : &model->vocabulary.ids;
    memset(lattice, 0, (word.size + 1) * sizeof *lattice);
    for (size_t start = 0, reached = 0, char_size; start < word.size; start += char_size) {
        if (model->unigram.from_spm && fabs(lattice[start].score) > RECENTER_AT)
            recenter(lattice + start, UF_MAX(reached, start) - start);
        char_size = uf_char_size(word.at[start]);
        bool covered = false;
        const uf_link *link = NULL;
        for (size_t end = start; end < word.size;) {
            if (!(link = uf_link_find(trie, link ? link->number : 0, (uint8_t)word.at[end++])))
                break;
            if (link->id == UF_NO_ID)
                continue;
            offer(model, lattice + start, end - start, link->id, model->unigram.scores.items[link->id]);
            covered = covered || end - start == char_size;
            reached = UF_MAX(reached, end);
        }
        if (!covered)
            offer(model, lattice + start, char_size, UF_NO_ID, model->unigram.lowest - UNKNOWN_PENALTY);
    }
}

static bool is_unknown(const uf_subword_model *model, int32_t piece) {
    return piece == UF_NO_ID || (!model->unigram.from_spm && piece == model->unknown);
}

static bool emit_backwards(const uf_subword_model *model, uf_span text, int32_t piece,
                           uf_token_scratch *scratch) {
    bool numbered = !model->unigram.from_spm && !is_unknown(model, piece);
    int32_t id = numbered ? piece : uf_trie_find(&model->vocabulary.ids, text);
    if (id != UF_NO_ID)
        return uf_emit(scratch, id);
    if (!uf_can_spell(model, text))
        return uf_emit(scratch, model->unknown);
    while (text.size)
        if (!uf_emit(scratch, model->byte_ids[(uint8_t)text.at[--text.size]]))
            return false;
    return true;
}

static void reverse(int32_t *ids, size_t count) {
    for (size_t i = 0; i < count / 2; i++) {
        int32_t id = ids[i];
        ids[i] = ids[count - 1 - i];
        ids[count - 1 - i] = id;
    }
}

bool uf_unigram_encode(const uf_subword_model *model, uf_span word, uf_token_scratch *scratch) {
    if (!UF_RESERVE(&scratch->lattice, word.size + 1, scratch->err))
        return false;
    lattice_cell *lattice = scratch->lattice.items;
    fill(model, word, lattice);
    size_t count = scratch->ids.count;
    for (size_t end = word.size, start; end; end = start) {
        start = end - lattice[end].size;
        while (start && is_unknown(model, lattice[end].piece) && is_unknown(model, lattice[start].piece))
            start -= lattice[start].size;
        if (!emit_backwards(model, uf_subspan(word, start, end), lattice[end].piece, scratch))
            return false;
    }
    reverse(scratch->ids.items + count, scratch->ids.count - count);
    return true;
}

bool uf_unigram_add_score(uf_subword_model *model, double score, unflip_error *err) {
    if (!isfinite(score))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "a piece's score is not finite");
    if (!model->unigram.scores.count || score < model->unigram.lowest)
        model->unigram.lowest = score;
    return UF_PUSH(&model->unigram.scores, score, err);
}
