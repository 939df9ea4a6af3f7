/* Decodes many jobs in step. A job that ends gives its rows to the next one, so the batch stays full. */
#include <string.h>

#include "kernels/scalar.h"
#include "runtime/pulse.h"
#include "runtime/reserve.h"

enum {
    STEP_ROWS = 192,      /* beams in one step */
    PROMPT_CHUNK = 192,   /* a prompt's tokens in one step */
    PROMPT_ROWS = 384,    /* and those of all prompts */
    CACHE_BYTES = 1 << 28 /* no job is let in past this, unless it is alone */
};

static bool has_encoder(const uf_team *team) {
    return team->graph->cache_size[UF_ENCODER] > 0;
}

static bool count_steps(const uf_team *team, uf_lane *lane, unflip_error *err) {
    const uf_generation *g = &team->generation;
    const size_t length = lane->prompt_length;
    if (!g->max_new_tokens && g->max_length <= length)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "`max_length` %zu leaves no room after a prompt of %zu tokens; "
                       "raise it, or give `max_new_tokens`",
                       g->max_length, length);
    lane->most_steps = UF_MIN(g->max_new_tokens ? g->max_new_tokens : g->max_length - length,
                              team->graph->most_tokens[UF_DECODER] + 1 - length);
    return true;
}

static bool open_lane(const uf_team *team, uf_lane *lane, uf_job *job, unflip_error *err) {
    *lane = (uf_lane){.job = job,
                      .state = {.search = {.live_count = 1, .live = {{-1}}, .margin = INFINITY}},
                      .histories = lane->histories};
    lane->prompt = has_encoder(team) ? &team->generation.start : job->input->ids.items;
    job->result.tokens = lane->prompt_length = job->extent.prompt;
    lane->done = !lane->prompt_length;
    job->result.finite = true;
    return team->mode == UNFLIP_SCORE || count_steps(team, lane, err);
}

static bool borrow(uf_records *records, const uf_records *from, size_t count, unflip_error *err) {
    if (!UF_RESERVE(records, count, err))
        return false;
    for (records->count = 0; records->count < count; records->count++)
        records->items[records->count] = from->items[records->count];
    return true;
}

/* The first token from `from` on at which a tap waits in the decoder, or SIZE_MAX. */
static size_t next_tap(const uf_team *team, const uf_job *job, size_t from) {
    size_t first = SIZE_MAX;
    for (size_t i = 0; i < job->strike.fixed.count; i++) {
        const uf_tap *tap = &job->strike.fixed.items[i];
        if (tap->pass == job->pass && team->graph->ops.items[tap->op].part == UF_DECODER &&
            tap->token >= from)
            first = UF_MIN(first, tap->token);
    }
    return first;
}

/* While a lane is the same as the clean run, it jumps along that run: to the step of its next tap, or to the
 * end. */
static bool follow_clean_run(const uf_team *team, uf_lane *lane, unflip_error *err) {
    uf_trace *own = &lane->job->trace;
    const uf_trace *clean = &lane->job->clean->trace;
    const size_t tap = next_tap(team, lane->job, lane->state.fed);
    if (tap >= lane->job->clean->extent.tokens[UF_DECODER]) {
        lane->done = lane->copied = true;
        return uf_job_copy_clean(lane->job, err);
    }
    while (lane->step + 1 < clean->steps.count && clean->steps.items[lane->step + 1].fed <= tap)
        lane->step++;
    lane->state = clean->steps.items[lane->step];
    const size_t nodes = lane->state.search.nodes;
    if (!UF_RESERVE(&own->nodes, nodes + 1, err))
        return false;
    if (nodes)
        memcpy(own->nodes.items, clean->nodes.items, nodes * sizeof *own->nodes.items);
    return borrow(&own->prompt, &clean->prompt, UF_MIN(lane->state.fed, lane->prompt_length), err) &&
           borrow(&own->chosen, &clean->chosen, nodes, err);
}

