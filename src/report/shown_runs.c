/* Runs that are shown in full, with their faults and outputs: a campaign's worst, replays and traces. */
#include "campaign/document.h"
#include "report/fields.h"
#include "report/shell.h"
#include "report/source.h"
#include "report/terminal.h"

static uf_phrase numbers_text(const json_t *numbers, const char *format) {
    uf_phrase all = {""};
    for (size_t i = 0; i < json_array_size(numbers); i++)
        all = uf_say("%s%s%s", all.text, i ? ", " : "",
                     uf_say(format, json_number_value(json_array_get(numbers, i))).text);
    return all;
}

/* A log's bits are of a value whose type it does not give, but one of 32 bits is an f32. */
static uf_phrase value_text(const json_t *fault, const char *key) {
    const char *bits = uf_json_text(fault, key, "-");
    const unsigned long old = strtoul(uf_json_text(fault, "old", ""), NULL, 16),
                        new = strtoul(uf_json_text(fault, "new", ""), NULL, 16);
    if ((old | new) <= UINT16_MAX)
        return uf_say("%s", bits);
    const float value = uf_float_of((uint32_t)strtoul(bits, NULL, 16));
    return uf_say("%s (%s)",
                  isnan(value)   ? "NaN"
                  : isinf(value) ? (value > 0 ? "infinity" : "-infinity")
                                 : uf_say("%.6g", value).text,
                  bits);
}

static uf_phrase faults_text(const json_t *faults) {
    const json_t *first = json_array_get(faults, 0), *bits = json_object_get(first, "bits");
    if (!first)
        return uf_say("%s", json_is_array(faults) ? "none landed" : "too many to list");
    const size_t more = json_array_size(faults) - 1;
    const uf_phrase which_bits = bits ? uf_say(", bits %s", numbers_text(bits, "%g").text)
                                 : isnan(uf_field(first, "bit")) ? (uf_phrase){""}
                                                                 : uf_say(", bit %g", uf_field(first, "bit"));
    return uf_say("%s%s [%s]%s: %s became %s%s",
                  strcmp(uf_json_text(first, "target", ""), "weights") ? "" : "the weights of ",
                  uf_json_text(first, "site", "the guard"),
                  numbers_text(json_object_get(first, "index"), "%.10g").text, which_bits.text,
                  value_text(first, "old").text, value_text(first, "new").text,
                  more ? uf_say("; and %s", uf_counted((double)more, "more value").text).text : "");
}

static const char *keep(uf_report_workspace *workspace, uf_phrase phrase) {
    return uf_keep_text(workspace, phrase.text, strlen(phrase.text));
}

/* `ending` follows a vector. */
static const char *output_text(uf_report_workspace *workspace, const json_t *output, const char *ending) {
    if (json_is_string(output))
        return json_string_length(output) ? json_string_value(output) : "(an empty text)";
    if (json_is_number(output))
        return keep(workspace, uf_say("%.6g", json_number_value(output)));
    if (!json_is_array(output))
        return "not finite";
    return keep(workspace, uf_say("[%s, …]%s", numbers_text(output, "%.5g").text, ending));
}

uf_shown_run uf_read_shown_run(uf_report_workspace *workspace, const json_t *run, bool by_cosine) {
    const double distance = uf_field(run, "distance");
    const uf_phrase how_far = by_cosine ? uf_say(", at a cosine of %.6g to the clean one", 1 - distance)
                                        : uf_say(", at a distance of %.6g by the judge's measure", distance);
    const json_t *cell = json_object_get(run, "cell");
    uf_shown_run shown = {
        .at = cell ? uf_read_coordinates(cell, UF_ALL_AXES)
                   : uf_read_coordinates(run, UF_AXIS_MODEL | UF_AXIS_DTYPE | UF_AXIS_PROTECT),
        .input = uf_field(run, "input"),
        .text = uf_json_text(run, "text", uf_json_text(run, "image", "-")),
        .faults = keep(workspace, faults_text(json_object_get(run, "faults"))),
        .clean = output_text(workspace, json_object_get(run, "clean"), ""),
        .faulty = output_text(workspace, json_object_get(run, "faulty"), how_far.text),
        .outcome = uf_json_text(run, "outcome", "")};
    uf_read_trace(workspace, run, &shown);
    return shown;
}

static const uf_report_row *cell_at(const uf_report_source *source, const uf_coordinates *at) {
    for (UF_EACH_ROW(cell, source->cells))
        if (uf_same_axes(&cell->at, at, (UF_ALL_AXES & ~UF_FILE_AXES) | source->form_axes))
            return cell;
    return NULL;
}

/* Adds the cell's number and a command that replays the run, to its document as well. */
static bool add_replay(const uf_report_source *source, json_t *json, uf_shown_run *run) {
    const bool one_of_several = uf_field(json_object_get(source->document, "settings"), "parts") > 1;
    json_t *command = uf_replay_command(
        source->command ? source->command : "", run->cell->id, uf_field(json, "trial"), run->input,
        source->recounted ? source->judge.tolerance : 0, one_of_several ? source->dtype : NULL);
    run->replay = json_string_value(command);
    return !json_object_set_new(json, "replay", command) &&
           !json_object_set_new(json, "id", uf_json_whole_number(run->cell->id));
}

bool uf_read_worst_runs(uf_report_workspace *workspace, uf_report_source *source, unflip_error *err) {
    json_t *runs = json_object_get(source->document, "worst");
    source->worst.items = uf_take(workspace, json_array_size(runs), sizeof *source->worst.items);
    while (source->worst.items && source->worst.count < json_array_size(runs)) {
        json_t *json = json_array_get(runs, source->worst.count);
        uf_shown_run run = uf_read_shown_run(workspace, json, source->judge.measure == UF_MEASURE_COSINE);
        const bool harmful = json_is_null(json_object_get(json, "faulty")) ||
                             uf_field(json, "distance") > uf_judge_limit(&source->judge);
        if (!harmful || !(run.cell = cell_at(source, &run.at)))
            json_array_remove(runs, source->worst.count);
        else if (add_replay(source, json, &run))
            source->worst.items[source->worst.count++] = run;
        else
            return uf_fail_memory(err);
    }
    return uf_workspace_is_whole(workspace, err);
}

uf_phrase uf_run_heading(const uf_shown_run *run) {
    return uf_say("%zu. %s", run->number, uf_axes_text(&run->at, UF_ALL_AXES & ~UF_AXIS_FLIPS).text);
}

void uf_put_shown_run(FILE *file, const uf_shown_run *run) {
    const uf_phrase axes = uf_axes_text(&run->at, UF_ALL_AXES);
    const char *const lines[][2] = {{uf_has_axis(&run->at, UF_AXIS_MODEL) ? "model" : "cell", axes.text},
                                    {"input", run->text},
                                    {"fault", run->faults},
                                    {"clean", run->clean},
                                    {"faulty", run->faulty},
                                    {"outcome", run->outcome}};
    for (size_t i = 0; i < UF_COUNT(lines); i++) {
        fprintf(file, "%-9s", lines[i][0]);
        uf_put_text(file, lines[i][1]);
        fputc('\n', file);
    }
    if (run->trace.count)
        uf_put_trace(file, run);
}

void uf_put_run(FILE *file, const json_t *json) {
    uf_report_workspace workspace = {0};
    const uf_shown_run run = uf_read_shown_run(&workspace, json, false);
    uf_put_shown_run(file, &run);
    uf_arena_free(&workspace.arena);
}
