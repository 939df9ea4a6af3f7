/* A guard of your own: a function that sees one input's whole tensor at a site, and may change it.
 *
 *     static unflip_answer check(void *context, const unflip_view *view, unflip_error *err) {
 *         for (size_t i = 0; i < view->count; i++)
 *             if (!isfinite(view->values[i]))
 *                 return UNFLIP_RECOMPUTE;
 *         return UNFLIP_PASS;
 *     }
 *
 *     const unflip_guard ours = {.name = "ours", .version = "1", .sites = "linear", .check = check};
 *     const unflip_model_options options = {.protect = "ours", .guards = &ours, .guard_count = 1};
 *
 * A campaign takes guards in the same three fields. docs/plugins.md has the rules. */
#ifndef UNFLIP_GUARD_H
#define UNFLIP_GUARD_H

#include "unflip.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    UNFLIP_PASS,      /* the run goes on with the values as the guard left them */
    UNFLIP_ALARM,     /* the same, and an alarm is counted */
    UNFLIP_RECOMPUTE, /* an alarm; the site is computed again, and shown again with the next `attempt` */
    UNFLIP_REFUSE,    /* an alarm; the input's result is `bad` */
    UNFLIP_STOP       /* the guard itself has failed: the call ends with the cause in err->message */
} unflip_answer;

/* One input's tensor at one site, before any other op has read it. It is valid until the call returns. */
typedef struct {
    const char *site, *role;
    size_t number;    /* of the site, for unflip_model_site and for a table of your own */
    int layer;        /* -1 where it has none */
    const char *type; /* how it is stored, as "f32" or "bf16"; what you write is rounded to that */

    unflip_shape shape; /* in PyTorch's order, without a batch axis */
    float *values;      /* in C order. Masked keys read as 0, and what is written there is ignored */
    size_t count;

    size_t first_token; /* a decoder shows each step's tokens, and this is the position of the first */
    int attempt;        /* 0, and one more after each UNFLIP_RECOMPUTE */
} unflip_view;

/* The strings are copied. The function and its context must outlive the model, session or campaign. */
typedef struct unflip_guard {
    const char *name;    /* by which `protect` names it, and results show it */
    const char *version; /* needed to resume a store; change it whenever the function changes */
    const char *sites;   /* roles, groups, names or globs, with commas between them; NULL for all */

    /* Several threads call it at once. A campaign leaves out the calls that would repeat those of the
     * fault-free run, so what it does must depend on `view` alone, and on the earlier attempts at the same
     * tensor, which were this thread's last calls. `err` is never NULL. */
    unflip_answer (*check)(void *context, const unflip_view *view, unflip_error *err);
    void *context;
} unflip_guard;

#ifdef __cplusplus
}
#endif

#endif
