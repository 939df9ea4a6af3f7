/* A greedy placement: a bar for the score after each round, over a table of every candidate's. */
#include "report/charts/figure.h"

enum { NARROWEST_COLUMN = 74, TOP = 28, PLOT_HEIGHT = 170, LINE = 20 };

typedef struct {
    uf_canvas *canvas;
    const uf_figure *figure;
    const uf_report_plan *plan;
    double left, column_width;
} drawing;

static double middle_of(const drawing *d, size_t column) {
    return d->left + d->column_width * ((double)column + 0.5);
}

static void draw_bar(const drawing *d, const uf_scale *up, size_t column, const char *label, double score) {
    const double x = middle_of(d, column), top = uf_place_on(up, score), zero = uf_place_on(up, 0);
    const uf_phrase hover = uf_say("%s: %.6g", label, score);
    uf_draw_text(d->canvas, x, up->from + 12, UF_MIDDLE, label);
    if (!isfinite(top))
        return;
    uf_begin_hover(d->canvas, &hover, 1);
    uf_draw_rect(d->canvas, (uf_box){x - 22, fmin(top, zero), 44, fabs(zero - top)},
                 column ? UF_COLOUR[0] : "#8a8f98");
    const bool inside = zero - top > 20;
    uf_draw_text(d->canvas, x, inside ? top + 10 : fmin(top, zero) - 9,
                 UF_MIDDLE | UF_SMALL | (inside ? UF_WHITE : 0), uf_score_text(score).text);
    uf_end_hover(d->canvas);
}

static uf_ticks range_of(const uf_report_plan *plan) {
    double least = fmin(0, plan->unprotected), most = fmax(plan->clean, plan->unprotected);
    for (size_t r = 0; r < plan->rounds.count; r++) {
        least = fmin(least, plan->rounds.items[r].chosen.score);
        most = fmax(most, plan->rounds.items[r].chosen.score);
    }
    return uf_round_range(least, most, 6);
}

static void draw_bars(const drawing *d, uf_box plot) {
    const uf_report_plan *plan = d->plan;
    const uf_scale up = uf_draw_value_axis(d->canvas, plot, range_of(plan), true);
    draw_bar(d, &up, 0, uf_label(d->figure, "unprotected"), plan->unprotected);
    for (size_t r = 0; r < plan->rounds.count; r++) {
        const uf_role_candidate *chosen = &plan->rounds.items[r].chosen;
        draw_bar(d, &up, r + 1, uf_say("+ %s", uf_label(d->figure, chosen->role)).text, chosen->score);
    }
    if (isfinite(plan->clean))
        uf_draw_clean_line(d->canvas, plot, uf_place_on(&up, plan->clean), plan->clean);
    uf_draw_clean_line(d->canvas, (uf_box){.x = d->left, .width = 22}, 11, plan->clean);
    uf_draw_text(d->canvas, d->left + 26, 11, UF_START,
                 uf_say("%s: %s", uf_label(d->figure, "no faults"), uf_score_text(plan->clean).text).text);
}

static void draw_role(const drawing *d, const char *role, double y) {
    uf_draw_text(d->canvas, d->left + d->column_width - 8, y, UF_END | UF_FAINT, uf_label(d->figure, role));
    for (size_t r = 0; r < d->plan->rounds.count; r++) {
        const uf_search_round *round = &d->plan->rounds.items[r];
        const uf_role_candidate *candidate = uf_candidate_in(round, role);
        const bool kept = !strcmp(role, round->chosen.role);
        const double x = middle_of(d, r + 1);
        if (!candidate)
            continue;
        const uf_phrase hover = uf_say("round %zu, %s: %.6g, for %.4g%% more operations", r + 1, role,
                                       candidate->score, candidate->cost_percent);
        uf_begin_hover(d->canvas, &hover, 1);
        uf_draw_rect(d->canvas, (uf_box){x - 35, y - 9, 70, 18}, kept ? UF_COLOUR[0] : "#f1f3f6");
        uf_draw_text(d->canvas, x, y, UF_MIDDLE | (kept ? UF_WHITE | UF_BOLD : 0),
                     uf_score_text(candidate->score).text);
        uf_end_hover(d->canvas);
    }
}

static double widest_role(const uf_figure *f, const uf_search_round *round) {
    double widest = 0;
    for (size_t i = 0; i < round->candidates.count; i++)
        widest = fmax(widest, uf_text_width(0, uf_label(f, round->candidates.items[i].role)));
    return widest;
}

uf_box uf_draw_placement(uf_canvas *canvas, const uf_figure *f, const uf_report_plan *plan) {
    const char *metric = uf_label(f, uf_metric_name(plan->metric)), *cost = uf_label(f, "more operations");
    const uf_phrase note = uf_say("each round's score with %s on one more role", uf_label(f, plan->method));
    const uf_box side = uf_draw_side_title(canvas, TOP, PLOT_HEIGHT, metric);
    const size_t roles = plan->rounds.count ? plan->rounds.items[0].candidates.count : 0;
    drawing d = {.canvas = canvas,
                 .figure = f,
                 .plan = plan,
                 .column_width = fmax(NARROWEST_COLUMN, 8 + uf_text_width(0, uf_label(f, "unprotected")))};
    for (size_t r = 0; r < plan->rounds.count; r++)
        d.column_width =
            fmax(d.column_width, 20 + uf_text_width(0, uf_label(f, plan->rounds.items[r].chosen.role)));
    d.left = fmax(side.width + uf_value_axis_width(range_of(plan)),
                  fmax(uf_text_width(0, cost), roles ? widest_role(f, plan->rounds.items) : 0) + 16 -
                      d.column_width);
    const uf_box plot = {d.left, TOP, d.column_width * (1 + (double)plan->rounds.count), side.height};
    const double table = TOP + plot.height + 38, bottom = table + LINE * (double)roles,
                 width = fmax(d.left + fmax(plot.width, 140), uf_text_width(0, note.text)) + 16;
    draw_bars(&d, plot);
    for (size_t i = 0; i < roles; i++)
        draw_role(&d, plan->rounds.items[0].candidates.items[i].role, table + LINE * (double)i);
    uf_draw_text(canvas, d.left + d.column_width - 8, bottom + 2, UF_END | UF_FAINT, cost);
    for (size_t r = 0; r < plan->rounds.count; r++)
        uf_draw_text(canvas, middle_of(&d, r + 1), bottom + 2, UF_MIDDLE | UF_FAINT,
                     uf_say("%.2f%%", plan->rounds.items[r].chosen.cost_percent).text);
    uf_draw_text(canvas, width / 2, bottom + 24, UF_MIDDLE, note.text);
    return (uf_box){.width = width, .height = bottom + 38};
}
