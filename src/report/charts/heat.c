/* A heat map. Darker is worse, and all panels of one data set share a scale. */
#include "report/charts/figure.h"

enum {
    KEY_WIDTH = 220,
    KEY_STEPS = 44,
    NOTE_HEIGHT = 15,
    STRIP_HEIGHT = 3,
    MOST_ROOMY_COLUMNS = 16,
    TOP = 4
};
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
    const uf_ticks range = uf_round_range(least, most, 6);
    const bool darker_when_lower = uf_plots_score(f) && !first->source->lower_is_better;
    return (uf_scale){
        .least = range.least, .most = range.most, .from = darker_when_lower, .to = !darker_when_lower};
}

/* The key and its notes */

static void draw_shades(uf_canvas *canvas, double x, double y, const uf_scale *shades) {
    const double step = (double)KEY_WIDTH / KEY_STEPS, span = shades->most - shades->least;
    for (int i = 0; i < KEY_STEPS; i++)
        uf_draw_rect(canvas, (uf_box){x + i * step, y, step + 0.5, 9},
                     uf_shade(uf_place_on(shades, shades->least + span * (i + 0.5) / KEY_STEPS)).text);
    for (int i = 0; i < 3; i++)
        uf_draw_text(canvas, x + i * KEY_WIDTH / 2.0, y + 18, (unsigned)i | UF_FAINT | UF_SMALL,
                     uf_say("%.6g", shades->least + span * i / 2).text);
}

/* Extends the key's box by a line. */
static void add_note(uf_canvas *canvas, uf_box *key, double indent, const char *text) {
    uf_draw_text(canvas, key->x + indent, key->y + key->height + 5, UF_FAINT | UF_SMALL, text);
    key->width = fmax(key->width, indent + uf_text_width(UF_SMALL, text));
    key->height += *text ? NOTE_HEIGHT : 0;
}

static uf_box draw_key(uf_canvas *canvas, const uf_figure *f, const uf_report_row *first, double x, double y,
                       bool intervals) {
    const uf_scale shades = shades_of(f, first);
    const uf_phrase label = uf_plotted_label(f, first);
    uf_box key = {x, y, fmax(KEY_WIDTH, uf_text_width(0, label.text)), 46};
    uf_draw_text(canvas, x, y + 6, UF_FAINT, label.text);
    draw_shades(canvas, x, y + 16, &shades);
    if (intervals)
        add_note(canvas, &key, 0, uf_whisker_note(f, "second line").text);
    if (uf_marks_non_finite(f)) {
        uf_draw_rect(canvas, (uf_box){x, y + key.height + 4, 14, STRIP_HEIGHT}, STRIP_COLOUR);
        add_note(canvas, &key, 19, uf_label(f, "the part of a tile's harm that is not finite"));
    }
    if (uf_marks_unstruck(f)) {
        uf_draw_rect(canvas, (uf_box){x, y + key.height, 14, 10}, UF_RULE);
        add_note(canvas, &key, 19, uf_label(f, "no fault met these runs"));
    }
    return key;
}

/* Tiles */

/* "0" is kept for what is exactly that. */
static uf_phrase tile_text(double value, const uf_scale *shades) {
    const int decimals = shades->most >= 20 && shades->most - shades->least >= 5 ? 1 : 2;
    const bool slight = fabs(value) * pow(10, decimals) < 0.5;
    if (fabs(value) >= 1e4)
        return uf_say("%.0e", value);
    return uf_say("%.*f", value == 0 || fabs(value) >= 99.95 ? 0 : decimals, slight ? 0 : value);
}

/* A percentage's ends are rounded outwards, to about two digits. */
static uf_phrase interval_text(uf_interval ends) {
    const double low = ends.low < 1    ? 100
                       : ends.low < 10 ? 10
                                       : 1,
                 high = ends.high < 1    ? 100
                        : ends.high < 10 ? 10
                                         : 1;
    return uf_say("%g–%g", floor(ends.low * low + 1e-9) / low, ceil(ends.high * high - 1e-9) / high);
}

typedef struct {
    uf_box grid, tile;
    bool numbers, intervals; /* what a tile has room for */
} layout;

