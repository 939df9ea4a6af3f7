/* The page's records: the worst faults, and what each campaign was. */
#include "report/page.h"
#include "report/words.h"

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

static void put_fault(FILE *file, const json_t *run, size_t number) {
    fputs("<div class=\"fault\">", file);
    uf_put_element(file, "b",
                   uf_say("%zu. %s", number,
                          uf_axes_text(json_object_get(run, "cell"), UF_ALL_AXES & ~UF_AXIS_FLIPS).text)
                       .text);
    fputs("<dl>", file);
    put_term(file, uf_say("input %.0f", uf_field(run, "input")).text,
             uf_json_text(run, "text", uf_json_text(run, "image", "-")));
    put_term(file, "fault", uf_faults_text(json_object_get(run, "faults")).text);
    for (int faulty = 0; faulty < 2; faulty++) {
        const char *key = faulty ? "faulty" : "clean";
        put_term(file, uf_say("%s output", key).text,
                 *uf_json_text(run, key, "") ? uf_json_text(run, key, "") : uf_output_text(run, key).text);
    }
    put_code(file, "replay", uf_json_text(run, "replay", NULL));
    fputs("</dl></div>\n", file);
}

void uf_put_worst_faults(FILE *file, const uf_review *review, const uf_report_source *source) {
    size_t shown = 0;
    for (UF_EACH(run, json_object_get(source->about, "worst"))) {
        bool reported = false;
        for (UF_EACH(cell, review->cells))
            reported |= uf_source_of(review, cell.json) == source &&
                        uf_field(cell.json, "cell") == uf_field(run.json, "id");
        if (reported && !shown) {
            uf_put_heading(file, review, source, "The worst faults");
            fputs("<p class=\"note\">The silent runs that went furthest from the clean ones, one a cell, and "
                  "then the worst under each other protection. A "
                  "plausible wrong "
                  "answer comes before a NaN. Give a command in the folder where the campaign ran.</p>\n",
                  file);
        }
        if (reported)
            put_fault(file, run.json, ++shown);
    }
}

static uf_phrase harm_text(const uf_report_source *source) {
    if (!isnan(uf_field(source->about, "tolerance")))
        return uf_say("an embedding whose cosine to the clean one is under %.10g",
                      uf_field(source->about, "tolerance"));
    return uf_say("%s", uf_setting(source, "mode") == UNFLIP_SCORE   ? "a perplexity that moves by over 1%"
                        : uf_setting(source, "mode") == UNFLIP_WRITE ? "any change in the text"
                                                                     : "another class");
}

static void put_hashes(FILE *file, const json_t *about) {
    static const char *const keys[] = {"model", "data", "tokens", "decoding", "faults"};
    const json_t *settings = json_object_get(about, "settings");
    fputs("<dt>hashes</dt><dd>", file);
    for (size_t i = 0; i < UF_COUNT(keys); i++)
        uf_put_element(file, "code",
                       uf_say("%s\u00a0%s;", keys[i], uf_json_text(settings, keys[i], "-")).text);
    for (UF_EACH(pair, json_object_get(settings, "protect")))
        if (pair.index && json_is_string(uf_first(pair.json)) && json_is_string(json_array_get(pair.json, 1)))
            uf_put_element(file, "code",
                           uf_say("%s\u00a0%s;", json_string_value(uf_first(pair.json)),
                                  json_string_value(json_array_get(pair.json, 1)))
                               .text);
    fputs("</dd>\n", file);
    for (UF_EACH(build, json_object_get(about, "builds")))
        put_term(file, "run by",
                 uf_say("unflip %s, sources %s, on %s", uf_json_text(build.json, "version", "-"),
                        uf_json_text(build.json, "source", "-"), uf_json_text(build.json, "isa", "-"))
                     .text);
}

