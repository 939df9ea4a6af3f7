/* One HTML page that needs nothing else: no script, font or image. */
#include "report/page.h"
#include "report/figure.h"

enum { HALF_WIDTH = 450 };

static const char STYLE[] =
    "*{box-sizing:border-box;print-color-adjust:exact;-webkit-print-color-adjust:exact}"
    "html{font:15px/1.5 system-ui,Helvetica,Arial,sans-serif;background:#fff;color:" UF_INK "}"
    "body{max-width:960px;margin:0 auto;padding:32px 24px 48px;overflow-wrap:anywhere}"
    "h1{font-size:1.9rem;line-height:1.2;margin:0 0 .4rem}"
    "h2{font-size:1.35rem;margin:2.4rem 0 .6rem;padding-top:.8rem;border-top:2px solid}"
    "h3{font-size:1.05rem;margin:1.5rem 0 .4rem}"
    "p{margin:.5rem 0}"
    ".note,figcaption,dt,li small{color:" UF_GREY "}"
    ".note,figcaption,li small{font-size:.9em}"
    "ul,ol{padding-left:1.5rem;margin:.4rem 0}"
    "li{margin:.45rem 0}"
    "li small{display:block}"
    ".met,.missed,.unfinished{list-style:none;margin-left:-1.5rem;padding:.4rem .8rem}"
    ".met{border-left:4px solid #0072b2;background:#eef6fb}"
    ".missed,.unfinished{border-left:4px solid #b2331c;background:#fcf0ec}"
    "figure{margin:.9rem 0}"
    "figcaption{margin-bottom:.4rem}"
    "figcaption b{color:" UF_INK "}"
    "figure svg{max-width:100%;height:auto;vertical-align:top;margin-bottom:.5rem}"
    ".half{display:inline-block;vertical-align:top;width:450px;max-width:100%}"
    ".half figcaption{min-height:3em;padding-right:1em}"
    "svg g:has(>title):hover{opacity:.7}"
    ".wide{overflow-x:auto}"
    "table{border-collapse:collapse;margin:.6rem 0;font-size:.9rem;width:100%}"
    "th,td{padding:.3rem .5rem;text-align:right;border-bottom:1px solid " UF_RULE ";overflow-wrap:normal}"
    "th{vertical-align:bottom;border-color:" UF_GREY ";line-height:1.25}"
    "td:first-child{text-align:left;padding-left:0;white-space:nowrap}"
    "dl{display:grid;grid-template-columns:8rem 1fr;gap:.15rem 1rem;margin:.5rem 0;font-size:.93rem}"
    "dd{margin:0;min-width:0}"
    "pre,code{font:.83rem/1.45 ui-monospace,Menlo,Consolas,monospace}"
    "pre{white-space:pre-wrap;background:#f4f6f8;padding:.45rem .6rem;margin:.15rem 0;border-radius:4px}"
    "pre span{display:inline-block}"
    "dd pre{user-select:all}"
    ".fault{border-top:1px solid " UF_RULE ";padding:.5rem 0}"
    "h2,h3,h2+.note,figcaption{break-after:avoid}"
    "tr,li,svg,.fault,.half{break-inside:avoid}"
    "@page{margin:16mm}"
    "@media print{html{font-size:11.5px}body{padding:0;max-width:none}.wide{overflow:visible}"
    "figure{zoom:.73}figcaption{font-size:14px}}";

void uf_put_element(FILE *file, const char *tag, const char *text) {
    fprintf(file, "<%s>", tag);
    uf_put_markup(file, text);
    fprintf(file, "</%.*s>\n", (int)strcspn(tag, " "), tag);
}

void uf_put_heading(FILE *file, const uf_review *review, const uf_report_source *source, const char *text) {
    uf_put_element(file, "h2",
                   review->sources.count > 1
                       ? uf_say("%s: %s", text, uf_value_text(source->about, UF_AXIS_FILE).text).text
                       : text);
}

static void put_findings(FILE *file, const uf_review *review) {
    const char *about = NULL;
    for (UF_EACH(finding, review->findings)) {
        if (!about || !uf_field_is(finding.json, "about", about)) {
            fputs(about ? "</ul>" : "", file);
            uf_put_element(file, "h3", about = uf_json_text(finding.json, "about", ""));
            fputs("<ul>", file);
        }
        fprintf(file, "<li class=\"%s\">", uf_json_text(finding.json, "kind", ""));
        uf_put_markup(file, uf_json_text(finding.json, "text", ""));
        uf_put_element(file, "small", uf_json_text(finding.json, "detail", ""));
        fputs("</li>", file);
    }
    fputs(about ? "</ul>" : "", file);
}

/* The page's figures are those that the cells allow. */
typedef struct {
    FILE *file;
    const uf_review *review;
    size_t figures;
} page;

