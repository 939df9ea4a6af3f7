/* Finds and mends damage in the weights and in the guard's own data. */
#include <string.h>

#include "guard/protection.h"

enum { MOST_SEALS = 3 };

/* The guard's data, then the parity and the weights if there is a code. */
static size_t seals_of(const uf_protection *p, const uf_seal *seals[MOST_SEALS]) {
    seals[0] = &p->data;
    if (!p->code)
        return 1;
    seals[1] = &p->code->parity;
    seals[2] = &p->code->data;
    return 3;
}

size_t uf_protection_memory(const uf_protection *p, void *starts[UF_MAX_GUARD_SPANS],
                            size_t sizes[UF_MAX_GUARD_SPANS]) {
    const uf_seal *seals[MOST_SEALS];
    size_t count = 0;
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++) {
        if (i < 2)
            starts[count] = seals[i]->memory, sizes[count++] = seals[i]->size;
        starts[count] = seals[i]->crcs, sizes[count++] = seals[i]->chunks * UF_SEAL_COPIES * sizeof(uint32_t);
    }
    return count;
}

/* Rows lie together in memory, those of a packed matrix in panels of UF_LANES. */
static uf_memory_range rows_of(const uf_param *param, size_t first, size_t count) {
    const size_t rows = param->packed ? uf_padded(param->rows) : param->rows;
    const size_t row_size = uf_param_size(param) / rows * sizeof(float);
    const bool all = !count || first >= rows || rows * row_size <= UF_CODE_REACH;
    const size_t start = all ? 0 : first / UF_LANES * UF_LANES;
    const size_t end = all ? rows : UF_MIN(rows, uf_padded(first + count));
    return (uf_memory_range){(char *)param->data + start * row_size, (end - start) * row_size};
}

uf_suspected_memory uf_weights_read(const uf_graph *graph, const uf_op *op, size_t first, size_t count) {
    uf_suspected_memory read = {0};
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
        const uf_param *param = uf_op_param(graph, op, slot);
        if (param && param->rows)
            read.ranges[read.count++] = rows_of(param, first, count);
        if (param && param->row_scales)
            read.ranges[read.count++] = rows_of(&graph->params.items[param->scales], 0, 0);
    }
    return read;
}

bool uf_protection_scrub(uf_protection *p, size_t bytes, uf_suspected_memory *damaged) {
    const uf_seal *seals[MOST_SEALS];
    if (seals_of(p, seals) < MOST_SEALS)
        return true;
    const size_t total = seals[0]->chunks + seals[1]->chunks + seals[2]->chunks;
    const size_t count = UF_MIN(total, bytes / UF_CHUNK + (bytes % UF_CHUNK != 0));
    /* One claim for all the chunks, so that another scrubber takes none from between them. */
    const size_t first = atomic_fetch_add(&p->scrubbed, count);
    *damaged = (uf_suspected_memory){0};
    size_t found = 0;
    for (size_t step = 0; step < count && found < 2; step++) {
        size_t chunk = (first + step) % total, i = 0;
        for (; i < 2 && chunk >= seals[i]->chunks; i++)
            chunk -= seals[i]->chunks;
        if (uf_seal_perfect(seals[i], chunk))
            continue;
        damaged->ranges[0] = (uf_memory_range){seals[i]->memory + chunk * UF_CHUNK, UF_CHUNK};
        damaged->count = ++found == 1 && seals[i] == &p->code->data;
    }
    return !found;
}

bool uf_protection_whole(const uf_protection *p) {
    const uf_seal *seals[MOST_SEALS];
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        for (size_t chunk = 0; chunk < seals[i]->chunks; chunk++)
            if (!uf_seal_perfect(seals[i], chunk))
                return false;
    return true;
}

bool uf_protection_inspect_all(const uf_protection *p, uf_pool *pool) {
    const uf_seal *seals[MOST_SEALS];
    size_t damaged = 0;
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++) {
        damaged += uf_seal_inspect(seals[i], true, pool);
        uf_seal_note_damage(seals[i]);
    }
    return damaged > 0;
}

bool uf_protection_inspect_near(const uf_protection *p, const uf_suspected_memory *suspected, uf_pool *pool) {
    const uf_seal *weights = &p->code->data;
    for (size_t i = 0; i < suspected->count; i++) {
        const size_t first = (size_t)((uint8_t *)suspected->ranges[i].start - weights->memory);
        uf_seal_suspect(weights, first, first + suspected->ranges[i].size);
    }
    size_t damaged = uf_seal_inspect(weights, false, pool);
    if (damaged == 1) { /* its codewords must be whole elsewhere */
        const size_t at =
            (size_t)((bool *)memchr(weights->damaged, true, weights->chunks) - weights->damaged) * UF_CHUNK;
        uf_seal_suspect(weights, at - UF_MIN(at, UF_CODE_REACH), at + UF_CHUNK + UF_CODE_REACH);
        damaged = uf_seal_inspect(weights, false, pool);
    }
    uf_seal_note_damage(weights);
    return damaged > 1 ? uf_protection_inspect_all(p, pool) : damaged > 0;
}

bool uf_protection_reinspect(const uf_protection *p, uf_pool *pool) {
    const uf_seal *seals[MOST_SEALS];
    size_t damaged = 0;
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        damaged += uf_seal_reinspect(seals[i], pool);
    return damaged > 0;
}

/* From its own code where that will do, since a refill would take a new flip in the weights for the truth. */
static void mend_guard_data(const uf_protection *p, uf_pool *pool) {
    if (!uf_seal_any_damaged(&p->data, 0, p->data.size))
        return;
    uf_seal_inspect(&p->data_code->data, true, pool);
    uf_seal_inspect(&p->data_code->parity, true, pool);
    uf_code_mend(p->data_code, pool);
    if (uf_seal_inspect(&p->data, true, pool))
        uf_protection_refill(p, pool);
}

uf_mending uf_protection_mend(const uf_protection *p, uf_pool *pool) {
    const uf_mending mending = uf_code_mend(p->code, pool);
    if (mending != UF_HOPELESS)
        mend_guard_data(p, pool);
    return mending;
}

bool uf_protection_move(const uf_protection *p, unflip_error *err) {
    const uf_seal *seals[MOST_SEALS];
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        if (!uf_seal_move(seals[i], err))
            return false;
    return true;
}

bool uf_protection_moved(const uf_protection *p, const void *address) {
    const uf_seal *seals[MOST_SEALS];
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        if (uf_seal_moved(seals[i], address))
            return true;
    return false;
}

void uf_protection_forget_moves(const uf_protection *p) {
    const uf_seal *seals[MOST_SEALS];
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        uf_seal_forget_moves(seals[i]);
}
