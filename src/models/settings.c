#include <math.h>
#include <string.h>

#include "models/builder.h"

enum { LARGEST_SIZE = 1 << 24 };

uf_settings uf_config(uf_builder *builder) {
    return (uf_settings){
        .builder = builder, .file = "config.json", .json = builder->model->config, .folder = builder->folder};
}

uf_settings uf_module_entry(uf_builder *b, size_t index) {
    return (uf_settings){.builder = b,
                         .file = "modules.json",
                         .json = json_array_get(b->folders.modules, index),
                         .folder = b->folders.root};
}

uf_settings uf_load_settings(uf_builder *b, const char *folder, const char *file) {
    const json_t *json = b->failed ? NULL : uf_json_load(folder, file, b->err);
    b->failed = !json;
    return (uf_settings){.builder = b, .file = file, .json = json, .folder = folder};
}

uf_settings uf_load_optional_settings(uf_builder *b, const char *folder, const char *file) {
    return uf_folder_lists(folder, file)
               ? uf_load_settings(b, folder, file)
               : (uf_settings){.builder = b, .file = file, .json = NULL, .folder = folder};
}

void uf_free_settings(uf_settings loaded) {
    json_decref((json_t *)loaded.json);
}

const json_t *uf_setting(uf_settings settings, const char *key) {
    const json_t *value = json_object_get(settings.json, key);
    return json_is_null(value) ? NULL : value;
}

static void complain(uf_settings settings, unflip_status code, const char *key, const char *why) {
    uf_builder *b = settings.builder;
    if (b->failed)
        return;
    const json_t *value = uf_setting(settings, key);
    char text[96] = "";
    if (json_is_number(value))
        snprintf(text, sizeof text, "%.10g", json_number_value(value));
    else if (value && json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY) >= sizeof text)
        strcpy(text, "...");
    b->failed = !uf_fail(b->err, code, "%s/%s: \"%s\"%s%s %s", settings.folder ? settings.folder : b->folder,
                         settings.file, key, value ? ": " : "", text, why);
}

void uf_refuse(uf_settings settings, const char *key, const char *why) {
    complain(settings, UNFLIP_ERROR_UNSUPPORTED, key, why);
}

static size_t whole_from(uf_settings settings, const char *key, long fallback, int least) {
    const json_t *value = uf_setting(settings, key);
    int64_t number = fallback;
    if (value ? uf_json_whole(value, least, LARGEST_SIZE, &number) : fallback != UF_REQUIRED)
        return (size_t)number;
    complain(settings, UNFLIP_ERROR_FORMAT, key, value ? "is not a whole number within range" : "is missing");
    return 1;
}

size_t uf_size(uf_settings settings, const char *key, long fallback) {
    return whole_from(settings, key, fallback, 1);
}

size_t uf_whole(uf_settings settings, const char *key, long fallback) {
    return whole_from(settings, key, fallback, 0);
}

size_t uf_size_unless_null(uf_settings settings, const char *key, long fallback) {
    return json_is_null(json_object_get(settings.json, key)) ? 0 : uf_size(settings, key, fallback);
}

uf_size_list uf_sizes(uf_settings settings, const char *key, uf_size_list fallback) {
    const json_t *value = uf_setting(settings, key);
    uf_size_list list = {.count = json_array_size(value)};
    bool ok = list.count && list.count <= UF_COUNT(list.sizes);
    for (size_t i = 0; ok && i < list.count; i++) {
        int64_t size = 0;
        ok = uf_json_whole(json_array_get(value, i), 1, LARGEST_SIZE, &size);
        list.sizes[i] = (size_t)size;
    }
    if (value && !ok)
        complain(settings, UNFLIP_ERROR_FORMAT, key,
                 "is not a list of one to eight whole numbers within range");
    return ok ? list : fallback;
}

double uf_real(uf_settings settings, const char *key, double fallback) {
    const json_t *value = uf_setting(settings, key);
    if (value && !json_is_number(value))
        complain(settings, UNFLIP_ERROR_FORMAT, key, "is not a number");
    return json_is_number(value) ? json_number_value(value) : fallback;
}

bool uf_switch(uf_settings settings, const char *key, bool fallback) {
    const json_t *value = uf_setting(settings, key);
    if (value && !json_is_boolean(value))
        complain(settings, UNFLIP_ERROR_FORMAT, key, "is not true or false");
    return value ? json_is_true(value) : fallback;
}

const char *uf_text(uf_settings settings, const char *key, const char *fallback) {
    const json_t *value = uf_setting(settings, key);
    if (value && !json_is_string(value))
        complain(settings, UNFLIP_ERROR_FORMAT, key, "is not a string");
    return uf_json_text(settings.json, key, fallback);
}

void uf_only(uf_settings settings, const char *key, const char *json) {
    const json_t *value = uf_setting(settings, key);
    if (!value || settings.builder->failed)
        return;
    json_t *implemented = json_loads(json, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    if (!implemented)
        settings.builder->failed = !uf_fail_memory(settings.builder->err);
    else if (!json_equal(value, implemented))
        uf_refuse(settings, key, "is not implemented");
    json_decref(implemented);
}

void uf_refuse_changed(uf_settings settings, const uf_fixed_option *options) {
    for (; options && options->key; options++)
        uf_only(settings, options->key, options->json);
}

uf_activation uf_activation_named(uf_settings settings, const char *key, const char *name) {
    static const struct {
        const char *name;
        uf_activation activation;
    } known[] = {{"gelu", UF_GELU},           {"gelu_new", UF_GELU_TANH}, {"gelu_pytorch_tanh", UF_GELU_TANH},
                 {"gelu_fast", UF_GELU_TANH}, {"relu", UF_RELU},          {"silu", UF_SILU},
                 {"swish", UF_SILU},          {"tanh", UF_TANH},          {"identity", UF_IDENTITY}};
    for (size_t i = 0; i < UF_COUNT(known); i++)
        if (!strcasecmp(name, known[i].name))
            return known[i].activation;
    uf_refuse(settings, key, "is not implemented");
    return UF_IDENTITY;
}
