/* The encoder's part of a pass. Plenty of work goes to the threads a batch each, with no waiting between ops;
 * a little is run as one batch whose ops they share. */
#include "kernels/scalar.h"
#include "runtime/pulse.h"
#include "runtime/reserve.h"

enum {
    BATCH_ROWS = 288,
    SPARSE_BATCH_ROWS = 768, /* beside a clean run, few rows are computed at first */
    SPARSE_BATCH_JOBS = 8,   /* enough for the faults of one place to meet as twins */
    LEAST_ROWS_A_THREAD = 96,
    PLENTY_OF_JOBS = 4, /* for each thread */
    SHARING_LOSS = 8    /* percent, when threads share each op */
};

typedef struct {
    uf_team *team;
    uf_job *const *jobs;
    uf_pool *sharing;
} work;

static bool has_decoder(const uf_team *team) {
    return team->mode == UNFLIP_WRITE;
}

static size_t output_rows(const uf_team *team, const uf_encoded *input) {
    const bool by_token =
        team->mode == UNFLIP_CLASSIFY && uf_head_reads_tokens(team->model->loaded->head.kind);
    return by_token ? input->tokens : 1;
}

static bool add_job(uf_team *team, uf_runner *runner, uf_job *job, unflip_error *err) {
    const uf_encoded *input = job->input;
    uf_trace *trace = &job->trace;
    uf_sequence sequence = {.tokens = input->tokens,
                            .ids = input->ids.items,
                            .pixels = input->pixels.items,
                            .positions = input->positions.count ? input->positions.items : NULL,
                            .second_start = input->second_start,
                            .pool_first = input->pool_first,
                            .output_end = output_rows(team, input)};
    if (job->clean && job->clean->trace.whole)
        sequence.clean = (const float *const *)job->clean->trace.source.items;
    sequence.keep_all = trace->whole = job->keep && uf_team_trace_bytes(team, input->tokens) > 0;
    if (trace->whole || has_decoder(team)) {
        const size_t size = (trace->whole ? team->graph->record_size : team->graph->cache_size)[UF_ENCODER];
        if (!uf_trace_add(team, trace, &trace->source, input->tokens, size, err))
            return false;
        sequence.keep = trace->source.items;
    }
    return uf_runner_add(team, runner, job, UF_ENCODER, sequence, 0, err);
}

static void read_output(const uf_team *team, const uf_executor *executor, size_t sequence, uf_job *job) {
    unflip_result *result = &job->result;
    const size_t rows = output_rows(team, job->input), width = result->width / rows;
    bool intact = true;
    result->finite = true;
    for (size_t token = 0; token < rows; token++) {
        const float *row = uf_executor_output(executor, sequence, token);
        for (size_t i = 0; i < width; i++)
            result->vector[token * width + i] = uf_canonical(row[i]);
        result->finite &= !isnan(team->graph->kernels->greatest(row, width));
        intact &= uf_output_intact(executor, row);
    }
    if (!intact)
        uf_job_alarm(job);
}

static bool run_batch(void *context, size_t batch, size_t worker, unflip_error *err) {
    const work *w = context;
    uf_team *team = w->team;
    uf_runner *runner = &team->runners[worker];
    uf_job *const *jobs = w->jobs + team->batches.items[batch];
    const size_t count = team->batches.items[batch + 1] - team->batches.items[batch];
    uf_runner_begin(runner);
    for (size_t i = 0; i < count; i++)
        if (!add_job(team, runner, jobs[i], err))
            return false;
    if (!uf_runner_execute(team, runner, UF_ENCODER, w->sharing, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        uf_job_absorb(jobs[i], &runner->sequences.items[i]);
        jobs[i]->source_changed = runner->sequences.items[i].cache_changed;
        if (!has_decoder(team) && jobs[i]->verdict == UF_ACCEPT)
            read_output(team, runner->executors[UF_ENCODER], i, jobs[i]);
    }
    return uf_pulse_beat(team->pulse, has_decoder(team) ? 0 : count, worker, err);
}

/* Cuts the jobs into `batches` stretches of about equal rows. */
static bool cut(uf_team *team, uf_job *const *jobs, size_t count, size_t rows, size_t batches,
                unflip_error *err) {
    team->batches.count = 0;
    for (size_t i = 0, before = 0, last = SIZE_MAX; i < count; before += jobs[i++]->input->tokens) {
        const size_t batch = (before + jobs[i]->input->tokens / 2) * batches / rows;
        if (batch != last && !UF_PUSH(&team->batches, i, err))
            return false;
        last = batch;
    }
    return UF_PUSH(&team->batches, count, err);
}

/* Whether threads that each take the next batch would end at about the same time. */
static bool ends_evenly(const uf_team *team, uf_job *const *jobs, size_t rows, size_t threads) {
    size_t loads[UF_MAX_THREADS] = {0}, most = 0;
    for (size_t b = 0; b + 1 < team->batches.count; b++) {
        size_t *least = loads;
        for (size_t t = 1; t < threads; t++)
            least = loads[t] < *least ? &loads[t] : least;
        for (size_t i = team->batches.items[b]; i < team->batches.items[b + 1]; i++)
            *least += jobs[i]->input->tokens;
        most = UF_MAX(most, *least);
    }
    return 100 * most * threads <= (100 + SHARING_LOSS) * rows;
}

bool uf_encode_jobs(uf_team *team, uf_job *const *jobs, size_t count, unflip_error *err) {
    if (!count)
        return true;
    const size_t threads = uf_pool_size(team->pool), breadth = uf_graph_breadth(team->graph);
    size_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += jobs[i]->input->tokens;
    const bool sparse = jobs[0]->clean && jobs[0]->clean->trace.whole;
    const size_t batch_rows =
        breadth * (sparse ? UF_MAX(SPARSE_BATCH_ROWS, SPARSE_BATCH_JOBS * rows / count) : BATCH_ROWS);
    const size_t batches = UF_CEIL_DIV(rows, batch_rows);
    bool apart = count >= threads && rows >= LEAST_ROWS_A_THREAD * breadth * threads;
    if (apart && !cut(team, jobs, count, rows, UF_ROUND_UP(batches, threads), err))
        return false;
    apart =
        apart && (count >= PLENTY_OF_JOBS * threads || (!sparse && ends_evenly(team, jobs, rows, threads)));
    if (!apart && !cut(team, jobs, count, rows, batches, err))
        return false;
    work w = {team, jobs, apart ? NULL : team->pool};
    return uf_parallel_try(apart ? team->pool : NULL, team->batches.count - 1, run_batch, &w, err);
}

/* A batch holds the jobs whose middles lie in its stretch, so it overhangs by half a job at each end. */
bool uf_encode_reserve(uf_team *team, size_t count, size_t tokens, unflip_error *err) {
    const size_t threads = uf_pool_size(team->pool), rows = UF_MIN(count * tokens, BATCH_ROWS + tokens + 1);
    bool ok = UF_RESERVE(&team->batches, count + 1, err);
    for (size_t i = 0; ok && i < (count >= threads ? threads : 1); i++)
        ok = uf_runner_reserve(team, &team->runners[i], UF_ENCODER, UF_MIN(count, rows), rows, tokens,
                               i ? NULL : team->pool, err);
    return ok;
}
