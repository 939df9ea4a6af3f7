#include "exec/bookkeeping.h"

#include <xxhash.h>

#include "check/signatures.h"
#include "exec/scratch.h"
#include "exec/skipping.h"

static bool is_guarded(const uf_executor *e) {
    return e->schedule->guard && e->backend->host_rows;
}

static void rerun_all(const uf_executor *e) {
    for (size_t i = 0; i < e->execution.count; i++)
        uf_raise_alarm(&e->execution.sequences[i].findings, UF_RERUN);
}

/* Of all that no stage changes. */
static uint64_t sequence_digest(const uf_sequence_state *state) {
    const uf_sequence *s = state->sequence;
    const uintptr_t fields[] = {
        s->output_first,       s->output_end,        s->source_tokens,          state->pruned,
        (uintptr_t)s->history, (uintptr_t)s->source, (uintptr_t)s->keep.tokens, (uintptr_t)s->clean};
    return XXH3_64bits(fields, sizeof fields) + XXH3_64bits(&s->feed, sizeof s->feed) +
           XXH3_64bits(&state->member, sizeof state->member) +
           XXH3_64bits(s->history, s->history ? s->feed.past * sizeof *s->history : 0);
}

static uint64_t batch_digest(const uf_executor *e) {
    uint64_t digest = XXH3_64bits(&e->size, sizeof e->size);
    for (size_t i = 0; i < e->states.count; i++)
        digest += sequence_digest(&e->states.items[i]);
    return digest;
}

void uf_sign_batch(uf_executor *e) {
    e->stages_run = 0;
    if (is_guarded(e))
        e->batch_digest = batch_digest(e);
}

void uf_verify_batch(uf_executor *e) {
    if (!is_guarded(e))
        return;
    const bool scratch_intact = uf_verify_scratch(e);
    if (!scratch_intact || e->stages_run != e->schedule->stages.count || batch_digest(e) != e->batch_digest)
        rerun_all(e);
}

/* A campaign's faulty runs do without: they compute few of their slots' rows. */
void uf_void_signatures(const uf_executor *e, const uf_stage *stage) {
    if (!is_guarded(e) || e->execution.sequences->clean)
        return;
    for (const int *op = stage->ops.numbers; op < stage->ops.numbers + stage->ops.count; op++) {
        const uf_value *value = &uf_op_at(e, *op)->value;
        if (e->schedule->checks[*op].sign && !e->schedule->placements[*op].transient)
            memset(uf_slot_signatures(e, *op), UF_VOID_BYTE,
                   uf_batch_rows(e, value) * uf_value_blocks(value) * sizeof(uint32_t));
    }
}

static bool has_all_its_rows(const uf_executor *e, const uf_stage *stage, const uf_sequence_state *state) {
    const uf_row_range wanted = uf_rows_needed(e, stage, state);
    if (state->chosen != wanted.end - wanted.first || state->first_chosen + state->chosen > e->chosen.count)
        return false;
    const uf_row *rows = e->chosen.items + state->first_chosen;
    bool same = true;
    for (size_t r = 0; r < state->chosen; r++)
        same &= (rows[r].of == &state->member) & (rows[r].index == wanted.first + r);
    return same;
}

void uf_verify_chosen_rows(uf_executor *e, const uf_stage *stage) {
    e->stages_run++;
    if (!is_guarded(e))
        return;
    for (const uf_sequence_state *state = e->states.items; state < e->states.items + e->states.count;
         state++) {
        uf_sequence *sequence = state->sequence;
        if (!sequence->clean && sequence->findings.verdict == UF_ACCEPT &&
            (state->all_nan || state->duplicate_of || !has_all_its_rows(e, stage, state)))
            uf_raise_alarm(&sequence->findings, UF_RERUN);
    }
}
