/* The stages of a tokenizer, as tokenizer.json has them:
 *
 *     added tokens -> normalizers -> added tokens -> pre-tokenizers -> model -> template   ids -> decoders
 *
 * Every stage starts as all zeros, and can be freed after a failure to read it. files/ reads them from a
 * checkpoint, and is the only part that needs a JSON parser. */
#ifndef UF_TEXT_PIPELINE_H
#define UF_TEXT_PIPELINE_H

#include "text/charsmap.h"
#include "text/pattern.h"
#include "text/tokenizer.h"
#include "text/vocabulary.h"

enum { UF_MAX_STEPS = 8, UF_MAX_CONTENT_BYTES = 64, UF_MAX_TEMPLATE = 16 };

struct uf_bpe_symbol {
    int32_t id, merged;
    uint32_t rank; /* of the merge with the next symbol, which gives `merged`; 0 if there is none */
    uint32_t previous, next;
};

/* The best split of the text up to a byte: its score and last piece. */
struct uf_lattice_cell {
    double score;
    uint32_t size; /* 0 until a split arrives */
    int32_t piece; /* UF_NO_ID for an unknown character */
};

typedef struct {
    uf_bytes bytes;
    UF_ARRAY(size_t) ends;
} uf_text_list;

/* One thread's working memory, and the state of its current call. */
typedef struct uf_token_scratch {
    unflip_error *err;
    uf_int_list ids;
    size_t wanted; /* work stops once there are more ids than this */
    uf_bytes normalized[2], split[UF_MAX_STEPS], prefixed[UF_MAX_STEPS];
    uf_int_list points;
    uf_matcher matcher;
    UF_ARRAY(struct uf_lattice_cell) lattice;
    UF_ARRAY(struct uf_bpe_symbol) symbols;
    UF_ARRAY(uint64_t) heap;
    uf_text_list in, out; /* a decoder's */
    uf_bytes word, spare;
} uf_token_scratch;

/* The tokens' working memory, made on first use, ready for a call. */
uf_token_scratch *uf_scratch_of(uf_tokens *tokens, unflip_error *err);

static inline bool uf_wants_more(const uf_token_scratch *scratch) {
    return scratch->ids.count <= scratch->wanted;
}

static inline bool uf_emit(uf_token_scratch *scratch, int32_t id) {
    return UF_PUSH(&scratch->ids, id, scratch->err);
}

/* ---- Steps: normalizers, pre-tokenizers and decoders are each a list of them. ---- */

typedef struct uf_step uf_step;

/* A stretch of text on its way to the model. */
typedef struct {
    const uf_tokenizer *tokenizer;
    uf_token_scratch *scratch;
    size_t depth; /* pre-tokenizers passed */
    uf_span text;
    bool first; /* begins the input */
    bool lowercase;
} uf_segment;

typedef struct {
    const char *name;
    /* Checks the options that it relies on, and compiles what follows from them. May be NULL. */
    bool (*prepare)(uf_step *step, unflip_error *err);
    bool (*normalize)(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch);
    bool (*split)(const uf_step *step, uf_segment segment);
    bool (*decode)(const uf_step *step, uf_token_scratch *scratch);
} uf_step_type;

struct uf_step {
    const uf_step_type *type;
    uf_pattern pattern;
    uf_charsmap charsmap;
    uf_bytes content;
    bool clean, space_ideographs, strip_accents, lowercase, invert, divide;
    enum { UF_PREPEND_ALWAYS, UF_PREPEND_FIRST, UF_PREPEND_NEVER } prepend;
    enum { UF_ISOLATED, UF_REMOVED, UF_WITH_PREVIOUS, UF_WITH_NEXT, UF_CONTIGUOUS } behavior;
    int64_t left, right; /* how much to strip */
};

typedef struct {
    uf_step items[UF_MAX_STEPS];
    size_t count;
} uf_steps;

/* `types` ends with a NULL name. NULL if none has this one. */
const uf_step_type *uf_step_type_named(const uf_step_type *types, const char *name);
bool uf_step_prepare(uf_step *step, unflip_error *err); /* once its options are set */
void uf_steps_free(uf_steps *steps);

/* For a type's `prepare`. */
bool uf_needs_pattern(uf_step *step, unflip_error *err);
bool uf_needs_character(uf_step *step, unflip_error *err);