static void draw_tile(uf_canvas *canvas, const uf_figure *f, const uf_report_row *point, const layout *l,
                      uf_box box, const uf_scale *shades) {
    const double value = uf_struck_runs(point) > 0 ? uf_plotted_value(f, point) : NAN,
                 shade = uf_place_on(shades, value), x = box.x + box.width / 2 - 0.5,
                 y = box.y + box.height / 2 - 1;
    const unsigned style = UF_MIDDLE | UF_SMALL | (shade > 0.6 ? UF_WHITE : shade < 0.01 ? UF_FAINT : 0);
    const uf_interval ends = l->intervals ? uf_whisker_of(f, point) : UF_NO_INTERVAL;
    uf_hover_point(canvas, f, point);
    uf_draw_rect(canvas, (uf_box){box.x, box.y, box.width - 1, box.height - 1},
                 isnan(value) ? UF_RULE : uf_shade(shade).text);
    if (f->value == UF_PLOT_SILENT && point->silent_non_finite_percent > 0 && value > 0)
        uf_draw_rect(canvas,
                     (uf_box){box.x, box.y + box.height - 1 - STRIP_HEIGHT,
                              (box.width - 1) * point->silent_non_finite_percent / value, STRIP_HEIGHT},
                     STRIP_COLOUR);
    if (l->numbers && isfinite(value))
        uf_draw_text(canvas, x, y - (l->intervals ? 6 : 0), style | (l->intervals ? UF_BOLD : 0),
                     tile_text(value, shades).text);
    if (!isnan(ends.low))
        uf_draw_text(canvas, x, y + 5, style, interval_text(ends).text);
    uf_end_hover(canvas);
}

static void draw_tiles(uf_canvas *canvas, const uf_figure *f, const uf_figure_panel *panel, const layout *l) {
    const uf_scale shades = shades_of(f, panel->points.items[0]);
    for (UF_EACH_ROW(point, panel->points)) {
        uf_box box = l->tile;
        box.x = l->grid.x + box.width * (double)uf_level_of(panel->levels[1], f->axes[1], point);
        box.y = l->grid.y + box.height * (double)uf_level_of(panel->levels[0], f->axes[0], point);
        draw_tile(canvas, f, point, l, box, &shades);
    }
}

static layout lay_out(const uf_figure *f, const uf_figure_panel *panel, double column_label) {
    const double rows = (double)panel->levels[0].count, columns = (double)panel->levels[1].count;
    layout l = {.numbers = columns <= MOST_ROOMY_COLUMNS};
    l.intervals = l.numbers && uf_plots_silent_harm(f) && *uf_whisker_note(f, "").text;
    const double narrowest = l.intervals ? 52 : l.numbers ? 34 : UF_SLANT_PITCH;
    l.tile.width = ceil(fmax(narrowest, fmin(fmax(56, column_label), 340 / columns)));
    l.tile.height = l.intervals ? 30 : rows > 30 ? 16 : 21;
    l.numbers |= l.tile.width >= 34;
    l.grid = (uf_box){.y = TOP, .width = columns * l.tile.width, .height = rows * l.tile.height};
    return l;
}

uf_box uf_draw_heat(uf_canvas *canvas, const uf_figure *f, const uf_figure_panel *panel) {
    const uf_report_rows down = panel->levels[0], across = panel->levels[1];
    const double label = uf_widest_label(f, across, f->axes[1]);
    const char *side_title = uf_axis_title(f, f->axes[0], "y"), *title = uf_axis_title(f, f->axes[1], "x");
    layout l = lay_out(f, panel, label + 6);
    const bool slant = label + 3 > l.tile.width;
    const uf_box side = uf_draw_side_title(canvas, TOP, l.grid.height, side_title);
    l.grid.x = ceil(side.width + fmax(uf_widest_label(f, down, f->axes[0]) + 6,
                                      slant ? uf_slanted_size(label).width - l.tile.width / 2 : 0));
    if (canvas)
        draw_tiles(canvas, f, panel, &l);
    for (size_t i = 0; i < down.count; i++)
        uf_draw_text(canvas, l.grid.x - 6, TOP + l.tile.height * ((double)i + 0.5), UF_END | UF_FAINT,
                     uf_level_label(f, &down.items[i]->at, f->axes[0]).text);
    const double bottom = TOP + l.grid.height,
                 below = bottom + (slant ? uf_slanted_size(label).height + 20 : 28),
                 title_width = fmax(l.grid.width, uf_text_width(0, title));
    for (size_t i = 0; i < across.count; i++)
        uf_draw_text(canvas, l.grid.x + l.tile.width * ((double)i + 0.5), bottom + 10,
                     UF_FAINT | (slant ? UF_END | UF_SLANT : UF_MIDDLE),
                     uf_level_label(f, &across.items[i]->at, f->axes[1]).text);
    uf_draw_text(canvas, l.grid.x + title_width / 2, below, UF_MIDDLE, title);
    const uf_box key = draw_key(canvas, f, panel->points.items[0], l.grid.x, below + 16, l.intervals);
    return (uf_box){.width = l.grid.x + fmax(title_width, key.width) + 12,
                    .height = fmax(key.y + key.height, TOP + side.height) + 2};
}
