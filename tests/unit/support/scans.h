/* Random campaigns over tiny models, and their comparison run by run. */
#ifndef UF_TEST_SCANS_H
#define UF_TEST_SCANS_H

#include "base/memory.h"
#include "formats/json.h"
#include "support/tiny.h"

#define PICK(random, ...)                                                                                    \
    ((const char *const[]){                                                                                  \
        __VA_ARGS__})[uf_random_below(random, UF_COUNT(((const char *const[]){__VA_ARGS__})))]

/* UNFLIP_CASES, or the usual number. */
size_t case_count(size_t usual);

unflip_faults random_faults(uf_random *r);
/* Replaces attention's sites in a kind of model that has none. */
void suit_sites(unflip_faults *faults, tiny_kind kind);
unflip_campaign random_campaign(const tiny *t, tiny_kind kind, unflip_faults *faults, uf_random *r);

uint64_t digest_of_lines(const char *path);

/* Both must give the same cells, the same runs and the same old and new bits of every fault. */
void compare_scans(const tiny *t, unflip_model *models[2], const unflip_campaign campaigns[2], uint64_t seed);

/* The faults' log must give the same results and the same log again, and leave no damage behind. If they
 * `must_land`, it must not be empty. */
void expect_replay(const tiny *t, unflip_model *model, unflip_faults faults, bool must_land, uint64_t seed);

#endif
