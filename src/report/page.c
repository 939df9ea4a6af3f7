/* One HTML page that needs nothing else: no script, font or image. */
#include "report/page.h"
#include "report/figure.h"

static const char STYLE[] =
    "*{box-sizing:border-box;print-color-adjust:exact;-webkit-print-color-adjust:exact}"
    "body{max-width:60rem;margin:0 auto;padding:2rem 1.5rem 3rem;background:#fff;color:" UF_INK
    ";font:15px/1.5 system-ui,Helvetica,Arial,sans-serif;overflow-wrap:anywhere}"
    "h1{font-size:1.8rem;line-height:1.2;margin:0 0 .4rem}"
    "h2{font-size:1.3rem;margin:2.4rem 0 .6rem;padding-top:.8rem;border-top:2px solid " UF_INK "}"
    "h3{font-size:1rem;margin:1.5rem 0 .4rem}h2,h3,.note{break-after:avoid}"
    "p{margin:.5rem 0}a{color:#00609a}nav a{margin-right:1.1rem;white-space:nowrap;display:inline-block}"
    ".note,figcaption,dt,footer{color:" UF_GREY
    "}.note,figcaption,footer{font-size:.9rem}footer{margin-top:2.5rem}"
    "ul,ol{padding-left:1.3rem;margin:.4rem 0}li{margin:.35rem 0}"
    ".scope,.untested{color:" UF_GREY "}"
    ".met,.missed,.unfinished{list-style:none;margin-left:-1.3rem;padding:.4rem .8rem;border-left:4px solid "
    "#0072b2;background:#eef6fb}"
    ".missed,.unfinished{border-color:#b2331c;background:#fcf0ec}"
    "figure{margin:1.2rem 0}figcaption{margin-bottom:.4rem;break-after:avoid}figcaption b{color:" UF_INK "}"
    "figure svg{max-width:100%;height:auto;vertical-align:top;margin:0 .5rem .5rem 0;break-inside:avoid}"
    "svg g:has(>title):hover{opacity:.7}"
    ".wide{overflow-x:auto}table{border-collapse:collapse;margin:.6rem "
    "0;font-size:.86rem;font-variant-numeric:tabular-nums;width:100%}"
    "th,td{padding:.3rem .5rem;text-align:right;border-bottom:1px solid " UF_RULE ";overflow-wrap:normal}"
    "th{vertical-align:bottom;border-color:" UF_GREY
    ";line-height:1.25}th:first-child,td:first-child{text-align:left;padding-left:0}"
    "tr,li,.fault{break-inside:avoid}"
    "dl{display:grid;grid-template-columns:9rem 1fr;gap:.15rem 1rem;margin:.5rem "
    "0;font-size:.92rem}dd{margin:0;min-width:0}"
    "pre,code{font:.8rem/1.45 ui-monospace,Menlo,Consolas,monospace}"
    "pre{white-space:pre-wrap;background:#f4f6f8;padding:.45rem .6rem;margin:.15rem 0;border-radius:4px}dd "
    "pre{user-select:all}"
    ".fault{border-top:1px solid " UF_RULE ";padding:.5rem 0}"
    "@page{margin:16mm}@media "
    "print{html{font-size:12px}body{font-size:12px;padding:0;max-width:none}nav{display:none}"
    ".wide{overflow:visible}figure svg{zoom:.72}}";

void uf_put_element(FILE *file, const char *tag, const char *text) {
    fprintf(file, "<%s>", tag);
    uf_put_markup(file, text);
    fprintf(file, "</%.*s>\n", (int)strcspn(tag, " "), tag);
}

static void put_findings(FILE *file, const uf_review *review) {
    const char *about = NULL;
    for (UF_EACH(finding, review->findings)) {
        if (!about || !uf_field_is(finding.json, "about", about)) {
            fputs(about ? "</ul>" : "", file);
            uf_put_element(file, "h3", about = uf_json_text(finding.json, "about", ""));
            fputs("<ul>", file);
        }
        uf_put_element(file, uf_say("li class=\"%s\"", uf_json_text(finding.json, "kind", "")).text,
                       uf_json_text(finding.json, "text", ""));
    }
    fputs(about ? "</ul>" : "", file);
}

/* The page's figures are those that the cells allow. */
typedef struct {
    FILE *file;
    const uf_review *review;
    size_t figures;
} page;

static bool shows_harm(const uf_figure *f, const json_t *panel) {
    bool any = f->kind != UF_HEAT;
    for (UF_EACH(row, any ? NULL : panel))
        any |= uf_plotted_value(f, row.json) >= (f->value == UF_DROP ? 0.05 : 1e-12);
    return any;
}

static void put_panels(page *p, const uf_figure *f, const char *name, const char *caption) {
    size_t harmed = 0;
    for (UF_EACH(panel, f->panels))
        harmed += shows_harm(f, panel.json);
    if (!harmed || json_array_size(f->levels[1]) * (f->kind != UF_HEAT) > UF_MOST_SERIES)
        return;
    fprintf(p->file, "<figure><figcaption><b>Figure %zu. %s.</b> %s", ++p->figures, name, caption);
    if (harmed < json_array_size(f->panels))
        fprintf(p->file, " Left out: %s with none%s.",
                uf_counted((double)(json_array_size(f->panels) - harmed), "panel").text,
                f->value == UF_DROP ? " over 0.05 points" : " seen");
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
    const unsigned varying = uf_varying_axes(rows);
    if (f.kind < UF_OUTCOME_BARS && f.axes[1] != UF_AXIS_PROTECT) /* say what a lone panel is of */
        f.titled |= varying & UF_AXIS_PROTECT;
    if (ok)
        put_panels(p, &f, name, caption);
    uf_figure_free(&f);
    return ok;
}

