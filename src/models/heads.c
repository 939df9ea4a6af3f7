/* Output layers. */
#include <string.h>

#include "base/file.h"
#include "models/blocks.h"

bool uf_is_classifier(uf_builder *b, const char *class_suffix) {
    const char *name = json_string_value(json_array_get(uf_setting(uf_config(b), "architectures"), 0));
    return name && uf_has_suffix(name, class_suffix);
}

size_t uf_count_labels(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const json_t *names = uf_setting(config, "id2label");
    if (names && !json_object_size(names))
        uf_refuse(config, "id2label", "is empty");
    return names ? json_object_size(names) : uf_size(config, "num_labels", 2);
}

/* transformers leaves the names out of config.json where they are its defaults. */
void uf_read_labels(uf_builder *b, size_t count) {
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

/* sentence-transformers' CrossEncoder names the function of its scores in one of three places. Identity
 * leaves the logits, which every result holds, so only a sigmoid changes anything. */
static bool asks_for_sigmoid(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const struct {
        uf_settings settings;
        const char *key;
    } places[] = {
        {{.builder = b,
          .file = "config_sentence_transformers.json",
          .json = b->model->sentence_config,
          .folder = b->folders.root},
         "activation_fn"},
        {{.builder = b,
          .file = config.file,
          .json = uf_setting(config, "sentence_transformers"),
          .folder = config.folder},
         "activation_fn"},
        {config, "sbert_ce_default_activation_function"},
    };
    for (size_t i = 0; i < UF_COUNT(places); i++) {
        const char *function = json_string_value(uf_setting(places[i].settings, places[i].key));
        if (!function)
            continue;
        const bool sigmoid = uf_has_suffix(function, ".Sigmoid");
        if (strncmp(function, "torch.", 6) != 0 || !(sigmoid || uf_has_suffix(function, ".Identity")))
            uf_refuse(places[i].settings, places[i].key, "is not implemented; Sigmoid and Identity are");
        return sigmoid;
    }
    return false;
}

static void read_problem(uf_builder *b, size_t labels) {
    uf_head *head = &b->model->head;
    const char *problem = json_string_value(uf_setting(uf_config(b), "problem_type"));
    const bool regression = problem && !strcmp(problem, "regression"),
               multi_label = problem && !strcmp(problem, "multi_label_classification");
    if (problem && !regression && !multi_label && strcmp(problem, "single_label_classification") != 0)
        uf_refuse(uf_config(b), "problem_type", "is not implemented");
    const bool sigmoid = asks_for_sigmoid(b) || multi_label || (labels == 1 && !regression);
    head->label_scores = sigmoid ? UF_SIGMOID_SCORES : regression ? UF_RAW_SCORES : UF_SOFTMAX_SCORES;
    head->kind = regression || labels == 1 ? UNFLIP_HEAD_VALUES
                 : sigmoid                 ? UNFLIP_HEAD_LABELS
                                           : UNFLIP_HEAD_CLASS;
}

static void serve_logits(uf_builder *b, uf_node logits) {
    uf_serve(b, UNFLIP_CLASSIFY, logits);
    b->model->usual_mode = UNFLIP_CLASSIFY;
}

void uf_serve_classes(uf_scope s, uf_node logits) {
    const size_t count = uf_width(s, logits); /* which the weights have confirmed */
    serve_logits(s.builder, logits);
    uf_read_labels(s.builder, count);
    read_problem(s.builder, count);
}

void uf_classify(uf_scope s, const char *tensor, uf_node x) {
    uf_serve_classes(s, uf_linear(s, "head", (uf_matrix){tensor, uf_count_labels(s.builder)}, true, x));
}

static void classify_tokens(uf_scope s, uf_node x) {
    const size_t count = uf_count_labels(s.builder);
    serve_logits(s.builder, uf_linear(s, "head", (uf_matrix){"classifier", count}, true, x));
    uf_read_labels(s.builder, count);
    s.builder->model->head.kind = UNFLIP_HEAD_TOKENS;
}

static void find_answers(uf_scope s, const char *tensor, uf_node x) {
    static const char *const labels[] = {"start", "end"};
    uf_builder *b = s.builder;
    serve_logits(b, uf_linear(s, "head", (uf_matrix){tensor, UF_COUNT(labels)}, true, x));
    for (size_t i = 0; !b->failed && i < UF_COUNT(labels); i++)
        b->failed = !UF_PUSH(&b->model->labels, labels[i], b->err);
    b->model->head.kind = UNFLIP_HEAD_ANSWER;
}

bool uf_has_token_head(uf_builder *b) {
    return uf_is_classifier(b, "ForTokenClassification") || uf_is_classifier(b, "ForQuestionAnswering");
}

void uf_token_head(uf_scope s, const char *answer_tensor, uf_node x) {
    if (uf_is_classifier(s.builder, "ForTokenClassification"))
        classify_tokens(s, x);
    else
        find_answers(s, answer_tensor, x);
}

void uf_embed_unless_classifier(uf_builder *b, uf_node x) {
    if (uf_is_classifier(b, "ForMultipleChoice") || uf_is_classifier(b, "ForNextSentencePrediction"))
        uf_refuse(uf_config(b), "architectures", "has a head that is not implemented");
    uf_embed_sentences(b, x);
}

void uf_bert_head(uf_builder *b, const char *hidden, uf_activation activation, const char *last, uf_node x) {
    const uf_scope s = {.builder = b, .stack = UF_ENCODER, .layer = UF_OUTSIDE};
    if (uf_is_classifier(b, "ForSequenceClassification")) {
        x = uf_linear(s, "dense", (uf_matrix){hidden, uf_width(s, x)}, true, uf_pool_first(s, x));
        uf_classify(s, last, uf_activate(s, "dense.act", activation, x));
    } else if (uf_has_token_head(b)) {
        uf_token_head(s, "qa_outputs", x);
    } else {
        uf_embed_unless_classifier(b, x);
    }
}

uf_part uf_language_model_part(uf_builder *b, bool tied) {
    if (uf_is_classifier(b, "Classification") || uf_is_classifier(b, "QuestionAnswering") ||
        uf_is_classifier(b, "DoubleHeadsModel"))
        uf_refuse(uf_config(b), "architectures", "is not implemented");
    const bool headless = uf_is_classifier(b, "Model") && !uf_is_classifier(b, "LMHeadModel") && !tied &&
                          !uf_has_tensor((uf_scope){.builder = b}, "lm_head.weight");
    return headless || uf_has_module(b->folders.modules, "Pooling") ? UF_ENCODER : UF_DECODER;
}

void uf_language_model_head(uf_scope s, const char *tied, uf_node x) {
    s.layer = UF_OUTSIDE;
    if (s.stack == UF_ENCODER)
        uf_embed_sentences(s.builder, x);
    else
        uf_serve(s.builder, UNFLIP_SCORE, uf_predict_tokens(s, tied, x));
}

uf_node uf_predict_tokens(uf_scope s, const char *tied, uf_node x) {
    uf_model *m = s.builder->model;
    if (uf_is_classifier(s.builder, "Classification") || uf_is_classifier(s.builder, "QuestionAnswering"))
        uf_refuse(uf_config(s.builder), "architectures", "has a head that is not implemented");
    /* transformers leaves a head untied, whatever the config says, if it has values of its own. */
    const char *tensor = !tied || uf_tensors_differ(s, tied, "lm_head.weight") ? "lm_head" : tied;
    uf_node logits = uf_linear(s, "head", (uf_matrix){tensor, m->vocabulary}, false, x);
    uf_serve(s.builder, UNFLIP_WRITE, logits);
    m->usual_mode = UNFLIP_WRITE;
    uf_read_generation(s.builder);
    return logits;
}