/* Fails if steps have made a text far longer than any real tokenizer does. */
bool uf_check_growth(size_t before, size_t after, unflip_error *err);

extern const uf_step_type uf_normalizers[], uf_pre_tokenizers[], uf_decoders[], uf_spm_normalizer;

/* The result lasts until the next call with this `scratch`. */
bool uf_normalize(const uf_steps *steps, bool lowercase_first, uf_span *text, uf_token_scratch *scratch);

/* Sends a segment through the remaining pre-tokenizers and the model. */
bool uf_split(uf_segment segment);

/* ---- Models: a word to ids. ---- */

typedef struct uf_subword_model {
    bool (*encode)(const struct uf_subword_model *model, uf_span word, uf_token_scratch *scratch);
    uf_vocabulary vocabulary;
    int32_t unknown;
    bool byte_fallback;
    int32_t byte_ids[256];
    struct {
        uf_bytes prefix;       /* "##" */
        uint32_t continuation; /* the trie's node after it */
        size_t longest_word;
    } wordpiece;
    struct {
        uf_links merges; /* a merge's number is its rank */
        bool fuse_unknown, ignore_merges;
    } bpe;
    struct {
        UF_ARRAY(double) scores;
        double lowest;
        bool from_spm;
        uf_trie spm_pieces; /* a .spm numbers its pieces apart from the vocabulary */
    } unigram;
} uf_subword_model;

/* These two expect the vocabulary to be complete. */
bool uf_wordpiece_prepare(uf_subword_model *model, uf_span prefix, size_t longest_word, unflip_error *err);
void uf_find_byte_tokens(uf_subword_model *model);

bool uf_bpe_encode(const uf_subword_model *model, uf_span word, uf_token_scratch *scratch);
bool uf_unigram_add_score(uf_subword_model *model, double score, unflip_error *err);
bool uf_unigram_encode(const uf_subword_model *model, uf_span word, uf_token_scratch *scratch);

void uf_subword_model_free(uf_subword_model *model);

/* Whether byte fallback is on and has a token for each of these bytes. */
bool uf_can_spell(const uf_subword_model *model, uf_span text);

/* ---- Added tokens: found in the text before the model sees it. ---- */

typedef struct {
    uf_span given;
    uf_span text; /* the same; normalized, if that is how it is sought, once the tokens are indexed */
    int32_t id;
    bool special, normalized, lstrip, rstrip, single_word;
    bool described; /* has its flags, which only a listing with flags replaces */
} uf_added_token;

typedef struct {
    UF_ARRAY(uf_added_token) tokens;
    uf_links by_id;  /* (id, 0) to an index of `tokens` */
    uf_trie by_text; /* likewise, as are those below */
    struct uf_added_trie {
        uf_trie trie;
        bool starts[256];
    } tries[3]; /* in raw text; in normalized text; and in that after an extra lowercasing */
    size_t next_id;
    uf_arena arena;
} uf_added;

bool uf_added_append(uf_added *added, uf_added_token token, unflip_error *err); /* copies `given` */
bool uf_added_index(uf_tokenizer *tokenizer, unflip_error *err); /* once, after the last of them */
void uf_added_free(uf_added *added);

const uf_added_token *uf_added_by_text(const uf_added *added, uf_span text);
const uf_added_token *uf_added_by_id(const uf_added *added, int32_t id);

/* Emits the added tokens in the segment, and hands the text between them to `rest`. */
bool uf_added_split(uf_segment segment, bool normalized, bool (*rest)(uf_segment));

/* ---- The template (post-processor): where special tokens go. ---- */

enum { UF_FIRST_TEXT = -1, UF_SECOND_TEXT = -2 };

typedef struct {
    int32_t items[UF_MAX_TEMPLATE];
    size_t count, type_zero; /* how many items there are, and how many leading ones have token type 0 */
} uf_template;

struct uf_tokenizer {
    uf_added added;
    uf_steps normalizers, pre_tokenizers, decoders;
    uf_subword_model model;
    uf_template templates[2];
    size_t max_length;
    const char *vocabulary_file;
    char *folder;
    bool marian, token_types, clean_up, has_decoder;
};

#endif
