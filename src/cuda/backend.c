#include "cuda/backend.h"

#include "cuda/device_stage.h"
#include "cuda/self_test.h"
#include "exec/executor.h"

/* Where the rows that one sequence has of one output lie on the host. Each is followed by its signatures. */
typedef struct {
    size_t at, first, end;
} output_place;

/* What the back end keeps for each executor. */
typedef struct {
    uf_device_queue queue;
    uf_stage_runner runner;
    size_t most_sequences; /* in a batch that fits the device's memory */
    uf_device_buffer outputs, records;
    UF_ARRAY(output_place) output_places; /* [sequence][output] */
    UF_ARRAY(char *) record_list;
} executor_state;

static uf_cuda *cuda_of(const uf_backend *backend) {
    return (uf_cuda *)backend;
}

static void close_backend(uf_backend *backend) {
    uf_mirrors_free(&cuda_of(backend)->mirrors);
    free(backend);
}

static void *allocate(const uf_backend *backend, size_t size, unflip_error *err) {
    return uf_device_alloc(&cuda_of(backend)->device, size + UF_LANES * sizeof(float), false, err);
}

static void release(const uf_backend *backend, void *memory) {
    uf_device_free(&cuda_of(backend)->device, memory, false);
}

static bool share(uf_backend *backend, const void *memory, size_t size, unflip_error *err) {
    return uf_mirrors_add(&cuda_of(backend)->mirrors, memory, size, err);
}

static void stop_sharing(uf_backend *backend, const void *memory) {
    uf_mirrors_remove(&cuda_of(backend)->mirrors, memory);
}

static bool refresh(uf_backend *backend, size_t bytes, unflip_error *err) {
    return uf_mirrors_refresh(&cuda_of(backend)->mirrors, bytes, err);
}

static void end(uf_executor *e) {
    executor_state *s = e->backend_state;
    if (!s)
        return;
    uf_host_fallback_free(s->runner.fallback);
    uf_launcher_free(&s->runner.launcher);
    uf_queue_release(&s->queue, &s->outputs);
    uf_queue_release(&s->queue, &s->records);
    uf_queue_close(&s->queue);
    void *owned[] = {s->runner.examined.items, s->runner.alarms.items, s->output_places.items,
                     s->record_list.items, s};
    for (size_t i = 0; i < UF_COUNT(owned); i++)
        free(owned[i]);
    e->backend_state = NULL;
}

/* Turns this thread to the device, and forgets earlier failures. The state is made at its first use. */
static executor_state *begin(uf_executor *e, unflip_error *err) {
    uf_cuda *cuda = cuda_of(e->backend);
    executor_state *s = e->backend_state;
    cuda->device.calls->use(cuda->device.number);
    if (s) {
        s->queue.error.code = UNFLIP_OK;
        return s;
    }
    if (!(e->backend_state = s = UF_NEW(executor_state, 1, err)))
        return NULL;
    *s = (executor_state){.runner.launcher = {.queue = &s->queue, .answers.pinned = true},
                          .most_sequences = SIZE_MAX,
                          .outputs.pinned = true,
                          .records.pinned = true};
    if (uf_queue_open(&s->queue, &cuda->mirrors, err) &&
        (s->runner.fallback = uf_host_fallback_new(&s->queue, err)))
        return s;
    end(e);
    return NULL;
}

static bool report_failure(const executor_state *s, unflip_error *err) {
    return uf_fail(err, s->queue.error.code, "%s", s->queue.error.message);
}

static bool reserve(uf_executor *e, size_t size, unflip_error *err) {
    executor_state *s = begin(e, err);
    return s && UF_RESERVE(&s->runner.examined, e->chosen.capacity, err) &&
           UF_RESERVE(&s->runner.alarms, e->size.sequences, err) &&
           (uf_launcher_reserve(&s->runner.launcher, e, size) || report_failure(s, err));
}

static size_t values_size(const uf_value *value) {
    return uf_padded(value->width) * uf_type_size(value->type);
}

static size_t output_row_size(const uf_value *value) {
    return UF_ROUND_UP(values_size(value) + uf_value_blocks(value) * sizeof(uint32_t), 64);
}

static bool place_outputs(executor_state *s, const uf_executor *e, const uf_execution *execution) {
    const uf_ports *outputs = &e->schedule->entry->outputs;
    size_t size = 0;
    s->output_places.count = 0;
    for (size_t i = 0; i < execution->count * outputs->count; i++) {
        const uf_sequence *sequence = &execution->sequences[i / outputs->count];
        const uf_op *op = uf_op_at(e, outputs->items[i % outputs->count].op);
        output_place place = {.at = size, .end = op->cached ? 0 : op->value.rows};
        if (op->value.rows == UF_TOKENS && !op->cached)
            place.first = sequence->output_first, place.end = sequence->output_end;
        size += (place.end - place.first) * output_row_size(&op->value);
        if (!UF_PUSH(&s->output_places, place, &s->queue.error))
            return false;
    }
    return uf_queue_grow(&s->queue, &s->outputs, size);
}

