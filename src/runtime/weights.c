/* Everything that writes to a model's weights once it is loaded: repairs, and the injector. */
#include <math.h>
#include <string.h>

#include "runtime/engine.h"

enum { MOST_TRIES = 6 };
enum { SMALL_WEIGHTS = 16 << 20 }; /* bytes, of which all are inspected in a millisecond or two */

static bool moved(const void *protection, const void *word) {
    return uf_protection_moved(protection, word);
}

/* The files are verified first, so that damaged weights, which may still serve most inputs, are not given up
 * for wrong ones. */
static bool reload(unflip_model *model, uf_pool *pool, unflip_error *err) {
    const uf_graph *graph = &model->loaded->graph;
    uint64_t hash;
    if (model->loaded->pack)
        return model->loaded->restore_weights(model->loaded->pack, graph->weights, err);
    if (!uf_model_hash(model->loaded, pool, &hash, err))
        return false;
    if (hash == model->loaded->weights_hash) {
        memset(graph->weights, 0, graph->weights_size * sizeof(float)); /* loading skips the padding */
        if (!uf_model_load(model->loaded, pool, &hash, err))
            return false;
    }
    return hash == model->loaded->weights_hash ||
           uf_fail(err, UNFLIP_ERROR_FAULT,
                   "the weights are damaged, and the checkpoint has changed since it was opened");
}

/* After an inspection that found damage. First the code; if the damage stays, the code again in other memory;
 * then the checkpoint; and last the checkpoint with new CRCs, in case all copies of one are lost. */
static bool mend(unflip_model *model, const uf_restoring *r, int *reloads, unflip_error *err) {
    bool hopeless = false;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        if (tries && !hopeless && !uf_protection_move(r->protection, err))
            return false;
        if (hopeless || tries >= 2) {
            if (!reload(model, r->pool, err))
                return false;
            if (++*reloads > 1)
                uf_protection_renew(r->protection, r->pool);
        }
        if (tries)
            uf_protection_inspect_all(r->protection, r->pool);
        hopeless = uf_protection_mend(r->protection, r->pool) == UF_HOPELESS;
        if (r->strike && !uf_weights_stick(r->strike, moved, r->protection, err))
            return false;
        if (!uf_protection_reinspect(r->protection, r->pool))
            return true;
    }
    return uf_fail(err, UNFLIP_ERROR_FAULT, "the weights are damaged, and do not stay repaired");
}

/* Looks at the suspected memory, or with `everywhere` at all of it, and mends what it finds. */
static bool inspect_and_mend(unflip_model *model, const uf_restoring *r, bool everywhere, unflip_error *err) {
    int reloads = 0;
    uf_lock_to_write(&model->weights_lock);
    const bool damaged = !(r->spares_strikes && model->strikes) &&
                         (everywhere ? uf_protection_inspect_all(r->protection, r->pool)
                                     : uf_protection_inspect_near(r->protection, &r->suspected, r->pool));
    bool ok = !damaged || mend(model, r, &reloads, err);
    model->mends += damaged && ok;
    if (damaged || everywhere)
        ok &= uf_backend_refresh(model->backend, SIZE_MAX, ok ? err : NULL);
    uf_rwlock_unlock(&model->weights_lock);
    uf_record(model, reloads ? UNFLIP_EVENT_RELOAD : UNFLIP_EVENT_RESTORE, damaged && ok, r->suspect);
    return ok;
}

static bool is_whole(unflip_model *model, const uf_protection *protection) {
    uf_lock_to_read(&model->weights_lock); /* other threads run on, unless there is something to do */
    const bool whole = uf_protection_whole(protection);
    uf_rwlock_unlock(&model->weights_lock);
    return whole;
}

bool uf_restore(unflip_model *model, const uf_restoring *r, unflip_error *err) {
    /* Of several injected faults, which are left must not depend on the other inputs of a batch. */
    const bool several = r->strike && r->strike->undo.count > 1;
    if (r->suspected.count && !several && r->protection->code->data.size > SMALL_WEIGHTS) {
        if (!inspect_and_mend(model, r, false, err))
            return false;
        if (model->mends != r->mends) /* by this thread, or by another that met the same damage */
            return true;
    }
    return is_whole(model, r->protection) || inspect_and_mend(model, r, true, err);
}

static size_t share_of(const uf_constants *constants, double share) {
    return (size_t)ceil(share * (double)uf_constants_size(constants));
}

static bool scrub(unflip_model *model, size_t bytes, bool even_if_struck, unflip_error *err) {
    uf_restoring restoring = {.protection = model->protection, .mends = model->mends};
    const size_t weight_bytes = model->loaded->graph.weights_size * sizeof(float);
    const double share = UF_MIN(1, (double)bytes / (double)UF_MAX(1, weight_bytes));
    uf_lock_to_read(&model->weights_lock);
    bool constants_whole = uf_constants_scrub(model->protection->constants, bytes) &&
                           uf_constants_scrub(model->constants, share_of(model->constants, share));
    for (size_t i = 0; constants_whole && i < model->other_graphs.count; i++) {
        uf_constants *graph = model->other_graphs.items[i].constants;
        constants_whole = uf_constants_scrub(graph, share_of(graph, share));
    }
    uf_rwlock_unlock(&model->weights_lock);
    uf_record(model, UNFLIP_EVENT_ALARM, !constants_whole, NULL);
    if (!constants_whole && !uf_restore_constants(model, model->protection, NULL, err))
        return false;

    uf_lock_to_read(&model->weights_lock);
    const bool skip = model->strikes && !even_if_struck;
    const bool whole = skip || uf_protection_scrub(model->protection, bytes, &restoring.suspected);
    const bool ok = skip || !whole || uf_backend_refresh(model->backend, bytes, err);
    uf_rwlock_unlock(&model->weights_lock);
    uf_record(model, UNFLIP_EVENT_ALARM, !whole, NULL);
    restoring.spares_strikes = !even_if_struck;
    return whole ? ok : uf_restore(model, &restoring, err);
}

bool unflip_model_scrub(unflip_model *model, size_t bytes, unflip_error *err) {
    return scrub(model, bytes, true, err);
}

bool uf_scrub_unless_struck(unflip_model *model, size_t bytes, unflip_error *err) {
    return scrub(model, bytes, false, err);
}

bool uf_damage(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike,
               unflip_error *err) {
    void *starts[UF_MAX_GUARD_SPANS];
    size_t sizes[UF_MAX_GUARD_SPANS];
    strike->span_count = uf_protection_memory(protection, starts, sizes);
    for (size_t i = 0; i < strike->span_count; i++)
        strike->spans[i] = (uf_word_span){starts[i], sizes[i] / sizeof(uint32_t)};
    uf_lock_to_write(&model->weights_lock);
    model->strikes++;
    bool ok = uf_weights_strike(strike, err) && uf_backend_refresh(model->backend, SIZE_MAX, err);
    uf_rwlock_unlock(&model->weights_lock);
    return ok;
}

bool uf_undamage(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike,
                 uf_pool *pool, unflip_error *err) {
    uf_lock_to_write(&model->weights_lock);
    uf_weights_undo(strike);
    uf_protection_forget_moves(protection);
    model->strikes--;
    bool ok = !strike->undo_lost || reload(model, pool, err);
    if (ok && strike->undo_lost)
        uf_protection_renew(protection, pool);
    ok &= uf_backend_refresh(model->backend, SIZE_MAX, ok ? err : NULL);
    uf_rwlock_unlock(&model->weights_lock);
    return ok;
}