static void put_design(FILE *file, const uf_report_source *source) {
    const json_t *about = source->about;
    put_term(file, "model", uf_json_text(about, "model", NULL));
    put_term(file, "number type", uf_json_text(json_object_get(about, "settings"), "dtype", NULL));
    put_term(file, "data", uf_json_text(about, "data", NULL));
    put_term(file, "prefix", uf_json_text(about, "prefix", NULL));
    put_term(file, "task",
             uf_say("%s, scored by %s on %s (%s, %s truncated)", uf_json_text(about, "task", ""),
                    uf_metric_text(about).text, uf_counted((double)source->rows, "row").text,
                    uf_counted((double)source->inputs, "input").text,
                    uf_count_text(uf_field(about, "truncated")).text)
                 .text);
    put_term(file, "faults", uf_json_text(about, "fault_model", NULL));
    put_term(file, "runs",
             uf_say("%s in %s, %s", uf_count_text(uf_sum_of(source->cells, "runs")).text,
                    uf_counted((double)json_array_size(source->cells), "cell").text,
                    uf_setting(source, "margin") > 0
                        ? uf_say("sampled to a margin of %g", uf_setting(source, "margin")).text
                        : "on every input")
                 .text);
    put_term(file, "harm", uf_say("%s, or an output that is not finite", harm_text(source).text).text);
    for (UF_EACH(item, json_object_get(about, "untested"))) {
        fputs(item.index ? "<dt></dt>" : "<dt><b>not tested</b></dt>", file);
        uf_put_element(file, "dd", json_is_string(item.json) ? json_string_value(item.json) : "");
    }
}

static void put_plan(FILE *file, const json_t *plan) {
    const json_t *search = json_object_get(plan, "search");
    uf_put_element(file, "h3", uf_json_text(plan, "file", ""));
    fputs("<dl>", file);
    put_term(file, "model", uf_json_text(plan, "model", NULL));
    put_term(file, "its hash", uf_json_text(plan, "fingerprint", NULL));
    put_term(file, "faults", uf_json_text(search, "fault_model", NULL));
    put_term(file, "guards", uf_counted(uf_field(plan, "guarded_sites"), "site").text);
    put_code(file, "command", uf_json_text(search, "command", NULL));
    fputs("</dl>\n", file);
}

static void put_definitions(FILE *file) {
    static const char *const terms[][2] = {
        {"run", "One input with its faults, judged against the same input without faults or protection."},
        {"masked", "The output is the same, bit for bit, and there was no alarm."},
        {"tolerable", "The output changed, but not harmfully, and there was no alarm."},
        {"corrected", "There was an alarm, and the output is not harmful."},
        {"detected", "The caller was told that the result is bad."},
        {"silent", "The output is harmful, and the caller was not told."},
        {"coverage",
         "Of the faults that were harmful without protection, the share that ended corrected or detected "
         "when "
         "the same faults met the protection. A trial of weight faults is harmful if it harms any input, and "
         "covered only if all those inputs are."},
        {"weighting",
         "A cell counts by its number of values, as a fault at random would meet them; cells at a rate count "
         "alike. A sampled run counts for the runs of its size that were left out."},
        {"bounds", "Clopper and Pearson's exact bound where faults are independent and count alike. "
                   "Otherwise Hoeffding's, "
                   "which is wider and holds at any size: the runs of a weight trial are then one draw, as "
                   "are the bits of "
                   "one place. A sample gets no bound. All are about these inputs and this fault model."},
        {"intervals",
         "A score's 95% interval is over the randomness of the faults, on this data. A sample's is about the "
         "score of the whole campaign."},
        {"cost", "Time is measured on a few inputs, on the machine that ran the campaign, and is rough."}};
    fputs("<h3>Terms</h3>\n<dl>", file);
    for (size_t i = 0; i < UF_COUNT(terms); i++)
        put_term(file, terms[i][0], terms[i][1]);
    fputs("</dl>\n", file);
}

void uf_put_method(FILE *file, const uf_review *review) {
    fputs("<h2>Method, and what was not tested</h2>\n", file);
    for (size_t i = 0; i < review->sources.count; i++) {
        const uf_report_source *s = &review->sources.items[i];
        uf_put_element(file, "h3", uf_json_text(s->about, "file", ""));
        fputs("<dl>", file);
        if (s->cells)
            put_design(file, s);
        else
            put_term(file, "state", "unfinished");
        put_hashes(file, s->about);
        put_code(file, "command", uf_json_text(s->about, "command", NULL));
        fputs("</dl>\n", file);
    }
    for (UF_EACH(plan, review->plans))
        put_plan(file, plan.json);
    if (json_array_size(review->cells))
        put_definitions(file);
}
