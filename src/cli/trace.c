/* unflip trace */
#include "unflip_trace.h"

#include <string.h>

#include "base/words.h"
#include "cli/cli.h"
#include "fault/list.h"
#include "report/review.h"
#include "runtime/engine.h"
#include "tasks/inputs.h"

/* --input, or else the first input that a fault list strikes, or else the first. */
static bool choose_input(const uf_args *args, const unflip_model *model, unflip_mode mode, uint64_t *number,
                         unflip_error *err) {
    *number = 0;
    if (args->options.input)
        return uf_whole_number("--input", args->options.input, 0, UINT32_MAX, number, err);
    if (!args->options.faults.list)
        return true;
    uf_fault_options parsed = {0};
    const bool ok = uf_fault_options_parse(&parsed, &args->options.faults, &model->loaded->graph, mode, err);
    if (ok && parsed.list && parsed.list->taps.count)
        *number = parsed.list->taps.items[0].input;
    uf_fault_options_free(&parsed);
    return ok;
}

static bool find_input(uf_inputs *inputs, const char *path, size_t number, uf_arena *arena,
                       unflip_input *input, unflip_error *err) {
    for (size_t seen = 0; seen <= number; seen++) {
        bool found;
        uf_arena_free(arena);
        if (!uf_inputs_next(inputs, arena, input, &found, err))
            return false;
        if (!found)
            return uf_fail(
                err, UNFLIP_ERROR_USAGE, "%s: there is no input %zu, since it holds %s and they count from 0",
                strcmp(path, "-") ? path : "standard input", number, uf_counted((double)seen, "input").text);
    }
    return true;
}

static char *trace_input(uf_args *args, unflip_model *model, const char *path, unflip_error *err) {
    unflip_campaign *options = &args->options.campaign;
    const unflip_model_info info = unflip_model_describe(model);
    uf_arena arena = {0};
    unflip_input input;
    uint64_t number;
    unflip_session *session = NULL;
    uf_inputs *inputs = NULL;
    char *trace = NULL;
    options->faults = &args->options.faults;
    if (choose_input(args, model, info.usual_mode, &number, err) &&
        (session = unflip_session_protected(model, info.usual_mode, options, err)) &&
        (inputs = uf_inputs_open_for(&info, path, options->columns, options->quoting, err)) &&
        find_input(inputs, path, number, &arena, &input, err)) {
        input.prompt = options->prefix;
        trace = unflip_trace(session, info.usual_mode, &input, number, options, err);
    }
    uf_inputs_close(inputs);
    uf_arena_free(&arena);
    unflip_session_free(session);
    return trace;
}

static bool show(uf_args *args, const char *trace, unflip_error *err) {
    unflip_report_options report = *unflip_options_report(&args->options, NULL, 0, &trace, 1, NULL);
    unflip_error missed = {0};
    if (args->options.json && !report.output)
        report.format = "json";
    return uf_run_review(&report, stdout, args->options.json, &missed, err);
}

bool uf_run_trace(uf_args *args, unflip_error *err) {
    const char *data = args->options.campaign.data;
    if (data && args->operand_count > 1)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "give FILE or --data, not both");
    unflip_model *model = uf_open_model(args, "none", err);
    char *trace = model ? trace_input(args, model,
                                      data                      ? data
                                      : args->operand_count > 1 ? args->operands[1]
                                                                : "-",
                                      err)
                        : NULL;
    uf_progress_clear();
    const bool ok = trace && show(args, trace, err);
    unflip_free(trace);
    unflip_model_close(model);
    return ok;
}
