/* embed, classify, translate, generate and forward: inputs in and results out, a batch at a time. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/random.h"
#include "cli/array_output.h"
#include "cli/cli.h"
#include "cli/results.h"
#include "formats/npy.h"
#include "runtime/engine.h"
#include "tasks/inputs.h"

enum { BATCH_INPUTS = 1024, BATCH_IMAGES = 64, BATCH_BYTES = 8 << 20, BAD_INPUTS_NAMED = 10 };

typedef struct {
    uf_args *args;
    unflip_model *model;
    unflip_model_info info;
    unflip_session *session;
    unflip_mode mode;
    uf_output output;
    FILE *out;
    bool npy;
    bool keeps_arrays; /* for forward's file, which is written at the end */
    uf_array_output arrays;

    uf_arena arena;
    unflip_input inputs[BATCH_INPUTS];
    unflip_result results[BATCH_INPUTS];
    size_t waiting, waiting_bytes;
    size_t done, truncated, reached_limit, alarmed, not_finite, bad, rejected;
    unflip_error rejection; /* of the first input that could not be read */
} inference;

/* A bad result becomes a row of NaN, so that rows never shift against inputs. */
static void write_npy_row(FILE *out, const unflip_result *result, size_t width) {
    for (size_t i = 0; result->bad && i < width; i++)
        fwrite(&(float){NAN}, sizeof(float), 1, out);
    if (!result->bad)
        fwrite(result->vector, sizeof(float), result->width, out);
}

/* False unless the failure was only that of some inputs. */
static bool can_go_on(inference *run, unflip_error *err) {
    bool rejected = false;
    for (size_t i = 0; i < run->waiting; i++)
        rejected |= run->results[i].rejected;
    if (!rejected && err->code == UNFLIP_ERROR_FAULT)
        return true;
    if (run->done && !run->args->options.inject)
        uf_prefix_error(err, "counting from input %zu", run->done);
    if (rejected && !run->rejected)
        run->rejection = *err;
    return rejected && !run->keeps_arrays; /* whose rows would shift, since it has no shape */
}

static bool run_batch(inference *run, unflip_error *err) {
    if (!unflip_run(run->session, run->mode, run->inputs, run->waiting, run->results, err) &&
        !can_go_on(run, err))
        return false;
    uf_progress_clear();
    for (size_t i = 0; i < run->waiting; i++, run->done++) {
        unflip_result *result = &run->results[i];
        run->truncated += result->truncated;
        run->reached_limit += result->reached_limit && !result->bad;
        run->alarmed += result->alarm && !result->bad;
        run->not_finite += !result->finite && !result->bad;
        run->rejected += result->rejected;
        if (result->bad && !result->rejected && run->bad++ < BAD_INPUTS_NAMED)
            fprintf(stderr, "unflip: input %zu: a fault was found and could not be repaired\n", run->done);
        const uf_answered answered = {.info = &run->info,
                                      .mode = run->mode,
                                      .as_arrays = run->args->command->id == UF_FORWARD,
                                      .number = run->done,
                                      .input = &run->inputs[i],
                                      .result = result};
        if (run->npy)
            write_npy_row(run->out, result, run->info.embedding_width);
        else if (run->keeps_arrays ? !uf_array_output_add(&run->arrays, result, err)
                                   : !uf_print_result(run->out, &answered, run->args->options.json, err))
            return false;
    }
    run->waiting = run->waiting_bytes = 0;
    uf_arena_free(&run->arena);
    if (fflush(run->out) || ferror(run->out))
        return uf_fail_errno(err, run->args->options.output ? run->args->options.output : "standard output");
    return uf_report_progress(&run->args->options.campaign.progress, "inputs", run->done, 0, err);
}

/* Decides for each input in turn whether it is taken, so that exactly --sample of them are. */
typedef struct {
    size_t left, wanted;
    uf_random random;
} selection;

/* The images in a folder or a list are not among the operands, which were checked at the start. */
static bool check_not_overwritten(const uf_args *args, const char *path, unflip_error *err) {
    const bool written = path && ((args->options.output && uf_same_file(args->options.output, path)) ||
                                  (args->options.faults.log && uf_same_file(args->options.faults.log, path)));
    return !written || uf_fail(err, UNFLIP_ERROR_USAGE,
                               "%s: the command reads this image, and will not write over it", path);
}

