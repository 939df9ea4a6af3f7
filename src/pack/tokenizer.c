/* A tokenizer: its steps, its tokens and its templates. Tries and compiled patterns are made again. */
#include "pack/description.h"
#include "text/pipeline.h"

enum { ABSENT = UINT16_MAX }; /* in place of the size of a token */
enum { WORDPIECE, BPE, UNIGRAM };

// clang-format off
static const char *const MODELS[] = {[WORDPIECE] = "WordPiece", [BPE] = "BPE", [UNIGRAM] = "Unigram"};
static const char *const PREPENDS[] = {
    [UF_PREPEND_ALWAYS] = "always", [UF_PREPEND_FIRST] = "first", [UF_PREPEND_NEVER] = "never"};
static const char *const BEHAVIORS[] = {
    [UF_ISOLATED] = "Isolated", [UF_REMOVED] = "Removed", [UF_WITH_PREVIOUS] = "MergedWithPrevious",
    [UF_WITH_NEXT] = "MergedWithNext", [UF_CONTIGUOUS] = "Contiguous"};
// clang-format on

static bool builds(const uf_stream *s) {
    return s->reads && !s->failed;
}

static uf_span bytes(uf_stream *s, uf_span given) {
    const uf_blob blob = uf_stream_blob(s, (uf_blob){given.at, given.size});
    return (uf_span){blob.start, blob.size};
}

/* `at` is NULL for none. A token that is read stays where it lies. */
static uf_span token_text(uf_stream *s, uf_span text) {
    const size_t size = (size_t)uf_stream_whole(s, text.at ? (int64_t)text.size : ABSENT, sizeof(uint16_t), 0,
                                                ABSENT, "length");
    if (size == ABSENT)
        return (uf_span){0};
    const uf_blob blob = uf_stream_span(s, (uf_blob){text.at, size});
    text = (uf_span){blob.start, blob.size};
    if (uf_valid_prefix(text) < text.size)
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "a token is not valid UTF-8");
    return text;
}

/* As SentencePiece stores it. */
static void charsmap(uf_stream *s, uf_charsmap *map) {
    const uint32_t trie_size = (uint32_t)(map->unit_count * sizeof *map->units);
    uf_bytes joined = {0};
    if (trie_size)
        uf_stream_step(s, uf_append(&joined, &trie_size, sizeof trie_size, s->err) &&
                              uf_append(&joined, map->units, trie_size, s->err) &&
                              uf_append(&joined, map->replacements, map->replacements_size, s->err));
    const uf_span stored = bytes(s, uf_span_in(&joined));
    if (builds(s))
        uf_stream_step(s, uf_charsmap_read(map, stored, s->err));
    free(joined.items);
}

static void step_type(uf_stream *s, uf_step *step, const uf_step_type *types) {
    const char *name = uf_stream_text(s, s->reads ? NULL : step->type->name);
    const bool is_spm = types == uf_normalizers && !strcmp(name, uf_spm_normalizer.name);
    if (builds(s) && !(step->type = is_spm ? &uf_spm_normalizer : uf_step_type_named(types, name)))
        uf_stream_refuse(s, UNFLIP_ERROR_UNSUPPORTED, "this unflip knows no tokenizer step called \"%s\"",
                         name);
}

static void step_fields(uf_stream *s, uf_step *step, const uf_step_type *types) {
    bool is_regex = step->pattern.code != NULL;
    step_type(s, step, types);
    UF_BOOL(s, step->clean);
    UF_BOOL(s, step->space_ideographs);
    UF_BOOL(s, step->strip_accents);
    UF_BOOL(s, step->lowercase);
    UF_BOOL(s, step->invert);
    UF_BOOL(s, step->divide);
    UF_CHOICE(s, step->prepend, PREPENDS);
    UF_CHOICE(s, step->behavior, BEHAVIORS);
    UF_INT32(s, step->left, 0, INT32_MAX);
    UF_INT32(s, step->right, 0, INT32_MAX);
    const uf_span content = bytes(s, uf_span_in(&step->content));
    const uf_span pattern = bytes(s, uf_span_in(&step->pattern.source));
    UF_BOOL(s, is_regex);
    charsmap(s, &step->charsmap);
    if (builds(s))
        uf_stream_step(s, uf_put(&step->content, content, s->err) &&
                              (!pattern.size || uf_pattern_set(&step->pattern, pattern, is_regex, s->err)) &&
                              uf_step_prepare(step, s->err));
}

static void steps(uf_stream *s, uf_steps *list, const uf_step_type *types) {
    UF_INT32(s, list->count, 0, UF_MAX_STEPS);
    for (size_t i = 0; i < list->count; i++)
        step_fields(s, &list->items[i], types);
}