static bool same_as_clean(const uf_team *team, const uf_lane *lane) {
    const uf_trace *own = &lane->job->trace, *clean = &lane->job->clean->trace;
    const uf_executor *executor = team->runners->executors[UF_DECODER];
    if (lane->step >= clean->steps.count)
        return false;
    const uf_decoding *now = &lane->state, *then = &clean->steps.items[lane->step], *before = then - 1;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the same bits are what is asked for
    if (now->loss != then->loss || memcmp(&now->search, &then->search, sizeof now->search) != 0 ||
        (now->search.nodes &&
         memcmp(own->nodes.items, clean->nodes.items, now->search.nodes * sizeof *own->nodes.items) != 0))
        return false;
    for (size_t t = before->fed; t < UF_MIN(now->fed, lane->prompt_length); t++)
        if (!uf_cache_same(executor, own->prompt.items[t], clean->prompt.items[t]))
            return false;
    for (size_t b = 0; before->fed >= lane->prompt_length && b < before->search.live_count; b++) {
        const int32_t node = before->search.live[b].node;
        if (!uf_cache_same(executor, own->chosen.items[node], clean->chosen.items[node]))
            return false;
    }
    return true;
}

static bool add_prompt(uf_team *team, uf_lane *lane, uf_sequence sequence, unflip_error *err) {
    uf_trace *trace = &lane->job->trace;
    sequence.tokens = UF_MIN(PROMPT_CHUNK, lane->prompt_length - sequence.past);
    const size_t end = sequence.past + sequence.tokens;
    if (!uf_trace_add(team, trace, &trace->prompt, end, team->graph->cache_size[UF_DECODER], err))
        return false;
    sequence.ids = lane->prompt + sequence.past;
    sequence.history = (const float *const *)trace->prompt.items;
    sequence.keep = trace->prompt.items + sequence.past;
    sequence.output_end = sequence.tokens;
    sequence.output_first =
        UF_MIN(UF_MAX(lane->job->extent.first_output, sequence.past), end) - sequence.past;
    return uf_runner_add(team, team->runners, lane->job, UF_DECODER, sequence, 0, err);
}

/* Beams share their ancestors' records, so a new order of beams moves pointers and no keys. */
static bool add_beams(uf_team *team, uf_lane *lane, uf_sequence sequence, unflip_error *err) {
    uf_trace *trace = &lane->job->trace;
    const uf_search *search = &lane->state.search;
    if (!UF_RESERVE(&lane->histories, search->live_count * sequence.past, err))
        return false;
    for (size_t b = 0; b < search->live_count; b++) {
        const int32_t node = search->live[b].node;
        float **history = lane->histories.items + b * sequence.past;
        memcpy(history, trace->prompt.items, lane->prompt_length * sizeof *history);
        for (int32_t n = trace->nodes.items[node].parent, at = (int32_t)sequence.past; n >= 0;
             n = trace->nodes.items[n].parent)
            history[--at] = trace->chosen.items[n];
        sequence.ids = &trace->nodes.items[node].token;
        sequence.history = (const float *const *)history;
        sequence.keep = &trace->chosen.items[node];
        if (!(trace->chosen.items[node] =
                  uf_trace_record(team, trace, team->graph->cache_size[UF_DECODER], err)) ||
            !uf_runner_add(team, team->runners, lane->job, UF_DECODER, sequence, (int)b, err))
            return false;
    }
    return true;
}

static bool add_step(uf_team *team, uf_lane *lane, unflip_error *err) {
    uf_trace *trace = &lane->job->trace;
    const uf_runner *runner = team->runners;
    const bool prompting = lane->state.fed < lane->prompt_length;
    const size_t room = lane->state.search.nodes + 2 * (size_t)team->generation.beams;
    lane->first_sequence = runner->sequences.count;
    lane->sequences = 0;
    if (prompting && runner->rows + UF_MIN(PROMPT_CHUNK, lane->prompt_length - lane->state.fed) > PROMPT_ROWS)
        return true; /* it waits a step */
    const uf_sequence sequence = {.tokens = 1,
                                  .past = lane->state.fed,
                                  .output_end = 1,
                                  .source = (const float *const *)trace->source.items,
                                  .source_tokens = trace->source.count};
    bool ok = UF_RESERVE(&trace->nodes, room, err) && UF_RESERVE(&trace->chosen, room, err) &&
              (!lane->job->keep || UF_PUSH(&trace->steps, lane->state, err)) &&
              (prompting ? add_prompt : add_beams)(team, lane, sequence, err);
    lane->sequences = runner->sequences.count - lane->first_sequence;
    return ok;
}

