/* From a model folder's files to a tokenizer, as transformers' AutoTokenizer goes. */
#include "base/file.h"
#include "formats/checkpoint.h"
#include "formats/json.h"
#include "text/files/reading.h"

enum { FILE_JSON, CONFIG, MODEL_CONFIG, SPECIAL_TOKENS, ADDED_TOKENS, JSON_FILES };
static const char *const file_names[JSON_FILES] = {"tokenizer.json", "tokenizer_config.json", "config.json",
                                                   "special_tokens_map.json", "added_tokens.json"};

const uf_vocabulary_file uf_vocabulary_files[] = {{"tokenizer.json"},
                                                  {"vocab.txt"},
                                                  {"source.spm", "vocab.json"},
                                                  {"spiece.model"},
                                                  {"sentencepiece.bpe.model"},
                                                  {"merges.txt", "vocab.json"},
                                                  {0}};

bool uf_has_tokenizer(const char *folder) {
    for (const uf_vocabulary_file *file = uf_vocabulary_files; file->name; file++)
        if (uf_folder_lists(folder, file->name))
            return true;
    return false;
}

typedef struct {
    const char *folder;
    json_t *json[JSON_FILES]; /* an empty object for a file that is absent */
    const uf_tokenizer_class *class;
    bool converted; /* json[FILE_JSON] was made from the class's older files */
    uf_tokenizer *tokenizer;
    unflip_error *err;
} loader;

static bool fail_in(const loader *l, int file) {
    const char *name = file == FILE_JSON && l->converted ? l->class->older_file : file_names[file];
    return uf_fail_at(l->err, "%s/%s", l->folder, name);
}

static json_t *option(const loader *l, const char *key) {
    return json_object_get(l->json[CONFIG], key);
}

static bool load_files(loader *l) {
    for (int i = 0; i < JSON_FILES; i++)
        if (!(l->json[i] = uf_json_load_optional(l->folder, file_names[i], l->err)))
            return false;
    /* A config that lists the added tokens supersedes special_tokens_map.json and added_tokens.json. */
    return option(l, "added_tokens_decoder") ||
           !json_object_update(l->json[CONFIG], l->json[SPECIAL_TOKENS]) || uf_fail_memory(l->err);
}

static const char *unsupported_option(const loader *l) {
    static const char *const flags[] = {
        "split_special_tokens", "separate_vocabs", "fix_mistral_regex",
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"};
    for (size_t i = 0; i < UF_COUNT(flags); i++)
        if (json_is_true(option(l, flags[i])))
            return flags[i];
    if (json_array_size(option(l, "fast_tokenizer_files")))
        return "fast_tokenizer_files";
    /* These shape the template only where no tokenizer.json has one. */
    if (l->converted && !l->class->layout.single && json_is_true(option(l, "add_bos_token")))
        return "add_bos_token";
    if (l->converted && !l->class->layout.single && json_is_true(option(l, "add_eos_token")))
        return "add_eos_token";
    const char *filed_side =
        uf_json_text(json_object_get(l->json[FILE_JSON], "truncation"), "direction", "right");
    if (strcasecmp(uf_json_text(l->json[CONFIG], "truncation_side", filed_side), "right") != 0)
        return "truncation_side";
    if (l->class == uf_marian_class && json_object_size(option(l, "sp_model_kwargs")))
        return "sp_model_kwargs";
    return json_object_get(option(l, "auto_map"), "AutoTokenizer") || json_is_array(option(l, "auto_map"))
               ? "auto_map"
               : NULL;
}

static bool read_options(loader *l) {
    uf_tokenizer *tokenizer = l->tokenizer;
    const char *refused = unsupported_option(l);
    if (refused)
        return uf_fail(l->err, UNFLIP_ERROR_UNSUPPORTED, "this value of '%s' is not supported", refused);
    int64_t length;
    bool limited = uf_json_whole(option(l, "model_max_length"), 0, INT32_MAX, &length);
    tokenizer->max_length = limited ? (size_t)length : SIZE_MAX;
    tokenizer->marian = l->class == uf_marian_class;
    const json_t *inputs = option(l, "model_input_names");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *name = json_string_value(json_array_get(inputs, i));
        tokenizer->token_types = tokenizer->token_types || (name && !strcmp(name, "token_type_ids"));
    }
    return true;
}

static bool read_steps(const loader *l, uf_steps *steps, const char *key, const char *list_key,
                       const uf_step_type *types) {
    return uf_steps_read(steps, json_object_get(l->json[FILE_JSON], key), list_key, types, l->err) ||
           uf_fail_at(l->err, "%s", key);
}