/* Charts that set protections side by side are kept even where nothing happened. */
static bool shows_harm(const uf_figure *f, const json_t *panel) {
    bool any = f->kind >= UF_OUTCOME_BARS || f->axes[1] == UF_AXIS_PROTECT;
    for (UF_EACH(row, any ? NULL : panel))
        any |= f->value == UF_SILENT_PERCENT
                   ? uf_field(row.json, "silent") > 0
                   : uf_drop_to(row.json, uf_field(row.json, f->value == UF_LEAST      ? "least"
                                                             : f->value == UF_GREATEST ? "greatest"
                                                                                       : "score")) >= 0.05;
    return any;
}

static void put_panels(page *p, const uf_figure *f, const char *name, const char *caption) {
    size_t harmed = 0;
    double width = 0;
    for (UF_EACH(panel, f->panels))
        if (shows_harm(f, panel.json) && !harmed++)
            width = uf_panel_size(f, panel.json).width;
    if (!harmed)
        return;
    /* Small figures go two to a line. */
    fprintf(p->file, "<figure%s><figcaption><b>Figure %zu. %s.</b> %s",
            harmed == 1 && width <= HALF_WIDTH && f->kind != UF_PLACEMENT ? " class=\"half\"" : "",
            ++p->figures, name, caption);
    if (!uf_series_fit(f)) {
        fputs(" It has too many series to draw; narrow the report with --where.</figcaption></figure>\n",
              p->file);
        return;
    }
    if (harmed < json_array_size(f->panels))
        fprintf(p->file, " Left out: %s with %s.",
                uf_counted((double)(json_array_size(f->panels) - harmed), "panel").text,
                f->value == UF_SILENT_PERCENT ? "none seen" : "no loss of 0.05 points");
    if (harmed > UF_MOST_PANELS)
        fprintf(p->file, " Only the first %d of %zu panels are shown.", UF_MOST_PANELS, harmed);
    fputs("</figcaption>\n", p->file);
    for (size_t i = 0, shown = 0; i < json_array_size(f->panels) && shown < UF_MOST_PANELS; i++)
        if (shows_harm(f, json_array_get(f->panels, i)))
            uf_put_panel(p->file, f, i, 0, 0), shown++;
    fputs("</figure>\n", p->file);
}

static bool put_figure(page *p, uf_figure f, const json_t *rows, const char *name, const char *caption,
                       unflip_error *err) {
    const bool ok = uf_figure_prepare(&f, rows, p->review->over, err);
    if (f.kind < UF_OUTCOME_BARS) /* even a lone panel says what it is of */
        f.titled |=
            (UF_AXIS_TARGET | UF_AXIS_RATE | UF_AXIS_PROTECT) & ~(f.axes[0] | f.axes[1] | p->review->over);
    if (ok)
        put_panels(p, &f, name, caption);
    uf_figure_free(&f);
    return ok;
}

static bool put_places(page *p, const json_t *cells, unflip_error *err) {
    static const unsigned pairs[][2] = {
        {UF_AXIS_ROLE, UF_AXIS_LAYER}, {UF_AXIS_LAYER, UF_AXIS_HEAD}, {UF_AXIS_ROLE, UF_AXIS_BIT}};
    const unsigned varying = uf_varying_axes(cells) & ~p->review->over;
    const bool scored = !uf_field_is(uf_first(cells), "task", "fidelity");
    unsigned drawn = UF_AXIS_BIT;
    bool ok = true;
    for (size_t i = 0; ok && i < UF_COUNT(pairs); i++) {
        const unsigned both = pairs[i][0] | pairs[i][1];
        const uf_phrase by = uf_say("by %s and %s", uf_axis_name(pairs[i][0]), uf_axis_name(pairs[i][1]));
        const bool pools = varying & UF_POOLED_AXES & ~both;
        if ((varying & both) != both)
            continue;
        drawn |= both;
        ok = put_figure(p, (uf_figure){UF_HEAT, {pairs[i][0], pairs[i][1]}, UF_SILENT_PERCENT}, cells,
                        uf_say("Silent harm %s", by.text).text,
                        pools && !json_object_get(uf_first(cells), "rate")
                            ? "Pooled cells count by their number of values."
                            : "",
                        err) &&
             (!scored || put_figure(p, (uf_figure){UF_HEAT, {pairs[i][0], pairs[i][1]}, UF_DROP}, cells,
                                    uf_say("Score lost %s", by.text).text,
                                    pools ? "The mean of the pooled cells." : "", err));
    }
    for (unsigned axis = UF_AXIS_STACK; ok && axis <= UF_AXIS_HEAD; axis *= 2)
        if (varying & axis & ~drawn && (axis != UF_AXIS_STACK || !(varying & UF_PLACE_AXES & ~axis)))
            ok =
                put_figure(p, (uf_figure){UF_BARS, {axis, UF_AXIS_PROTECT}, UF_DROP}, cells,
                           uf_say("Score lost by %s", uf_axis_name(axis)).text, "", err) &&
                (!scored || put_figure(p, (uf_figure){UF_BARS, {axis, UF_AXIS_PROTECT}, UF_SILENT_PERCENT},
                                       cells, uf_say("Silent harm by %s", uf_axis_name(axis)).text, "", err));
    return ok;
}

