/* A loaded model with the state that its sessions share. */
#ifndef UF_RUNTIME_ENGINE_H
#define UF_RUNTIME_ENGINE_H

#include "exec/backend.h"
#include "fault/weights.h"
#include "guard/protection.h"
#include "models/input.h"

/* The groups of a model's constants, by when they are verified. */
enum {
    UF_GRAPH_MEMORY = 1 << 0,       /* with all settings: before a call, and after each of its batches */
    UF_SCORES_MEMORY = 1 << 1,      /* after a batch: a unigram model's scores, and rules of normalization */
    UF_TOKEN_TEXTS_MEMORY = 1 << 2, /* as the graph, in the modes that turn ids into text */
    UF_LINKS_MEMORY = 1 << 3        /* only by scrubs, since each link is verified as it is read */
};

/* The graph of a variant of the model, for inputs of another shape. */
typedef struct {
    const uf_graph *graph;
    uf_constants *constants;
    size_t users; /* schedulers. Without one, the variant may release its tables */
} uf_guarded_graph;

struct unflip_model {
    uf_model *loaded;
    struct uf_pack *pack; /* that it was opened from; or NULL */
    uf_backend *backend;
    uf_protection *protection;
    char *protect;
    uf_constants *_Atomic constants;         /* NULL until some protection repairs the model */
    UF_ARRAY(uf_guarded_graph) other_graphs; /* each while a scheduler has it; under `weights_lock` */

    uf_rwlock weights_lock; /* runs read; repairs and the injector write. It covers the constants too */
    _Atomic uint64_t mends; /* how many times damage was mended */
    _Atomic uint64_t constant_mends; /* those of them that were of constants */
    int strikes;                     /* the injector's, that are in the weights now */
    struct uf_scrubber *scrubber;    /* or NULL */

    _Atomic uint64_t counts[UNFLIP_EVENT_CORE_FAILURE + 1];
    atomic_int failed_core; /* of the last UNFLIP_EVENT_CORE_FAILURE */
    unflip_listener listener;
};

/* events.c: counts an event and tells the listener, unless its count is 0. No lock may be held. */
void uf_record_event(unflip_model *model, unflip_event event);
/* The same, from what the checks found. `suspect` may be NULL. */
void uf_record(unflip_model *model, unflip_event_kind kind, uint64_t count, const uf_suspect *suspect);

/* constants.c: takes the loaded model's constants as they are for the truth, unless that has been done. */
bool uf_guard_constants(unflip_model *model, unflip_error *err);
/* The same for the graph of one of its variants. The result belongs to the model. */
uf_constants *uf_guard_graph(unflip_model *model, const uf_graph *graph, unflip_error *err);
void uf_unguard_graph(unflip_model *model, const uf_graph *graph); /* once for each success of that */
void uf_free_constants(unflip_model *model);
bool uf_count_constants(const uf_model *model, size_t *bytes, unflip_error *err);

/* Whether the protection's constants are intact, and the model's graph and `more_groups`. */
bool uf_model_constants_intact(unflip_model *model, const uf_protection *protection, unsigned more_groups);
/* Verifies the same, and mends them if need be. */
bool uf_check_constants(unflip_model *model, const uf_protection *protection, unsigned more_groups,
                        unflip_error *err);

/* Mends the constants of the model and the protection, and `more`, which may be NULL. */
bool uf_restore_constants(unflip_model *model, const uf_protection *protection, uf_constants *more,
                          unflip_error *err);

/* The protection that `protect` and `guard_sites` name. `observed` may be NULL unless the method needs
 * bounds. */
uf_protection *uf_protect(const uf_model *model, const char *protect, const char *guard_sites,
                          const uf_plan *observed, uf_pool *pool, unflip_error *err);

/* The plan that a model's pack was made with. */
uf_plan *uf_packed_plan(const uf_model *model, unflip_error *err);

/* A guarded model around one that is loaded, and around a back end, both of which others own. Giving it back
 * adds its counts to those of `owner`; NULL is allowed. */
unflip_model *uf_model_borrow(uf_model *loaded, uf_backend *backend, const char *protect, uf_pool *pool,
                              unflip_error *err);
void uf_model_give_back(unflip_model *model, unflip_model *owner);

/* The method of that name, or UF_UNGUARDED for a plan's path. */
uf_method uf_method_named(const char *protect);

typedef struct {
    const uf_protection *protection;
    uf_suspected_memory suspected; /* if there is damage there, it looks no further */
    const uf_suspect *suspect;     /* for the event; may be NULL */
    uint64_t mends;                /* the model's, when the damage was met */
    uf_weight_strike *strike;      /* the injector, whose stuck bits come back after each try; or NULL */
    bool spares_strikes;           /* it mends nothing while faults of the injector are in the weights */
    uf_pool *pool;
} uf_restoring;

/* weights.c: finds and mends damage in the weights and the guard's data. The model's `mends` tells if there
 * was any.
 */
bool uf_restore(unflip_model *model, const uf_restoring *restoring, unflip_error *err);

/* unflip_model_scrub, for the scrubbing thread: it leaves the injector's faults alone. */
bool uf_scrub_unless_struck(unflip_model *model, size_t bytes, unflip_error *err);

/* Makes the strike's weight faults, in the protection's memory too; and takes them back, repaired or not. */
bool uf_damage(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike,
               unflip_error *err);
bool uf_undamage(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike,
                 uf_pool *pool, unflip_error *err);

bool uf_check_mode(const uf_model *model, unflip_mode mode, unflip_error *err);

#endif
