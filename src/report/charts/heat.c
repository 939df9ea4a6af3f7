/* A heat map. Darker is worse, and all panels of one data set share a scale. */
#include "report/charts/figure.h"

enum { KEY_WIDTH = 220, KEY_STEPS = 44, NOTE_HEIGHT = 15, STRIP_HEIGHT = 3 };
static const char STRIP_COLOUR[] = "#56b4e9";

static uf_scale shades_of(const uf_figure *f, const uf_report_row *first) {
    double least = uf_plots_score(f) ? first->clean : 0, most = least;
    for (UF_EACH_ROW(point, f->points))
        if (uf_same_axes(&point->at, &first->at, UF_AXIS_DATA | UF_AXIS_TASK)) {
            least = fmin(least, uf_plotted_value(f, point));
            most = fmax(most, uf_plotted_value(f, point));
        }
    least = uf_plots_score(f) ? least : 0; /* a gain is as light as no loss */
    uf_widen_range(f, first, &least, &most);
    uf_round_range(&least, &most);
    const bool darker_when_lower = uf_plots_score(f) && !first->source->lower_is_better;
    return (uf_scale){.least = least, .most = most, .from = darker_when_lower, .to = !darker_when_lower};
}

static void put_key(FILE *file, double x, double y, const uf_scale *shades, const char *label) {
    const double step = (double)KEY_WIDTH / KEY_STEPS, span = shades->most - shades->least;
    for (int i = 0; i < KEY_STEPS; i++)
        uf_svg_rect(file, (uf_box){x + i * step, y, step + 0.5, 9},
                    uf_shade(uf_place_on(shades, shades->least + span * (i + 0.5) / KEY_STEPS)).text);
    for (int i = 0; i < 3; i++)
        uf_svg_text(file, x + i * KEY_WIDTH / 2.0, y + 18, (unsigned)i | UF_FAINT | UF_SMALL,
                    uf_say("%.6g", shades->least + span * i / 2).text);
    uf_svg_text(file, x, y - 10, UF_FAINT, label);
}

static void put_notes(FILE *file, const uf_figure *f, double x, double y) {
    if (uf_marks_non_finite(f)) {
        uf_svg_rect(file, (uf_box){x, y - 1, 14, STRIP_HEIGHT}, STRIP_COLOUR);
        uf_svg_text(file, x + 19, y, UF_FAINT | UF_SMALL, "the part of a tile's harm that is not finite");
        y += NOTE_HEIGHT;
    }
    if (uf_marks_unstruck(f)) {
        uf_svg_rect(file, (uf_box){x, y - 5, 14, 10}, UF_RULE);
        uf_svg_text(file, x + 19, y, UF_FAINT | UF_SMALL, "no fault met these runs");
    }
}

/* "0" is kept for what is exactly that. */
static uf_phrase tile_text(double value, int decimals) {
    const bool slight = fabs(value) * pow(10, decimals) < 0.5;
    return uf_say("%.*f", value == 0 || fabs(value) >= 99.95 ? 0 : decimals, slight ? 0 : value);
}

static void put_tile(FILE *file, const uf_figure *f, const uf_report_row *point, uf_box box,
                     const uf_scale *shades) {
    const double value = uf_struck_runs(point) > 0 ? uf_plotted_value(f, point) : NAN,
                 shade = uf_place_on(shades, value);
    const int decimals = shades->most >= 20 && shades->most - shades->least >= 5 ? 1 : 2;
    uf_hover_point(file, f, point);
    uf_svg_rect(file, (uf_box){box.x, box.y, box.width - 1, box.height - 1},
                isnan(value) ? UF_RULE : uf_shade(shade).text);
    if (f->value == UF_PLOT_SILENT && point->silent_non_finite_percent > 0 && value > 0)
        uf_svg_rect(file,
                    (uf_box){box.x, box.y + box.height - 1 - STRIP_HEIGHT,
                             (box.width - 1) * point->silent_non_finite_percent / value, STRIP_HEIGHT},
                    STRIP_COLOUR);
    if (box.width >= 30 && fabs(value) < 1000)
        uf_svg_text(file, box.x + box.width / 2 - 0.5, box.y + box.height / 2 - 1,
                    UF_MIDDLE | UF_SMALL |
                        (shade > 0.6    ? UF_WHITE
                         : shade < 0.01 ? UF_FAINT
                                        : 0),
                    tile_text(value, decimals).text);
    uf_svg_end_hover(file);
}

uf_box uf_draw_heat(FILE *file, const uf_figure *f, const uf_figure_panel *panel) {
    const uf_report_rows down = panel->levels[0], across = panel->levels[1];
    const double columns = (double)across.count, left = 36 + uf_widest_label(down, f->axes[0]),
                 label = uf_widest_label(across, f->axes[1]) + 6,
                 width = fmax(columns <= 16 ? 34 : 18, fmin(fmax(56, label), floor((428 - left) / columns))),
                 height = down.count > 30 ? 16 : 21, bottom = 4 + (double)down.count * height;
    const bool slant = label - 4 > width;
    const double below = bottom + (slant ? 0.65 * label + 20 : 30);
    if (file) {
        const uf_scale shades = shades_of(f, panel->points.items[0]);
        for (UF_EACH_ROW(point, panel->points))
            put_tile(file, f, point,
                     (uf_box){left + width * (double)uf_level_of(across, f->axes[1], point),
                              4 + height * (double)uf_level_of(down, f->axes[0], point), width, height},
                     &shades);
        for (size_t i = 0; i < down.count; i++)
            uf_svg_text(file, left - 6, 4 + height * ((double)i + 0.5), UF_END | UF_FAINT,
                        uf_value_text(&down.items[i]->at, f->axes[0]).text);
        for (size_t i = 0; i < across.count; i++)
            uf_svg_text(file, left + width * ((double)i + 0.5), bottom + 10,
                        UF_FAINT | (slant ? UF_END | UF_SLANT : UF_MIDDLE),
                        uf_value_text(&across.items[i]->at, f->axes[1]).text);
        uf_svg_text(file, 13, fmax(20, bottom / 2), UF_MIDDLE | UF_UPRIGHT, uf_axis_name(f->axes[0]));
        uf_svg_text(file, left + width * columns / 2, below, UF_MIDDLE, uf_axis_label(f->axes[1]).text);
        put_key(file, left, below + 32, &shades, uf_plotted_label(f, panel->points.items[0]).text);
        put_notes(file, f, left, below + 67);
    }
    return (uf_box){.width = left + fmax(width * columns, KEY_WIDTH + 30) + 12,
                    .height = below + 62 + NOTE_HEIGHT * (uf_marks_non_finite(f) + uf_marks_unstruck(f))};
}