static bool put_curves(page *p, const json_t *cells, unsigned axis, unflip_error *err) {
    const unsigned varying = uf_varying_axes(cells) & ~p->review->over;
    const bool pools = varying & UF_POOLED_AXES & ~axis,
               worst = varying & UF_POOLED_AXES & ~axis & ~UF_AXIS_ROLE;
    const uf_plotted value = !worst                                               ? UF_SCORE
                             : uf_field_is(uf_first(cells), "task", "perplexity") ? UF_GREATEST
                                                                                  : UF_LEAST;
    const char *name = uf_axis_name(axis);
    return !(varying & axis) ||
           (put_figure(p, (uf_figure){UF_CURVE, {axis, UF_AXIS_PROTECT}, UF_SCORE}, cells,
                       uf_say("Score against %s", name).text,
                       pools ? "Points and the ends of their intervals are means over the places struck."
                             : "",
                       err) &&
            (!(varying & UF_AXIS_ROLE) ||
             put_figure(p, (uf_figure){UF_CURVE, {axis, UF_AXIS_ROLE}, value}, cells,
                        uf_say("Each role's %s against %s", worst ? "worst cell" : "score", name).text, "",
                        err)));
}

static bool put_campaign(page *p, const json_t *cells, const json_t *settings, unflip_error *err) {
    const uf_report_source *source = uf_source_of(p->review, uf_first(cells));
    if (!uf_is_struck(source))
        return true;
    if (uf_varying_axes(cells) & (UF_PLACE_AXES | UF_AXIS_RATE))
        uf_put_heading(p->file, p->review, source, "What hurts");
    if (!put_places(p, cells, err) || !put_curves(p, cells, UF_AXIS_BIT, err) ||
        !put_curves(p, cells, UF_AXIS_RATE, err))
        return false;
    uf_put_heading(p->file, p->review, source, "Outcomes and coverage");
    if (!put_figure(p, (uf_figure){UF_OUTCOME_BARS}, settings, "Outcomes, beside the cost of each protection",
                    "The last section defines them.", err))
        return false;
    uf_put_coverage_table(p->file, settings);
    return true;
}

static bool put_campaigns(page *p, unflip_error *err) {
    json_t *cells = uf_group_rows(p->review->cells, UF_AXIS_FILE),
           *settings = uf_group_rows(p->review->coverage, UF_AXIS_FILE);
    bool ok = uf_json_checked(cells, err) && uf_json_checked(settings, err);
    for (UF_EACH(own, cells))
        ok = ok && put_campaign(p, own.json, json_array_get(settings, own.index), err);
    json_decref(cells);
    json_decref(settings);
    return ok;
}

static uf_phrase title_of(const uf_review *review) {
    const json_t *first = review->sources.count ? review->sources.items->about : uf_first(review->plans);
    if (review->options->title)
        return uf_say("%s", review->options->title);
    return uf_varying_axes(review->coverage) & UF_AXIS_MODEL || !json_object_get(first, "model")
               ? uf_say("Bit flips: a report")
               : uf_say("Bit flips in %s", uf_value_text(first, UF_AXIS_MODEL).text);
}

bool uf_put_page(FILE *file, const uf_review *review, unflip_error *err) {
    page p = {file, review};
    fprintf(file,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
            "'unsafe-inline'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>%s</style>\n",
            STYLE);
    uf_put_element(file, "title", title_of(review).text);
    fputs("</head><body>\n", file);
    uf_put_element(file, "h1", title_of(review).text);
    fputs("<p class=\"note\">Made by unflip " UNFLIP_VERSION
          " from fault injection: evidence, and no certification. A result is <i>silently harmed</i> if a "
          "fault changed "
          "it beyond the "
          "tolerance and the caller was not told.</p>\n<h2>Findings</h2>\n",
          file);
    put_findings(file, review);
    if (!put_campaigns(&p, err))
        return false;
    fputs(json_array_size(review->plans) ? "<h2>Placement</h2>\n" : "", file);
    if (!put_figure(&p, (uf_figure){UF_PLACEMENT}, review->plans, "The greedy search",
                    "Each round keeps the role that recovers most. These scores chose the plan, and so "
                    "flatter it; the "
                    "findings give its score under fresh faults.",
                    err) ||
        !uf_put_mission(file, review, err))
        return false;
    for (size_t i = 0; i < review->sources.count; i++)
        uf_put_worst_faults(file, review, &review->sources.items[i]);
    uf_put_method(file, review);
    fputs("</body></html>\n", file);
    return true;
}