/* A table's links in order of their numbers, with NULL in the gaps; the last is number *last. */
static const uf_link **links_by_number(uf_stream *s, const uf_links *links, size_t *last) {
    *last = 0;
    for (size_t i = 0; i < links->capacity; i++)
        *last = UF_MAX(*last, links->slots[i].number);
    const uf_link **ordered = UF_NEW(const uf_link *, *last + 1, s->err);
    for (size_t i = 0; ordered && i < links->capacity; i++)
        ordered[links->slots[i].number] = links->slots[i].number ? &links->slots[i] : NULL;
    return uf_stream_step(s, ordered != NULL) ? ordered : (free(ordered), NULL);
}

/* Writes the texts that `trie` leads to other ids than `known` does. */
static void write_differences(uf_stream *s, const uf_trie *trie, const uf_trie *known, size_t ids) {
    size_t last;
    const uf_link **links = links_by_number(s, trie, &last);
    for (size_t number = 1; links && number <= last; number++) {
        char spelling[UF_MAX_TOKEN_BYTES], *start = spelling + sizeof spelling;
        int32_t id = links[number]->id;
        for (const uf_link *link = links[number]; link && id != UF_NO_ID; link = links[link->from])
            *--start = (char)link->by;
        const uf_span text = {start, (size_t)(spelling + sizeof spelling - start)};
        if (id == UF_NO_ID || uf_trie_find(known, text) == id)
            continue;
        token_text(s, text);
        UF_INT32(s, id, 0, ids - 1);
    }
    token_text(s, (uf_span){0});
    free(links);
}

static void read_differences(uf_stream *s, uf_trie *trie, size_t ids) {
    for (uf_span text; (text = token_text(s, (uf_span){0})).at && !s->failed;) {
        int32_t id = 0;
        UF_INT32(s, id, 0, ids - 1);
        uf_stream_step(s, !s->failed && uf_trie_insert(trie, text, id, s->err));
    }
}

/* The text of each id. Where two ids share a text, or two texts an id, the list after them settles it. */
static void vocabulary(uf_stream *s, uf_vocabulary *v) {
    uf_trie plain = {0};
    const size_t count = uf_stream_count(s, v->texts.count, UF_MAX_ID + 1, sizeof(uint16_t), "tokens");
    if (builds(s))
        uf_stream_step(s, uf_vocabulary_expect(v, count, s->err) &&
                              (!count || UF_EXTEND(&v->texts, count, s->err)));
    for (size_t id = 0; id < count && !s->failed; id++) {
        const uf_span text = token_text(s, v->texts.items[id]);
        if (text.at && !s->failed)
            uf_stream_step(s, s->reads ? uf_vocabulary_add(v, text, id, s->err)
                                       : uf_trie_insert(&plain, text, (int32_t)id, s->err));
    }
    if (s->reads)
        read_differences(s, &v->ids, count);
    else
        write_differences(s, &v->ids, &plain, count);
    free(plain.slots);
}

static uf_link merge(uf_stream *s, uf_link link, size_t ids) {
    int32_t left = (int32_t)link.from, right = link.by;
    UF_INT32(s, left, 0, ids - 1);
    UF_INT32(s, right, 0, ids - 1);
    UF_INT32(s, link.id, 0, ids - 1);
    return (uf_link){.from = (uint32_t)left, .by = (uint32_t)right, .id = link.id};
}

/* The first has the lowest rank. */
static void merges(uf_stream *s, uf_links *table, size_t ids) {
    const size_t count = uf_stream_count(s, table->count, SIZE_MAX, 3 * sizeof(int32_t), "merges");
    size_t last = 0;
    const uf_link **links = s->reads ? NULL : links_by_number(s, table, &last);
    for (size_t rank = 1; links && rank <= last; rank++)
        if (links[rank])
            merge(s, *links[rank], ids);
    free(links);
    if (builds(s))
        uf_stream_step(s, uf_links_reserve(table, count, s->err));
    for (size_t i = 0; i < count && builds(s); i++) {
        const uf_link read = merge(s, (uf_link){0}, ids);
        uf_link *link = s->failed ? NULL : uf_link_insert(table, read.from, read.by, s->err);
        if (uf_stream_step(s, link != NULL))
            link->id = read.id;
    }
}

