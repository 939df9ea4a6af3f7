/* embed, classify, translate and generate: inputs in and results out, a slice at a time. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/random.h"
#include "cli/cli.h"
#include "formats/json.h"
#include "formats/vectors.h"
#include "runtime/engine.h"
#include "tasks/inputs.h"

enum { SLICE_INPUTS = 1024, SLICE_IMAGES = 64, SLICE_BYTES = 8 << 20, BAD_INPUTS_NAMED = 10 };

typedef struct {
    uf_args *args;
    unflip_model *model;
    unflip_model_info info;
    unflip_session *session;
    unflip_mode mode;
    uf_output output;
    FILE *out;
    bool npy;

    uf_arena arena;
    unflip_input inputs[SLICE_INPUTS];
    unflip_result results[SLICE_INPUTS];
    size_t waiting, waiting_bytes;
    size_t done, truncated, alarmed, not_finite, bad;
} inference;

static bool put_json_text(FILE *out, const char *before, const char *text, unflip_error *err) {
    json_t *json = uf_json_string(text);
    char *quoted = uf_json_dump(json, err);
    const bool ok = quoted != NULL;
    if (ok)
        fprintf(out, "%s%s", before, quoted);
    free(quoted);
    json_decref(json);
    return ok;
}

static bool print_json(const inference *run, const unflip_input *input, const unflip_result *result,
                       unflip_error *err) {
    FILE *out = run->out;
    fprintf(out, "{\"input\": %zu", run->done);
    if (input->image_path && !put_json_text(out, ", \"path\": ", input->image_path, err))
        return false;
    if (!put_json_text(out, run->mode == UNFLIP_WRITE ? ", \"text\": " : ", \"label\": ",
                       result->bad || !result->finite ? NULL
                       : result->text                 ? result->text
                                                      : run->info.labels[result->label],
                       err))
        return false;
    if (run->mode == UNFLIP_CLASSIFY && !result->bad) {
        if (result->finite)
            fprintf(out, ", \"index\": %d, \"probability\": %.6g", result->label, result->probability);
        fputs(", \"logits\": ", out);
        uf_write_json_vector(out, result->vector, result->width);
    }
    fprintf(out, ", \"alarm\": %s, \"bad\": %s}", result->alarm ? "true" : "false",
            result->bad ? "true" : "false");
    return true;
}

static void print_class(const inference *run, const unflip_input *input, const unflip_result *result) {
    if (input->image_path) {
        uf_put_text(run->out, input->image_path);
        fputc('\t', run->out);
    }
    if (result->bad || !result->finite) {
        fputs(result->bad ? "(fault)" : "(not finite)", run->out);
        return;
    }
    uf_put_text(run->out, run->info.labels[result->label]);
    fprintf(run->out, "\t%.4f", result->probability);
}

/* A bad result keeps its line or row, so that outputs never shift against inputs. */
static bool print_result(const inference *run, const unflip_input *input, unflip_result *result,
                         unflip_error *err) {
    if (run->npy) {
        for (size_t i = 0; result->bad && i < result->width; i++)
            result->vector[i] = NAN;
        fwrite(result->vector, sizeof(float), result->width, run->out);
        return true;
    }
    if (run->mode == UNFLIP_EMBED && result->bad)
        fputs("null", run->out);
    else if (run->mode == UNFLIP_EMBED)
        uf_write_json_vector(run->out, result->vector, result->width);
    else if (run->args->options.json && !print_json(run, input, result, err))
        return false;
    else if (!run->args->options.json && run->mode == UNFLIP_CLASSIFY)
        print_class(run, input, result);
    else if (!run->args->options.json && !result->bad)
        uf_put_text(run->out, result->text);
    fputc('\n', run->out);
    return true;
}

static bool flush(inference *run, unflip_error *err) {
    if (!unflip_run(run->session, run->mode, run->inputs, run->waiting, run->results, err) &&
        err->code != UNFLIP_ERROR_FAULT)
        return run->done && !run->args->options.inject ? uf_fail_at(err, "counting from input %zu", run->done)
                                                       : false;
    uf_progress_clear();
    for (size_t i = 0; i < run->waiting; i++, run->done++) {
        unflip_result *result = &run->results[i];
        run->truncated += result->truncated;
        run->alarmed += result->alarm && !result->bad;
        run->not_finite += !result->finite && !result->bad;
        if (result->bad && run->bad++ < BAD_INPUTS_NAMED)
            fprintf(stderr, "unflip: input %zu: a fault was found and could not be repaired\n", run->done);
        if (!print_result(run, &run->inputs[i], result, err))
            return false;
    }
    run->waiting = run->waiting_bytes = 0;
    uf_arena_free(&run->arena);
    if (fflush(run->out) || ferror(run->out))
        return uf_fail_errno(err, run->args->options.output ? run->args->options.output : "standard output");
    return uf_report(&run->args->options.campaign.progress, "inputs", run->done, 0, err);
}