static bool read_all_steps(const loader *l) {
    uf_tokenizer *tokenizer = l->tokenizer;
    if (!read_steps(l, &tokenizer->normalizers, "normalizer", "normalizers", uf_normalizers) ||
        !read_steps(l, &tokenizer->pre_tokenizers, "pre_tokenizer", "pretokenizers", uf_pre_tokenizers) ||
        !read_steps(l, &tokenizer->decoders, "decoder", "decoders", uf_decoders))
        return false;
    tokenizer->has_decoder = json_is_object(json_object_get(l->json[FILE_JSON], "decoder"));
    /* "First" is by offset in the raw text, which we do not follow through a normalizer. */
    for (size_t i = 0; i < tokenizer->pre_tokenizers.count; i++)
        if (tokenizer->pre_tokenizers.items[i].prepend == UF_PREPEND_FIRST && tokenizer->normalizers.count)
            return uf_fail(l->err, UNFLIP_ERROR_UNSUPPORTED,
                           "prepend_scheme 'first' after a normalizer is not supported");
    return true;
}

static bool read_marian(const loader *l) {
    uf_subword_model *model = &l->tokenizer->model;
    uf_span unknown = uf_added_text(option(l, "unk_token"));
    uf_bytes bytes = {0};
    bool ok = uf_read_vocabulary_file(l->folder, "source.spm", &bytes, l->err) &&
              (uf_spm_read(l->tokenizer, uf_span_in(&bytes), l->err) ||
               uf_fail_at(l->err, "%s/source.spm", l->folder));
    free(bytes.items);
    json_t *vocabulary = ok ? uf_json_load(l->folder, "vocab.json", l->err) : NULL;
    ok = vocabulary && ((uf_vocabulary_read(&model->vocabulary, vocabulary, l->err) &&
                         uf_vocabulary_need(&model->vocabulary, unknown, &model->unknown, l->err)) ||
                        uf_fail_at(l->err, "%s/vocab.json", l->folder));
    json_decref(vocabulary);
    return ok;
}

static bool read_word_list(const loader *l, const json_t *description) {
    uf_subword_model *model = &l->tokenizer->model;
    char *path = uf_format(l->err, "%s/vocab.txt", l->folder);
    if (!path)
        return false;
    bool ok = !strcmp(uf_json_text(description, "type", ""), "WordPiece") && uf_is_file(path)
                  ? uf_vocabulary_read_lines(&model->vocabulary, path, l->err) &&
                        (uf_wordpiece_read(model, description, l->err) || uf_fail_at(l->err, "%s", path))
                  : uf_fail(l->err, UNFLIP_ERROR_FORMAT,
                            "%s: no tokenizer.json, nor a vocabulary that the tokenizer's class can read",
                            l->folder);
    free(path);
    return ok;
}

static bool read_model(const loader *l, bool has_file) {
    const json_t *description = json_object_get(l->json[FILE_JSON], "model");
    if (l->tokenizer->marian)
        return read_marian(l);
    if (!has_file)
        return read_word_list(l, description);
    return uf_subword_model_read(&l->tokenizer->model, description, l->err) || uf_fail_at(l->err, "model") ||
           fail_in(l, FILE_JSON);
}

typedef struct {
    double id;
    json_t *description;
} listed_token;

static int by_id(const void *a, const void *b) {
    double x = ((const listed_token *)a)->id, y = ((const listed_token *)b)->id;
    return (x > y) - (x < y);
}

/* Adds {id: token} or {text: id} in order of id, on which the ids that they really get depend. */
static bool add_in_order(const loader *l, json_t *object) {
    listed_token *tokens = UF_NEW(listed_token, json_object_size(object), l->err);
    if (!tokens)
        return false;
    size_t count = 0;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        tokens[count++] = json_is_number(value)
                              ? (listed_token){json_number_value(value), json_string(key)}
                              : (listed_token){(double)strtoll(key, NULL, 10), json_incref(value)};
    }
    qsort(tokens, count, sizeof *tokens, by_id);
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        ok = ok &&
             (tokens[i].description ? uf_added_insert(l->tokenizer, tokens[i].description, UF_LISTED, l->err)
                                    : uf_fail_memory(l->err));
        json_decref(tokens[i].description);
    }
    free(tokens);
    return ok;
}

/* A token, or a list or object of them. */
static bool add_all(const loader *l, json_t *tokens, uf_added_source mention) {
    if (uf_added_text(tokens).at)
        return uf_added_insert(l->tokenizer, tokens, mention, l->err);
    for (size_t i = 0; i < json_array_size(tokens); i++)
        if (!uf_added_insert(l->tokenizer, json_array_get(tokens, i), mention, l->err))
            return false;
    const char *key;
    json_t *token;
    json_object_foreach (tokens, key, token) {
        if (!uf_added_insert(l->tokenizer, token, mention, l->err))
            return false;
    }
    return true;
}

/* T5's <extra_id_0> and so on. */
static bool add_sentinels(const loader *l) {
    int64_t count = 0;
    if (l->class == uf_t5_class && !uf_json_whole(option(l, "extra_ids"), 0, UINT16_MAX, &count))
        return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "'extra_ids' is not from 0 to %d", UINT16_MAX);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        json_t *text = json_sprintf("<extra_id_%d>", i);
        ok = text ? uf_added_insert(l->tokenizer, text, UF_EXTRA, l->err) : uf_fail_memory(l->err);
        json_decref(text);
    }
    return ok;
}

