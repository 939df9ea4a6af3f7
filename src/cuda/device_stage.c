#include "cuda/device_stage.h"

#include "cuda/op_kernels.h"
#include "exec/placement.h"

enum { FOR_HOST = 4 }; /* the host's own mark, beside the device's flags */

static void mark_rows(uint32_t *flags, size_t first, size_t count) {
    for (size_t r = first; r < first + count; r++)
        flags[r] |= FOR_HOST;
}

static bool any_flag(const uint32_t *flags, size_t first, size_t count, uint32_t wanted) {
    for (size_t r = first; r < first + count; r++)
        if (flags[r] & wanted)
            return true;
    return false;
}

/* The injector strikes on the host. What follows a failed check never depends on taps. */
static void mark_tapped_rows(const uf_executor *e, const uf_sequence_state *state, int op, uint32_t *flags) {
    const uf_sequence *sequence = state->sequence;
    for (size_t i = uf_taps_seek(sequence->taps, sequence->tap_count, op, 0, 0);
         i < sequence->tap_count && sequence->taps[i].op == op; i++) {
        const size_t index = sequence->taps[i].row - sequence->feed.past;
        size_t low = state->first_chosen, high = low + state->chosen;
        while (high - low > 1) {
            const size_t middle = (low + high) / 2;
            *(e->chosen.items[middle].index <= index ? &low : &high) = middle;
        }
        mark_rows(flags, low, e->chosen.items[low].index == index);
    }
}

/* Ma's flag stands for all of a sequence's rows, so they go to the host together or not at all. */
static void mark_by_row_sums(const uf_launcher *launcher, const uf_executor *e,
                             const uf_sequence_state *state, int op) {
    const uf_guard *guard = e->schedule->guard;
    float squares = 0;
    for (size_t r = state->first_chosen; r < state->first_chosen + state->chosen; r++)
        squares += launcher->errors[r] * launcher->errors[r];
    if (guard->sites[op].screen ||
        any_flag(launcher->flags, state->first_chosen, state->chosen, UINT32_MAX) ||
        guard->flag(guard, op, sqrtf(squares)))
        mark_rows(launcher->flags, state->first_chosen, state->chosen);
}

static void upload_again(uf_device_queue *queue, const void *host, size_t words) {
    if (host)
        queue->device->calls->transfer(uf_mirrored(queue->mirrors, host), host, words * sizeof(uint32_t));
}

/* After a failed check, the device's copy of anything that the op reads may be what is damaged. */
static void upload_op_again(uf_device_queue *queue, const uf_executor *e, int number) {
    const uf_op *op = uf_op_at(e, number);
    const uf_site_checks *checks = &e->schedule->checks[number];
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
        const uf_param *param = uf_op_param(e->graph, op, slot);
        if (!param)
            continue;
        upload_again(queue, param->data, uf_param_size(param));
        upload_again(queue, checks->param_signatures[slot], param->rows);
        if (!slot && checks->check == UF_CHECK_BLOCKS)
            upload_again(queue, checks->checksums,
                         uf_value_blocks(&op->value) * uf_checksum_size(param->columns, param->type));
    }
}

/* The host computes and checks the marked rows afresh. Where the device's check failed and the host's then
 * pass, the fault was the device's own, and has been repaired. */
static void take_over(uf_stage_runner *runner, const uf_executor *e, uf_op_list ops) {
    const uint32_t *flags = runner->launcher.flags;
    const bool failed = any_flag(flags, 0, e->chosen.count, UF_FLAG_FAILED);
    for (size_t i = 0; failed && i < ops.count; i++)
        upload_op_again(runner->launcher.queue, e, ops.numbers[i]);
    for (size_t i = 0; failed && i < e->states.count; i++)
        runner->alarms.items[i] = e->states.items[i].sequence->findings.alarms;
    uf_run_on_host(runner->fallback, e, ops, flags);
    for (size_t i = 0; failed && i < e->states.count; i++) {
        const uf_sequence_state *state = &e->states.items[i];
        uf_findings *findings = &state->sequence->findings;
        if (findings->alarms == runner->alarms.items[i] &&
            any_flag(flags, state->first_chosen, state->chosen, UF_FLAG_FAILED)) {
            findings->alarms++;
            findings->repairs++;
        }
    }
}

