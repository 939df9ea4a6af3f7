#ifndef UF_CLI_RESULTS_H
#define UF_CLI_RESULTS_H

#include <stdio.h>

#include "unflip.h"

/* An input with its result. */
typedef struct {
    const unflip_model_info *info;
    unflip_mode mode;
    bool as_arrays; /* its outputs by name, whatever they mean */
    size_t number;  /* among all the command's inputs, from 0 */
    const unflip_input *input;
    const unflip_result *result;
} uf_answered;

/* Prints one line. A bad result keeps its line, so that outputs never shift against inputs. Failed writes
 * show in ferror. */
bool uf_print_result(FILE *out, const uf_answered *answered, bool json, unflip_error *err);

#endif
