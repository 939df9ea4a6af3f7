/* Follows a fault through a model: how far it moved each site's values, in the order of computing.
 *
 *     unflip_faults faults = {.sites = "attn.v", .bits = "30"};
 *     char *trace = unflip_trace(session, UNFLIP_EMBED, &input, 0, &(unflip_campaign){.faults = &faults},
 * &err); const char *documents[] = {trace}; unflip_report_options figure = {.documents = documents,
 * .document_count = 1, .output = "trace.pdf"}; unflip_free(unflip_report(&figure, NULL, &err));
 *     unflip_free(trace); */
#ifndef UNFLIP_TRACE_H
#define UNFLIP_TRACE_H

#include "unflip_report.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Runs the input without faults and with them, both under the session's protection. It gets the faults that
 * unflip_inject gives the input of this `number`. Reads the campaign's `faults`, `judge`, `tolerance` and
 * `model_name`. Returns JSON, to be released with unflip_free: docs/tracing.md has the keys. */
UNFLIP_API char *unflip_trace(unflip_session *session, unflip_mode mode, const unflip_input *input,
                              size_t number, const unflip_campaign *campaign, unflip_error *err);

#ifdef __cplusplus
}
#endif

#endif
