/* The page's records: the worst faults, and what each campaign was. */
#include "report/charts/figure.h"
#include "report/page/page.h"

static void put_term(FILE *file, const char *name, const char *text) {
    if (text && *text) {
        uf_put_element(file, "dt", name);
        uf_put_element(file, "dd", text);
    }
}

static void put_code(FILE *file, const char *name, const char *text) {
    if (!text)
        return;
    uf_put_element(file, "dt", name);
    fputs("<dd><pre>", file);
    uf_put_markup_words(file, text);
    fputs("</pre></dd>\n", file);
}

static void put_trace(const uf_report_page *page, const uf_shown_run *run) {
    const uf_figure figure = {
        .kind = UF_TRACE_CHART, .names = page->review->names, .plot_size = {.width = 780, .height = 110}};
    uf_svg_canvas svg = uf_svg_canvas_on(page->file);
    fputs("<figure>", page->file);
    uf_put_element(page->file, "figcaption", uf_trace_sentence(run).text);
    uf_draw_panel(&svg.canvas, &figure, &(uf_figure_panel){.at = &run->at, .run = run}, 0, 0);
    fputs("</figure>\n", page->file);
}

static void put_fault(const uf_report_page *page, const uf_shown_run *run) {
    FILE *file = page->file;
    fputs("<div class=\"fault\">", file);
    uf_put_element(file, "b", uf_run_heading(run).text);
    fputs("<dl>", file);
    put_term(file, uf_say("input %.0f", run->input).text, run->text);
    put_term(file, "fault", run->faults);
    put_term(file, "clean output", run->clean);
    put_term(file, "faulty output", run->faulty);
    put_term(file, "outcome", run->cell ? NULL : run->outcome);
    put_code(file, "replay", run->replay);
    fputs("</dl>\n", file);
    if (run->trace.count)
        put_trace(page, run);
    fputs("</div>\n", file);
}

void uf_put_traces(const uf_report_page *page) {
    fputs(page->review->traces.count ? "<h2>Traces</h2>\n" : "", page->file);
    for (size_t i = 0; i < page->review->traces.count; i++)
        put_fault(page, &page->review->traces.items[i].run);
}

void uf_put_worst_faults(const uf_report_page *page, const uf_report_source *source) {
    for (size_t i = 0, shown = 0; i < source->worst.count; i++) {
        const uf_shown_run *run = &source->worst.items[i];
        if (!run->number)
            continue;
        if (!shown++) {
            uf_put_heading(page, run->cell, "The worst faults");
            fputs("<p class=\"note\">The silent runs that went furthest from the clean ones, one a cell, and "
                  "then the worst under each other protection. A plausible wrong answer comes before a NaN. "
                  "A figure shows how far the fault moved each site's values. Each command makes its run "
                  "again, with such a trace; give it in the folder where the campaign ran.</p>\n",
                  page->file);
        }
        put_fault(page, run);
    }
}

static void put_hash(FILE *file, const char *name, const char *hash) {
    uf_put_element(file, "code", uf_say("%s\u00a0%s;", name, hash).text);
}

static void put_provenance(FILE *file, const uf_report_source *source) {
    put_term(file, "arithmetic",
             uf_has_old_arithmetic(source)
                 ? "the earlier one: LayerNorm gave NaN when its variance overflowed"
                 : "LayerNorm gives its bias when its variance overflows");
    fputs("<dt>hashes</dt><dd>", file);
    put_hash(file, "model", source->hashes.model);
    put_hash(file, "data", source->hashes.data);
    put_hash(file, "tokens", source->hashes.tokens);
    put_hash(file, "decoding", source->hashes.decoding);
    put_hash(file, "faults", source->hashes.faults);
    for (size_t i = 1; i < source->protections.count; i++) /* the first is no protection */
        put_hash(file, source->protections.items[i].name, source->protections.items[i].hash);
    fputs("</dd>\n", file);
    for (size_t i = 0; i < source->builds.count; i++) {
        const uf_report_build *build = &source->builds.items[i];
        put_term(file, "run by",
                 uf_say("unflip %s, sources %s, on %s", build->version, build->sources, build->isa).text);
    }
    put_code(file, "command", source->command);
}

