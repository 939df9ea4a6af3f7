/* Strikes the keys and values that a decoder has cached, between two of its steps. */
#include "runtime/runner.h"

/* An entry of one of the cache's lists of records, and the same list in the clean run. */
typedef struct {
    uf_record_list *own;
    const uf_record_list *clean; /* or NULL */
    size_t number;
} cache_entry;

/* False if the cache has no such token yet, or the beam has ended. */
static bool find_entry(const uf_scheduler *scheduler, const uf_decoder_job *decoding, const uf_tap *tap,
                       cache_entry *entry) {
    uf_cache *own = &decoding->job->cache;
    const uf_cache *clean = decoding->job->clean ? &decoding->job->clean->cache : NULL;
    const bool in_source = !scheduler->graph->ops.items[tap->op].stepwise;
    if (in_source || tap->row < decoding->prompt_length) {
        *entry = (cache_entry){.own = in_source ? &own->source : &own->prompt,
                               .clean = !clean      ? NULL
                                        : in_source ? &clean->source
                                                    : &clean->prompt,
                               .number = tap->row};
        return tap->row < entry->own->count;
    }
    if (tap->row >= decoding->state.fed || tap->beam >= decoding->state.search.live_count)
        return false;
    int32_t node = decoding->state.search.live[tap->beam].node;
    for (size_t token = decoding->state.fed; token > tap->row; token--)
        node = own->nodes.items[node].parent;
    *entry =
        (cache_entry){.own = &own->chosen, .clean = clean ? &clean->chosen : NULL, .number = (size_t)node};
    return true;
}

/* A record that is borrowed from the clean run is copied first. */
static char *writable_record(uf_scheduler *scheduler, uf_cache *cache, cache_entry entry, size_t size,
                             unflip_error *err) {
    char **record = &entry.own->items[entry.number];
    if (!entry.clean || entry.number >= entry.clean->count || *record != entry.clean->items[entry.number])
        return *record;
    char *copy = uf_cache_record(cache, &scheduler->blocks, size, err);
    return copy ? *record = memcpy(copy, *record, size) : NULL;
}

static bool land(uf_scheduler *scheduler, uf_decoder_job *decoding, uf_tap tap, unflip_error *err) {
    const uf_op *op = &scheduler->graph->ops.items[tap.op];
    const uf_type type = op->value.type;
    uf_job *job = decoding->job;
    cache_entry entry;
    if (!scheduler->model->backend->host_rows)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "the cache can be struck only where `device` is cpu");
    if (!find_entry(scheduler, decoding, &tap, &entry))
        return true;
    tap.pass = (uint8_t)job->pass;
    tap.before =
        uf_stored_bits(type, uf_read_value(entry.own->items[entry.number] + op->cache_row, type, tap.column));
    tap.after = uf_struck_bits(tap.before, tap.clear, tap.flip);
    uf_strike_landed(&job->strike, &tap);
    if (tap.after == tap.before)
        return true;
    char *record = writable_record(scheduler, &job->cache, entry,
                                   uf_cache_size(scheduler, op->stepwise ? UF_DECODER : UF_ENCODER), err);
    if (record)
        uf_write_bits(record + op->cache_row, type, tap.column, tap.after);
    decoding->on_track = false;
    return record != NULL;
}

bool uf_strike_cache(uf_scheduler *scheduler, uf_decoder_job *decoding, unflip_error *err) {
    const uf_taps *taps = &decoding->job->strike.fixed;
    const size_t step = decoding->state.fed - decoding->prompt_length + 1;
    for (size_t i = 0; i < taps->count; i++)
        if (taps->items[i].step == step && uf_tap_is_due(&taps->items[i], decoding->job->pass) &&
            !land(scheduler, decoding, taps->items[i], err))
            return false;
    return true;
}
