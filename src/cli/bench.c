/* unflip bench: a model's speed, unprotected and protected, beside the most that the machine can do. */
#include <math.h>
#include <string.h>

#include "campaign/study.h"
#include "cli/cli.h"
#include "report/fields.h"
#include "runtime/engine.h"

/* A time is that of the fastest pass over a row's inputs, in TURNS turns of at least TURN_SECONDS each.
 * bench/timing.py times the peers by the same rule. */
static const double TURN_SECONDS = 0.15;
enum { TURNS = 3 };

enum { DATA_INPUTS = 64, NEW_TOKENS = 32, SHORT_WORDS = 12, LONG_WORDS = 170, IMAGE_SIDE = 224 };
enum { TEXT_BATCH = 32, LARGE_BATCH = 4 };
enum { UNPROTECTED, PROTECTED, SIDES };

typedef struct {
    uf_args *args;
    unflip_mode mode;
    unflip_model *models[SIDES];
    unflip_session *sessions[SIDES];
    double limit;      /* the machine's peak, in operations a second */
    double latency[4]; /* the longest run without a fault, and with one in compute, memory and weights */
    json_t *results, *rows;
} bench;

typedef struct {
    const char *name;
    const unflip_input *inputs;
    size_t count, batch;
    unflip_result *results; /* only their counts of tokens outlast a call */
    double tokens, written, operations;
} row;

enum { TILE_ROWS = 12, TILE_DEPTH = 256, TILE_WIDTH = 64, TILE_REPEATS = 1000, TILE_PASSES = 20 };

typedef struct {
    float panels[TILE_WIDTH * TILE_DEPTH], x[TILE_ROWS][TILE_DEPTH + UF_LANES], y[TILE_ROWS][TILE_WIDTH];
} tile;

typedef struct {
    const uf_kernels *kernels;
    tile *tiles; /* one a thread */
} tile_work;

static void multiply_tile(void *context, size_t task, size_t worker) {
    (void)task;
    const tile_work *work = context;
    tile *t = &work->tiles[worker];
    const float *x[TILE_ROWS];
    float *y[TILE_ROWS];
    for (size_t i = 0; i < TILE_ROWS; i++)
        x[i] = t->x[i], y[i] = t->y[i];
    const uf_product product = {.x = (const void *const *)x,
                                .y = y,
                                .rows = TILE_ROWS,
                                .depth = TILE_DEPTH,
                                .width = TILE_WIDTH,
                                .panels = t->panels,
                                .panel_depth = TILE_DEPTH};
    for (size_t i = 0; i < TILE_REPEATS; i++)
        work->kernels->products[UF_F32].multiply(&product);
}

/* The fp32 product kernel on every thread, with nothing to wait for from memory. */
static bool measure_limit(bench *b, size_t *threads, unflip_error *err) {
    uf_pool *pool = uf_pool_new(b->args->options.campaign.session.threads, err);
    *threads = uf_pool_size(pool);
    tile_work work = {.kernels = b->models[UNPROTECTED]->loaded->graph.kernels,
                      .tiles = pool ? uf_alloc_aligned(*threads, sizeof(tile), err) : NULL};
    const bool ok = work.tiles != NULL;
    /* Zeros would draw less power than real values, and so allow a higher clock. */
    for (size_t i = 0; ok && i < *threads * sizeof(tile) / sizeof(float); i++)
        ((float *)work.tiles)[i] = (float)(i % 251) / 251 - 0.5F;
    const double operations = 2.0 * TILE_ROWS * TILE_DEPTH * TILE_WIDTH * TILE_REPEATS * (double)*threads;
    const double deadline = uf_seconds() + TURNS * TURN_SECONDS;
    for (int pass = 0; ok && pass < TILE_PASSES && uf_seconds() < deadline; pass++) {
        const double start = uf_seconds();
        uf_parallel(pool, *threads, multiply_tile, &work);
        b->limit = fmax(b->limit, operations / (uf_seconds() - start));
    }
    free(work.tiles);
    uf_pool_free(pool);
    return ok;
}

/* Two for each multiply-add in the matrix products that an input's result needs; of one beam, in a search. */
static double count_operations(const uf_graph *graph, unflip_mode mode, double tokens, double written) {
    const bool translates = uf_graph_entry(graph, mode, false) != NULL;
    const double all[UF_PARTS] = {tokens, translates ? written : tokens + written - 1};
    const double outputs[UF_PARTS] = {1, written};
    double total = 0;
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++) {
        if (!(op->modes & 1U << mode) || !op->kind->product)
            continue;
        const double keys = uf_op_is_attention(op) ? all[graph->ops.items[op->in[1]].stepwise] : 0;
        const double rows = uf_op_rows(op, (op->output_only ? outputs : all)[op->stepwise]);
        total += rows * uf_op_work(graph, op, op->attributes.causal ? (keys + 1) / 2 : keys);
    }
    return 2 * total;
}

