/* The audit that follows a build: a tensor that the graph does not read must be known not to matter. */
#include <fnmatch.h>
#include <string.h>

#include "models/architectures.h"

/* Buffers that old saves hold and that transformers computes anew. */
static const char *const BUFFERS[] = {"*.position_ids", "*.token_type_ids", "*inv_freq", NULL};

/* Heads for a task other than the one that config.json's "architectures" names. */
static const char *const TASK_HEADS[] = {"classifier.*",     "pre_classifier.*",          "qa_outputs.*",
                                         "cls_classifier.*", "distillation_classifier.*", NULL};

static bool matches_any(const char *name, const char *const *patterns) {
    for (; patterns && *patterns; patterns++)
        if (!fnmatch(*patterns, name, 0))
            return true;
    return false;
}

static bool is_read(const uf_model *m, const uf_tensor *tensor) {
    for (size_t i = 0; i < m->sources.count; i++)
        if (m->sources.items[i].tensor == tensor)
            return true;
    return false;
}

static bool is_inert(const uf_builder *b, const uf_tensor *tensor, const char *const *inert) {
    const char *name = uf_without_prefix(tensor->name, b->prefix);
    /* A head that an adapter brings is what it was trained for. */
    return matches_any(name, BUFFERS) || matches_any(name, inert) ||
           (!tensor->replaced && matches_any(name, TASK_HEADS));
}

void uf_refuse_unread_tensors(uf_builder *b, const uf_checkpoint *checkpoint, const char *const *inert) {
    for (size_t i = 0; !b->failed && i < uf_checkpoint_count(checkpoint); i++) {
        const uf_tensor *tensor = uf_checkpoint_at(checkpoint, i);
        if (!is_inert(b, tensor, inert) && !is_read(b->model, tensor))
            b->failed = !uf_fail(b->err, UNFLIP_ERROR_UNSUPPORTED,
                                 "%s: the tensor \"%s\" is no part of the model that config.json describes",
                                 tensor->path, tensor->name);
    }
}
