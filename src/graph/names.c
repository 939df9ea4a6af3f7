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

/* Copies the name without its ".bias", and says whether it had one. */
static bool split_bias(const char *name, char stem[UF_WORD_SIZE]) {
    bool bias = uf_has_suffix(name, BIAS);
    snprintf(stem, UF_WORD_SIZE, "%.*s", (int)(strlen(name) - (bias ? strlen(BIAS) : 0)), name);
    return bias;
}

static bool mark(const uf_graph *graph, const char *entry, uint8_t *marks) {
    char stem[UF_WORD_SIZE];
    const bool bias = split_bias(entry, stem), all = !strcmp(stem, "all");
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

int uf_find_site(const uf_graph *graph, const char *name, bool *bias, unflip_error *err) {
    char stem[UF_WORD_SIZE];
    const bool of_bias = split_bias(name, stem);
    for (size_t i = 0; i < graph->ops.count; i++)
        if (!strcasecmp(graph->ops.items[i].name, stem) &&
            (!of_bias || (bias && graph->ops.items[i].bias != UF_NONE))) {
            if (bias)
                *bias = of_bias;
            return (int)i;
        }
    unknown_site(graph, name, false, err);
    return UF_NONE;
}
