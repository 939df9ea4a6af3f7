/* A fault model of your own: a function that gives one input's faults at one site.
 *
 *     static bool draw(void *context, unflip_draw *d, unflip_error *err) {
 *         unflip_fault fault = {.rank = d->shape.rank, .bits = 1u << 30};
 *         for (size_t i = 0; i < d->shape.rank; i++)
 *             fault.index[i] = d->below(d, d->shape.sizes[i]);
 *         return d->add(d, &fault);
 *     }
 *
 *     const unflip_fault_model ours = {.name = "ours", .version = "1", .sites = "attn.v", .draw = draw};
 *     const unflip_faults faults = {.model = &ours};
 *
 * Everything that the function needs comes through its arguments, so a plugin links with nothing. */
#ifndef UNFLIP_FAULT_MODEL_H
#define UNFLIP_FAULT_MODEL_H

#include "unflip.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    UNFLIP_FAULT_FLIP,   /* `bits` are inverted */
    UNFLIP_FAULT_STUCK0, /* they are cleared */
    UNFLIP_FAULT_STUCK1, /* they are set */
    UNFLIP_FAULT_VALUE   /* the value becomes `value`, rounded to the site's type */
} unflip_fault_kind;

typedef struct {
    size_t rank; /* of the index, which must be the shape's */
    size_t index[6];
    unflip_fault_kind kind;
    uint32_t bits; /* a mask, in which bit 0 is the lowest of the stored value */
    float value;
} unflip_fault;

/* One call's site, its random stream, and where its faults go. It is valid until the call returns. */
typedef struct unflip_draw unflip_draw;

struct unflip_draw {
    const char *site, *role; /* with weights as the target, `site` names the tensor */
    int layer;               /* -1 where it has none */
    const char *type;        /* how its values are stored, as "f32" or "bf16" */
    int type_bits;
    unflip_shape shape; /* for this input; a decoder's rows are the tokens that its clean run was fed */
    bool weights;       /* weights are drawn once for each trial, and `input` is then 0 */
    uint64_t trial, input;

    /* The stream depends on the campaign's seed, the trial, the input and the site, and on nothing else. So
     * every protection meets the same faults. */
    uint64_t (*below)(unflip_draw *draw, uint64_t limit); /* uniform from 0 to limit - 1 */
    double (*unit)(unflip_draw *draw);                    /* uniform between 0 and 1 */
    uint64_t seed;                                        /* the same, for a generator of your own */

    /* Copies the fault. If it does not fit the site, this returns false, and the campaign stops with the
     * reason whatever the function then returns. */
    bool (*add)(unflip_draw *draw, const unflip_fault *fault);
};

/* Unlike other options, it is not copied: it must outlive the campaign or the injection. */
typedef struct unflip_fault_model {
    const char *name;
    const char *version; /* needed to resume a store; change it whenever the function changes */
    const char *sites;   /* as unflip_faults.sites, which takes its place if both are given; NULL for all */

    /* Called for each selected site of each input and trial; if unflip_faults gives a `count`, for only so
     * many of the sites, drawn by their sizes. Several threads call it at once, and a draw may be asked for
     * again, so it must depend on `draw` alone. To stop the campaign, write the cause in err->message and
     * return false. `err` is never NULL. */
    bool (*draw)(void *context, unflip_draw *draw, unflip_error *err);
    void *context;
} unflip_fault_model;

#ifdef __cplusplus
}
#endif

#endif
