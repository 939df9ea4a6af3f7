/* Output layers. */
#include <string.h>

#include "base/file.h"
#include "models/blocks.h"

bool uf_is_classifier(uf_builder *b, const char *class_suffix) {
    const char *name = json_string_value(json_array_get(uf_setting(uf_config(b), "architectures"), 0));
    return name && uf_has_suffix(name, class_suffix);
}

static size_t count_labels(uf_settings config) {
    const json_t *names = uf_setting(config, "id2label");
    if (names && !json_object_size(names))
        uf_refuse(config, "id2label", "is empty");
    return names ? json_object_size(names) : uf_size(config, "num_labels", 2);
}

/* transformers leaves the names out of config.json where they are its defaults. */
static void read_labels(uf_builder *b, size_t count) {
    uf_model *m = b->model;
    const uf_settings config = uf_config(b);
    json_t *names = (json_t *)uf_setting(config, "id2label");
    if (!names && json_object_set_new(m->config, "id2label", names = json_object()))
        b->failed = !uf_fail_memory(b->err);
    for (size_t i = 0; !b->failed && i < count; i++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", i);
        if (json_object_size(names) < count && json_object_set_new(names, key, json_sprintf("LABEL_%zu", i)))
            b->failed = !uf_fail_memory(b->err);
        const char *label = uf_json_text(names, key, NULL);
        if (!label)
            uf_refuse(config, "id2label", "does not name every label from 0 on");
        else
            b->failed = !UF_PUSH(&m->labels, label, b->err);
    }
}

void uf_classify(uf_scope s, const char *tensor, uf_node x) {
    uf_model *m = s.builder->model;
    const size_t count = count_labels(uf_config(s.builder));
    m->graph.outputs[UNFLIP_CLASSIFY] = uf_linear(s, "head", (uf_matrix){tensor, count}, true, x);
    read_labels(s.builder, count); /* once the weights have borne out their number */
    const char *problem = uf_json_text(m->config, "problem_type", "");
    if (!strcmp(problem, "regression"))
        m->head.label_scores = UF_RAW_SCORES;
    else if (!strcmp(problem, "multi_label_classification") || m->labels.count == 1)
        m->head.label_scores = UF_SIGMOID_SCORES;
    m->usual_mode = UNFLIP_CLASSIFY;
}

void uf_bert_head(uf_builder *b, const char *hidden, uf_activation activation, const char *last, uf_node x) {
    if (!uf_is_classifier(b, "ForSequenceClassification")) {
        uf_embed_sentences(b, x);
        return;
    }
    const uf_scope s = {b, UF_ENCODER, UF_OUTSIDE};
    x = uf_linear(s, "dense", (uf_matrix){hidden, uf_width(s, x)}, true, uf_pool_first(s, x));
    uf_classify(s, last, uf_activate(s, "dense.act", activation, x));
}

uf_node uf_predict_tokens(uf_scope s, const char *tied, uf_node x) {
    uf_model *m = s.builder->model;
    /* transformers leaves a head untied, whatever the config says, if it has values of its own. */
    const char *tensor = !tied || uf_tensors_differ(s, tied, "lm_head.weight") ? "lm_head" : tied;
    uf_node logits = uf_linear(s, "head", (uf_matrix){tensor, m->vocabulary}, false, x);
    m->graph.outputs[UNFLIP_WRITE] = logits;
    m->usual_mode = UNFLIP_WRITE;
    uf_read_generation(s.builder);
    return logits;
}