static void unigram(uf_stream *s, uf_subword_model *model) {
    UF_BOOL(s, model->unigram.from_spm);
    const size_t count =
        uf_stream_count(s, model->unigram.scores.count, UF_MAX_ID + 1, sizeof(double), "scores");
    if (!model->unigram.from_spm && count != model->vocabulary.texts.count)
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "its tokens do not each have a score");
    for (size_t i = 0; i < count && !s->failed; i++) {
        double score = s->reads ? 0 : model->unigram.scores.items[i];
        UF_BITS(s, score);
        if (builds(s))
            uf_stream_step(s, uf_unigram_add_score(model, score, s->err));
    }
    if (s->reads)
        read_differences(s, &model->unigram.spm_pieces, count);
    else
        write_differences(s, &model->unigram.spm_pieces, &(uf_trie){0}, count);
}

static void wordpiece(uf_stream *s, uf_subword_model *model) {
    size_t longest_word = model->wordpiece.longest_word;
    const uf_span prefix = bytes(s, uf_span_in(&model->wordpiece.prefix));
    UF_INT64(s, longest_word);
    if (uf_valid_prefix(prefix) < prefix.size)
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "WordPiece's prefix is not valid UTF-8");
    if (builds(s))
        uf_stream_step(s, uf_wordpiece_prepare(model, prefix, longest_word, s->err));
}

static void subword_model(uf_stream *s, uf_subword_model *model) {
    int subword_model = model->encode == uf_bpe_encode       ? BPE
                        : model->encode == uf_unigram_encode ? UNIGRAM
                                                             : WORDPIECE;
    UF_CHOICE(s, subword_model, MODELS);
    vocabulary(s, &model->vocabulary);
    const size_t ids = model->vocabulary.texts.count;
    UF_INT32(s, model->unknown, subword_model == BPE ? UF_NO_ID : 0, ids - 1);
    UF_BOOL(s, model->byte_fallback);
    if (s->reads) {
        model->encode = subword_model == BPE ? uf_bpe_encode : uf_unigram_encode;
        uf_find_byte_tokens(model);
    }
    if (subword_model != BPE) {
        (subword_model == UNIGRAM ? unigram : wordpiece)(s, model);
        return;
    }
    UF_BOOL(s, model->bpe.fuse_unknown);
    UF_BOOL(s, model->bpe.ignore_merges);
    merges(s, &model->bpe.merges, ids);
}

static void added_tokens(uf_stream *s, uf_tokenizer *t) {
    const size_t count = uf_stream_count(s, t->added.tokens.count, UF_MAX_ID + 1, 1, "added tokens");
    for (size_t i = 0; i < count && !s->failed; i++) {
        uf_added_token token = s->reads ? (uf_added_token){0} : t->added.tokens.items[i];
        token.given = token_text(s, token.given);
        UF_INT32(s, token.id, 0, 2 * UF_MAX_ID);
        UF_BOOL(s, token.special);
        UF_BOOL(s, token.normalized);
        UF_BOOL(s, token.lstrip);
        UF_BOOL(s, token.rstrip);
        UF_BOOL(s, token.single_word);
        if (!token.given.size)
            uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "an added token has no text");
        if (builds(s))
            uf_stream_step(s, uf_added_append(&t->added, token, s->err));
    }
    if (builds(s))
        uf_stream_step(s, uf_added_index(t, s->err));
}

static void template(uf_stream *s, uf_template *layout, int texts) {
    int seen = 0;
    UF_INT32(s, layout->count, 0, UF_MAX_TEMPLATE);
    UF_INT32(s, layout->type_zero, 0, layout->count);
    for (size_t i = 0; i < layout->count; i++) {
        UF_INT32(s, layout->items[i], UF_SECOND_TEXT, 2 * UF_MAX_ID);
        if (layout->items[i] < 0 && layout->items[i] != (seen++ ? UF_SECOND_TEXT : UF_FIRST_TEXT))
            seen = UF_MAX_TEMPLATE;
    }
    if (seen != texts)
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "a template does not hold each text once and in order");
}

void uf_pack_tokenizer(uf_stream *s, uf_model *model) {
    if (builds(s))
        uf_stream_step(s, (model->tokenizer = UF_NEW(uf_tokenizer, 1, s->err)) != NULL);
    if (s->failed)
        return;
    uf_tokenizer *t = model->tokenizer;
    UF_BOOL(s, t->marian);
    UF_BOOL(s, t->token_types);
    UF_BOOL(s, t->clean_up);
    UF_BOOL(s, t->has_decoder);
    steps(s, &t->normalizers, uf_normalizers);
    steps(s, &t->pre_tokenizers, uf_pre_tokenizers);
    steps(s, &t->decoders, uf_decoders);
    subword_model(s, &t->model);
    added_tokens(s, t);
    template(s, &t->templates[0], 1);
    template(s, &t->templates[1], 2);
    if (s->failed)
        uf_prefix_error(s->err, "the tokenizer");
}
