/* A loaded model with the state that its sessions share. */
#ifndef UF_RUNTIME_ENGINE_H
#define UF_RUNTIME_ENGINE_H

#include "exec/backend.h"
#include "fault/weights.h"
#include "guard/protection.h"
#include "models/input.h"

struct unflip_model {
    uf_model *loaded;
    uf_backend *backend;
    uf_protection *protection;
    char *protect;
    pthread_rwlock_t weights_lock; /* runs read; repairs and the injector write */
    struct {
        _Atomic uint64_t alarms, repairs, reruns, restores, reloads, failures;
    } counts;
};

/* The protection that `protect` and `guard_sites` name. `observed` may be NULL unless the method needs
 * bounds. */
uf_protection *uf_protect(const uf_model *model, const char *protect, const char *guard_sites,
                          const uf_plan *observed, uf_pool *pool, unflip_error *err);

/* The method of that name, or UF_UNGUARDED for a plan's path. */
uf_method uf_method_named(const char *protect);

/* Makes the weights and the guard's data whole, or fails. `strike`, unless NULL, is the injector, whose stuck
 * bits come back after each try. */
bool uf_restore(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike, uf_pool *pool,
                unflip_error *err);

/* Makes the strike's weight faults, in the protection's memory too; and takes them back, repaired or not. */
bool uf_damage(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike,
               unflip_error *err);
bool uf_undamage(unflip_model *model, const uf_protection *protection, uf_weight_strike *strike,
                 uf_pool *pool, unflip_error *err);

bool uf_check_mode(const uf_model *model, unflip_mode mode, unflip_error *err);

#endif