static bool count_work(const bench *b, row *r, unflip_error *err) {
    const uf_model *model = b->models[UNPROTECTED]->loaded;
    uf_encoder encoder = {0};
    uf_encoded encoded = {0};
    bool ok = true;
    for (size_t i = 0; i < r->count && (ok = uf_encode(model, &r->inputs[i], &encoder, &encoded, err)); i++) {
        const double tokens = (double)encoded.tokens, written = (double)r->results[i].tokens;
        r->tokens += tokens;
        r->written += written;
        r->operations += count_operations(&model->graph, b->mode, tokens, written);
    }
    uf_encoded_free(&encoded);
    uf_encoder_free(&encoder);
    return ok;
}

static bool take_turn(const bench *b, int side, const row *r, double *fastest, unflip_error *err) {
    for (double start = uf_seconds(), end = start + TURN_SECONDS; start < end;) {
        for (size_t i = 0; i < r->count; i += r->batch)
            if (!unflip_run(b->sessions[side], b->mode, r->inputs + i, UF_MIN(r->batch, r->count - i),
                            r->results + i, err))
                return false;
        const double now = uf_seconds();
        *fastest = fmin(*fastest, now - start);
        start = now;
    }
    return true;
}

static json_t *speed_json(const bench *b, const row *r, double seconds) {
    return json_pack("{sf sf sf sf sf}", "seconds", seconds, "inputs_per_second", (double)r->count / seconds,
                     "tokens_per_second", (b->mode == UNFLIP_WRITE ? r->written : r->tokens) / seconds,
                     "gflops", r->operations / seconds / 1e9, "percent_of_limit",
                     100 * r->operations / seconds / b->limit);
}

static bool time_row(bench *b, row r, unflip_error *err) {
    double seconds[SIDES] = {INFINITY, INFINITY};
    bool ok = (r.results = UF_NEW(unflip_result, r.count, err)) != NULL;
    for (int turn = 0; ok && turn < TURNS; turn++)
        ok = uf_report_progress(&b->args->options.campaign.progress, r.name, (uint64_t)turn, TURNS, err) &&
             take_turn(b, PROTECTED, &r, &seconds[PROTECTED], err) &&
             take_turn(b, UNPROTECTED, &r, &seconds[UNPROTECTED], err);
    ok = ok && count_work(b, &r, err);
    free(r.results);
    if (ok)
        uf_json_append(
            &b->rows, json_pack("{ss sI sI sI sI so so sf}", "name", r.name, "inputs", (json_int_t)r.count,
                                "batch", (json_int_t)r.batch, "tokens", (json_int_t)r.tokens, "written",
                                (json_int_t)r.written, "unprotected", speed_json(b, &r, seconds[UNPROTECTED]),
                                "protected", speed_json(b, &r, seconds[PROTECTED]), "overhead_percent",
                                100 * (seconds[PROTECTED] / seconds[UNPROTECTED] - 1)));
    return ok && uf_json_checked(b->rows, err);
}

/* The longest that one input takes: without a fault, and with a flip of a sign in each kind of place. Not for
 * a decoder, whose time would include the clean run that the draw needs. */
static bool time_repairs(bench *b, const unflip_input *input, unflip_error *err) {
    enum { TRIES = 5 };
    const unflip_faults kinds[] = {{.rate = "0"},
                                   {.bits = "sign"},
                                   {.bits = "sign", .strike = "memory"},
                                   {.bits = "sign", .sites = "linear", .target = "weights"}};
    unflip_session *session = b->sessions[PROTECTED];
    for (size_t i = 0; i < TRIES * UF_COUNT(kinds); i++) {
        unflip_faults faults = kinds[i % UF_COUNT(kinds)];
        unflip_result result;
        unflip_injected injected;
        faults.seed = i;
        if (!unflip_inject(session, b->mode, &faults, err))
            return false;
        const double start = uf_seconds();
        const bool ok =
            unflip_run(session, b->mode, input, 1, &result, err) || err->code == UNFLIP_ERROR_FAULT;
        b->latency[i % UF_COUNT(kinds)] = fmax(b->latency[i % UF_COUNT(kinds)], uf_seconds() - start);
        if (!ok || !unflip_inject_end(session, &injected, err))
            return false;
    }
    return true;
}