/* The op after this product, if the product's launch can compute it too; or UF_NONE. */
static int find_follower(const uf_launcher *launcher, const uf_executor *e, const uf_stage *stage,
                         const int *product) {
    const int *const end = stage->ops.numbers + stage->ops.count, *const next = product + 1;
    if (e->schedule->guard || e->tapped || next == end || uf_value_lasts(e->schedule, *product))
        return UF_NONE;
    const uf_op *op = uf_op_at(e, *next);
    const uf_device_kernel kernel =
        uf_device_kernel_for(e->graph, launcher->queue->mirrors, (uf_op_list){next, 1});
    const bool suits = (kernel == UF_DEVICE_ACTIVATE || kernel == UF_DEVICE_ADD) &&
                       op->kind->epilogue_step(op) != UF_NO_STEP;
    return suits && uf_only_reader(e->schedule, stage, *product) == *next ? *next : UF_NONE;
}

/* Returns how many of the stage's ops it has run, from `first` on. */
static size_t run_ops(uf_stage_runner *runner, const uf_executor *e, const uf_stage *stage, size_t first) {
    const uf_op_list ops = uf_ops_together(e, stage, first);
    uf_launcher *launcher = &runner->launcher;
    const uf_site_checks *checks = &e->schedule->checks[ops.numbers[0]];
    const uf_device_kernel kernel = uf_device_kernel_for(e->graph, launcher->queue->mirrors, ops);
    if (!kernel || (kernel == UF_DEVICE_ATTENTION && checks->screen)) { /* it does not screen scores */
        for (size_t r = 0; r < e->chosen.count; r++)
            launcher->flags[r] = FOR_HOST;
        take_over(runner, e, ops);
        return ops.count;
    }
    const int follower =
        kernel == UF_DEVICE_PRODUCT ? find_follower(launcher, e, stage, ops.numbers) : UF_NONE;
    if (!uf_launch_ops(launcher, e, ops, kernel, follower) || (!e->schedule->guard && !e->tapped))
        return ops.count + (follower != UF_NONE);
    for (const uf_sequence_state *state = e->states.items; state < e->states.items + e->states.count;
         state++) {
        for (size_t i = 0; state->chosen && state->tapped && i < ops.count; i++)
            mark_tapped_rows(e, state, ops.numbers[i], launcher->flags);
        if (state->chosen && checks->check == UF_CHECK_ROW_SUMS)
            mark_by_row_sums(launcher, e, state, ops.numbers[0]);
    }
    if (any_flag(launcher->flags, 0, e->chosen.count, UINT32_MAX))
        take_over(runner, e, ops);
    return ops.count;
}

static void verify_dying(uf_stage_runner *runner, const uf_executor *e, int op) {
    uf_rows *rows = &runner->examined;
    rows->count = 0;
    for (uf_sequence_state *state = e->states.items; state < e->states.items + e->states.count; state++)
        for (uf_row row = {&state->member, 0};
             !state->resolved && row.index < uf_sequence_rows(uf_op_at(e, op), state->sequence); row.index++)
            if (e->own.items[uf_table_place(e, op, row)])
                rows->items[rows->count++] = row;
    if (!uf_launch_verification(&runner->launcher, e, op, rows))
        return;
    for (size_t i = 0; i < rows->count; i++)
        if (runner->launcher.flags[i])
            uf_raise_alarm(rows->items[i].of->findings, UF_RERUN);
}

void uf_run_device_stage(uf_stage_runner *runner, uf_executor *e, const uf_stage *stage) {
    uf_device_queue *queue = runner->launcher.queue;
    uf_queue_flush(queue); /* rows are kept before their slots are used again */
    for (size_t i = 0; e->chosen.count && !queue->error.code && i < stage->ops.count;)
        i += run_ops(runner, e, stage, i);
    for (size_t i = 0; i < stage->dying.count; i++)
        verify_dying(runner, e, stage->dying.numbers[i]);
}

void uf_match_device_rows(uf_stage_runner *runner, uf_executor *e, int op) {
    uf_rows *rows = &runner->examined;
    rows->count = 0;
    for (const uf_row *row = e->chosen.items; row < e->chosen.items + e->chosen.count; row++)
        if (uf_state_of(*row)->sequence->clean && !uf_state_of(*row)->resolved)
            rows->items[rows->count++] = *row;
    if (!uf_launch_comparison(&runner->launcher, e, op, rows))
        return;
    for (size_t i = 0; i < rows->count; i++)
        if (!runner->launcher.flags[i])
            uf_reuse_clean_row(e, op, rows->items[i]);
}
