/* LoRA adapters, as peft saves them. The result is the function that peft computes, with each update merged
 * into its matrix whenever that is read. */
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "formats/low_rank.h"
#include "models/architectures.h"
#include "text/pattern.h"

enum { NAME_SIZE = 256 };

/* fan_in_fan_out is not among them: peft overrides it with the layer's own layout. */
static const uf_fixed_option FIXED_OPTIONS[] = {{"peft_type", "\"LORA\""},
                                                {"use_dora", "false"},
                                                {"use_qalora", "false"},
                                                {"use_bdlora", "null"},
                                                {"lora_bias", "false"},
                                                {"ensure_weight_tying", "false"},
                                                {"trainable_token_indices", "null"},
                                                {"layer_replication", "null"},
                                                {"target_parameters", "[]"},
                                                {"alora_invocation_tokens", "null"},
                                                {"megatron_config", "null"},
                                                {"arrow_config", "null"},
                                                {"kasa_config", "null"},
                                                {"monteclora_config", "null"},
                                                {"velora_config", "null"},
                                                {0}};

/* The names of a module's two factors. */
typedef struct {
    const char *a, *b;
    bool transposed;
} factor_names;

static const factor_names FACTORS[] = {{".lora_A.weight", ".lora_B.weight", false},
                                       {".lora_embedding_A", ".lora_embedding_B", true}};

typedef struct {
    uf_builder *builder;
    const uf_architecture *architecture;
    uf_settings config;
    uf_checkpoint *base, *tensors;
} adapter;

/* ---- adapter_config.json ---- */

/* Other ways to start an adapter, such as PiSSA, also change the base model's weights as they load it. */
static void check_initialization(uf_settings config) {
    const char *method = uf_json_text(config.json, "init_lora_weights", "gaussian");
    if (strcmp(method, "gaussian") != 0 && strcmp(method, "eva") != 0 && strcmp(method, "orthogonal") != 0)
        uf_refuse(config, "init_lora_weights", "is not implemented");
}

/* Whether `before`, followed by a regular expression from the key `option`, matches the whole of the module's
 * name. */
static bool matches(const adapter *a, const char *option, const char *before, const char *expression,
                    const char *module) {
    uf_builder *b = a->builder;
    if (b->failed)
        return false;
    char *whole = uf_format(b->err, "\\A%s(?:%s)\\z", before, expression);
    uf_pattern pattern = {0};
    uf_matcher matcher = {0};
    size_t start = 0, end = 0;
    uf_matcher_allow(&matcher, strlen(module));
    b->failed = !((whole && uf_pattern_set(&pattern, uf_span_of(whole), true, b->err) &&
                   uf_pattern_find(&pattern, &matcher, uf_span_of(module), &start, &end, b->err)) ||
                  uf_fail_at(b->err, "%s/%s: \"%s\"", a->config.folder, a->config.file, option));
    uf_matcher_free(&matcher);
    uf_pattern_free(&pattern);
    free(whole);
    return !b->failed && start < end;
}

/* The first entry of `patterns` that matches the end of the module's name overrides the plain key. */
static double number_for(const adapter *a, const char *key, const char *patterns, const char *module) {
    uf_settings overrides = a->config;
    overrides.json = uf_setting(a->config, patterns);
    const char *expression;
    json_t *value;
    json_object_foreach ((json_t *)overrides.json, expression, value) {
        if (matches(a, patterns, "(?:.*\\.)?", expression, module))
            return uf_real(overrides, expression, 8);
    }
    return uf_real(a->config, key, 8);
}

/* The option is a regular expression, or a list of the last parts of names. */
static bool is_listed(const adapter *a, const char *option, const char *module) {
    const json_t *value = uf_setting(a->config, option);
    if (json_is_string(value))
        return !strcmp(json_string_value(value), "all-linear") ||
               matches(a, option, "", json_string_value(value), module);
    for (size_t i = 0, length = strlen(module); i < json_array_size(value); i++) {
        const char *name = json_string_value(json_array_get(value, i));
        const char *end = name && strlen(name) <= length ? module + length - strlen(name) : NULL;
        if (end && !strcmp(end, name) && (end == module || end[-1] == '.'))
            return true;
    }
    return false;
}

static bool is_in_chosen_layer(const adapter *a, const char *module) {
    const json_t *layers = uf_setting(a->config, "layers_to_transform");
    const char *dot = strchr(module, '.');
    while (dot && !strspn(dot + 1, "0123456789"))
        dot = strchr(dot + 1, '.');
    const double layer = dot ? (double)strtol(dot + 1, NULL, 10) : -1;
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (json_number_value(json_array_get(layers, i)) == layer)
            return true;
    return json_is_number(layers) ? json_number_value(layers) == layer : !json_array_size(layers) || !dot;
}

