/* How a model's inputs are prepared, and what its outputs mean. */
#include "models/imported.h"
#include "pack/description.h"

enum { MOST_RESIZED = 16 * UF_MAX_IMAGE_SIDE };

// clang-format off
static const char *const MODES[] = {
    [UNFLIP_EMBED] = "embed", [UNFLIP_CLASSIFY] = "classify", [UNFLIP_WRITE] = "write", [UNFLIP_SCORE] = "score"};
static const char *const HEADS[] = {
    [UNFLIP_HEAD_NONE] = "none", [UNFLIP_HEAD_CLASS] = "class", [UNFLIP_HEAD_LABELS] = "labels",
    [UNFLIP_HEAD_VALUES] = "values", [UNFLIP_HEAD_TOKENS] = "tokens", [UNFLIP_HEAD_ANSWER] = "answer",
    [UNFLIP_HEAD_BOXES] = "boxes", [UNFLIP_HEAD_ARRAYS] = "arrays"};
static const char *const LABEL_SCORES[] = {
    [UF_SOFTMAX_SCORES] = "softmax", [UF_SIGMOID_SCORES] = "sigmoid", [UF_RAW_SCORES] = "raw"};
static const char *const SIMILARITIES[] = {
    [UF_BY_COSINE] = "cosine", [UF_BY_DOT] = "dot", [UF_BY_EUCLIDEAN] = "euclidean", [UF_BY_MANHATTAN] = "manhattan"};
static const char *const STOPPINGS[] = {
    [UF_STOP_LIKELY] = "likely", [UF_STOP_EARLY] = "early", [UF_STOP_NEVER] = "never"};
static const char *const PORT_ROLES[] = {
    [UF_ARRAY_PORT] = "array", [UF_TOKEN_IDS] = "ids", [UF_TOKEN_TYPES] = "types", [UF_TOKEN_MASK] = "mask"};
static const char *const ELEMENT_TYPES[] = {
    "float32", "float16", "bfloat16", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
    "uint64", "bool"};
// clang-format on

/* An error that waits until what it is about is asked for. */
static void refusal(uf_stream *s, unflip_error *why) {
    UF_INT32(s, why->code, UNFLIP_OK, UNFLIP_ERROR_USAGE);
    const char *message = why->code ? uf_stream_text(s, why->message) : NULL;
    if (message && s->reads)
        uf_set_error(why, why->code, "%s", message);
}

static void vision(uf_stream *s, uf_vision *v) {
    UF_INT32(s, v->width, 0, UF_MAX_IMAGE_SIDE);
    if (!v->width)
        return;
    UF_INT32(s, v->height, 1, UF_MAX_IMAGE_SIDE);
    UF_INT32(s, v->patch, 0, UF_MAX_IMAGE_SIDE);
    UF_INT32(s, v->unpooled_tokens, 0, UF_MAX_TOKENS);
    UF_INT32(s, v->resized.width, 0, MOST_RESIZED);
    UF_INT32(s, v->resized.height, 0, MOST_RESIZED);
    UF_INT32(s, v->resized.shorter_side, 0, MOST_RESIZED);
    UF_INT32(s, v->resized.longer_side, 0, UF_MAX_IMAGE_SIDE);
    UF_INT32(s, v->filter, UF_BILINEAR, UF_BICUBIC); /* Pillow's numbers */
    UF_BOOL(s, v->crop_rounds_to_even);
    UF_BITS(s, v->levels);
}

static void token_set(uf_stream *s, const uf_model *m, uf_token_set *set) {
    UF_INT32(s, set->count, 0, UF_COUNT(set->ids));
    for (size_t i = 0; i < set->count; i++)
        UF_INT32(s, set->ids[i], 0, m->vocabulary - 1);
}

static void token_list(uf_stream *s, uf_model *m, uf_token_list *list) {
    const size_t count = uf_stream_count(s, list->count, SIZE_MAX, sizeof *list->ids, "tokens");
    if (s->reads && count &&
        uf_stream_step(s, (list->ids = uf_graph_alloc(&m->graph, count * sizeof *list->ids, s->err)) != NULL))
        list->count = count;
    int32_t *ids = (int32_t *)list->ids;
    for (size_t i = 0; ids && i < list->count; i++)
        UF_INT32(s, ids[i], 0, m->vocabulary - 1);
}

