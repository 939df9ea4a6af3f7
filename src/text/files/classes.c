/* transformers' tokenizer classes. Most take only the vocabulary from tokenizer.json, and build their own
 * steps from tokenizer_config.json. Each function here describes those steps as tokenizer.json would. */
#include "formats/json.h"
#include "text/files/reading.h"

/* The step of a type, alone or in a Sequence; or NULL. */
static json_t *find_step(const json_t *file, const char *stage, const char *list_key, const char *type) {
    json_t *whole = json_object_get(file, stage), *list = json_object_get(whole, list_key);
    for (size_t i = 0; i <= json_array_size(list); i++) {
        json_t *step = i ? json_array_get(list, i - 1) : whole;
        if (!strcmp(uf_json_text(step, "type", ""), type))
            return step;
    }
    return NULL;
}

static json_t *from_model(const json_t *file, const char *key) {
    return json_object_get(json_object_get(file, "model"), key);
}

/* The formatter would scatter json_pack's keys and values. */
/* clang-format off */
static json_t *wordpiece(const json_t *config, const json_t *file) {
    return json_pack("{s:{ss sb sb sO?} s:{ss} s:{ss ss} s:{ss sO? ss? si}}",
        "normalizer", "type", "BertNormalizer",
            "lowercase", uf_flag(config, "do_lower_case", true),
            "handle_chinese_chars", uf_flag(config, "tokenize_chinese_chars", true),
            "strip_accents", json_object_get(config, "strip_accents"),
        "pre_tokenizer", "type", "BertPreTokenizer",
        "decoder", "type", "WordPiece", "prefix", "##",
        "model", "type", "WordPiece",
            "vocab", from_model(file, "vocab"),
            "unk_token", uf_added_text(json_object_get(config, "unk_token")).at,
            "max_input_chars_per_word", 100);
}

static json_t *metaspace(const char *scheme, bool split) {
    return json_pack("{ss ss ss sb}",
        "type", "Metaspace", "replacement", UF_SPACE_MARK, "prepend_scheme", scheme, "split", split);
}

static json_t *unigram(const json_t *file, const char *scheme, int unknown) {
    return json_pack("{sO? s:{ss s:[{ss} o]} so s:{ss sO? si}}",
        "normalizer", find_step(file, "normalizer", "normalizers", "Precompiled"),
        "pre_tokenizer", "type", "Sequence", "pretokenizers",
            "type", "WhitespaceSplit",
            metaspace(scheme, true),
        "decoder", metaspace(scheme, true),
        "model", "type", "Unigram", "vocab", from_model(file, "vocab"), "unk_id", unknown);
}

static json_t *bpe_model(const json_t *file, bool byte_fallback) {
    return json_pack("{ss sO? sO? sb}",
        "type", "BPE", "vocab", from_model(file, "vocab"), "merges", from_model(file, "merges"),
        "byte_fallback", byte_fallback);
}

static json_t *byte_level(const json_t *config, bool use_regex) {
    return json_pack("{ss sb sb}",
        "type", "ByteLevel", "add_prefix_space", uf_flag(config, "add_prefix_space", false),
        "use_regex", use_regex);
}

static json_t *gpt2(const json_t *config, const json_t *file) {
    return json_pack("{sn so s:{ss} so}",
        "normalizer",
        "pre_tokenizer", byte_level(config, true),
        "decoder", "type", "ByteLevel",
        "model", bpe_model(file, false));
}

static json_t *qwen2(const json_t *config, const json_t *file) {
    const char *words = "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|"
                        " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";
    return json_pack("{s:{ss} s:{ss s:[{ss ss s:{ss}} o]} s:{ss} so}",
        "normalizer", "type", "NFC",
        "pre_tokenizer", "type", "Sequence", "pretokenizers",
            "type", "Split", "behavior", "Isolated", "pattern", "Regex", words,
            byte_level(config, false),
        "decoder", "type", "ByteLevel",
        "model", bpe_model(file, false));
}