static bool put_places(page *p, const json_t *cells, unflip_error *err) {
    static const unsigned pairs[][2] = {
        {UF_AXIS_ROLE, UF_AXIS_LAYER}, {UF_AXIS_LAYER, UF_AXIS_HEAD}, {UF_AXIS_ROLE, UF_AXIS_BIT}};
    static const char POOLED[] = "Over any other axis of place, a cell counts by its number of values.";
    const unsigned varying = uf_varying_axes(cells) & ~p->review->over;
    const bool scored = !uf_field_is(uf_first(cells), "task", "fidelity");
    unsigned drawn = UF_AXIS_BIT;
    bool ok = true;
    for (size_t i = 0; ok && i < UF_COUNT(pairs); i++) {
        const unsigned both = pairs[i][0] | pairs[i][1];
        const uf_phrase by = uf_say("by %s and %s", uf_axis_name(pairs[i][0]), uf_axis_name(pairs[i][1]));
        if ((varying & both) != both)
            continue;
        drawn |= both;
        ok = put_figure(p, (uf_figure){UF_HEAT, {pairs[i][0], pairs[i][1]}, UF_SILENT_PERCENT}, cells,
                        uf_say("Silent harm %s", by.text).text,
                        json_object_get(uf_first(cells), "rate") ? "" : POOLED, err) &&
             (!scored || put_figure(p, (uf_figure){UF_HEAT, {pairs[i][0], pairs[i][1]}, UF_DROP}, cells,
                                    uf_say("Score lost %s", by.text).text,
                                    "The mean over any other axis of place.", err));
    }
    for (unsigned axis = UF_AXIS_STACK; ok && axis <= UF_AXIS_HEAD; axis *= 2)
        if (varying & axis & ~drawn && (axis != UF_AXIS_STACK || !(varying & UF_PLACE_AXES & ~axis)))
            ok = put_figure(p, (uf_figure){UF_BARS, {axis, UF_AXIS_PROTECT}, UF_DROP}, cells,
                            uf_say("Score lost by %s", uf_axis_name(axis)).text, "", err);
    return ok;
}

static bool put_curves(page *p, const json_t *cells, unflip_error *err) {
    static const unsigned axes[] = {UF_AXIS_BIT, UF_AXIS_RATE};
    const unsigned varying = uf_varying_axes(cells) & ~p->review->over;
    bool ok = true;
    for (size_t i = 0; ok && i < UF_COUNT(axes); i++)
        ok = !(varying & axes[i]) ||
             put_figure(
                 p, (uf_figure){UF_CURVE, {axes[i], UF_AXIS_PROTECT}, UF_SCORE}, cells,
                 uf_say("Score against %s", uf_axis_name(axes[i])).text,
                 varying & UF_PLACE_AXES & ~axes[i]
                     ? "Each point is the mean over the places struck, and so are the ends of its interval."
                     : "",
                 err);
    return ok && (!(varying & UF_AXIS_BIT) || !(varying & UF_AXIS_ROLE) ||
                  !(varying & (UF_AXIS_LAYER | UF_AXIS_HEAD)) ||
                  put_figure(p,
                             (uf_figure){UF_CURVE,
                                         {UF_AXIS_BIT, UF_AXIS_ROLE},
                                         uf_field_is(uf_first(cells), "task", "perplexity") ? UF_GREATEST
                                                                                            : UF_LEAST},
                             cells, "The worst cell of each role, against bit", "", err));
}

static bool put_campaign(page *p, const json_t *cells, const json_t *settings, unflip_error *err) {
    const uf_report_source *source = uf_source_of(p->review, uf_first(cells));
    if (!uf_is_struck(source))
        return true;
    const bool many = p->review->sources.count > 1;
    const uf_phrase file =
        many ? uf_say(": %s", uf_value_text(source->about, UF_AXIS_FILE).text) : uf_say("%s", "");
    if (uf_varying_axes(cells) & (UF_PLACE_AXES | UF_AXIS_RATE))
        uf_put_element(p->file, "h2", uf_say("What hurts%s", file.text).text);
    if (!put_places(p, cells, err) || !put_curves(p, cells, err))
        return false;
    uf_put_element(p->file, "h2", uf_say("Outcomes and coverage%s", file.text).text);
    if (!put_figure(p, (uf_figure){UF_OUTCOME_BARS}, settings, "Outcomes, beside the cost of each protection",
                    "The last section defines them.", err))
        return false;
    uf_put_coverage_table(p->file, settings);
    uf_put_worst_faults(p->file, source, cells, file.text);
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
    fputs("<p class=\"note\">A fault-injection report. A result is <i>silently harmed</i> if a fault changed "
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
    uf_put_method(file, review);
    fputs("<footer>Made by unflip " UNFLIP_VERSION
          ". This is evidence, and no certification.</footer>\n</body></html>\n",
          file);
    return true;
}