static bool read_inputs(inference *run, const char *path, selection *chosen, size_t *seen,
                        unflip_error *err) {
    const unflip_campaign *options = &run->args->options.campaign;
    uf_inputs *inputs = uf_inputs_open_for(&run->info, path, options->columns, options->quoting, err);
    bool ok = inputs != NULL, found = true;
    while (ok && (!options->limit || *seen < options->limit)) {
        unflip_input *input = &run->inputs[run->waiting];
        ok = uf_inputs_next(inputs, &run->arena, input, &found, err) &&
             (!found || check_not_overwritten(run->args, input->image_path, err));
        if (!ok || !found)
            break;
        ++*seen;
        input->prompt = options->prefix;
        run->waiting_bytes +=
            input->text ? strlen(input->text) + 1 : 3 * (size_t)input->width * (size_t)input->height;
        for (size_t i = 0; i < input->array_count; i++)
            run->waiting_bytes += uf_array_bytes(&input->arrays[i]);
        if (!options->sample ||
            (chosen && chosen->left && uf_random_below(&chosen->random, chosen->left--) < chosen->wanted &&
             chosen->wanted--))
            run->waiting++;
        if (run->waiting == (run->info.takes_images ? BATCH_IMAGES : BATCH_INPUTS) ||
            run->waiting_bytes > BATCH_BYTES || !uf_inputs_ready(inputs))
            ok = run_batch(run, err);
    }
    run->arrays.stacked |= ok && uf_inputs_stacked(inputs);
    uf_inputs_close(inputs);
    return ok;
}

static bool read_all(inference *run, selection *chosen, size_t *seen, unflip_error *err) {
    const uf_args *args = run->args;
    *seen = 0;
    for (size_t i = 1; i < UF_MAX(2, args->operand_count); i++)
        if (!read_inputs(run, i < args->operand_count ? args->operands[i] : "-", chosen, seen, err))
            return false;
    return run_batch(run, err);
}

static bool run_all(inference *run, unflip_error *err) {
    const uf_args *args = run->args;
    selection chosen = {.wanted = args->options.campaign.sample,
                        .random = uf_random_at(args->options.faults.seed, 0, 0, 0, 0)};
    size_t seen;
    for (size_t i = 1; args->options.campaign.sample && i < UF_MAX(2, args->operand_count); i++)
        if (i == args->operand_count || !(uf_is_file(args->operands[i]) || uf_is_folder(args->operands[i])))
            return uf_fail(err, UNFLIP_ERROR_USAGE,
                           "--sample reads its inputs twice, so they must be in a file");
    if (run->npy)
        uf_write_npy_header(run->out, &(uf_saved_array){0});
    if ((args->options.campaign.sample && !read_all(run, NULL, &chosen.left, err)) ||
        !read_all(run, &chosen, &seen, err))
        return false;
    if (run->npy && fseek(run->out, 0, SEEK_SET))
        return uf_fail_errno(err, args->options.output);
    if (run->npy)
        uf_write_npy_header(run->out,
                            &(uf_saved_array){.rank = 2, .sizes = {run->done, run->info.embedding_width}});
    return !run->keeps_arrays ||
           uf_array_output_write(&run->arrays, &run->info, args->options.output, run->out, err);
}

