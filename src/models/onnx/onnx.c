/* Opens an ONNX file as a model of arrays, or with the files beside it, of texts or images. */
#include "models/onnx/onnx.h"

#include <glob.h>
#include <stdio.h>

#include "base/file.h"
#include "models/blocks.h"
#include "models/onnx/import.h"
#include "models/onnx/operator.h"
#include "models/variants.h"

enum { SHORT_TEXT = 7, USUAL_POSITIONS = 512, MOST_POSITIONS = 2048 };

struct uf_onnx {
    uf_onnx_file *file;
    char *folder; /* of the files that go with it */
    uf_port_role roles[UF_MAX_PORTS];
};

static bool find_only_file(const char *folder, char **file, unflip_error *err) {
    uf_bytes pattern = {0};
    glob_t found = {0};
    bool ok = true;
    for (const char *c = folder; ok && *c; c++)
        ok = uf_append(&pattern, (char[]){'\\', *c} + !strchr("*?[\\", *c), strchr("*?[\\", *c) ? 2 : 1, err);
    ok = ok && uf_append(&pattern, "/*.onnx", strlen("/*.onnx"), err);
    if (ok && !glob(pattern.items, 0, NULL, &found))
        ok = found.gl_pathc == 1
                 ? (*file = uf_format(err, "%s", found.gl_pathv[0])) != NULL
                 : uf_fail(err, UNFLIP_ERROR_USAGE, "%s holds %zu ONNX files; name one, such as %s", folder,
                           found.gl_pathc, found.gl_pathv[0]);
    globfree(&found);
    free(pattern.items);
    return ok;
}

bool uf_find_onnx(const char *path, char **file, unflip_error *err) {
    static const char *const USUAL[] = {"model.onnx", "onnx/model.onnx"};
    *file = NULL;
    if (!uf_is_folder(path))
        return !uf_has_suffix(path, ".onnx") || (*file = uf_format(err, "%s", path));
    if (uf_find_weights(path, uf_weight_files) || uf_find_weights(path, uf_adapter_files))
        return true;
    for (size_t i = 0; i < UF_COUNT(USUAL); i++)
        if (uf_folder_lists(path, USUAL[i]))
            return (*file = uf_format(err, "%s/%s", path, USUAL[i])) != NULL;
    return find_only_file(path, file, err);
}

static bool has_tokenizer(const char *folder) {
    return uf_folder_lists(folder, "tokenizer.json") || uf_folder_lists(folder, "tokenizer_config.json") ||
           uf_folder_lists(folder, "vocab.txt");
}

static bool has_image_processor(const char *folder) {
    return uf_folder_lists(folder, "preprocessor_config.json") ||
           uf_folder_lists(folder, "processor_config.json");
}

/* The Hub keeps ONNX files in a folder "onnx", and the others above it. */
static char *folder_of_settings(const char *file, unflip_error *err) {
    const char *slash = strrchr(file, '/');
    char *own = slash ? uf_copy_text(file, UF_MAX(1, (size_t)(slash - file)), err) : uf_format(err, ".");
    if (!own || (!uf_has_suffix(own, "/onnx") && strcmp(own, "onnx") != 0))
        return own;
    char *above = uf_format(err, "%s/..", own);
    const bool goes_up = !above || (!has_tokenizer(own) && !has_image_processor(own)) ||
                         uf_folder_lists(above, "modules.json");
    free(goes_up ? own : above);
    return goes_up ? above : own;
}

