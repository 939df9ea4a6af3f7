/* Everything that writes to a model's weights once it is loaded: repairs, and the injector. */
#include <string.h>

#include "runtime/engine.h"

static bool moved(const void *protection, const void *word) {
    return uf_protection_moved(protection, word);
}

static bool reload(unflip_model *model, const uf_protection *protection, uf_pool *pool, unflip_error *err) {
    const uf_graph *graph = &model->loaded->graph;
    uint64_t hash;
    memset(graph->weights, 0, graph->weights_size * sizeof(float)); /* loading skips the padding */
    if (!uf_model_load(model->loaded, pool, &hash, err))
        return false;
    if (hash != model->loaded->weights_hash) {
        memset(graph->weights, 0xFF,
               graph->weights_size * sizeof(float)); /* NaN: other weights must give no result */
        return uf_fail(err, UNFLIP_ERROR_FAULT,
                       "the weights are damaged, and the checkpoint has changed since it was opened");
    }
    uf_protection_renew(protection, pool);
    return true;
}

/* First the code; if the damage stays, the code again in other memory; last, the checkpoint. */
static bool restore(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike,
                    uf_pool *pool, unflip_error *err) {
    bool hopeless = false, reloaded = false;
    int tries = 0;
    for (; uf_protection_damaged(protection, pool); tries++) {
        if (tries == 5)
            return uf_fail(err, UNFLIP_ERROR_FAULT, "the weights are damaged, and do not stay repaired");
        if (tries && !hopeless && !uf_protection_move(protection, err))
            return false;
        if (hopeless || tries >= 2) {
            if (!reload(model, protection, pool, err))
                return false;
            reloaded = true, hopeless = false;
        } else {
            hopeless = uf_protection_mend(protection, pool) == UF_HOPELESS;
        }
        if (strike && !uf_weights_stick(strike, moved, protection, err))
            return false;
    }
    model->counts.reloads += reloaded;
    model->counts.restores += tries && !reloaded;
    return true;
}

bool uf_restore(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike, uf_pool *pool,
                unflip_error *err) {
    pthread_rwlock_rdlock(&model->weights_lock); /* other threads run on, unless there is something to do */
    const bool whole = uf_protection_whole(protection);
    pthread_rwlock_unlock(&model->weights_lock);
    if (whole)
        return true;
    pthread_rwlock_wrlock(&model->weights_lock);
    bool ok = restore(model, protection, strike, pool, err);
    ok &= uf_backend_refresh(model->backend, SIZE_MAX, ok ? err : NULL);
    pthread_rwlock_unlock(&model->weights_lock);
    return ok;
}

bool unflip_model_scrub(unflip_model *model, size_t bytes, unflip_error *err) {
    pthread_rwlock_rdlock(&model->weights_lock);
    const bool whole = uf_protection_scrub(model->protection, bytes),
               ok = !whole || uf_backend_refresh(model->backend, bytes, err);
    pthread_rwlock_unlock(&model->weights_lock);
    model->counts.alarms += !whole;
    return whole ? ok : uf_restore(model, model->protection, NULL, NULL, err);
}

bool uf_damage(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike,
               unflip_error *err) {
    void *starts[UF_MAX_GUARD_SPANS];
    size_t sizes[UF_MAX_GUARD_SPANS];
    strike->span_count = uf_protection_memory(protection, starts, sizes);
    for (size_t i = 0; i < strike->span_count; i++)
        strike->spans[i] = (uf_word_span){starts[i], sizes[i] / sizeof(uint32_t)};
    pthread_rwlock_wrlock(&model->weights_lock);
    bool ok = uf_weights_strike(strike, err) && uf_backend_refresh(model->backend, SIZE_MAX, err);
    pthread_rwlock_unlock(&model->weights_lock);
    return ok;
}

bool uf_undamage(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike,
                 uf_pool *pool, unflip_error *err) {
    pthread_rwlock_wrlock(&model->weights_lock);
    uf_weights_undo(strike);
    uf_protection_forget_moves(protection);
    bool ok = !strike->undo_lost || reload(model, protection, pool, err);
    ok &= uf_backend_refresh(model->backend, SIZE_MAX, ok ? err : NULL);
    pthread_rwlock_unlock(&model->weights_lock);
    return ok;
}