/* peft would drop the factors of a module that the config leaves out. */
static void check_targeted(const adapter *a, const char *module) {
    char why[NAME_SIZE + 64];
    snprintf(why, sizeof why, "leaves out %s, for which the adapter has weights", module);
    if (uf_setting(a->config, "target_modules") && !is_listed(a, "target_modules", module))
        uf_refuse(a->config, "target_modules", why);
    if (is_listed(a, "exclude_modules", module))
        uf_refuse(a->config, "exclude_modules", why);
    if (!is_in_chosen_layer(a, module))
        uf_refuse(a->config, "layers_to_transform", why);
}

static float scale_for(const adapter *a, const char *module, size_t rank) {
    if (number_for(a, "r", "rank_pattern", module) != (double)rank) {
        char why[NAME_SIZE + 80];
        snprintf(why, sizeof why, "and \"rank_pattern\" do not give %s the rank of its weights, %zu", module,
                 rank);
        uf_refuse(a->config, "r", why);
    }
    const double alpha = number_for(a, "lora_alpha", "alpha_pattern", module);
    return (float)(alpha / (uf_switch(a->config, "use_rslora", false) ? sqrt((double)rank) : (double)rank));
}

/* ---- Tensors ---- */

static void replace_text(char name[NAME_SIZE], char *at, size_t length, const char *with) {
    char rest[NAME_SIZE];
    snprintf(rest, sizeof rest, "%s", at + length);
    snprintf(at, NAME_SIZE - (size_t)(at - name), "%s%s", with, rest);
}

typedef struct {
    char name[NAME_SIZE];
    const uf_tensor *tensor; /* NULL if the base model has none of that name */
    size_t part, parts;
} target;

static target find_target(const adapter *a, const char *module, const char *suffix) {
    const uf_architecture *architecture = a->architecture;
    const uf_scope scope = {.builder = a->builder};
    target t = {.parts = 1};
    snprintf(t.name, sizeof t.name, "%.240s%s",
             uf_without_prefix(uf_without_prefix(module, architecture->prefix), architecture->old_prefix),
             suffix);
    char *at = strstr(t.name, ".base_layer.");
    if (at)
        replace_text(t.name, at, strlen(".base_layer"), "");
    t.tensor = uf_find_tensor(scope, t.name);
    for (const uf_rename *r = architecture->renames; !t.tensor && r && r->in_module; r++)
        if ((at = strstr(t.name, r->in_module)) != NULL) {
            replace_text(t.name, at, strlen(r->in_module), r->in_file);
            t.tensor = uf_find_tensor(scope, t.name);
            t.part = r->part, t.parts = UF_MAX(r->parts, 1);
        }
    return t;
}

static const char *name_in_model(const uf_tensor *tensor) {
    return uf_without_prefix(tensor->name, "base_model.model.");
}

static void refuse_tensor(const adapter *a, const uf_tensor *tensor, const char *why) {
    if (!a->builder->failed)
        a->builder->failed = !uf_fail(a->builder->err, UNFLIP_ERROR_UNSUPPORTED, "%s: the tensor \"%s\" %s",
                                      tensor->path, tensor->name, why);
}

/* The factor that goes with this one, whose name ends in `own`. */
static const uf_tensor *find_partner(const adapter *a, const uf_tensor *factor, const char *own,
                                     const char *other) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%.*s%s", (int)(strlen(factor->name) - strlen(own)), factor->name, other);
    const uf_tensor *partner = uf_checkpoint_find(a->tensors, name);
    if (!partner)
        refuse_tensor(a, factor, "lacks its other factor");
    return partner;
}

static void add_update(const adapter *a, const uf_tensor *factor_a, const factor_names *names) {
    uf_builder *b = a->builder;
    char module[NAME_SIZE];
    snprintf(module, sizeof module, "%.*s", (int)(strlen(name_in_model(factor_a)) - strlen(names->a)),
             name_in_model(factor_a));
    const uf_tensor *factor_b = find_partner(a, factor_a, names->a, names->b);
    const target t = find_target(a, module, ".weight");
    /* A translator's "shared" module is never called, so what its update does depends on how peft is used. */
    if (!t.tensor || t.tensor->rank < 2 || !strcmp(t.name, "shared.weight"))
        refuse_tensor(a, factor_a, "adapts no matrix of the model");
    check_targeted(a, module);
    const char *pattern = a->architecture->transposed_tensors;
    const bool transposed = names->transposed || (pattern && !fnmatch(pattern, t.name, 0));
    uf_low_rank *update =
        b->failed || !t.tensor ? NULL : uf_low_rank_read(factor_a, factor_b, transposed, b->err);
    b->failed = !update;
    if (!update)
        return;
    update->first_row = t.part * update->rows;
    update->scale = scale_for(a, module, update->rank);
    if (t.tensor->shape[0] != t.parts * update->rows ||
        t.tensor->count != t.tensor->shape[0] * update->columns)
        refuse_tensor(a, factor_a,
                      "and its other factor do not have the shape of the matrix that they adapt");
    if (b->failed)
        free(update);
    else
        uf_checkpoint_add_update(a->base, t.tensor, update);
}

