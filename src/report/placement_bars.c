/* A greedy placement: a bar for the score after each round, over a table of every candidate's. */
#include "report/figure.h"

enum { LEFT = 110, COLUMN = 74, TOP = 28, PLOT_HEIGHT = 170, LINE = 20 };

static const json_t *candidate_in(const json_t *round, const char *role) {
    for (UF_EACH(candidate, json_object_get(round, "candidates")))
        if (uf_field_is(candidate.json, "role", role))
            return candidate.json;
    return NULL;
}

static const json_t *chosen_in(const json_t *round) {
    return candidate_in(round, uf_json_text(round, "chosen", ""));
}

static double middle_of(size_t column) {
    return LEFT + COLUMN * ((double)column + 0.5);
}

static void put_bar(FILE *file, const uf_scale *up, size_t column, const char *label, double score) {
    const double x = middle_of(column), top = uf_place_on(up, score), zero = uf_place_on(up, 0);
    const uf_phrase hover = uf_say("%s: %.6g", label, score);
    uf_svg_text(file, x, up->from + 12, UF_MIDDLE, label);
    if (!isfinite(top))
        return;
    uf_svg_hover(file, &hover, 1);
    uf_svg_rect(file, (uf_box){x - 22, fmin(top, zero), 44, fabs(zero - top)},
                column ? UF_COLOUR[0] : "#8a8f98");
    const bool inside = zero - top > 20;
    uf_svg_text(file, x, inside ? top + 10 : fmin(top, zero) - 9,
                UF_MIDDLE | UF_SMALL | (inside ? UF_WHITE : 0), uf_score_text(score).text);
    uf_svg_end_hover(file);
}

static void put_bars(FILE *file, const json_t *search, uf_box plot) {
    const json_t *rounds = json_object_get(search, "rounds");
    const double clean = uf_field(search, "clean"), bare = uf_field(search, "unprotected");
    double least = fmin(0, bare), most = fmax(clean, bare);
    for (UF_EACH(round, rounds))
        least = fmin(least, uf_field(chosen_in(round.json), "score")),
        most = fmax(most, uf_field(chosen_in(round.json), "score"));
    const uf_scale up = uf_svg_value_axis(file, plot, least, most, uf_metric_text(search).text);
    put_bar(file, &up, 0, "unprotected", bare);
    for (UF_EACH(round, rounds))
        put_bar(file, &up, round.index + 1, uf_say("+ %s", uf_json_text(round.json, "chosen", "")).text,
                uf_field(chosen_in(round.json), "score"));
    if (isfinite(clean))
        uf_svg_clean_line(file, plot, uf_place_on(&up, clean), clean);
    uf_svg_clean_line(file, (uf_box){LEFT, 0, 22}, 11, clean);
    uf_svg_text(file, LEFT + 26, 11, UF_START, uf_say("no faults: %s", uf_score_text(clean).text).text);
}

static void put_role(FILE *file, const json_t *rounds, const char *role, double y) {
    uf_svg_text(file, LEFT + COLUMN - 8, y, UF_END | UF_FAINT, role);
    for (UF_EACH(round, rounds)) {
        const json_t *own = candidate_in(round.json, role);
        const bool kept = own == chosen_in(round.json);
        const double x = middle_of(round.index + 1);
        if (!own)
            continue;
        const uf_phrase hover = uf_say("round %zu, %s: %.6g, for %.4g%% more operations", round.index + 1,
                                       role, uf_field(own, "score"), uf_field(own, "cost_percent"));
        uf_svg_hover(file, &hover, 1);
        uf_svg_rect(file, (uf_box){x - 35, y - 9, 70, 18}, kept ? UF_COLOUR[0] : "#f1f3f6");
        uf_svg_text(file, x, y, UF_MIDDLE | (kept ? UF_WHITE | UF_BOLD : 0),
                    uf_score_text(uf_field(own, "score")).text);
        uf_svg_end_hover(file);
    }
}

uf_box uf_draw_placement(FILE *file, const uf_figure *figure, const json_t *plan) {
    (void)figure;
    const json_t *search = json_object_get(plan, "search"), *rounds = json_object_get(search, "rounds"),
                 *roles = json_object_get(uf_first(rounds), "candidates");
    const uf_box plot = {LEFT, TOP, COLUMN * (1 + (double)json_array_size(rounds)), PLOT_HEIGHT};
    const double table = TOP + PLOT_HEIGHT + 38, bottom = table + LINE * (double)json_array_size(roles);
    if (file) {
        put_bars(file, search, plot);
        for (UF_EACH(role, roles))
            put_role(file, rounds, uf_json_text(role.json, "role", ""), table + LINE * (double)role.index);
        uf_svg_text(file, LEFT + COLUMN - 8, bottom + 2, UF_END | UF_FAINT, "more operations");
        for (UF_EACH(round, rounds))
            uf_svg_text(file, middle_of(round.index + 1), bottom + 2, UF_MIDDLE | UF_FAINT,
                        uf_say("%.2f%%", uf_field(chosen_in(round.json), "cost_percent")).text);
        uf_svg_text(
            file, LEFT + plot.width / 2, bottom + 24, UF_MIDDLE,
            uf_say("each round's score with %s on one more role", uf_json_text(search, "method", "")).text);
    }
    return (uf_box){0, 0, fmax(380, LEFT + plot.width + 16), bottom + 38};
}
