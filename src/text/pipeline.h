/* The stages of a tokenizer, as tokenizer.json has them:
 *
 *     added tokens -> normalizers -> added tokens -> pre-tokenizers -> model -> template   ids -> decoders
 *
 * Every stage starts as all zeros, and can be freed after a failure to read it. */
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
    bool (*read)(uf_step *step, const json_t *description, unflip_error *err); /* NULL without options */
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

/* Reads null, one step, or a Sequence with its steps under `list_key`. `types` ends with a NULL name. */
bool uf_steps_read(uf_steps *steps, const json_t *description, const char *list_key,
                   const uf_step_type *types, unflip_error *err);
void uf_steps_free(uf_steps *steps);

/* Readers that steps of several kinds share. */
bool uf_flag(const json_t *object, const char *key, bool fallback);
bool uf_read_content(uf_bytes *content, const json_t *description, const char *key, unflip_error *err);
bool uf_read_character(uf_bytes *content, const json_t *description, const char *key, unflip_error *err);
bool uf_read_replace(uf_step *step, const json_t *description, unflip_error *err);
bool uf_read_metaspace(uf_step *step, const json_t *description, unflip_error *err);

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
        uint32_t continuation; /* the trie's node after "##" */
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

/* The first two expect the vocabulary to have been read. */
bool uf_wordpiece_read(uf_subword_model *model, const json_t *description, unflip_error *err);
bool uf_bpe_read(uf_subword_model *model, const json_t *description, unflip_error *err);
bool uf_unigram_read(uf_subword_model *model, const json_t *description, unflip_error *err);

bool uf_unigram_add_score(uf_subword_model *model, double score, unflip_error *err);
bool uf_unigram_encode(const uf_subword_model *model, uf_span word, uf_token_scratch *scratch);

bool uf_subword_model_read(uf_subword_model *model, const json_t *description, unflip_error *err);
void uf_subword_model_free(uf_subword_model *model);

/* Whether byte fallback is on and has a token for each of these bytes. */
bool uf_can_spell(const uf_subword_model *model, uf_span text);

/* Reads a SentencePiece model into the tokenizer's normalizers and model. */
bool uf_spm_read(uf_tokenizer *tokenizer, uf_span bytes, unflip_error *err);

/* Or gives its pieces and its normalizer as tokenizer.json would hold them. */
json_t *uf_spm_describe(uf_span bytes, unflip_error *err);

/* ---- Added tokens: found in the text before the model sees it. ---- */

typedef struct {
    uf_span text; /* normalized, if that is how it is sought, once the tokens are indexed */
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

/* Where a token is mentioned: among the added tokens, among the extra special ones, or as cls_token or the
 * like. */
typedef enum { UF_LISTED, UF_EXTRA, UF_ROLE } uf_added_source;

/* `description` is an AddedToken object or a text. Listed tokens must come first. */
bool uf_added_insert(uf_tokenizer *tokenizer, const json_t *description, uf_added_source mention,
                     unflip_error *err);
bool uf_added_index(uf_tokenizer *tokenizer, uf_token_scratch *scratch); /* once, after the last insertion */
void uf_added_free(uf_added *added);

uf_span uf_added_text(const json_t *description);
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

/* Templates in short: A and B are the texts, < and > two special tokens, and | is where type 1 begins. */
typedef struct {
    const char *single, *pair;
} uf_template_layout;

#define UF_BERT_LAYOUT "<A>", "<A>|B>"
#define UF_ROBERTA_LAYOUT "<A>", "<A>>B>"

/* Each fills two templates: for one text and for a pair. */
bool uf_templates_read(uf_template *templates, const json_t *description, unflip_error *err);
void uf_templates_lay_out(uf_template *templates, uf_template_layout layout, int32_t open, int32_t close);

/* ---- Classes: transformers keeps only a file's vocabulary where the tokenizer's class has its own steps. */

typedef struct {
    const char *names, *model_types;                               /* words, separated by spaces */
    const char *defaults;                                          /* of tokenizer_config.json, as JSON */
    json_t *(*describe)(const json_t *config, const json_t *file); /* NULL: the file is obeyed */
    uf_template_layout layout;                                     /* all zeros: the file's template */
    const char *open, *close; /* the config's keys for the layout's tokens */
    /* Without tokenizer.json: the file that holds the vocabulary, and what turns it into that form. */
    const char *older_file;
    json_t *(*convert)(const char *folder, const json_t *config, unflip_error *err);
} uf_tokenizer_class;

/* older_files.c */
json_t *uf_convert_t5_files(const char *folder, const json_t *config, unflip_error *err);
json_t *uf_convert_xlm_roberta_files(const char *folder, const json_t *config, unflip_error *err);
json_t *uf_convert_gpt2_files(const char *folder, const json_t *config, unflip_error *err);
bool uf_read_vocabulary_file(const char *folder, const char *name, uf_bytes *bytes, unflip_error *err);

extern const uf_tokenizer_class *const uf_marian_class, *const uf_t5_class;

const uf_tokenizer_class *uf_choose_class(const json_t *config, const json_t *model_config,
                                          const json_t *file, unflip_error *err);

/* Fills the config's gaps with the class's defaults, and rewrites the file's steps as the class has them. */
bool uf_apply_class(const uf_tokenizer_class *class, json_t *config, json_t *file, unflip_error *err);

struct uf_tokenizer {
    uf_added added;
    uf_steps normalizers, pre_tokenizers, decoders;
    uf_subword_model model;
    uf_template templates[2];
    size_t max_length;
    const char *vocabulary_file;
    bool marian, token_types, clean_up, has_decoder;
};

#endif