static void put_design(FILE *file, const uf_report_source *source) {
    double runs = 0;
    bool sampled = false, left_inputs_out = false;
    for (UF_EACH_ROW(cell, source->cells)) {
        runs += cell->runs, sampled |= cell->sampled;
        left_inputs_out |= cell->runs < cell->trials * (double)source->inputs;
    }
    put_term(file, "model", source->model);
    put_term(file, "number type", source->dtype);
    put_term(file, "data", source->data);
    put_term(file, "prefix", source->prefix);
    put_term(file, "task",
             uf_say("%s, scored by %s on %s (%s, %s truncated)", source->task, uf_metric_name(source->metric),
                    uf_counted((double)source->rows, "row").text,
                    uf_counted((double)source->inputs, "input").text, uf_count_text(source->truncated).text)
                 .text);
    put_term(file, "faults", source->fault_model);
    put_term(file, "runs",
             uf_say("%s in %s, %s", uf_count_text(runs).text,
                    uf_counted((double)source->cells.count, "cell").text,
                    sampled && source->margin > 0 ? uf_say("sampled to a margin of %g", source->margin).text
                    : sampled || left_inputs_out  ? "sampled"
                                                  : "on every input")
                 .text);
    put_term(file, "harm", uf_harm_sentence(source).text);
    for (size_t i = 0; i < source->untested.count; i++) {
        fputs(i ? "<dt></dt>" : "<dt><b>not tested</b></dt>", file);
        uf_put_element(file, "dd", source->untested.items[i]);
    }
}

static void put_campaign(FILE *file, const uf_report_source *source) {
    uf_put_element(file, "h3", source->file);
    fputs("<dl>", file);
    put_term(file, "state", uf_unfinished_sentence(source).text);
    if (source->cells.count)
        put_design(file, source);
    put_provenance(file, source);
    fputs("</dl>\n", file);
}

static void put_plan(FILE *file, const uf_report_plan *plan) {
    uf_put_element(file, "h3", plan->file);
    fputs("<dl>", file);
    put_term(file, "model", plan->model);
    put_term(file, "its hash", plan->fingerprint);
    put_term(file, "faults", plan->fault_model);
    put_term(file, "guards", uf_counted((double)plan->guarded_sites, "site").text);
    put_code(file, "command", plan->command);
    fputs("</dl>\n", file);
}

static void put_definitions(FILE *file) {
    static const char *const terms[][2] = {
        {"run", "One input with its faults, judged against the same input without faults or protection."},
        {"site, role", "A site is one tensor of the model, such as the values of attention in layer 3. Its "
                       "role is its kind, such as attn.v, in any layer."},
        {"cell, trial", "A cell is the runs that share a place to strike, a fault model and a protection. A "
                        "trial is one pass over the inputs, with faults drawn anew."},
        {"masked", "The output is the same, bit for bit, and there was no alarm."},
        {"tolerable", "The output changed, but not harmfully, and there was no alarm. The field calls this "
                      "tolerable or non-critical silent data corruption (SDC)."},
        {"corrected", "There was an alarm, and the output is not harmful."},
        {"detected", "The caller was told that the result is bad: a detected unrecoverable error (DUE)."},
        {"silent", "The output is harmful, and the caller was not told: critical SDC. A finite one looks "
                   "like an answer; "
                   "one that holds a NaN or an infinity is easy to catch, and is shown apart."},
        {"AVF", "The architectural vulnerability factor: the share of single faults that end as SDC of "
                "either kind, or as DUE. The critical AVF leaves tolerable SDC out. Here it is of the bits "
                "that were struck, while they hold a value, "
                "and not of a processor's hardware."},
        {"met no fault", "No fault landed in the run, or all lay in embedding rows that the data never "
                         "reads. Such a run says nothing about faults, and is left out of the percentages."},
        {"coverage", "Of the faults that were harmful without protection, the share that ended corrected or "
                     "detected when the same faults met the protection. A trial of weight faults is harmful "
                     "if it harms any input, and covered only if all those inputs are."},
        {"weighting",
         "A cell counts by its number of values, as a fault at random would meet them; cells at a rate count "
         "alike. A sampled run counts for the runs of its size that were left out."},
        {"bounds", "Clopper and Pearson's exact bound where faults are independent and count alike. "
                   "Otherwise Hoeffding's, which is wider and holds at any size: the runs of a weight trial "
                   "are then one draw, as are the bits of one place. A sample gets no bound. All are about "
                   "these inputs and this fault model."},
        {"intervals", "A score's 95% interval is over the randomness of the faults, on this data. A sample's "
                      "is about the score of the whole campaign. The interval of a silent percentage is made "
                      "of the two bounds at 97.5%."},
        {"cost", "Time is measured on a few inputs, on the machine that ran the campaign, and is rough."}};
    fputs("<h3>Terms</h3>\n<dl>", file);
    for (size_t i = 0; i < UF_COUNT(terms); i++)
        put_term(file, terms[i][0], terms[i][1]);
    fputs("</dl>\n", file);
}

void uf_put_method(const uf_report_page *page) {
    const uf_review *review = page->review;
    fputs("<h2>Method, and what was not tested</h2>\n", page->file);
    for (size_t i = 0; i < review->sources.count; i++)
        put_campaign(page->file, &review->sources.items[i]);
    for (size_t i = 0; i < review->plans.count; i++)
        put_plan(page->file, &review->plans.items[i]);
    if (review->cells.count)
        put_definitions(page->file);
}
