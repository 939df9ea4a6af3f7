/* Reading the stages of a tokenizer from a checkpoint's files. */
#ifndef UF_TEXT_FILES_READING_H
#define UF_TEXT_FILES_READING_H

#include <jansson.h>

#include "text/pipeline.h"

/* A JSON string; `at` is NULL for any other value. */
static inline uf_span uf_span_from(const json_t *value) {
    return (uf_span){json_string_value(value), json_string_length(value)};
}

bool uf_flag(const json_t *object, const char *key, bool fallback);

/* Reads null, one step, or a Sequence with its steps under `list_key`. `types` ends with a NULL name. */
bool uf_steps_read(uf_steps *steps, const json_t *description, const char *list_key,
                   const uf_step_type *types, unflip_error *err);

bool uf_vocabulary_read(uf_vocabulary *vocabulary, json_t *object, unflip_error *err); /* {token: id} */
bool uf_vocabulary_read_lines(uf_vocabulary *vocabulary, const char *path, unflip_error *err);

/* The first expects the vocabulary to have been read. */
bool uf_wordpiece_read(uf_subword_model *model, const json_t *description, unflip_error *err);
bool uf_subword_model_read(uf_subword_model *model, const json_t *description, unflip_error *err);

/* Reads a SentencePiece model into the tokenizer's normalizers and model. */
bool uf_spm_read(uf_tokenizer *tokenizer, uf_span bytes, unflip_error *err);

/* Or gives its pieces and its normalizer as tokenizer.json would hold them. */
json_t *uf_spm_describe(uf_span bytes, unflip_error *err);

/* Where a token is mentioned: among the added tokens, among the extra special ones, or as cls_token or the
 * like. */
typedef enum { UF_LISTED, UF_EXTRA, UF_ROLE } uf_added_source;

/* `description` is an AddedToken object or a text. Listed tokens must come first. */
bool uf_added_insert(uf_tokenizer *tokenizer, const json_t *description, uf_added_source mention,
                     unflip_error *err);
uf_span uf_added_text(const json_t *description);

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

#endif