static json_t *llama(const json_t *config, const json_t *file) {
    bool prefix_space = uf_flag(config, "add_prefix_space", true);
    const char *scheme = !prefix_space ? "never" : uf_flag(config, "legacy", false) ? "always" : "first";
    return json_pack("{sn so s:{ss s:[{ss s:{ss} ss} {ss} {ss} {ss ss si si}]} so}",
        "normalizer",
        "pre_tokenizer", metaspace(scheme, false),
        "decoder", "type", "Sequence", "decoders",
            "type", "Replace", "pattern", "String", UF_SPACE_MARK, "content", " ",
            "type", "ByteFallback",
            "type", "Fuse",
            "type", "Strip", "content", " ", "start", prefix_space, "stop", 0,
        "model", bpe_model(file, true));
}
/* clang-format on */

static json_t *xlm_roberta(const json_t *config, const json_t *file) {
    return unigram(file, uf_flag(config, "add_prefix_space", true) ? "always" : "never", 3);
}

static json_t *t5(const json_t *config, const json_t *file) {
    (void)config;
    return unigram(file, "always", 2);
}

static json_t *marian(const json_t *config, const json_t *file) {
    (void)config;
    (void)file;
    return json_pack("{so}", "decoder", metaspace("never", false));
}

#define TOKEN(role, text) "\"" #role "_token\": \"" text "\", "
#define DEFAULTS(tokens, last) "{" tokens last "}"
#define NO_TYPES "\"model_input_names\": []"
#define TYPES "\"model_input_names\": [\"token_type_ids\"]"

#define BERT_TOKENS                                                                                          \
    TOKEN(unk, "[UNK]") TOKEN(sep, "[SEP]") TOKEN(pad, "[PAD]") TOKEN(cls, "[CLS]") TOKEN(mask, "[MASK]")
#define ENDS TOKEN(bos, "<s>") TOKEN(eos, "</s>")
#define ROBERTA_TOKENS(unknown)                                                                              \
    ENDS TOKEN(unk, unknown) TOKEN(sep, "</s>") TOKEN(pad, "<pad>") TOKEN(cls, "<s>") TOKEN(mask, "<mask>")
#define T5_TOKENS TOKEN(eos, "</s>") TOKEN(unk, "<unk>") TOKEN(pad, "<pad>")
#define GPT2_TOKENS(third)                                                                                   \
    TOKEN(eos, "<|endoftext|>") TOKEN(unk, "<|endoftext|>") TOKEN(third, "<|endoftext|>")

enum { AS_FILED, MARIAN, T5, QWEN2, LLAMA };

static const uf_tokenizer_class classes[] = {
    [AS_FILED] = {.names = "PreTrainedTokenizer TokenizersBackend",
                  .model_types = "llama mistral modernbert new",
                  .defaults = "{}"},
    [MARIAN] = {.names = "MarianTokenizer",
                .model_types = "marian",
                .defaults = DEFAULTS(T5_TOKENS, "\"model_max_length\": 512"),
                .describe = marian,
                .layout = {"A>", "AB>"},
                .close = "eos_token"},
    [T5] = {.names = "T5Tokenizer",
            .model_types = "t5",
            .defaults = DEFAULTS(T5_TOKENS, "\"extra_ids\": 100"),
            .describe = t5,
            .layout = {"A>", "A>B>"},
            .close = "eos_token",
            .older_file = "spiece.model",
            .convert = uf_convert_t5_files},
    [QWEN2] = {.names = "Qwen2Tokenizer",
               .model_types = "qwen2 qwen3",
               .defaults = DEFAULTS(GPT2_TOKENS(pad), NO_TYPES),
               .describe = qwen2,
               .older_file = "vocab.json",
               .convert = uf_convert_gpt2_files},
    [LLAMA] = {.names = "LlamaTokenizer",
               .model_types = "",
               .defaults = DEFAULTS(ENDS TOKEN(unk, "<unk>"), NO_TYPES),
               .describe = llama},
    {.names = "GPT2Tokenizer",
     .model_types = "gpt2",
     .defaults = DEFAULTS(GPT2_TOKENS(bos), NO_TYPES),
     .describe = gpt2,
     .older_file = "vocab.json",
     .convert = uf_convert_gpt2_files},
    {.names = "BertTokenizer ElectraTokenizer",
     .model_types = "bert distilbert electra nomic_bert",
     .defaults = DEFAULTS(BERT_TOKENS, TYPES),
     .describe = wordpiece,
     .layout = {UF_BERT_LAYOUT},
     .open = "cls_token",
     .close = "sep_token"},
    {.names = "DistilBertTokenizer",
     .model_types = "",
     .defaults = DEFAULTS(BERT_TOKENS, NO_TYPES),
     .describe = wordpiece,
     .layout = {UF_BERT_LAYOUT},
     .open = "cls_token",
     .close = "sep_token"},
    {.names = "MPNetTokenizer",
     .model_types = "mpnet",
     .defaults = DEFAULTS(ROBERTA_TOKENS("[UNK]"), NO_TYPES),
     .describe = wordpiece,
     .layout = {UF_ROBERTA_LAYOUT},
     .open = "cls_token",
     .close = "sep_token"},
    {.names = "RobertaTokenizer BartTokenizer",
     .model_types = "roberta bart",
     .defaults = DEFAULTS(ROBERTA_TOKENS("<unk>"), NO_TYPES),
     .describe = gpt2,
     .layout = {UF_ROBERTA_LAYOUT},
     .open = "cls_token",
     .close = "sep_token",
     .older_file = "vocab.json",
     .convert = uf_convert_gpt2_files},
    {.names = "XLMRobertaTokenizer",
     .model_types = "xlm-roberta gte",
     .defaults = DEFAULTS(ROBERTA_TOKENS("<unk>"), NO_TYPES),
     .describe = xlm_roberta,
     .layout = {UF_ROBERTA_LAYOUT},
     .open = "bos_token",
     .close = "eos_token",
     .older_file = "sentencepiece.bpe.model",
     .convert = uf_convert_xlm_roberta_files},
};

