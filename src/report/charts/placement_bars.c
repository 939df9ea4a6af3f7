/* A greedy placement: a bar for the score after each round, over a table of every candidate's. */
#include "report/charts/figure.h"

enum { LEFT = 110, NARROWEST_COLUMN = 74, TOP = 28, PLOT_HEIGHT = 170, LINE = 20 };

typedef struct {
    FILE *file;
    const uf_report_plan *plan;
    double column_width;
} drawing;

static double middle_of(const drawing *d, size_t column) {
    return LEFT + d->column_width * ((double)column + 0.5);
}

static void put_bar(const drawing *d, const uf_scale *up, size_t column, const char *label, double score) {
    const double x = middle_of(d, column), top = uf_place_on(up, score), zero = uf_place_on(up, 0);
    const uf_phrase hover = uf_say("%s: %.6g", label, score);
    uf_svg_text(d->file, x, up->from + 12, UF_MIDDLE, label);
    if (!isfinite(top))
        return;
    uf_svg_hover(d->file, &hover, 1);
    uf_svg_rect(d->file, (uf_box){x - 22, fmin(top, zero), 44, fabs(zero - top)},
                column ? UF_COLOUR[0] : "#8a8f98");
    const bool inside = zero - top > 20;
    uf_svg_text(d->file, x, inside ? top + 10 : fmin(top, zero) - 9,
                UF_MIDDLE | UF_SMALL | (inside ? UF_WHITE : 0), uf_score_text(score).text);
    uf_svg_end_hover(d->file);
}

static void put_bars(const drawing *d, uf_box plot) {
    const uf_report_plan *plan = d->plan;
    double least = fmin(0, plan->unprotected), most = fmax(plan->clean, plan->unprotected);
    for (size_t r = 0; r < plan->rounds.count; r++) {
        least = fmin(least, plan->rounds.items[r].chosen.score);
        most = fmax(most, plan->rounds.items[r].chosen.score);
    }
    const uf_scale up = uf_svg_value_axis(d->file, plot, least, most, uf_metric_name(plan->metric));
    put_bar(d, &up, 0, "unprotected", plan->unprotected);
    for (size_t r = 0; r < plan->rounds.count; r++) {
        const uf_role_candidate *chosen = &plan->rounds.items[r].chosen;
        put_bar(d, &up, r + 1, uf_say("+ %s", chosen->role).text, chosen->score);
    }
    if (isfinite(plan->clean))
        uf_svg_clean_line(d->file, plot, uf_place_on(&up, plan->clean), plan->clean);
    uf_svg_clean_line(d->file, (uf_box){.x = LEFT, .width = 22}, 11, plan->clean);
    uf_svg_text(d->file, LEFT + 26, 11, UF_START,
                uf_say("no faults: %s", uf_score_text(plan->clean).text).text);
}

static void put_role(const drawing *d, const char *role, double y) {
    uf_svg_text(d->file, LEFT + d->column_width - 8, y, UF_END | UF_FAINT, role);
    for (size_t r = 0; r < d->plan->rounds.count; r++) {
        const uf_search_round *round = &d->plan->rounds.items[r];
        const uf_role_candidate *candidate = uf_candidate_in(round, role);
        const bool kept = !strcmp(role, round->chosen.role);
        const double x = middle_of(d, r + 1);
        if (!candidate)
            continue;
        const uf_phrase hover = uf_say("round %zu, %s: %.6g, for %.4g%% more operations", r + 1, role,
                                       candidate->score, candidate->cost_percent);
        uf_svg_hover(d->file, &hover, 1);
        uf_svg_rect(d->file, (uf_box){x - 35, y - 9, 70, 18}, kept ? UF_COLOUR[0] : "#f1f3f6");
        uf_svg_text(d->file, x, y, UF_MIDDLE | (kept ? UF_WHITE | UF_BOLD : 0),
                    uf_score_text(candidate->score).text);
        uf_svg_end_hover(d->file);
    }
}

uf_box uf_draw_placement(FILE *file, const uf_report_plan *plan) {
    drawing d = {.file = file, .plan = plan, .column_width = NARROWEST_COLUMN};
    for (size_t r = 0; r < plan->rounds.count; r++)
        d.column_width = fmax(d.column_width, 16 + uf_text_width(plan->rounds.items[r].chosen.role));
    const size_t roles = plan->rounds.count ? plan->rounds.items[0].candidates.count : 0;
    const uf_box plot = {LEFT, TOP, d.column_width * (1 + (double)plan->rounds.count), PLOT_HEIGHT};
    const double table = TOP + PLOT_HEIGHT + 38, bottom = table + LINE * (double)roles;
    if (file) {
        put_bars(&d, plot);
        for (size_t i = 0; i < roles; i++)
            put_role(&d, plan->rounds.items[0].candidates.items[i].role, table + LINE * (double)i);
        uf_svg_text(file, LEFT + d.column_width - 8, bottom + 2, UF_END | UF_FAINT, "more operations");
        for (size_t r = 0; r < plan->rounds.count; r++)
            uf_svg_text(file, middle_of(&d, r + 1), bottom + 2, UF_MIDDLE | UF_FAINT,
                        uf_say("%.2f%%", plan->rounds.items[r].chosen.cost_percent).text);
        uf_svg_text(file, LEFT + plot.width / 2, bottom + 24, UF_MIDDLE,
                    uf_say("each round's score with %s on one more role", plan->method).text);
    }
    return (uf_box){.width = fmax(380, LEFT + plot.width + 16), .height = bottom + 38};
}