static bool finish(inference *run, unflip_error *err) {
    unflip_injected injected;
    uf_progress_clear();
    if (run->rejected && run->rejected == run->done) /* there is nothing worth an output file */
        return uf_fail(err, run->rejection.code, "%s", run->rejection.message);
    if (!unflip_inject_end(run->session, &injected, err) ||
        (run->output.file && !uf_output_commit(&run->output, err)))
        return false;
    if (run->truncated)
        fprintf(stderr, "unflip: %zu of %zu texts were truncated to the model's %zu tokens\n", run->truncated,
                run->done, run->info.max_tokens);
    if (run->reached_limit)
        fprintf(stderr,
                "unflip: %zu of %zu outputs were cut off by the length limit; --max-new-tokens sets it\n",
                run->reached_limit, run->done);
    if (run->args->options.inject)
        fprintf(stderr, "unflip: %" PRIu64 " fault%s landed\n", injected.landed,
                injected.landed == 1 ? "" : "s");
    if (injected.missed)
        fprintf(stderr,
                "unflip: %" PRIu64 " did not land: the run never reached their input, token or beam\n",
                injected.missed);
    if (run->not_finite)
        fprintf(stderr, "unflip: %zu of %zu results are not finite\n", run->not_finite, run->done);
    if (run->alarmed)
        fprintf(stderr, "unflip: %zu of %zu inputs raised an alarm, which was dealt with\n", run->alarmed,
                run->done);
    const unflip_counts counts = unflip_model_counts(run->model);
    if (counts.core_failures)
        fprintf(stderr, "unflip: core %d kept computing wrongly, so %" PRIu64 " inputs were run on another\n",
                counts.failed_core, counts.core_failures);
    if (run->rejected)
        return uf_fail(err, run->rejection.code,
                       "%zu of %zu inputs could not be read, and were left blank: %s", run->rejected,
                       run->done, run->rejection.message);
    return !run->bad || uf_fail(err, UNFLIP_ERROR_FAULT, "%zu of %zu results are bad, and were left blank",
                                run->bad, run->done);
}

static bool settle_mode(inference *run, unflip_error *err) {
    const unflip_model_info *info = &run->info;
    const char *output = run->args->options.output;
    if (run->args->command->id != UF_FORWARD)
        return run->mode != UNFLIP_CLASSIFY || info->head != UNFLIP_HEAD_ARRAYS ||
               uf_fail(err, UNFLIP_ERROR_USAGE,
                       "this graph has no task, and so no labels; `unflip forward` gives its outputs");
    run->mode = uf_forward_mode(run->model);
    run->args->options.campaign.session.logits = true;
    run->keeps_arrays = output && (uf_has_suffix(output, ".npy") || uf_has_suffix(output, ".npz"));
    return run->mode != UNFLIP_WRITE ||
           uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                   "this %s checkpoint is a translator, and has no single forward pass; use translate",
                   info->architecture);
}

static bool start(inference *run, unflip_error *err) {
    uf_args *args = run->args;
    run->mode = args->command->id == UF_EMBED      ? UNFLIP_EMBED
                : args->command->id == UF_CLASSIFY ? UNFLIP_CLASSIFY
                                                   : UNFLIP_WRITE;
    run->npy = args->command->id != UF_FORWARD && args->options.output &&
               uf_has_suffix(args->options.output, ".npy");
    if (run->npy && run->mode != UNFLIP_EMBED)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: only embed and forward write .npy",
                       args->options.output);
    if (!(run->model = uf_open_protected(args, run->mode, err)))
        return false;
    run->info = unflip_model_describe(run->model);
    if (!settle_mode(run, err) ||
        !(run->session = unflip_session_new(run->model, &args->options.campaign.session, err)) ||
        /* An empty run refuses a wrong mode before the command waits for input. */
        !unflip_run(run->session, run->mode, NULL, 0, NULL, err) ||
        (args->options.inject && !unflip_inject(run->session, run->mode, &args->options.faults, err)) ||
        (args->options.output && !uf_output_open(&run->output, args->options.output, err)))
        return false;
    unflip_error no_thread;
    if (!unflip_model_start_scrubbing(run->model, 0, &no_thread))
        fprintf(stderr, "unflip: %s; results are checked all the same\n", no_thread.message);
    run->out = args->options.output ? run->output.file : stdout;
    if (args->options.output || args->options.faults.log)
        uf_catch_interrupts(); /* to leave no partial file */
    return true;
}

bool uf_run_inputs(uf_args *args, unflip_error *err) {
    inference *run = UF_NEW(inference, 1, err);
    if (!run)
        return false;
    run->args = args;
    bool ok = start(run, err) && run_all(run, err) && finish(run, err);
    uf_output_discard(&run->output);
    uf_array_output_free(&run->arrays);
    uf_arena_free(&run->arena);
    unflip_session_free(run->session);
    unflip_model_close(run->model);
    free(run);
    return ok;
}