/* In calls of --batch inputs; without that, singly and then in calls of `batch`. */
static bool time_inputs(bench *b, row r, size_t batch, unflip_error *err) {
    r.batch = 1;
    if (!b->args->options.batch && !(time_row(b, r, err) && (b->latency[0] > 0 || b->mode == UNFLIP_WRITE ||
                                                             time_repairs(b, r.inputs, err))))
        return false;
    r.batch = UF_MIN(b->args->options.batch ? b->args->options.batch : batch, r.count);
    return (r.batch == 1 && !b->args->options.batch) || time_row(b, r, err);
}

static bool time_data(bench *b, bool images, unflip_error *err) {
    unflip_campaign options = b->args->options.campaign;
    uf_study study;
    if (!options.limit && !options.sample)
        options.limit = DATA_INPUTS;
    bool ok = uf_study_open(&study, b->models[UNPROTECTED], &options, err) &&
              time_inputs(b, (row){.name = "data", .inputs = study.task->inputs, .count = study.inputs},
                          images ? LARGE_BATCH : TEXT_BATCH, err);
    uf_study_close(&study);
    return ok;
}

/* An image of noise if `words` is 0. */
static bool make_input(uf_arena *arena, size_t number, size_t words, unflip_input *input, unflip_error *err) {
    static const char *const WORDS[] = {"the",   "night", "train", "left", "a",     "small", "town",
                                        "and",   "ran",   "north", "past", "dark",  "farms", "while",
                                        "heavy", "rain",  "fell",  "on",   "empty", "roads"};
    const size_t size = words ? words * sizeof "night" + 1 : (size_t)3 * IMAGE_SIDE * IMAGE_SIDE;
    char *bytes = uf_arena_alloc(arena, size, err);
    if (!bytes)
        return false;
    for (size_t i = 0, used = 0; i < words; i++)
        used += (size_t)snprintf(bytes + used, size - used, "%s%c", WORDS[(number + i) % UF_COUNT(WORDS)],
                                 i + 1 < words ? ' ' : '.');
    for (size_t i = 0; !words && i < size; i++)
        bytes[i] = (char)((i + number) * 2654435761U >> 24);
    *input = words ? (unflip_input){.text = bytes}
                   : (unflip_input){.pixels = (uint8_t *)bytes, .width = IMAGE_SIDE, .height = IMAGE_SIDE};
    return true;
}

static bool time_synthetic(bench *b, const char *name, size_t words, unflip_error *err) {
    const unflip_campaign *options = &b->args->options.campaign;
    const size_t batch = b->args->options.batch                            ? b->args->options.batch
                         : words == SHORT_WORDS && b->mode != UNFLIP_WRITE ? TEXT_BATCH
                                                                           : LARGE_BATCH;
    const size_t count = options->limit ? options->limit : batch;
    uf_arena arena = {0};
    unflip_input *inputs = UF_NEW(unflip_input, count, err);
    bool ok = inputs != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        ok = make_input(&arena, i, words, &inputs[i], err);
        inputs[i].prompt = options->prefix;
    }
    ok = ok && time_inputs(b, (row){.name = name, .inputs = inputs, .count = count}, batch, err);
    free(inputs);
    uf_arena_free(&arena);
    return ok;
}

static bool open_both_models(bench *b, double seconds[SIDES], unflip_error *err) {
    uf_args *args = b->args;
    unflip_session_options *options = &args->options.campaign.session;
    if (!options->max_length && !options->max_new_tokens)
        options->max_new_tokens = NEW_TOKENS;
    char *name = args->operands[0], *folder = uf_download_model(args, err);
    bool ok = folder != NULL;
    args->operands[0] = folder; /* so that asking the Hub is no part of a load's time */
    for (int side = 0; ok && side < SIDES; side++) {
        const double start = uf_seconds();
        b->models[side] =
            side == PROTECTED ? uf_open_protected(args, b->mode, err) : uf_open_model(args, "none", err);
        seconds[side] = uf_seconds() - start;
        ok = b->models[side] && (b->sessions[side] = unflip_session_new(b->models[side], options, err));
        if (ok)
            b->mode = unflip_model_describe(b->models[side]).usual_mode;
    }
    args->operands[0] = name;
    unflip_free(folder);
    return ok;
}