/* A setting that the checkpoint got wrong is never used, since its refusal comes first. */
static void real(uf_stream *s, double *value, double least, double most, const unflip_error *refused) {
    UF_BITS(s, *value);
    if (!refused->code && !(*value >= least && *value <= most))
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "a setting of generation is %g, and must be from %g to %g",
                         *value, least, most);
}

static void sampling(uf_stream *s, uf_token_sampling *drawing, unflip_error *refused) {
    refusal(s, refused);
    UF_BOOL(s, drawing->on);
    UF_INT64(s, drawing->top_k);
    real(s, &drawing->temperature, 0, UF_MAX_FACTOR, refused);
    double *const shares[] = {&drawing->top_p, &drawing->min_p, &drawing->typical_p, &drawing->epsilon_cutoff,
                              &drawing->eta_cutoff};
    for (size_t i = 0; i < UF_COUNT(shares); i++)
        real(s, shares[i], 0, 1, refused);
}

static void generation(uf_stream *s, uf_model *m) {
    uf_generation *g = &m->generation;
    refusal(s, &m->cannot_write);
    UF_INT32(s, g->start, UF_NONE, UF_MAX(m->vocabulary, 1) - 1);
    token_set(s, m, &g->ends);
    token_set(s, m, &g->banned);
    token_set(s, m, &g->forced_ends);
    UF_INT32(s, g->beams, 0, INT32_MAX);
    UF_INT32(s, g->max_length, 0, INT32_MAX);
    UF_INT32(s, g->max_new_tokens, 0, INT32_MAX);
    real(s, &g->length_penalty, -8, 8, &m->cannot_write);
    UF_CHOICE(s, g->stopping, STOPPINGS);
    UF_BOOL(s, g->renormalize);
    real(s, &g->rules.repetition_penalty, 0, UF_MAX_FACTOR, &m->cannot_write);
    UF_INT32(s, g->rules.no_repeat_ngram_size, 0, INT32_MAX);
    UF_INT32(s, g->rules.encoder_no_repeat_ngram_size, 0, INT32_MAX);
    UF_INT32(s, g->rules.min_length, 0, INT32_MAX);
    UF_INT32(s, g->rules.min_new_tokens, 0, INT32_MAX);
    token_list(s, m, &g->rules.forced_first);
    token_list(s, m, &g->rules.suppressed);
    token_list(s, m, &g->rules.suppressed_first);
    sampling(s, &g->sampling, &g->cannot_sample);
}

static void prompts(uf_stream *s, uf_model *m) {
    UF_LIST(s, &m->prompts, SIZE_MAX);
    int default_prompt = UF_NONE;
    for (size_t i = 0; i < m->prompts.count; i++) {
        UF_TEXT(s, m->prompts.items[i].name);
        UF_TEXT(s, m->prompts.items[i].text);
        default_prompt = m->prompts.items[i].text == m->default_prompt ? (int)i : default_prompt;
    }
    UF_INT32(s, default_prompt, UF_NONE, m->prompts.count - 1);
    if (s->reads && default_prompt != UF_NONE)
        m->default_prompt = m->prompts.items[default_prompt].text;
    UF_BOOL(s, m->pools_prompt);
}

static void array_shape(uf_stream *s, unflip_shape *shape) {
    UF_INT32(s, shape->rank, 0, UF_MAX_ARRAY_RANK);
    for (size_t axis = 0; axis < shape->rank; axis++)
        UF_INT64(s, shape->sizes[axis]);
}

static void port(uf_stream *s, unflip_port *p) {
    size_t dtype = 0;
    while (!s->reads && dtype < UF_COUNT(ELEMENT_TYPES) && strcmp(ELEMENT_TYPES[dtype], p->dtype) != 0)
        dtype++;
    UF_TEXT(s, p->name);
    UF_CHOICE(s, dtype, ELEMENT_TYPES);
    if (s->reads)
        p->dtype = ELEMENT_TYPES[dtype];
    array_shape(s, &p->shape);
    UF_BOOL(s, p->probabilities);
}

