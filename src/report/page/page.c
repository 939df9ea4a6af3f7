/* One HTML page that needs nothing else: no script, font or image. */
#include "report/page/page.h"

#include "report/charts/canvas.h"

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
    ".met,.missed,.unfinished,.unstruck,.arithmetic{list-style:none;margin-left:-1.5rem;padding:.4rem .8rem}"
    ".met{border-left:4px solid #0072b2;background:#eef6fb}"
    ".arithmetic{border-left:4px solid #e69f00;background:#fdf6e6}"
    ".missed,.unfinished,.unstruck{border-left:4px solid #b2331c;background:#fcf0ec}"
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

void uf_put_heading(const uf_report_page *page, const uf_report_row *row, const char *text) {
    uf_put_element(
        page->file, "h2",
        page->review->sources.count > 1
            ? uf_say("%s: %s", text,
                     uf_axes_text(&row->at,
                                  UF_AXIS_FILE | (uf_varying_axes(page->review->settings) & UF_AXIS_DTYPE))
                         .text)
                  .text
            : text);
}

static void put_findings(FILE *file, const uf_review *review) {
    fputs("<h2>Findings</h2>\n", file);
    for (size_t i = 0; i < review->findings.count; i++) {
        const uf_finding *finding = &review->findings.items[i];
        if (!i || strcmp(finding->about, finding[-1].about) != 0) {
            fputs(i ? "</ul>" : "", file);
            uf_put_element(file, "h3", finding->about);
            fputs("<ul>", file);
        }
        fprintf(file, "<li class=\"%s\">", finding->kind);
        uf_put_markup(file, finding->text);
        uf_put_element(file, "small", finding->detail);
        fputs("</li>", file);
    }
    fputs(review->findings.count ? "</ul>" : "", file);
}

static uf_phrase title_of(const uf_review *review) {
    const uf_coordinates *first = review->cells.count   ? &review->cells.items[0]->at
                                  : review->plans.count ? &review->plans.items[0].at
                                                        : NULL;
    if (review->options->title)
        return uf_say("%s", review->options->title);
    return !first || !uf_has_axis(first, UF_AXIS_MODEL) || uf_varying_axes(review->settings) & UF_AXIS_MODEL
               ? uf_say("Bit flips: a report")
               : uf_say("Bit flips in %s", uf_value_text(first, UF_AXIS_MODEL).text);
}

static void put_head(FILE *file, const uf_review *review) {
    fprintf(file,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" "
            "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>%s</style>\n",
            STYLE);
    uf_put_element(file, "title", title_of(review).text);
    fputs("</head><body>\n", file);
    uf_put_element(file, "h1", title_of(review).text);
    fputs("<p class=\"note\">Made by unflip " UNFLIP_VERSION " from fault injection: evidence, and no "
          "certification. A result is <i>silently harmed</i> if a fault changed it beyond the tolerance and "
          "the caller was not told. The field calls that critical silent data corruption (SDC).</p>\n",
          file);
}

bool uf_put_page(FILE *file, uf_review *review, unflip_error *err) {
    uf_report_page page = {.file = file, .review = review};
    put_head(file, review);
    if (review->sources.count || review->plans.count)
        put_findings(file, review);
    for (size_t i = 0; i < review->stress_tests.count; i++)
        uf_put_stress_html(file, &review->stress_tests.items[i]);
    if (!uf_put_page_figures(&page, err))
        return false;
    uf_put_mission(&page);
    for (size_t i = 0; i < review->sources.count; i++)
        uf_put_worst_faults(&page, &review->sources.items[i]);
    uf_put_traces(&page);
    if (review->sources.count || review->plans.count)
        uf_put_method(&page);
    fputs("</body></html>\n", file);
    return true;
}
