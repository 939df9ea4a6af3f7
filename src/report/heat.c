/* A heat map. Darker is worse, and all panels of one data set share a scale. */
#include "report/figure.h"

enum { KEY_WIDTH = 220, KEY_STEPS = 44 };

static uf_scale shades_of(const uf_figure *f, const json_t *first) {
    double least = uf_plots_score(f) ? uf_field(first, "clean") : 0, most = least;
    for (UF_EACH(point, f->points))
        if (uf_same_axes(point.json, first, UF_AXIS_DATA | UF_AXIS_TASK)) {
            least = fmin(least, uf_plotted_value(f, point.json));
            most = fmax(most, uf_plotted_value(f, point.json));
        }
    least = uf_plots_score(f) ? least : 0; /* a gain is as light as no loss */
    uf_widen_range(f, first, &least, &most);
    uf_round_range(&least, &most);
    const bool falls = uf_plots_score(f) && !uf_field_is(first, "task", "perplexity");
    return (uf_scale){least, most, falls, !falls};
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

/* "0" is kept for what is exactly that. */
static uf_phrase tile_text(double value, int decimals) {
    const bool slight = fabs(value) * pow(10, decimals) < 0.5;
    return uf_say("%.*f", value == 0 || fabs(value) >= 99.95 ? 0 : decimals, slight ? 0 : value);
}

static void put_tile(FILE *file, const uf_figure *f, const json_t *row, uf_box box, const uf_scale *shades) {
    const double value = uf_plotted_value(f, row), shade = uf_place_on(shades, value);
    const int decimals = shades->most >= 20 && shades->most - shades->least >= 5 ? 1 : 2;
    uf_hover_point(file, f, row);
    uf_svg_rect(file, (uf_box){box.x, box.y, box.width - 1, box.height - 1},
                isnan(value) ? UF_RULE : uf_shade(shade).text);
    if (box.width >= 30 && fabs(value) < 1000)
        uf_svg_text(file, box.x + box.width / 2 - 0.5, box.y + box.height / 2 - 0.5,
                    UF_MIDDLE | UF_SMALL |
                        (shade > 0.6    ? UF_WHITE
                         : shade < 0.01 ? UF_FAINT
                                        : 0),
                    tile_text(value, decimals).text);
    uf_svg_end_hover(file);
}

uf_box uf_draw_heat(FILE *file, const uf_figure *f, const json_t *rows) {
    const double lines = (double)json_array_size(f->levels[0]),
                 columns = (double)json_array_size(f->levels[1]), left = 36 + uf_widest_level(f, 0),
                 label = uf_widest_level(f, 1) + 6,
                 width = fmax(columns <= 16 ? 34 : 18, fmin(fmax(56, label), floor((428 - left) / columns))),
                 height = lines > 30 ? 16 : 21, bottom = 4 + lines * height;
    const bool slant = label - 4 > width;
    const double below = bottom + (slant ? 0.65 * label + 20 : 30);
    if (file) {
        const uf_scale shades = shades_of(f, uf_first(rows));
        for (UF_EACH(row, rows))
            put_tile(file, f, row.json,
                     (uf_box){left + width * (double)uf_level_of(f, 1, row.json),
                              4 + height * (double)uf_level_of(f, 0, row.json), width, height},
                     &shades);
        for (UF_EACH(level, f->levels[0]))
            uf_svg_text(file, left - 6, 4 + height * ((double)level.index + 0.5), UF_END | UF_FAINT,
                        uf_value_text(level.json, f->axes[0]).text);
        for (UF_EACH(level, f->levels[1]))
            uf_svg_text(file, left + width * ((double)level.index + 0.5), bottom + 10,
                        UF_FAINT | (slant ? UF_END | UF_SLANT : UF_MIDDLE),
                        uf_value_text(level.json, f->axes[1]).text);
        uf_svg_text(file, 13, fmax(20, bottom / 2), UF_MIDDLE | UF_UPRIGHT, uf_axis_name(f->axes[0]));
        uf_svg_text(file, left + width * columns / 2, below, UF_MIDDLE, uf_axis_label(f->axes[1]).text);
        put_key(file, left, below + 32, &shades, uf_plotted_label(f, uf_first(rows)).text);
    }
    return (uf_box){0, 0, left + fmax(width * columns, KEY_WIDTH + 30) + 12, below + 62};
}
