#include "graph/names.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/words.h"

static const char BIAS[] = ".bias";

static bool in_group(const uf_op *op, const char *group) {
    if (!strcmp(group, "linear"))
        return op->kind == UF_OP_LINEAR && op->layer != UF_NONE;
    if (!strcmp(group, "attention")) {
        const char *last = strrchr(op->role, '.');
        return uf_op_is_attention(op) || (last && op->heads && strlen(last) == 2); /* q, k and v */
    }
    return false;
}

static void unknown_site(const uf_graph *graph, const char *name, bool roles, unflip_error *err) {
    uf_nearest nearest = {name};
    for (size_t i = 0; i < graph->ops.count; i++) {
        uf_consider(&nearest, graph->ops.items[i].name);
        if (roles)
            uf_consider(&nearest, graph->ops.items[i].role);
    }
    const char *const groups[] = {"linear", "attention", "all"};
    for (size_t i = 0; roles && i < UF_COUNT(groups); i++)
        uf_consider(&nearest, groups[i]);
    uf_fail(err, UNFLIP_ERROR_USAGE, "unknown site \"%s\"; did you mean \"%s\"?", name, nearest.best);
}

/* Copies the name without the suffix, and says whether it had it. */
static bool split_suffix(const char *name, const char *suffix, char stem[UF_WORD_SIZE]) {
    const bool has = uf_has_suffix(name, suffix);
    snprintf(stem, UF_WORD_SIZE, "%.*s", (int)(strlen(name) - (has ? strlen(suffix) : 0)), name);
    return has;
}

static bool mark(const uf_graph *graph, const char *entry, uint8_t *marks) {
    char stem[UF_WORD_SIZE];
    const bool bias = split_suffix(entry, BIAS, stem), all = !strcmp(stem, "all");
    bool any = false;
    for (size_t i = 0; i < graph->ops.count; i++) {
        const uf_op *op = &graph->ops.items[i];
        if (bias && op->bias == UF_NONE)
            continue;
        if (all || in_group(op, stem) || !fnmatch(stem, op->name, 0) || !fnmatch(stem, op->role, 0)) {
            marks[i] |= bias ? UF_SITE_BIAS : all ? UF_SITE | UF_SITE_BIAS : UF_SITE;
            any = true;
        }
    }
    return any;
}

uint8_t *uf_select_sites(const uf_graph *graph, const char *list, unflip_error *err) {
    uint8_t *marks = UF_NEW(uint8_t, graph->ops.count, err);
    for (uf_words words = {list}; marks && uf_next_word(&words);)
        if (!mark(graph, words.word, marks)) {
            unknown_site(graph, words.word, true, err);
            free(marks);
            return NULL;
        }
    return marks;
}

int uf_find_site(const uf_graph *graph, const char *name, unflip_error *err) {
    for (size_t i = 0; i < graph->ops.count; i++)
        if (!strcasecmp(graph->ops.items[i].name, name))
            return (int)i;
    unknown_site(graph, name, false, err);
    return UF_NONE;
}

int uf_find_param(const uf_graph *graph, const char *name, unflip_error *err) {
    char stem[UF_WORD_SIZE];
    const bool bias = split_suffix(name, BIAS, stem), scale = !bias &&
                                                              uf_find_site(graph, name, NULL) == UF_NONE &&
                                                              split_suffix(name, ".scale", stem);
    const int number = uf_find_site(graph, stem, err);
    if (number == UF_NONE)
        return UF_NONE;
    const int param = bias ? graph->ops.items[number].bias : graph->ops.items[number].weights;
    if (param != UF_NONE && !graph->params.items[param].derived &&
        (!scale || graph->params.items[param].type == UF_INT8))
        return param + scale;
    uf_fail(err, UNFLIP_ERROR_USAGE, "%s has no %s", stem, bias ? "bias" : scale ? "scales" : "weights");
    return UF_NONE;
}