const uf_tokenizer_class *const uf_marian_class = &classes[MARIAN], *const uf_t5_class = &classes[T5];

static bool is_listed(const char *list, uf_span word) {
    for (const char *at = list; *at; at += strcspn(at, " "), at += *at == ' ')
        if (strcspn(at, " ") == word.size && !memcmp(at, word.at, word.size))
            return true;
    return false;
}

/* AutoTokenizer's exceptions, for families whose files are known to name the wrong class. */
static const uf_tokenizer_class *overrule(const uf_tokenizer_class *named, const char *model_type,
                                          const json_t *file) {
    if (!strcmp(model_type, "qwen2"))
        return &classes[QWEN2];
    bool byte_level_llama =
        named == &classes[LLAMA] && (find_step(file, "pre_tokenizer", "pretokenizers", "ByteLevel") ||
                                     find_step(file, "decoder", "decoders", "ByteLevel"));
    return byte_level_llama || !strcmp(model_type, "mistral") ? &classes[AS_FILED] : named;
}

const uf_tokenizer_class *uf_choose_class(const json_t *config, const json_t *model_config,
                                          const json_t *file, unflip_error *err) {
    const char *model_type = uf_json_text(model_config, "model_type", "");
    const char *name =
        uf_json_text(config, "tokenizer_class", uf_json_text(model_config, "tokenizer_class", ""));
    if (!*name && !*model_type)
        return &classes[AS_FILED];
    uf_span stem = uf_span_of(name);
    if (stem.size > 4 && !strcmp(name + stem.size - 4, "Fast"))
        stem.size -= 4;
    for (size_t i = 0; i < UF_COUNT(classes); i++)
        if (*name ? is_listed(classes[i].names, stem)
                  : is_listed(classes[i].model_types, uf_span_of(model_type)))
            return overrule(&classes[i], model_type, file);
    uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "%s '%s' is not supported",
            *name ? "tokenizer_class" : "the tokenizer of model_type", *name ? name : model_type);
    return NULL;
}

bool uf_apply_class(const uf_tokenizer_class *class, json_t *config, json_t *file, unflip_error *err) {
    json_t *defaults = json_loads(class->defaults, 0, NULL);
    bool ok = !json_object_update_missing(config, defaults) &&
              (!class->describe || !json_object_update_new(file, class->describe(config, file)));
    json_decref(defaults);
    return ok || uf_fail_memory(err);
}
