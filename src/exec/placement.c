#include "exec/placement.h"

enum { CACHE_LINE = 64 };

static const uf_op *op_at(const uf_schedule *s, int number) {
    return &s->graph->ops.items[number];
}

static bool is_watched(const uf_schedule *s, int number) {
    return s->checks[number].check != UF_CHECK_NONE || s->checks[number].screen || s->checks[number].custom;
}

int uf_only_reader(const uf_schedule *s, const uf_stage *stage, int number) {
    int reader = UF_NONE, readings = 0;
    for (size_t i = 0; i < stage->ops.count; i++)
        for (int input = 0; input < op_at(s, stage->ops.numbers[i])->inputs; input++)
            if (op_at(s, stage->ops.numbers[i])->in[input] == number)
                reader = stage->ops.numbers[i], readings++;
    return readings == 1 ? reader : UF_NONE;
}

/* Products run before the rest of their stage. An epilogue can thus read only what earlier stages made, and
 * what the products before its own did. */
static bool is_ready_for(const uf_schedule *s, int product, int number) {
    const uf_placement *place = &s->placements[number];
    return op_at(s, number)->value.type == UF_F32 &&
           (place->born != s->placements[product].born ||
            (number < product && (place->fused || op_at(s, number)->kind->compute_fused)));
}

/* Makes the element-wise ops after a product steps of its epilogue, as far as nothing checks their inputs. */
static void fuse_epilogue(uf_schedule *s, const uf_stage *stage, int product) {
    uf_epilogue_step taken = UF_NO_STEP;
    for (int last = product;; last = s->placements[last].fused_into) {
        const int next = uf_only_reader(s, stage, last);
        if (next == UF_NONE || !s->placements[last].transient || op_at(s, last)->value.type != UF_F32 ||
            is_watched(s, last) || is_watched(s, next) || !op_at(s, next)->kind->epilogue_step)
            return;
        const uf_op *op = op_at(s, next);
        for (int i = 0; i < op->inputs; i++)
            if (op->in[i] != last && !is_ready_for(s, product, op->in[i]))
                return;
        if (op->kind->epilogue_step(op) <= taken)
            return;
        taken = op->kind->epilogue_step(op);
        s->placements[last].fused_into = next;
        s->placements[next].fused = true;
    }
}

static size_t signatures_size(const uf_schedule *s, int number) {
    return uf_has_signatures(&s->checks[number])
               ? uf_value_blocks(&op_at(s, number)->value) * sizeof(uint32_t)
               : 0;
}

/* A slot holds the rows of the whole batch, and after them their signatures. */
static size_t slot_size(const uf_schedule *s, int number) {
    const size_t rows = UF_MAX(1, op_at(s, number)->value.rows);
    return UF_ROUND_UP(rows * (s->placements[number].row_size + signatures_size(s, number)), CACHE_LINE);
}

/* The lowest place that no living value holds. `holders` are those that count their rows in the same way. */
static size_t find_slot(const uf_schedule *s, int number, const int *holders, size_t count) {
    const size_t size = slot_size(s, number);
    size_t slot = 0;
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t i = 0; i < count; i++) {
            const size_t first = s->placements[holders[i]].slot, end = first + slot_size(s, holders[i]);
            if (slot < end && first < slot + size)
                slot = end, moved = true;
        }
    }
    return slot;
}

static size_t give_slots(uf_schedule *s, bool by_token, int *holders) {
    size_t count = 0, total = 0;
    for (size_t i = 0; i < s->order.count; i++) {
        const int number = s->order.items[i];
        uf_placement *place = &s->placements[number];
        if (place->transient || (op_at(s, number)->value.rows == UF_TOKENS) != by_token)
            continue;
        for (size_t h = count; h-- > 0;)
            if (s->placements[holders[h]].dies < place->born)
                holders[h] = holders[--count];
        place->slot = find_slot(s, number, holders, count);
        holders[count++] = number;
        total = UF_MAX(total, place->slot + slot_size(s, number));
    }
    return total;
}

/* A record's rows come first, so that they stay aligned. The signatures and notes follow. */
static void place_in_records(uf_schedule *s, bool signatures) {
    for (size_t i = 0; i < s->order.count; i++) {
        const int number = s->order.items[i];
        const uf_op *op = op_at(s, number);
        uf_record_place *kept = &s->placements[number].kept;
        size_t *used = op->value.rows == UF_TOKENS ? &s->whole_run.token : &s->whole_run.fixed;
        if (op->cached) {
            *kept = (uf_record_place){.row = op->cache_row, .signatures = op->cache_signatures};
        } else if (uf_value_lasts(s, number)) {
            *(signatures ? &kept->signatures : &kept->row) = *used;
            *used += UF_MAX(1, op->value.rows) *
                     (signatures ? signatures_size(s, number) : uf_row_size(op->value.type, op->value.width));
        }
        if (signatures && s->checks[number].custom) {
            s->placements[number].note = s->whole_run.fixed;
            s->whole_run.fixed += sizeof(uf_guard_note);
        }
    }
    s->whole_run.token = UF_ROUND_UP(s->whole_run.token, CACHE_LINE);
    s->whole_run.fixed = UF_ROUND_UP(s->whole_run.fixed, CACHE_LINE);
}

/* Padding would make an image's rows five times their size. Signing a row reads whole vectors, and so would
 * read the next row while another thread writes it. */
static bool can_lie_close(const uf_schedule *s, int number) {
    const uf_op *op = op_at(s, number);
    return op->kind->writes_no_padding && op->value.type == UF_F32 && op->value.width < UF_LANES &&
           !s->guard && s->stages.items[s->placements[number].born].ops.count == 1;
}

bool uf_place_values(uf_schedule *s, bool transients, unflip_error *err) {
    for (size_t i = 0; i < s->order.count; i++) {
        const int number = s->order.items[i];
        const uf_value *value = &op_at(s, number)->value;
        /* Ma's check comes after all of an input's rows, which until then must stay unrounded. */
        const bool waits = s->checks[number].check == UF_CHECK_ROW_SUMS;
        s->placements[number].transient =
            value->by_head ||
            (transients && !waits && !uf_value_lasts(s, number) && !uf_op_is_attention(op_at(s, number)));
        s->placements[number].row_size = uf_row_size(waits ? UF_F32 : value->type, value->width);
        if (transients && can_lie_close(s, number))
            s->placements[number].row_size = value->width * sizeof(float);
    }
    for (const uf_stage *stage = s->stages.items; stage < s->stages.items + s->stages.count; stage++)
        for (size_t i = 0; i < stage->ops.count; i++)
            if (op_at(s, stage->ops.numbers[i])->kind->compute_fused)
                fuse_epilogue(s, stage, stage->ops.numbers[i]);

    int *holders = UF_NEW(int, s->order.count, err);
    if (!holders)
        return false;
    s->slots = (uf_footprint){.token = give_slots(s, true, holders), .fixed = give_slots(s, false, holders)};
    free(holders);
    s->whole_run.token = s->entry->cache_size;
    place_in_records(s, false);
    place_in_records(s, true);
    return true;
}