/* The arrays that the stored graph takes and gives. The inputs lie end to end. */
static void imported_arrays(uf_stream *s, const uf_model *m, uf_imported *arrays) {
    UF_INT32(s, arrays->input_count, (int64_t)m->inputs.count, m->inputs.count);
    for (size_t i = 0; i < arrays->input_count && !s->failed; i++) {
        array_shape(s, &arrays->shapes[i]);
        UF_CHOICE(s, arrays->ports[i].role, PORT_ROLES);
        UF_INT32(s, arrays->ports[i].table_rows, 0, INT32_MAX);
        if (uf_element_count(&arrays->shapes[i]) > UF_MAX_ARRAY_ELEMENTS)
            uf_stream_refuse(s, UNFLIP_ERROR_LIMIT, "input %zu is too large", i);
        if (s->reads)
            arrays->ports[i].first = arrays->floats, arrays->floats += uf_element_count(&arrays->shapes[i]);
    }
    UF_INT32(s, arrays->output_count, 1, m->outputs.count);
    for (size_t i = 0; i < arrays->output_count; i++) {
        UF_TEXT(s, arrays->outputs[i].name);
        array_shape(s, &arrays->outputs[i].shape);
    }
}

static void ports(uf_stream *s, uf_model *m) {
    UF_LIST(s, &m->inputs, UF_MAX_PORTS);
    for (size_t i = 0; i < m->inputs.count; i++)
        port(s, &m->inputs.items[i]);
    UF_LIST(s, &m->outputs, UF_MAX_PORTS);
    for (size_t i = 0; i < m->outputs.count; i++)
        port(s, &m->outputs.items[i]);
    if (!m->inputs.count && !m->outputs.count)
        return;
    UF_BOOL(s, m->graph_for_each_length);
    refusal(s, &m->arrays_only);
    if (s->reads && !s->failed)
        uf_stream_step(s, (m->imported = UF_NEW(uf_imported, 1, s->err)) != NULL);
    if (m->imported)
        imported_arrays(s, m, m->imported);
}

static void text_settings(uf_stream *s, uf_model *m) {
    UF_INT32(s, m->encoding.limit, 1, m->positions);
    UF_BOOL(s, m->encoding.lowercase);
    uf_stream own = {.reads = s->reads, .texts = s->texts, .err = s->err};
    if (s->reads) {
        const uf_blob stored = uf_stream_blob(s, (uf_blob){0});
        own.at = stored.start, own.end = own.at + stored.size;
    }
    if (!s->failed)
        uf_pack_tokenizer(&own, m);
    if (uf_stream_step(s, !own.failed) && !s->reads)
        uf_stream_blob(s, (uf_blob){own.written.items, own.written.count});
    free(own.written.items);
}

void uf_pack_settings(uf_stream *s, uf_model *m) {
    UF_WORD(s, m->architecture);
    UF_BITS(s, m->weights_hash);
    UF_INT64(s, m->weight_count);
    UF_CHOICE(s, m->usual_mode, MODES);
    UF_CHOICE(s, m->head.kind, HEADS);
    UF_CHOICE(s, m->head.label_scores, LABEL_SCORES);
    UF_CHOICE(s, m->head.similarity, SIMILARITIES);
    UF_LIST(s, &m->labels, UF_MAX_VALUE_ROWS);
    for (size_t i = 0; i < m->labels.count; i++)
        UF_TEXT(s, m->labels.items[i]);
    UF_INT32(s, m->vocabulary, 0, INT32_MAX);
    UF_INT32(s, m->positions, 0, UF_MAX_TOKENS);
    UF_INT32(s, m->padding_id, UF_NONE, UF_MAX_VALUE_ROWS);
    vision(s, &m->vision);
    generation(s, m);
    prompts(s, m);
    ports(s, m);
    const bool takes_texts = !uf_takes_images(m) && m->head.kind != UNFLIP_HEAD_ARRAYS;
    if (takes_texts)
        text_settings(s, m);
    if (s->reads)
        m->graph.most_tokens = takes_texts ? m->encoding.limit : m->positions,
        m->graph.most_steps = m->positions;
}