static char *output_row(const uf_executor *e, size_t sequence, size_t output, size_t row) {
    const executor_state *s = e->backend_state;
    const uf_ports *outputs = &e->schedule->entry->outputs;
    const output_place *place = &s->output_places.items[sequence * outputs->count + output];
    return s->outputs.memory + place->at +
           (row - place->first) * output_row_size(&uf_op_at(e, outputs->items[output].op)->value);
}

/* `sequence` is the state's number in the whole batch, of which only a part may be running. */
static void fetch_outputs(const uf_executor *e, uf_sequence_state *state, size_t sequence) {
    executor_state *s = e->backend_state;
    const uf_ports *outputs = &e->schedule->entry->outputs;
    for (size_t output = 0; output < outputs->count; output++) {
        const int op = outputs->items[output].op;
        const uf_value *value = &uf_op_at(e, op)->value;
        const output_place *place = &s->output_places.items[sequence * outputs->count + output];
        for (uf_row row = {&state->member, place->first}; row.index < place->end; row.index++) {
            char *to = output_row(e, sequence, output, row.index);
            uf_queue_copy(&s->queue, to, e->table.rows[uf_table_place(e, op, row)], values_size(value));
            if (e->schedule->checks[op].sign)
                uf_queue_copy(&s->queue, to + values_size(value), uf_row_signatures(e, op, row),
                              uf_value_blocks(value) * sizeof(uint32_t));
        }
    }
}

/* A batch that does not fit in the device's memory is halved until its parts do. */
static bool execute(uf_executor *e, const uf_execution *execution, unflip_error *err) {
    executor_state *s = begin(e, err);
    if (!s || !place_outputs(s, e, execution))
        return s && report_failure(s, err);
    for (size_t done = 0; done < execution->count;) {
        uf_execution part = *execution;
        unflip_error refusal;
        part.sequences += done, part.count = UF_MIN(execution->count - done, s->most_sequences);
        if (!uf_begin_batch(e, &part, &refusal)) {
            if (refusal.code != UNFLIP_ERROR_MEMORY || part.count == 1)
                return uf_fail(err, refusal.code, "%s", refusal.message);
            s->most_sequences = part.count / 2;
            continue;
        }
        uf_run_stages(e);
        for (size_t i = 0; i < part.count; i++)
            if (part.sequences[i].findings.verdict == UF_ACCEPT)
                fetch_outputs(e, &e->states.items[i], done + i);
        uf_queue_flush(&s->queue);
        if (!uf_queue_wait(&s->queue))
            return report_failure(s, err);
        done += part.count;
    }
    return true;
}

static void run_stage(uf_executor *e, const uf_stage *stage) {
    uf_run_device_stage(&((executor_state *)e->backend_state)->runner, e, stage);
}

static void match_clean_rows(uf_executor *e, int op) {
    uf_match_device_rows(&((executor_state *)e->backend_state)->runner, e, op);
}

static void copy(uf_executor *e, void *to, const void *from, size_t size) {
    uf_queue_copy(&((executor_state *)e->backend_state)->queue, to, from, size);
}

static const float *read_output(const uf_executor *e, size_t sequence, size_t output, size_t index,
                                const uint32_t **signatures) {
    const char *row = output_row(e, sequence, output, index);
    if (signatures)
        *signatures =
            (const uint32_t *)(row + values_size(
                                         &uf_op_at(e, e->schedule->entry->outputs.items[output].op)->value));
    return (const float *)row;
}

static char *const *read_records(uf_executor *e, char *const *records, size_t count) {
    const size_t size = e->schedule->entry->cache_size;
    executor_state *s = begin(e, NULL);
    if (!s || !UF_RESERVE(&s->record_list, count, NULL) ||
        !uf_queue_grow(&s->queue, &s->records, count * size))
        return NULL;
    for (size_t i = 0; i < count; i++)
        if ((s->record_list.items[i] = records[i] ? s->records.memory + i * size : NULL))
            uf_queue_copy(&s->queue, s->record_list.items[i], records[i], size);
    uf_queue_flush(&s->queue);
    return uf_queue_wait(&s->queue) ? s->record_list.items : NULL;
}

uf_backend *uf_cuda_backend(int number, const uf_kernels *kernels, unflip_error *err) {
    uf_cuda *cuda = UF_NEW(uf_cuda, 1, err);
    if (!cuda || !uf_device_open(&cuda->device, number, err) ||
        !uf_device_self_test(&cuda->device, kernels, err)) {
        free(cuda);
        return NULL;
    }
    cuda->mirrors = (uf_mirrors){.device = &cuda->device, .lock = PTHREAD_MUTEX_INITIALIZER};
    cuda->backend = (uf_backend){.name = "cuda",
                                 .breadth = 32,
                                 .close = close_backend,
                                 .allocate = allocate,
                                 .release = release,
                                 .share = share,
                                 .unshare = stop_sharing,
                                 .refresh = refresh,
                                 .execute = execute,
                                 .reserve = reserve,
                                 .end = end,
                                 .run_stage = run_stage,
                                 .compute = uf_compute_in_fallback,
                                 .match_clean_rows = match_clean_rows,
                                 .copy = copy,
                                 .read_output = read_output,
                                 .read_records = read_records};
    return &cuda->backend;
}
