/* generation_config.json, or config.json in saves from before that file existed. */
#include <string.h>

#include "models/blocks.h"

/* Each with the value that turns it off. */
static const uf_fixed_option UNIMPLEMENTED[] = {
    {"encoder_repetition_penalty", "1"},
    {"num_beam_groups", "1"},
    {"sequence_bias", "null"},
    {"force_words_ids", "null"},
    {"exponential_decay_length_penalty", "null"},
    {"guidance_scale", "1"},
    {"penalty_alpha", "0"},
    {"stop_strings", "null"},
    {"remove_invalid_values", "false"},
    {"constraints", "null"},
    {"dola_layers", "null"},
    {"forced_decoder_ids", "null"},
    {"max_time", "null"},
    {"num_return_sequences", "1"},
    {"token_healing", "false"},
    {"watermarking_config", "null"},
    {"use_mtp", "false"},
    {"is_assistant", "false"},
    {"assistant_ensemble_weight", "null"},
    {0},
};

/* One id, or a list of them, each perhaps in a list of its own. */
static void read_ids(uf_settings settings, const char *key, uf_token_set *set) {
    const json_t *value = uf_setting(settings, key);
    for (size_t i = 0; value && i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        int64_t id;
        if (i == UF_COUNT(set->ids) ||
            !uf_json_whole(json_array_size(item) == 1 ? json_array_get(item, 0) : item, 0,
                           (int64_t)settings.builder->model->vocabulary - 1, &id)) {
            uf_refuse(settings, key, "must be at most 16 single tokens of the vocabulary");
            return;
        }
        if (!uf_set_has(set, (int32_t)id))
            set->ids[set->count++] = (int32_t)id;
    }
}

/* One id, or a list of any length. */
static uf_token_list read_list(uf_settings settings, const char *key) {
    const json_t *value = uf_setting(settings, key);
    const size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    int32_t *ids = count ? uf_builder_alloc(settings.builder, count * sizeof *ids) : NULL;
    uf_token_list list = {.ids = ids};
    for (size_t i = 0; ids && i < count; i++) {
        int64_t id = 0;
        if (!uf_json_whole(json_is_array(value) ? json_array_get(value, i) : value, 0, INT32_MAX, &id))
            uf_refuse(settings, key, "must be token ids");
        else if ((size_t)id < settings.builder->model->vocabulary) /* no other could be chosen anyway */
            ids[list.count++] = (int32_t)id;
    }
    return list;
}

static double read_up_to(uf_settings settings, const char *key, double fallback, double most) {
    const double value = uf_real(settings, key, fallback);
    char why[48];
    snprintf(why, sizeof why, "must be above 0 and at most %g", most);
    if (value != fallback && !(value > 0 && value <= most))
        uf_refuse(settings, key, why);
    return value;
}

static uf_token_rules read_rules(uf_settings settings) {
    const uf_token_rules rules = {
        .repetition_penalty = read_up_to(settings, "repetition_penalty", 1, UF_MAX_FACTOR),
        .no_repeat_ngram_size = uf_whole(settings, "no_repeat_ngram_size", 0),
        .encoder_no_repeat_ngram_size = uf_whole(settings, "encoder_no_repeat_ngram_size", 0),
        .min_length = uf_setting(settings, "min_new_tokens") ? 0 : uf_whole(settings, "min_length", 0),
        .min_new_tokens = uf_whole(settings, "min_new_tokens", 0),
        .forced_first = read_list(settings, "forced_bos_token_id"),
        .suppressed = read_list(settings, "suppress_tokens"),
        .suppressed_first = read_list(settings, "begin_suppress_tokens"),
    };
    if (uf_setting(settings, "forced_bos_token_id") && rules.forced_first.count != 1)
        uf_refuse(settings, "forced_bos_token_id", "must be one token of the vocabulary");
    return rules;
}

static void read_sampling(uf_settings settings, uf_token_sampling *s) {
    s->temperature = read_up_to(settings, "temperature", 1, UF_MAX_FACTOR);
    s->top_k = uf_whole(settings, "top_k", 50);
    s->top_p = read_up_to(settings, "top_p", 1, 1);
    s->min_p = read_up_to(settings, "min_p", 0, 1);
    s->typical_p = read_up_to(settings, "typical_p", 1, 1);
    s->epsilon_cutoff = read_up_to(settings, "epsilon_cutoff", 0, 0.999);
    s->eta_cutoff = read_up_to(settings, "eta_cutoff", 0, 0.999);
    uf_only(settings, "top_h", "null");
}

static void read_ends(uf_settings settings, uf_generation *g) {
    const uf_settings config = uf_config(settings.builder);
    uf_token_set start = {0};
    read_ids(settings, "eos_token_id", &g->ends);
    read_ids(uf_setting(settings, "decoder_start_token_id") ? settings : config, "decoder_start_token_id",
             &start);
    g->start = start.count ? start.ids[0] : UF_NONE;
}

static void read_search(uf_settings settings, uf_generation *g) {
    read_ids(settings, "bad_words_ids", &g->banned);
    read_ids(settings, "forced_eos_token_id", &g->forced_ends);
    if (g->forced_ends.count > 1)
        uf_refuse(settings, "forced_eos_token_id", "is not implemented for several tokens");
    g->beams = (int)uf_size(settings, "num_beams", 1);
    g->max_length = uf_size(settings, "max_length", 0);
    g->max_new_tokens = uf_size(settings, "max_new_tokens", 0);
    g->length_penalty = uf_real(settings, "length_penalty", 1);
    if (g->length_penalty < -8 || g->length_penalty > 8)
        uf_refuse(settings, "length_penalty", "is outside -8 to 8");
    g->renormalize = uf_switch(settings, "renormalize_logits", false);
    g->rules = read_rules(settings);
    g->sampling.on = uf_switch(settings, "do_sample", false);
    const bool never = !strcmp(uf_json_text(settings.json, "early_stopping", ""), "never");
    g->stopping = never                                          ? UF_STOP_NEVER
                  : uf_switch(settings, "early_stopping", false) ? UF_STOP_EARLY
                                                                 : UF_STOP_LIKELY;
    uf_refuse_changed(settings, UNIMPLEMENTED);
    if (!strcmp(uf_text(settings, "cache_implementation", ""), "quantized"))
        uf_refuse(settings, "cache_implementation", "is not implemented");
}

void uf_read_generation(uf_builder *b) {
    static const char FILE_NAME[] = "generation_config.json";
    const uf_settings file = uf_load_optional_settings(b, uf_folder_of(&b->folders, FILE_NAME), FILE_NAME);
    uf_settings settings = json_object_size(file.json) ? file : uf_config(b);
    read_ends(settings, &b->model->generation);
    /* The other options matter only to a search, or only to sampling, so their refusal waits for that. */
    uf_builder searching = *b, sampling = *b;
    searching.err = &b->model->cannot_write;
    settings.builder = &searching;
    read_search(settings, &b->model->generation);
    sampling.err = &b->model->generation.cannot_sample;
    settings.builder = &sampling;
    read_sampling(settings, &b->model->generation.sampling);
    uf_free_settings(file);
}
