/* A trace as rows, as a sentence, and as a table for a terminal. */
#include "report/traces.h"

#include "report/fields.h"
#include "report/source.h"
#include "report/terminal.h"

enum { BAR_WIDTH = 24, LEAST_POWER = -8 }; /* the bar has a mark for each power of ten from there on */

void uf_read_trace(uf_report_workspace *workspace, const json_t *json, uf_shown_run *run) {
    const json_t *sites = json_object_get(json, "trace");
    run->parted_at = uf_field(json, "parted_at");
    UF_TAKE_LIST(workspace, &run->trace, json_array_size(sites));
    for (size_t i = 0; i < run->trace.count; i++) {
        const json_t *site = json_array_get(sites, i);
        run->trace.items[i] =
            (uf_trace_row){.at = uf_read_coordinates(site, UF_AXIS_STACK | UF_AXIS_ROLE | UF_AXIS_LAYER),
                           .order = (double)i,
                           .site = uf_json_text(site, "site", ""),
                           .struck = uf_field(site, "struck"),
                           .values = uf_field(site, "values"),
                           .changed = uf_field(site, "changed"),
                           .changed_percent = 100 * uf_field(site, "changed") / uf_field(site, "values"),
                           .rows = uf_field(site, "rows"),
                           .changed_rows = uf_field(site, "changed_rows"),
                           .non_finite = uf_field(site, "non_finite"),
                           .max_change = uf_field(site, "max_change"),
                           .relative_change = uf_field(site, "relative_change")};
    }
}

/* Each is NULL if there is no such site. */
typedef struct {
    const uf_trace_row *struck, *first, *last, *non_finite;
    double changed_sites;
} landmarks;

static landmarks landmarks_of(const uf_shown_run *run) {
    landmarks found = {0};
    for (size_t i = 0; i < run->trace.count; i++) {
        const uf_trace_row *site = &run->trace.items[i];
        found.struck = !found.struck && site->struck > 0 ? site : found.struck;
        found.non_finite = !found.non_finite && site->non_finite > 0 ? site : found.non_finite;
        if (site->changed > 0)
            found.first = found.first ? found.first : site, found.last = site, found.changed_sites++;
    }
    return found;
}

static uf_phrase ending_text(const uf_shown_run *run, const uf_trace_row *last) {
    if (last < run->trace.items + run->trace.count - 1)
        return uf_say("No site after %s changed.", last->site);
    const uf_phrase values =
        uf_say("At the last, %s, %s of %s changed", last->site, uf_count_text(last->changed).text,
               uf_counted(last->values, "value").text);
    return isnan(last->relative_change) ? uf_say("%s.", values.text)
                                        : uf_say("%s, by %s%% of the site's size.", values.text,
                                                 uf_number_text(100 * last->relative_change).text);
}

uf_phrase uf_trace_sentence(const uf_shown_run *run) {
    const landmarks found = landmarks_of(run);
    if (!found.last)
        return uf_say(found.struck ? "No site's stored values changed."
                                   : "No fault reached a site, and nothing changed.");
    return uf_say(
        "The change began at %s and reached %s of %s.%s %s%s", found.first->site,
        uf_count_text(found.changed_sites).text, uf_counted((double)run->trace.count, "site").text,
        found.non_finite ? uf_say(" The first NaN or infinity is at %s.", found.non_finite->site).text : "",
        ending_text(run, found.last).text,
        isnan(run->parted_at)
            ? ""
            : uf_say(" The texts part at token %.0f, and only the tokens before it are compared.",
                     run->parted_at)
                  .text);
}

static uf_phrase size_text(double size) {
    return isnan(size) ? uf_say("-") : uf_say("%.3g", size);
}

static void put_site(FILE *file, const uf_trace_row *site, int name_width) {
    const double marks =
        !(site->changed > 0) ? 0 : fmax(1, fmin(BAR_WIDTH, log10(site->relative_change) - LEAST_POWER + 1));
    fprintf(file, "%c %-*s %11s %11s %13s %10s %11s %10s%s%.*s\n", site->struck > 0 ? '*' : ' ', name_width,
            uf_shown(site->site).text, uf_count_text(site->changed).text, uf_count_text(site->values).text,
            uf_say("%.0f/%.0f", site->changed_rows, site->rows).text, uf_count_text(site->non_finite).text,
            size_text(site->max_change).text, size_text(site->relative_change).text, marks > 0 ? " " : "",
            (int)marks, site->non_finite > 0 ? "!!!!!!!!!!!!!!!!!!!!!!!!" : "########################");
}

/* From the first site that was struck or changed, to the one after the last that changed. */
void uf_put_trace(FILE *file, const uf_shown_run *run) {
    const landmarks found = landmarks_of(run);
    const uf_trace_row *first =
        found.struck && (!found.first || found.struck < found.first) ? found.struck : found.first;
    uf_put_line(file, "\n", uf_trace_sentence(run).text);
    if (!first)
        return;
    const uf_trace_row *const all_end = run->trace.items + run->trace.count,
                              *const last = found.last ? found.last : first,
                              *const end = all_end - last > 2 ? last + 2 : all_end;
    int name_width = (int)strlen("site");
    for (const uf_trace_row *site = first; site < end; site++)
        name_width = UF_MAX(name_width, (int)strlen(uf_shown(site->site).text));
    fprintf(file, "\n  %-*s %11s %11s %13s %10s %11s %10s\n", name_width, "site", "changed", "of values",
            "changed rows", "not finite", "max change", "relative");
    if (first > run->trace.items)
        fprintf(file, "  (%s without a change)\n",
                uf_counted((double)(first - run->trace.items), "site").text);
    for (const uf_trace_row *site = first; site < end; site++)
        put_site(file, site, name_width);
    if (end < all_end)
        fprintf(file, "  (%s without a change)\n", uf_counted((double)(all_end - end), "more site").text);
    fputs("* was struck. The relative change is the norm of the difference over the norm of the clean "
          "values.\n",
          file);
}
