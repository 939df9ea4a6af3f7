#include "graph/sites.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/words.h"

static bool in_group(const uf_op *op, const char *group) {
    if (!strcmp(group, "linear"))
        return uf_op_multiplies_weights(op) && op->layer != UF_NONE;
    if (!strcmp(group, "attention")) {
        const char *last = strrchr(op->role, '.');
        return uf_op_is_attention(op) || (last && op->value.heads && strlen(last) == 2); /* q, k and v */
    }
    return false;
}

static void unknown_site(const uf_graph *graph, const char *name, bool roles, unflip_error *err) {
    if (roles && (!strcmp(name, "attention") || !strcmp(name, "linear"))) {
        uf_fail(err, UNFLIP_ERROR_USAGE, "the model has no %s sites", name);
        return;
    }
    uf_nearest nearest = {name};
    for (size_t i = 0; i < graph->ops.count; i++) {
        uf_nearest_offer(&nearest, graph->ops.items[i].name);
        if (roles)
            uf_nearest_offer(&nearest, graph->ops.items[i].role);
    }
    const char *const groups[] = {"linear", "attention", "all"};
    for (size_t i = 0; roles && i < UF_COUNT(groups); i++)
        uf_nearest_offer(&nearest, groups[i]);
    uf_fail(err, UNFLIP_ERROR_USAGE, "unknown site \"%s\"; did you mean \"%s\"?", name, nearest.best);
}

/* Copies the name without the suffix, and says whether it had it. */
static bool split_suffix(const char *name, const char *suffix, char stem[UF_WORD_SIZE]) {
    const bool has = uf_has_suffix(name, suffix);
    snprintf(stem, UF_WORD_SIZE, "%.*s", (int)(strlen(name) - (has ? strlen(suffix) : 0)), name);
    return has;
}

static bool matches(const uf_op *op, const char *pattern) {
    return !strcmp(pattern, "all") || in_group(op, pattern) || !fnmatch(pattern, op->name, 0) ||
           !fnmatch(pattern, op->role, 0);
}

static bool has_own_param(const uf_graph *graph, const uf_op *op, int slot) {
    return op->params[slot] != UF_NONE && !uf_op_param(graph, op, slot)->derived;
}

static bool mark(const uf_graph *graph, const char *entry, uint8_t *marks) {
    bool any = false;
    for (size_t i = 0; i < graph->ops.count; i++) {
        const uf_op *op = &graph->ops.items[i];
        unsigned selected = !matches(op, entry) ? 0 : strcmp(entry, "all") != 0 ? UF_SITE : UF_WHOLE_SITE;
        char stem[UF_WORD_SIZE];
        for (int slot = 1; slot < UF_MAX_PARAMS; slot++)
            if (has_own_param(graph, op, slot) && split_suffix(entry, uf_op_param_suffix(op, slot), stem) &&
                matches(op, stem))
                selected |= 1U << slot;
        marks[i] |= selected;
        any |= selected != 0;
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

static int find_exactly(const uf_graph *graph, const char *name) {
    for (size_t i = 0; i < graph->ops.count; i++)
        if (!strcasecmp(graph->ops.items[i].name, name))
            return (int)i;
    return UF_NONE;
}

int uf_find_site(const uf_graph *graph, const char *name, unflip_error *err) {
    const int number = find_exactly(graph, name);
    if (number == UF_NONE)
        unknown_site(graph, name, false, err);
    return number;
}

int uf_find_param(const uf_graph *graph, const char *name, unflip_error *err) {
    char stem[UF_WORD_SIZE];
    const char *dot = strrchr(name, '.'), *suffix = dot && find_exactly(graph, name) == UF_NONE ? dot : "";
    split_suffix(name, suffix, stem);
    const int number = find_exactly(graph, stem);
    if (number == UF_NONE) {
        unknown_site(graph, strcmp(suffix, ".bias") != 0 ? name : stem, false, err);
        return UF_NONE;
    }
    const uf_op *op = &graph->ops.items[number];
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        if (has_own_param(graph, op, slot) && !strcasecmp(suffix, uf_op_param_suffix(op, slot)))
            return op->params[slot];
    int companions[UF_MAX_COMPANIONS];
    for (int i = has_own_param(graph, op, 0) ? uf_param_companions(uf_op_param(graph, op, 0), companions) : 0;
         i-- > 0;)
        if (!strcasecmp(suffix, strrchr(graph->params.items[companions[i]].name, '.')))
            return companions[i];
    const bool scales = !strcasecmp(suffix, ".scale");
    uf_fail(err, UNFLIP_ERROR_USAGE, "%s has no %s", stem,
            scales    ? "scales"
            : *suffix ? suffix + 1
                      : "weights");
    return UF_NONE;
}