static void add_updates(const adapter *a) {
    for (size_t i = 0; !a->builder->failed && i < uf_checkpoint_count(a->tensors); i++) {
        const uf_tensor *tensor = uf_checkpoint_at(a->tensors, i);
        const factor_names *names = FACTORS, *end = FACTORS + UF_COUNT(FACTORS);
        while (names < end && !uf_has_suffix(tensor->name, names->a) &&
               !uf_has_suffix(tensor->name, names->b))
            names++;
        if (names < end && uf_has_suffix(tensor->name, names->a))
            add_update(a, tensor, names);
        else if (names < end)
            find_partner(a, tensor, names->b, names->a);
        else if (strstr(tensor->name, ".lora_"))
            refuse_tensor(a, tensor, "is no part of a plain LoRA adapter");
    }
}

/* modules_to_save, trained biases and saved embeddings stand whole in the adapter's file. */
static void replace_whole_tensors(const adapter *a) {
    uf_builder *b = a->builder;
    for (size_t i = 0; !b->failed && i < uf_checkpoint_count(a->tensors); i++) {
        const uf_tensor *tensor = uf_checkpoint_at(a->tensors, i);
        if (strstr(tensor->name, ".lora_"))
            continue;
        const target t = find_target(a, name_in_model(tensor), "");
        if (t.parts > 1)
            refuse_tensor(a, tensor, "replaces a part of a packed tensor, which is not implemented");
        else
            b->failed = !uf_checkpoint_put(a->base, t.tensor ? t.tensor->name : t.name, tensor, b->err);
    }
}

/* peft adapts a tied head and its word table apart, so the head needs a name of its own. */
static void name_tied_head(const adapter *a) {
    uf_builder *b = a->builder;
    const uf_scope scope = {.builder = b};
    const char *name = a->architecture->tied_table;
    const uf_tensor *table = name ? uf_find_tensor(scope, name) : NULL;
    if (table && !uf_has_tensor(scope, "lm_head.weight") &&
        uf_switch(uf_config(b), "tie_word_embeddings", true))
        b->failed = b->failed || !uf_checkpoint_put(a->base, "lm_head.weight", table, b->err);
}

/* ---- The head ---- */

/* The class that peft's AutoPeftModel would give the base model, or NULL to keep the base's own. */
static const char *class_for_task(uf_settings config) {
    static const struct {
        const char *task, *class;
    } CLASSES[] = {{"FEATURE_EXTRACTION", "PeftModel"},
                   {"SEQ_CLS", "PeftForSequenceClassification"},
                   {"TOKEN_CLS", "PeftForTokenClassification"},
                   {"QUESTION_ANS", "PeftForQuestionAnswering"},
                   {"CAUSAL_LM", NULL},
                   {"SEQ_2_SEQ_LM", NULL}};
    const char *task = uf_json_text(config.json, "task_type", NULL);
    if (!task)
        return uf_json_text(uf_setting(config, "auto_mapping"), "base_model_class", NULL);
    for (size_t i = 0; i < UF_COUNT(CLASSES); i++)
        if (!strcmp(task, CLASSES[i].task))
            return CLASSES[i].class;
    uf_refuse(config, "task_type", "is not implemented");
    return NULL;
}

/* The base model's config knows nothing of a head that came with the adapter. */
static void describe_head(const adapter *a) {
    uf_builder *b = a->builder;
    json_t *config = b->model->config;
    const char *class = class_for_task(a->config);
    bool ok = !class || !json_object_set_new(config, "architectures", json_pack("[s]", class));
    const uf_scope scope = {.builder = b};
    const uf_tensor *bias = uf_find_tensor(scope, "classifier.bias");
    bias = bias ? bias : uf_find_tensor(scope, "classifier.out_proj.bias");
    if (bias && bias->replaced && json_object_size(json_object_get(config, "id2label")) != bias->count) {
        json_object_del(config, "id2label");
        ok = ok && !json_object_set_new(config, "num_labels", json_real((double)bias->count));
    }
    b->failed = b->failed || !(ok || uf_fail_memory(b->err));
}

void uf_merge_adapter(uf_builder *b, const uf_architecture *architecture) {
    adapter a = {.builder = b,
                 .architecture = architecture,
                 .config = {.builder = b,
                            .file = "adapter_config.json",
                            .json = b->folders.adapter,
                            .folder = b->folders.transformer},
                 .base = b->checkpoint};
    uf_refuse_changed(a.config, FIXED_OPTIONS);
    check_initialization(a.config);
    if (!(a.tensors = uf_keep_checkpoint(b, b->folders.transformer, uf_adapter_files)))
        return;
    name_tied_head(&a);
    replace_whole_tensors(&a);
    add_updates(&a);
    describe_head(&a);
}