/* Takes the logits of the lane's sequences: a loss for each token, or a step of the search. */
static void use_logits(const uf_team *team, uf_lane *lane) {
    const uf_kernels *kernels = team->graph->kernels;
    const uf_executor *executor = team->runners->executors[UF_DECODER];
    const uf_sequence *first = &team->runners->sequences.items[lane->first_sequence];
    const size_t vocabulary = team->model->loaded->vocabulary;
    uf_job *job = lane->job;
    for (size_t t = first->output_first; t < first->output_end; t++) {
        const float *logits[UF_MAX_BEAMS] = {0};
        float greatest[UF_MAX_BEAMS] = {0};
        for (size_t b = 0; b < lane->sequences; b++) {
            logits[b] = uf_executor_output(executor, lane->first_sequence + b, t);
            job->result.finite &= !isnan(greatest[b] = kernels->greatest(logits[b], vocabulary));
        }
        if (job->result.finite && team->mode == UNFLIP_WRITE)
            uf_search_step(&lane->state.search, &team->generation, lane->most_steps, kernels, logits,
                           greatest, vocabulary, job->trace.nodes.items);
        else if (job->result.finite && logits[0])
            lane->state.loss += (double)greatest[0] - logits[0][first->ids[t + 1]] +
                                uf_log(kernels->sum_exp(logits[0], vocabulary, greatest[0]));
        for (size_t b = 0; b < lane->sequences; b++)
            if (!uf_output_intact(executor, logits[b]))
                uf_job_alarm(job);
    }
}

static void advance(void *context, size_t number, size_t worker) {
    (void)worker;
    const uf_team *team = context;
    uf_lane *lane = &team->lanes.items[number];
    uf_job *job = lane->job;
    if (!lane->sequences)
        return;
    const uf_sequence *sequences = &team->runners->sequences.items[lane->first_sequence];
    for (size_t b = 0; b < lane->sequences; b++)
        uf_job_absorb(job, &sequences[b]);
    if (job->verdict == UF_ACCEPT)
        use_logits(team, lane);
    while (job->trace.chosen.count < lane->state.search.nodes)
        job->trace.chosen.items[job->trace.chosen.count++] = NULL;
    job->extent.tokens[UF_DECODER] = lane->state.fed += sequences->tokens;
    lane->step++;
    lane->done = job->verdict != UF_ACCEPT || !job->result.finite ||
                 (team->mode == UNFLIP_SCORE ? lane->state.fed == lane->prompt_length
                                             : !lane->state.search.live_count);
    lane->on_track = lane->on_track && !lane->done && same_as_clean(team, lane);
}

static void verify_records(const uf_executor *executor, const uf_records *records, uf_job *job) {
    if (executor && job->verdict == UF_ACCEPT && !uf_cache_intact(executor, records->items, records->count))
        uf_job_alarm(job);
}

static bool write_text(uf_team *team, const uf_lane *lane, unflip_error *err) {
    uf_job *job = lane->job;
    const uf_choice_node *nodes = job->trace.nodes.items;
    const int32_t last =
        job->result.finite && lane->state.search.finished_count ? lane->state.search.finished[0].node : -1;
    size_t count = 0;
    for (int32_t n = last; n >= 0; n = nodes[n].parent)
        count++;
    if (!UF_RESERVE(&team->written.ids, count, err))
        return false;
    int32_t *ids = team->written.ids.items;
    for (int32_t n = last, at = (int32_t)count; n >= 0; n = nodes[n].parent)
        ids[--at] = nodes[n].token;
    job->result.tokens = count;
    /* At the limit some checkpoints force the end token, which is then no choice of the model's. */
    const uf_generation *g = &team->generation;
    job->result.reached_limit =
        count && count == lane->most_steps && (g->forced_ends.count || !uf_set_has(&g->ends, ids[count - 1]));
    job->result.margin = lane->state.search.margin;
    const char *text = uf_detokenize(team->model->loaded->tokenizer, ids, count, &team->written, err);
    return text && uf_job_set_text(job, text, err);
}

