/* Keeps the values of some sites as one job runs, with its faults or without. A decoder is followed along
 * beam 0. Where a guard has the input run again, a row stays as the first pass that reached it left it. */
#ifndef UF_RUNTIME_RECORDING_H
#define UF_RUNTIME_RECORDING_H

#include "exec/sequence.h"
#include "fault/activations.h"

/* A row of a site; in attention's scores, one head's. Its columns are [first, end). */
typedef struct {
    UF_ARRAY(float) values; /* from column 0 */
    size_t first, end;
    int pass;
} uf_recorded_row;

typedef UF_ARRAY(uf_recorded_row) uf_recorded_rows;

/* Fill in the members up to the gap, and give it to a job's strike. */
typedef struct uf_recording {
    const uf_graph *graph; /* of the input's shape */
    unflip_mode mode;
    size_t first_op, end_op;
    size_t choice, context; /* of an input with choices: the one to follow, and the tokens before it */

    UF_ARRAY(uf_recorded_rows) sites; /* from first_op on; by row, and then by head */
    UF_ARRAY(int32_t) fed;            /* the tokens that a decoder was fed */
    size_t first_output;
    int pass;
    bool out_of_memory;
} uf_recording;

/* Has the sequence's rows recorded. Its taps are those from `first_tap` on, and gain some that strike
 * nothing. */
bool uf_record_rows(uf_recording *recording, const uf_struck_rows *rows, uf_sequence *sequence, uf_taps *taps,
                    size_t first_tap, unflip_error *err);

/* Empty where the run never reached the op. */
uf_recorded_rows uf_rows_recorded(const uf_recording *recording, size_t op);

static inline size_t uf_recorded_heads(const uf_value *value) {
    return value->by_head ? (size_t)value->heads : 1;
}

void uf_recording_free(uf_recording *recording);

#endif
