/* The memory of records. It comes in blocks of one size, which the team hands out again and again. */
#include "runtime/runner.h"

static float *take_block(uf_team *team, unflip_error *err) {
    pthread_mutex_lock(&team->blocks_lock);
    float *block = team->spare_blocks.count ? team->spare_blocks.items[--team->spare_blocks.count] : NULL;
    pthread_mutex_unlock(&team->blocks_lock);
    return block ? block : uf_new_block(team, err);
}

float *uf_new_block(const uf_team *team, unflip_error *err) {
    const uf_device *device = team->graph->device;
    return device ? uf_device_alloc(device, team->block_size * sizeof(float), false, err)
                  : uf_alloc_aligned(team->block_size, sizeof(float), err);
}

void uf_free_block(const uf_device *device, float *block) {
    if (device)
        uf_device_free(device, block, false);
    else
        free(block);
}

float *uf_trace_record(uf_team *team, uf_trace *trace, size_t size, unflip_error *err) {
    if (!trace->blocks.count || trace->block_used + size > team->block_size) {
        float *block =
            UF_RESERVE(&trace->blocks, trace->blocks.count + 1, err) ? take_block(team, err) : NULL;
        if (!block)
            return NULL;
        trace->blocks.items[trace->blocks.count++] = block;
        trace->block_used = 0;
        trace->device = team->graph->device;
    }
    trace->block_used += size;
    return trace->blocks.items[trace->blocks.count - 1] + trace->block_used - size;
}

bool uf_trace_add(uf_team *team, uf_trace *trace, uf_records *records, size_t end, size_t size,
                  unflip_error *err) {
    while (records->count < end) {
        float *record = uf_trace_record(team, trace, size, err);
        if (!record || !UF_PUSH(records, record, err))
            return false;
    }
    return true;
}

void uf_trace_clear(uf_team *team, uf_trace *trace) {
    if (trace->blocks.count) {
        pthread_mutex_lock(&team->blocks_lock);
        for (size_t i = 0; i < trace->blocks.count; i++)
            if (!UF_PUSH(&team->spare_blocks, trace->blocks.items[i], NULL))
                uf_free_block(trace->device, trace->blocks.items[i]);
        pthread_mutex_unlock(&team->blocks_lock);
    }
    trace->source.count = trace->prompt.count = trace->chosen.count = trace->steps.count =
        trace->blocks.count = 0;
    trace->whole = false;
}

void uf_trace_free(uf_trace *trace) {
    for (size_t i = 0; i < trace->blocks.count; i++)
        uf_free_block(trace->device, trace->blocks.items[i]);
    void *arrays[] = {trace->source.items, trace->prompt.items, trace->nodes.items,
                      trace->chosen.items, trace->steps.items,  trace->blocks.items};
    for (size_t i = 0; i < UF_COUNT(arrays); i++)
        free(arrays[i]);
}