static bool close_lane(uf_team *team, const uf_lane *lane, unflip_error *err) {
    uf_job *job = lane->job;
    bool ok = true;
    if (!lane->copied) {
        verify_records(team->runners->executors[UF_ENCODER], &job->trace.source, job);
        verify_records(team->runners->executors[UF_DECODER], &job->trace.prompt, job);
        verify_records(team->runners->executors[UF_DECODER], &job->trace.chosen, job);
        job->result.loss = job->result.finite ? lane->state.loss : NAN;
        ok = team->mode == UNFLIP_SCORE || write_text(team, lane, err);
    }
    if (!job->keep)
        uf_trace_clear(team, &job->trace);
    return ok;
}

static size_t cache_bytes(const uf_team *team, const uf_job *job) {
    return job->input->tokens * sizeof(float) *
           (team->graph->cache_size[UF_ENCODER] +
            (size_t)team->generation.beams * team->graph->cache_size[UF_DECODER]);
}

static size_t most_lanes(const uf_team *team) {
    return UF_MAX(1, STEP_ROWS / (size_t)team->generation.beams);
}

/* Lets jobs in, several at a time so that the encoder has a batch. */
static bool admit(uf_team *team, uf_job **jobs, size_t count, size_t *next, unflip_error *err) {
    const size_t most = most_lanes(team), first = team->active;
    size_t bytes = 0;
    for (size_t i = 0; i < team->active; i++)
        bytes += cache_bytes(team, team->lanes.items[i].job);
    team->admitted.count = 0;
    for (; first <= most * 7 / 8 && *next < count && team->active < most &&
           (!team->active || bytes < CACHE_BYTES);
         ++*next) {
        uf_job *job = jobs[*next];
        const bool borrows = job->clean && !uf_part_struck(team, job, UF_ENCODER);
        bytes += cache_bytes(team, job);
        job->source_changed = false;
        if ((team->active == team->lanes.count && !UF_PUSH(&team->lanes, (uf_lane){0}, err)) ||
            !open_lane(team, &team->lanes.items[team->active++], job, err) ||
            (borrows &&
             !borrow(&job->trace.source, &job->clean->trace.source, job->clean->trace.source.count, err)) ||
            (!borrows && has_encoder(team) && !UF_PUSH(&team->admitted, job, err)))
            return false;
    }
    if (!uf_encode_jobs(team, team->admitted.items, team->admitted.count, err))
        return false;
    const bool steady = !uf_part_changed(team, UF_DECODER);
    for (uf_lane *lane = team->lanes.items + first; lane < team->lanes.items + team->active; lane++) {
        lane->done |= lane->job->verdict != UF_ACCEPT;
        lane->on_track = steady && lane->job->clean && !lane->job->source_changed &&
                         !uf_strike_by_rate(&lane->job->strike);
    }
    return true;
}

static bool retire(uf_team *team, unflip_error *err) {
    const size_t before = team->active;
    for (size_t i = team->active; i-- > 0;) {
        uf_lane *lane = &team->lanes.items[i];
        if (lane->on_track && !lane->done && !follow_clean_run(team, lane, err))
            return false;
        if (!lane->done)
            continue;
        if (!close_lane(team, lane, err))
            return false;
        const uf_lane spent = *lane;
        *lane = team->lanes.items[--team->active];
        team->lanes.items[team->active] = spent;
    }
    return uf_pulse_beat(team->pulse, before - team->active, 0, err);
}

static bool goes_before(const uf_job *x, const uf_job *y) {
    return x->input->tokens != y->input->tokens ? x->input->tokens > y->input->tokens : x < y;
}

/* Shell's sort, since glibc's qsort allocates. */
static void put_longer_first(uf_job **jobs, size_t count) {
    for (size_t gap = count; gap > 1;) {
        gap = gap / 3 + 1;
        for (size_t i = gap; i < count; i++) {
            uf_job *job = jobs[i];
            size_t at = i;
            for (; at >= gap && goes_before(job, jobs[at - gap]); at -= gap)
                jobs[at] = jobs[at - gap];
            jobs[at] = job;
        }
    }
}