/* The tokens that the config names, in the order in which new ones get their ids. */
static bool add_named(const loader *l) {
    static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                        "pad_token", "cls_token", "mask_token"};
    for (size_t i = 0; i < UF_COUNT(roles); i++)
        if (!add_all(l, option(l, roles[i]), UF_ROLE))
            return false;
    const char *key;
    json_t *value;
    json_object_foreach (l->json[CONFIG], key, value) {
        if (uf_has_suffix(key, "_token") && !add_all(l, value, UF_ROLE))
            return false;
    }
    return add_all(l, option(l, "extra_special_tokens"), UF_EXTRA) &&
           add_all(l, option(l, "additional_special_tokens"), UF_EXTRA) && add_sentinels(l);
}

static bool read_added_tokens(const loader *l) {
    json_t *listed = option(l, "added_tokens_decoder");
    bool filed_too = !listed || !l->class->describe;
    if (filed_too && !add_all(l, json_object_get(l->json[FILE_JSON], "added_tokens"), UF_LISTED))
        return fail_in(l, FILE_JSON);
    if (!add_in_order(l, listed ? listed : l->json[ADDED_TOKENS]))
        return fail_in(l, listed ? CONFIG : ADDED_TOKENS);
    return (add_named(l) && uf_added_index(l->tokenizer, l->err)) || fail_in(l, CONFIG);
}

static bool named_id(const loader *l, const char *role, int32_t *id) {
    const uf_added_token *token =
        uf_added_by_text(&l->tokenizer->added, uf_added_text(role ? option(l, role) : NULL));
    *id = token ? token->id : UF_NO_ID;
    return token || !role || uf_fail(l->err, UNFLIP_ERROR_FORMAT, "'%s' is not a token", role);
}

static bool check_template_ids(const uf_tokenizer *tokenizer, unflip_error *err) {
    const size_t ids = uf_tokenizer_size(tokenizer);
    for (const uf_template *t = tokenizer->templates; t < tokenizer->templates + 2; t++)
        for (size_t i = 0; i < t->count; i++)
            if (t->items[i] >= (int32_t)ids)
                return uf_fail(err, UNFLIP_ERROR_FORMAT, "id %d is not in the vocabulary", t->items[i]);
    return true;
}

static bool read_templates(const loader *l) {
    uf_template *templates = l->tokenizer->templates;
    if (!l->class->layout.single)
        return (uf_templates_read(templates, json_object_get(l->json[FILE_JSON], "post_processor"), l->err) &&
                check_template_ids(l->tokenizer, l->err)) ||
               uf_fail_at(l->err, "post_processor") || fail_in(l, FILE_JSON);
    int32_t open, close;
    if (!named_id(l, l->class->open, &open) || !named_id(l, l->class->close, &close))
        return fail_in(l, CONFIG);
    uf_templates_lay_out(templates, l->class->layout, open, close);
    return true;
}

static bool convert_older_files(loader *l) {
    json_t *file = l->class->convert(l->folder, l->json[CONFIG], l->err);
    if (!file)
        return false;
    json_decref(l->json[FILE_JSON]);
    l->json[FILE_JSON] = file;
    l->converted = true;
    return true;
}

static bool load(loader *l) {
    if (!load_files(l))
        return false;
    bool has_file = json_object_size(l->json[FILE_JSON]);
    l->class = uf_choose_class(l->json[CONFIG], l->json[MODEL_CONFIG], l->json[FILE_JSON], l->err);
    if (!l->class)
        return uf_fail_at(l->err, "%s", l->folder);
    if (!has_file && l->class->convert && uf_folder_lists(l->folder, l->class->older_file) &&
        !convert_older_files(l))
        return false;
    l->tokenizer->vocabulary_file = l->class == uf_marian_class ? "vocab.json"
                                    : l->converted              ? l->class->older_file
                                    : has_file                  ? "tokenizer.json"
                                                                : "vocab.txt";
    if (!uf_apply_class(l->class, l->json[CONFIG], l->json[FILE_JSON], l->err) || !read_options(l))
        return fail_in(l, CONFIG);
    if (!read_all_steps(l))
        return fail_in(l, FILE_JSON);
    if (!read_model(l, has_file || l->converted))
        return false;
    /* transformers skips the clean-up for BPE, which keeps its spaces. */
    bool bpe = json_object_get(json_object_get(l->json[FILE_JSON], "model"), "merges");
    l->tokenizer->clean_up = !bpe && json_is_true(option(l, "clean_up_tokenization_spaces"));
    return read_added_tokens(l) && read_templates(l);
}

uf_tokenizer *uf_tokenizer_open(const char *folder, unflip_error *err) {
    loader l = {.folder = folder, .tokenizer = UF_NEW(uf_tokenizer, 1, err), .err = err};
    bool ok = l.tokenizer && (l.tokenizer->folder = uf_format(err, "%s", folder)) && load(&l);
    for (int i = 0; i < JSON_FILES; i++)
        json_decref(l.json[i]);
    if (ok)
        return l.tokenizer;
    uf_tokenizer_close(l.tokenizer);
    return NULL;
}