static bool measure(bench *b, unflip_error *err) {
    double load[SIDES];
    size_t threads;
    if (!open_both_models(b, load, err) || !measure_limit(b, &threads, err))
        return false;
    const unflip_model_info info = unflip_model_describe(b->models[PROTECTED]);
    if (!(b->args->options.campaign.data ? time_data(b, info.takes_images, err)
          : info.takes_images
              ? time_synthetic(b, "images", 0, err)
              : time_synthetic(b, "short", SHORT_WORDS, err) && time_synthetic(b, "long", LONG_WORDS, err)))
        return false;
    b->results = json_pack(
        "{so ss ss ss so sI sf s{sf sf} sI sI sf sO}", "model", uf_json_string(b->args->operands[0]),
        "architecture", info.architecture, "isa", info.isa, "dtype", info.dtype, "protect",
        uf_json_string(info.protect), "threads", (json_int_t)threads, "limit_gflops", b->limit / 1e9,
        "load_seconds", "unprotected", load[UNPROTECTED], "protected", load[PROTECTED], "weight_bytes",
        (json_int_t)info.weight_bytes, "guard_bytes", (json_int_t)info.guard_bytes, "memory_overhead_percent",
        100 * (double)info.guard_bytes / (double)info.weight_bytes, "rows", b->rows);
    if (b->latency[0] > 0)
        uf_json_set(&b->results, "longest_seconds",
                    json_pack("{sf sf sf sf}", "clean", b->latency[0], "compute", b->latency[1], "memory",
                              b->latency[2], "weights", b->latency[3]));
    return uf_json_checked(b->results, err);
}

static void print_results(const bench *b) {
    const json_t *all = b->results, *load = json_object_get(all, "load_seconds");
    const char *speed = b->mode == UNFLIP_WRITE ? "tokens_per_second" : "inputs_per_second";
    const char *unit = b->mode == UNFLIP_WRITE ? "tokens/s" : "inputs/s";
    printf("%s in %s, with %s kernels; threads: %.0f. The machine's limit is %.0f GFLOP/s in f32.\n"
           "It loads in %.2f s unprotected, and in %.2f s under ",
           uf_json_text(all, "architecture", ""), uf_json_text(all, "dtype", ""),
           uf_json_text(all, "isa", ""), uf_field(all, "threads"), uf_field(all, "limit_gflops"),
           uf_field(load, "unprotected"), uf_field(load, "protected"));
    uf_put_text(stdout, uf_json_text(all, "protect", ""));
    printf(", which adds %.1f%% to %.0f MB of weights.\n\n%-21s %28s   %19s\n%-7s %6s %6s %9s %9s %8s   %9s "
           "%9s\n",
           uf_field(all, "memory_overhead_percent"), uf_field(all, "weight_bytes") / 1e6, "",
           "------- unprotected --------", "---- protected ----", "inputs", "tokens", "batch", unit,
           "GFLOP/s", "of limit", unit, "more time");
    for (size_t i = 0; i < json_array_size(b->rows); i++) {
        const json_t *r = json_array_get(b->rows, i), *plain = json_object_get(r, "unprotected");
        printf("%-7s %6.0f %6.0f %9.1f %9.1f %7.0f%%   %9.1f %+8.1f%%\n", uf_json_text(r, "name", ""),
               uf_field(r, "tokens") / uf_field(r, "inputs"), uf_field(r, "batch"), uf_field(plain, speed),
               uf_field(plain, "gflops"), uf_field(plain, "percent_of_limit"),
               uf_field(json_object_get(r, "protected"), speed), uf_field(r, "overhead_percent"));
    }
    if (b->latency[0] > 0)
        printf("\nThe longest of five runs of one input: %.1f ms without a fault, and with one in a computed "
               "value %.1f,\n"
               "in a value at rest %.1f, and in a weight %.1f.\n",
               1e3 * b->latency[0], 1e3 * b->latency[1], 1e3 * b->latency[2], 1e3 * b->latency[3]);
}

bool uf_run_bench(uf_args *args, unflip_error *err) {
    if (!args->options.campaign.data && (args->options.campaign.sample || args->options.campaign.columns))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "--sample and --columns need --data");
    bench b = {.args = args, .rows = json_array()};
    bool ok = measure(&b, err);
    uf_progress_clear();
    if (ok && args->options.json)
        ok = uf_print_json(json_incref(b.results), err);
    else if (ok)
        print_results(&b);
    json_decref(b.results);
    json_decref(b.rows);
    for (int side = 0; side < SIDES; side++) {
        unflip_session_free(b.sessions[side]);
        unflip_model_close(b.models[side]);
    }
    return ok;
}