static bool read_port(const UfProto__Port *given, bool is_input, unflip_port *port, unflip_error *err) {
    const UfProto__TensorType *tensor = given->type ? given->type->tensor_type : NULL;
    const uf_onnx_type *type = uf_onnx_type_of(tensor                    ? tensor->elem_type
                                               : is_input || given->type ? 0
                                                                         : UF_ONNX_FLOAT);
    const UfProto__Shape *shape = tensor ? tensor->shape : NULL;
    *port = (unflip_port){.name = uf_or_empty(given->name), .dtype = type ? type->name : NULL};
    if (!type)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "the type of \"%s\" is not implemented", port->name);
    if (shape ? shape->n_dim > UF_MAX_ARRAY_RANK : is_input)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "\"%s\" must declare its axes, and at most %d", port->name,
                       UF_MAX_ARRAY_RANK);
    for (size_t axis = 0; shape && axis < shape->n_dim; axis++)
        port->shape.sizes[port->shape.rank++] = (size_t)UF_MAX(0, shape->dim[axis]->dim_value);
    return true;
}

static bool read_ports(uf_model *m, unflip_error *err) {
    const UfProto__Graph *graph = m->onnx->file->graph;
    const UfProto__Port *inputs[UF_MAX_PORTS];
    const size_t count = uf_onnx_inputs(m->onnx->file, inputs);
    bool ok = (count <= UF_MAX_PORTS && graph->n_output && graph->n_output <= UF_MAX_PORTS) ||
              uf_fail(err, UNFLIP_ERROR_LIMIT, "a graph may have up to %d inputs, and 1 to %d outputs",
                      UF_MAX_PORTS, UF_MAX_PORTS);
    ok = ok && UF_EXTEND(&m->inputs, count, err) && UF_EXTEND(&m->outputs, graph->n_output, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = read_port(inputs[i], true, &m->inputs.items[i], err);
    for (size_t i = 0; ok && i < graph->n_output; i++)
        ok = read_port(graph->output[i], false, &m->outputs.items[i], err);
    return ok || uf_fail_at(err, "%s", m->onnx->file->path);
}

/* The declared shapes, with 1 for a free batch and `size` for the other free sizes. Returns whether it used
 * that. An image's free channels are 3, and a declared size of 0 is meant. */
static bool fill_shapes(const uf_model *m, size_t size, unflip_shape *shapes) {
    const UfProto__Port *ports[UF_MAX_PORTS];
    bool used = false;
    for (size_t i = 0, count = uf_onnx_inputs(m->onnx->file, ports); i < count; i++) {
        shapes[i] = m->inputs.items[i].shape;
        for (size_t axis = 0; axis < shapes[i].rank; axis++) {
            const UfProto__Dimension *dim = ports[i]->type->tensor_type->shape->dim[axis];
            if (dim->has_dim_value && dim->dim_value >= 0)
                continue;
            const bool is_colour = axis == 1 && shapes[i].rank == 4 && count == 1;
            shapes[i].sizes[axis] = !axis ? 1 : is_colour ? 3 : size;
            used |= axis && !is_colour;
        }
    }
    return used;
}

/* Arrays */

static bool import_arrays(const struct uf_onnx *onnx, const unflip_shape *shapes, uf_model *m,
                          unflip_error *err) {
    if (!uf_import(onnx->file, shapes, NULL, UF_ALL_OUTPUTS, m, err))
        return false;
    for (size_t i = 0; i < m->imported->output_count; i++) {
        char name[24]; /* the graph tells ports apart by name, and the file's may be too long for it */
        snprintf(name, sizeof name, "%zu", i);
        if (m->imported->output_ops[i] != UF_NONE &&
            !uf_graph_add_output(&m->graph, "forward", UNFLIP_CLASSIFY, name, m->imported->output_ops[i],
                                 err))
            return false;
    }
    m->usual_mode = UNFLIP_CLASSIFY, m->head.kind = UNFLIP_HEAD_ARRAYS, m->positions = 1;
    return true;
}

static bool could_be_image(unflip_shape shape) {
    return shape.rank == 4 && shape.sizes[0] <= 1 && (shape.sizes[1] == 3 || !shape.sizes[1]);
}

/* Sites are listed before any input comes, so free sizes take the first of some usual values that suits. */
static bool open_for_arrays(uf_model *m, unflip_error *err) {
    static const size_t IMAGE_SIZES[] = {224, 256, 32, 28, 384, 512, 640, 64, 96, 128, 299, 518, 0},
                        OTHER_SIZES[] = {24,  128,  16000, 3000, 32, 64, 16, 256,
                                         512, 1024, 96,    100,  10, 8,  1,  0};
    unflip_shape shapes[UF_MAX_PORTS];
    const size_t *size = m->inputs.count && m->inputs.items->shape.rank == 4 ? IMAGE_SIZES : OTHER_SIZES;
    bool free_sizes = fill_shapes(m, *size, shapes), ok = import_arrays(m->onnx, shapes, m, err);
    for (unflip_error later = {.code = err->code};
         !ok && free_sizes && later.code == UNFLIP_ERROR_FORMAT && *++size;) {
        uf_model_clear_graph(m);
        fill_shapes(m, *size, shapes);
        ok = import_arrays(m->onnx, shapes, m, &later);
    }
    m->graph.sizes_vary = free_sizes;
    for (size_t i = 0; ok && i < m->outputs.count; i++)
        m->outputs.items[i].probabilities = m->imported->probabilities[i];
    return ok;
}

/* Texts and images */

static bool find_token_roles(const uf_model *m) {
    static const char *const NAMES[] = {[UF_TOKEN_IDS] = "input_ids",
                                        [UF_TOKEN_TYPES] = "token_type_ids",
                                        [UF_TOKEN_MASK] = "attention_mask"};
    bool has_ids = false;
    for (size_t i = 0; i < m->inputs.count; i++) {
        const unflip_port *port = &m->inputs.items[i];
        uf_port_role role = UF_TOKEN_IDS;
        while (role <= UF_TOKEN_MASK && strcmp(NAMES[role], port->name) != 0)
            role++;
        if (role > UF_TOKEN_MASK || port->shape.rank != 2 || port->shape.sizes[0] > 1 || port->shape.sizes[1])
            return false;
        has_ids |= (m->onnx->roles[i] = role) == UF_TOKEN_IDS;
    }
    return has_ids;
}

static bool import_text(const uf_model *base, size_t tokens, uf_model *m, unflip_error *err) {
    unflip_shape shapes[UF_MAX_PORTS];
    fill_shapes(base, tokens, shapes);
    const bool answers = base->outputs.count > 1 && !strcmp(base->outputs.items->name, "start_logits");
    return uf_import(base->onnx->file, shapes, base->onnx->roles,
                     answers ? UF_PAIRED_OUTPUTS : UF_FIRST_OUTPUT, m, err);
}

static bool serve_tokens(uf_builder *b, uf_node logits) {
    uf_model *m = b->model;
    const bool answers = !strcmp(m->imported->outputs->name, "start_logits");
    uf_serve(b, m->usual_mode = UNFLIP_CLASSIFY, logits);
    m->head.kind = answers ? UNFLIP_HEAD_ANSWER : UNFLIP_HEAD_TOKENS;
    if (answers)
        return UF_PUSH(&m->labels, "start", b->err) && UF_PUSH(&m->labels, "end", b->err);
    uf_read_labels(b, m->graph.ops.items[logits].value.width);
    return true;
}

static bool gives_logits(const uf_model *m) {
    return uf_has_suffix(m->imported->outputs->name, "logits");
}

/* Logits are a classifier's. Any other output is an embedding, or the tokens that one is pooled from. */
static bool add_head(uf_builder *b) {
    const uf_imported *imported = b->model->imported;
    const uf_scope s = {b, UF_ENCODER, UF_OUTSIDE};
    const uf_node x = imported->output_ops[0];
    const unflip_shape *shape = &imported->outputs->shape;
    const bool classifies = gives_logits(b->model) || uf_is_classifier(b, "Classification");
    if (x == UF_NONE || shape->rank < 2 || shape->rank > 3 || shape->sizes[0] != 1 ||
        uf_width(s, x) != shape->sizes[shape->rank - 1] ||
        (classifies && shape->rank == 3 && (!uf_has_token_head(b) || uf_takes_images(b->model))))
        return uf_fail(b->err, UNFLIP_ERROR_UNSUPPORTED,
                       "its output \"%s\" is neither an embedding nor a classifier's logits",
                       imported->outputs->name);
    if (classifies && shape->rank == 3)
        b->failed |= !serve_tokens(b, x);
    else if (classifies)
        uf_serve_classes(s, x);
    else if (shape->rank == 2)
        uf_serve(b, UNFLIP_EMBED, x);
    else if (uf_takes_images(b->model) && !json_array_size(b->folders.modules))
        uf_serve(b, UNFLIP_EMBED, uf_pool_first(s, x));
    else
        uf_embed_sentences(b, x);
    return !b->failed;
}

/* A text's graph is imported for a short text and for the longest. */
static bool open_for_texts(uf_builder *b) {
    uf_model *m = b->model, *shorter = uf_model_new(m->graph.kernels, b->err);
    b->failed = !shorter || !import_text(m, SHORT_TEXT, shorter, b->err);
    for (size_t i = 0; !b->failed && i < m->inputs.count; i++)
        if (m->onnx->roles[i] == UF_TOKEN_IDS)
            m->vocabulary = shorter->imported->ports[i].table_rows;
    if (!b->failed) {
        const size_t positions = uf_size(uf_config(b), "max_position_embeddings", USUAL_POSITIONS);
        m->positions = UF_MIN(positions, MOST_POSITIONS);
        m->usual_mode = gives_logits(shorter) ? UNFLIP_CLASSIFY : UNFLIP_EMBED;
        uf_read_sentence_settings(b);
    }
    if (!b->failed && !(import_text(m, m->encoding.limit, m, &(unflip_error){0}) &&
                        uf_free_length(m, m->encoding.limit, shorter, SHORT_TEXT))) {
        m->graph_for_each_length = true;
        uf_model_clear_graph(m);
        m->graph.sizes_vary = true;
        b->failed = !import_text(m, SHORT_TEXT, m, b->err);
    }
    uf_model_close(shorter);
    return !b->failed && add_head(b);
}

static bool open_for_images(uf_builder *b) {
    uf_model *m = b->model;
    const size_t *declared = m->inputs.items->shape.sizes;
    uf_read_image_processor(b, "ViTImageProcessor", declared[2] ? (int)declared[3] : 0, (int)declared[2]);
    if (!b->failed && !m->vision.width)
        return uf_fail(b->err, UNFLIP_ERROR_UNSUPPORTED, "its image processor gives no fixed size");
    const unflip_shape image = {4, {1, 3, (size_t)m->vision.height, (size_t)m->vision.width}};
    m->positions = 1;
    if (b->failed || !uf_import(m->onnx->file, &image, NULL, UF_FIRST_OUTPUT, m, b->err) || !add_head(b))
        return false;
    uf_read_sentence_settings(b);
    return !b->failed;
}

/* Close its folders even if this fails. */
static bool begin_building(uf_builder *b, const char *folder) {
    uf_model *m = b->model;
    b->folder = folder;
    return uf_folders_open(&b->folders, folder, b->err) &&
           (m->config = uf_json_load_optional(folder, "config.json", b->err)) &&
           (m->sentence_config = uf_json_load_optional(folder, "config_sentence_transformers.json", b->err));
}

/* A text's one shape is its length alone, and has rank 1. Its model's arrays have rank 2. */
static bool is_text(const uf_model *base, const unflip_shape *shapes) {
    return base->tokenizer && shapes->rank == 1;
}

bool uf_import_variant(uf_model *variant, const uf_model *base, const unflip_shape *shapes,
                       unflip_error *err) {
    return is_text(base, shapes) ? import_text(base, shapes->sizes[0], variant, err)
                                 : import_arrays(base->onnx, shapes, variant, err);
}

static bool build_variant(uf_model *variant, const uf_model *base, const unflip_shape *shapes,
                          unflip_error *err) {
    if (!is_text(base, shapes))
        return uf_import_variant(variant, base, shapes, err);
    uf_builder b = {.model = variant, .err = err};
    const bool ok = begin_building(&b, base->onnx->folder) && uf_import_variant(variant, base, shapes, err) &&
                    add_head(&b);
    uf_folders_close(&b.folders);
    return ok;
}

/* A task that unflip cannot follow, such as writing text, leaves a model of arrays. Broken files are errors.
 */
static bool open_with_task(uf_model *m, bool (*open)(uf_builder *b), unflip_error *err) {
    unflip_error why = {0};
    uf_builder b = {.model = m, .err = &why};
    const bool ok = begin_building(&b, m->onnx->folder) && open(&b);
    uf_folders_close(&b.folders);
    if (ok || why.code != UNFLIP_ERROR_UNSUPPORTED)
        return ok || uf_fail(err, why.code, "%s", why.message);
    m->arrays_only = why;
    uf_tokenizer_close(m->tokenizer);
    m->tokenizer = NULL, m->vision = (uf_vision){0}, m->labels.count = 0, m->graph_for_each_length = false;
    uf_model_clear_graph(m);
    return open_for_arrays(m, err);
}

bool uf_read_onnx(uf_model *m, const char *file, unflip_error *err) {
    if (!err)
        return uf_read_onnx(m, file, &(unflip_error){0});
    struct uf_onnx *onnx = m->onnx = uf_onnx_new(err);
    if (!onnx || !(onnx->file = uf_onnx_file_open(file, err)) ||
        !(onnx->folder = folder_of_settings(file, err)) || !uf_check_operators(onnx->file, err) ||
        !read_ports(m, err))
        return false;
    m->architecture = "onnx", m->build_variant = build_variant;
    if (has_tokenizer(onnx->folder) && find_token_roles(m))
        return open_with_task(m, open_for_texts, err);
    if (has_image_processor(onnx->folder) && m->inputs.count == 1 && could_be_image(m->inputs.items->shape))
        return open_with_task(m, open_for_images, err);
    return open_for_arrays(m, err);
}

struct uf_onnx *uf_onnx_new(unflip_error *err) {
    return UF_NEW(struct uf_onnx, 1, err);
}

const uf_onnx_file *uf_onnx_file_of(const uf_model *m) {
    return m->onnx->file;
}

static bool same_ports(const uf_model *a, const uf_model *b) {
    bool same = a->inputs.count == b->inputs.count && a->outputs.count == b->outputs.count;
    for (size_t i = 0; same && i < a->inputs.count; i++)
        same = !memcmp(&a->inputs.items[i].shape, &b->inputs.items[i].shape, sizeof(unflip_shape)) &&
               !strcmp(a->inputs.items[i].dtype, b->inputs.items[i].dtype);
    return same;
}

bool uf_read_stripped_onnx(const uf_model *m, const char *name, const void *bytes, size_t size,
                           unflip_error *err) {
    if (m->onnx->file)
        return true;
    uf_model declared = {.onnx = m->onnx};
    const bool ok =
        (m->onnx->file = uf_onnx_file_of_stripped(name, bytes, size, err)) &&
        uf_check_operators(m->onnx->file, err) && read_ports(&declared, err) &&
        ((same_ports(&declared, m) && (!m->tokenizer || find_token_roles(m))) ||
         uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: its two graphs have different inputs or outputs", name));
    free(declared.inputs.items);
    free(declared.outputs.items);
    if (!ok) {
        uf_onnx_file_close(m->onnx->file);
        m->onnx->file = NULL;
    }
    return ok;
}

void uf_onnx_close(struct uf_onnx *onnx) {
    if (!onnx)
        return;
    uf_onnx_file_close(onnx->file);
    free(onnx->folder);
    free(onnx);
}