/* Decides for each input in turn whether it is taken, so that exactly --sample of them are. */
typedef struct {
    size_t left, wanted;
    uf_random random;
} selection;

/* The images in a folder or a list are not among the operands, which were checked at the start. */
static bool spare_image(const uf_args *args, const char *path, unflip_error *err) {
    const bool written = path && ((args->options.output && uf_same_file(args->options.output, path)) ||
                                  (args->options.faults.log && uf_same_file(args->options.faults.log, path)));
    return !written || uf_fail(err, UNFLIP_ERROR_USAGE,
                               "%s: the command reads this image, and will not write over it", path);
}

static bool read_inputs(inference *run, const char *path, selection *chosen, size_t *seen,
                        unflip_error *err) {
    const unflip_campaign *options = &run->args->options.campaign;
    uf_inputs *inputs = uf_inputs_open(path, options->columns, run->info.takes_images, err);
    bool ok = inputs != NULL, found = true;
    while (ok && (!options->limit || *seen < options->limit)) {
        unflip_input *input = &run->inputs[run->waiting];
        ok = uf_inputs_next(inputs, &run->arena, input, &found, err) &&
             (!found || spare_image(run->args, input->image_path, err));
        if (!ok || !found)
            break;
        ++*seen;
        input->prompt = options->prefix;
        run->waiting_bytes +=
            input->text ? strlen(input->text) + 1 : 3 * (size_t)input->width * (size_t)input->height;
        if (!options->sample ||
            (chosen && chosen->left && uf_random_below(&chosen->random, chosen->left--) < chosen->wanted &&
             chosen->wanted--))
            run->waiting++;
        if (run->waiting == (run->info.takes_images ? SLICE_IMAGES : SLICE_INPUTS) ||
            run->waiting_bytes > SLICE_BYTES || !uf_inputs_ready(inputs))
            ok = flush(run, err);
    }
    uf_inputs_close(inputs);
    return ok;
}

static bool read_all(inference *run, selection *chosen, size_t *seen, unflip_error *err) {
    const uf_args *args = run->args;
    *seen = 0;
    for (size_t i = 1; i < UF_MAX(2, args->operand_count); i++)
        if (!read_inputs(run, i < args->operand_count ? args->operands[i] : "-", chosen, seen, err))
            return false;
    return flush(run, err);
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
        uf_write_npy_header(run->out, 0, 0);
    if ((args->options.campaign.sample && !read_all(run, NULL, &chosen.left, err)) ||
        !read_all(run, &chosen, &seen, err))
        return false;
    if (run->npy && fseek(run->out, 0, SEEK_SET))
        return uf_fail_errno(err, args->options.output);
    if (run->npy)
        uf_write_npy_header(run->out, run->done, run->info.embedding_width);
    return true;
}

static bool finish(inference *run, unflip_error *err) {
    unflip_injected injected;
    uf_progress_clear();
    if (!unflip_inject_end(run->session, &injected, err) ||
        (run->output.file && !uf_output_commit(&run->output, err)))
        return false;
    if (run->truncated)
        fprintf(stderr, "unflip: %zu of %zu texts were truncated to the model's %zu tokens\n", run->truncated,
                run->done, run->info.max_tokens);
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
    return !run->bad || uf_fail(err, UNFLIP_ERROR_FAULT, "%zu of %zu results are bad, and were left blank",
                                run->bad, run->done);
}

static bool start(inference *run, unflip_error *err) {
    uf_args *args = run->args;
    run->mode = args->command->id == UF_EMBED      ? UNFLIP_EMBED
                : args->command->id == UF_CLASSIFY ? UNFLIP_CLASSIFY
                                                   : UNFLIP_WRITE;
    run->npy = args->options.output && uf_has_suffix(args->options.output, ".npy");
    if (run->npy && run->mode != UNFLIP_EMBED)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: only embed writes .npy", args->options.output);
    if (!(run->model = uf_open_protected(args, run->mode, err)))
        return false;
    run->info = unflip_model_describe(run->model);
    if (!(run->session = unflip_session_new(run->model, &args->options.campaign.session, err)) ||
        !unflip_run(run->session, run->mode, NULL, 0, NULL,
                    err) || /* refuses a mode before any input is awaited */
        (args->options.inject && !unflip_inject(run->session, run->mode, &args->options.faults, err)) ||
        (args->options.output && !uf_output_open(&run->output, args->options.output, err)))
        return false;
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
    uf_arena_free(&run->arena);
    unflip_session_free(run->session);
    unflip_model_close(run->model);
    free(run);
    return ok;
}
