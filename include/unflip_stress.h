/* Tests a protection with flips that the injector does not make: one bit of a register or of live memory, at
 * a random instant of an inference, in a process that the call starts itself. docs/stress.md has the method.
 *
 *     unflip_campaign options = {.data = "texts.txt", .into = "vectors,heap", .runs = 1000};
 *     char *results = unflip_stress(model, &options, &err);
 *     ...
 *     unflip_free(results); */
#ifndef UNFLIP_STRESS_H
#define UNFLIP_STRESS_H

#include "unflip_study.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the counts as JSON, which unflip_report takes. Reads the campaign's `into` and `runs`, its options
 * for data, protection and judging, `sample_seed`, and the `bits` of its faults. `protect` defaults to
 * "none,repair". Each run has one thread, and `session.threads` of them go on at once; `session.isolate`
 * tests an isolated session. If `progress` stops it, it returns the counts so far, with "stopped" true. */
UNFLIP_API char *unflip_stress(unflip_model *model, const unflip_campaign *campaign, unflip_error *err);

#ifdef __cplusplus
}
#endif

#endif
