/* A method for each site, with its bounds. docs/protection.md has the file's format. */
#ifndef UF_GUARD_PLAN_H
#define UF_GUARD_PLAN_H

#include "formats/json.h"
#include "graph/graph.h"
#include "unflip_guard.h"

enum { UF_PLAN_VERSION = 1 };

/* In the order of UF_METHOD_NAMES. Campaign files hold hashes of these numbers. */
typedef enum {
    UF_UNGUARDED,
    UF_CLAMP,
    UF_DROP,
    UF_RANGE,
    UF_REPAIR,
    UF_FINITE, /* this and the next are methods of the whole run, and of no site */
    UF_TWICE,
    UF_RANGER,
    UF_CUSTOM, /* a user's own guard, which goes by its own name */
    UF_OBSERVE
} uf_method;

extern const char *const UF_METHOD_NAMES[];

typedef struct {
    uf_method method;
    float threshold; /* of Ma's flag */
    size_t channels; /* 1 for one pair of bounds, or the site's width; 0 for no bounds */
    float *low, *high;
} uf_site_plan;

typedef struct {
    const uf_graph *graph;
    uf_site_plan *sites; /* one for each op */
    bool finite, twice;
    unflip_guard custom; /* without a name unless some site has UF_CUSTOM; the plan owns the strings */
} uf_plan;

static inline bool uf_method_needs_bounds(uf_method method) {
    return method == UF_CLAMP || method == UF_DROP || method == UF_RANGE || method == UF_RANGER;
}

bool uf_method_suits(uf_method method, const uf_op *op);

/* The method on the sites that `marks` selects (from uf_select_sites; NULL for all) and that it suits.
 * `observed` is a plan of UF_OBSERVE that has been run, for the methods that need bounds. */
uf_plan *uf_plan_make(const uf_graph *graph, uf_method method, const uint8_t *marks, const uf_plan *observed,
                      unflip_error *err);
void uf_plan_free(uf_plan *plan); /* NULL is allowed */

/* Copies the name and the version, which may be NULL, into plan->custom. */
bool uf_plan_name_guard(uf_plan *plan, const char *name, const char *version, unflip_error *err);

/* What the plan adds to a fault-free run of so many tokens, in percent of its counted operations. */
double uf_plan_cost(const uf_plan *plan, unflip_mode mode, double tokens);

/* plan_file.c */
/* `fingerprints` are the model's, as this release and as the first one compute it. */
uf_plan *uf_plan_read(const char *path, const uf_graph *graph, const uint64_t fingerprints[2],
                      unflip_error *err);
json_t *uf_plan_json(const uf_plan *plan, const char *model, uint64_t fingerprint, unflip_error *err);

/* For plan_file.c */
uf_plan *uf_plan_new(const uf_graph *graph, unflip_error *err);
bool uf_site_plan_init(uf_site_plan *site, uf_method method, size_t channels, unflip_error *err);

#endif