bool uf_decode_jobs(uf_team *team, uf_job **jobs, size_t count, unflip_error *err) {
    put_longer_first(jobs, count); /* so that the batch drains quickly at the end */
    team->active = 0;
    for (size_t next = 0; next < count || team->active;) {
        if (!admit(team, jobs, count, &next, err) || !retire(team, err))
            return false;
        uf_runner_begin(team->runners);
        for (size_t i = 0; i < team->active; i++)
            if (!add_step(team, &team->lanes.items[i], err))
                return false;
        if (!uf_runner_execute(team, team->runners, UF_DECODER, team->pool, err))
            return false;
        uf_parallel(team->pool, team->active, advance, team);
    }
    return true;
}

/* The most that one job holds. */
typedef struct {
    size_t source, prompt, steps, blocks, text_bytes;
} job_room;

static size_t blocks_for(const uf_team *team, size_t records, uf_part part) {
    return records ? UF_CEIL_DIV(records, team->block_size / team->graph->cache_size[part]) : 0;
}

static job_room room_for(const uf_team *team, size_t tokens) {
    const uf_generation *g = &team->generation;
    job_room room = {.source = has_encoder(team) ? tokens : 0, .prompt = has_encoder(team) ? 1 : tokens};
    if (team->mode == UNFLIP_WRITE)
        room.steps = UF_MIN(g->max_new_tokens ? g->max_new_tokens : g->max_length,
                            team->graph->most_tokens[UF_DECODER]);
    room.blocks = blocks_for(team, room.source, UF_ENCODER) +
                  blocks_for(team, room.prompt + room.steps * (size_t)g->beams, UF_DECODER);
    return room;
}

static bool reserve_job(const uf_team *team, uf_job *job, job_room room, unflip_error *err) {
    const size_t nodes = (room.steps + 1) * 2 * (size_t)team->generation.beams;
    uf_trace *trace = &job->trace;
    return UF_RESERVE(&trace->source, room.source, err) && UF_RESERVE(&trace->prompt, room.prompt, err) &&
           UF_RESERVE(&trace->nodes, nodes, err) && UF_RESERVE(&trace->chosen, nodes, err) &&
           UF_RESERVE(&trace->blocks, room.blocks, err) && UF_RESERVE(&job->text, room.text_bytes, err);
}

static bool reserve_blocks(uf_team *team, size_t count, unflip_error *err) {
    uf_records *spare = &team->spare_blocks;
    bool ok = UF_RESERVE(spare, count, err);
    while (ok && spare->count < count)
        if ((ok = (spare->items[spare->count] = uf_new_block(team, err)) != NULL))
            spare->count++;
    return ok;
}

bool uf_decode_reserve(uf_team *team, uf_job *jobs, size_t count, size_t tokens, unflip_error *err) {
    job_room room = room_for(team, tokens);
    const size_t lanes = UF_MIN(count, most_lanes(team)), beams = (size_t)team->generation.beams;
    const size_t rows = lanes * beams + UF_MIN(lanes * UF_MIN(room.prompt, PROMPT_CHUNK), PROMPT_ROWS);
    const size_t keys = UF_MAX(room.source, room.prompt + room.steps);
    bool ok = uf_detokenize_reserve(team->model->loaded->tokenizer, room.steps, &team->written,
                                    &room.text_bytes, err) &&
              UF_EXTEND(&team->lanes, lanes, err) && UF_RESERVE(&team->admitted, lanes, err) &&
              reserve_blocks(team, lanes * room.blocks, err) &&
              (!has_encoder(team) || uf_encode_reserve(team, lanes, tokens, err)) &&
              uf_runner_reserve(team, team->runners, UF_DECODER, lanes * beams, rows, keys, team->pool, err);
    for (size_t i = 0; ok && i < team->lanes.count; i++)
        ok = UF_RESERVE(&team->lanes.items[i].histories, beams * keys, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = reserve_job(team, &jobs[i], room, err);
    return ok;
}
