/* From cells to panels of points, and from panels to a file. */
#include "report/charts/figure.h"

#include "base/words.h"

static const char *const KINDS[] = {"heat", "curve", "bars", "outcomes", "placement", NULL};
static const char *const VALUES[] = {"score",
                                     "least",
                                     "greatest",
                                     "drop",
                                     "drop_percent",
                                     "silent_percent",
                                     "silent_finite_percent",
                                     "silent_non_finite_percent",
                                     NULL};
static const char *const WHISKERS[] = {"interval", "range", "none", NULL};

enum { TITLE_HEIGHT = 24, WIDEST_GRID = 1300 };

/* Numbers rise, and the rest follow as they came. */
static uf_report_rows levels_of(uf_report_workspace *workspace, uf_report_rows points, unsigned axis) {
    const uf_row_groups groups = uf_group_rows(workspace, points, axis);
    uf_report_rows levels = uf_new_rows(workspace, groups.count);
    for (; levels.items && levels.count < groups.count; levels.count++) {
        uf_report_row *level = groups.items[levels.count].items[0];
        const double value = axis ? uf_axis_number(&level->at, axis) : NAN;
        size_t i = levels.count;
        for (; i && !isnan(value) && !(uf_axis_number(&levels.items[i - 1]->at, axis) <= value); i--)
            levels.items[i] = levels.items[i - 1];
        levels.items[i] = level;
    }
    return levels;
}

static bool mixes_files(uf_report_rows points) {
    for (UF_EACH_ROW(point, points))
        for (UF_EACH_ROW(cell, point->cells))
            if (cell->source != point->source)
                return true;
    return false;
}

static bool check_axes(const uf_figure *f, uf_report_rows cells, unflip_error *err) {
    for (int i = 0; i < UF_FIGURE_AXES && f->axes[i]; i++)
        for (UF_EACH_ROW(cell, cells))
            if (!uf_has_axis(&cell->at, f->axes[i]))
                return uf_fail(err, UNFLIP_ERROR_USAGE, "`figure`: the cells of %s have no %s",
                               cell->source->file, uf_axis_name(f->axes[i]));
    return true;
}

static void make_panels(uf_figure *f, uf_report_workspace *workspace, unsigned panel_axes) {
    const uf_row_groups groups = uf_group_rows(workspace, f->points, panel_axes);
    UF_TAKE_LIST(workspace, &f->panels, groups.count);
    for (size_t i = 0; i < f->panels.count; i++) {
        uf_figure_panel *panel = &f->panels.items[i];
        *panel = (uf_figure_panel){.at = &groups.items[i].items[0]->at, .points = groups.items[i]};
        for (int axis = 0; f->kind == UF_HEAT && axis < 2; axis++)
            panel->levels[axis] = levels_of(workspace, panel->points, f->axes[axis]);
    }
}

/* Files share a panel only where its axes tell their cells apart. */
static void pool_points(uf_figure *f, uf_review *review, uf_report_rows cells) {
    uf_report_workspace *workspace = &review->workspace;
    const unsigned named = f->axes[0] | f->axes[1] | f->axes[2];
    unsigned apart = UF_ALL_AXES & ~UF_POOLED_AXES & ~review->over_axes & ~UF_AXIS_FILE;
    f->points = uf_pool_cells(workspace, cells, apart | named);
    if (mixes_files(f->points) && !(review->over_axes & UF_AXIS_FILE)) {
        apart |= UF_AXIS_FILE;
        f->points = uf_pool_cells(workspace, cells, apart | named);
    }
    apart &= ~named;
    f->title_axes = apart & uf_varying_axes(f->points) & ~UF_AXIS_METRIC;
    if (f->title_axes & UF_AXIS_DATA)
        f->title_axes &= ~UF_AXIS_TASK;
    make_panels(f, workspace, apart);
    for (int i = 0; i < UF_FIGURE_AXES; i++)
        f->levels[i] = levels_of(workspace, f->points, f->axes[i]);
}

bool uf_figure_prepare(uf_figure *f, uf_review *review, uf_report_rows rows, unflip_error *err) {
    if (f->kind == UF_PLACEMENT) {
        UF_TAKE_LIST(&review->workspace, &f->panels, review->plans.count);
        for (size_t i = 0; i < f->panels.count; i++)
            f->panels.items[i] =
                (uf_figure_panel){.at = &review->plans.items[i].at, .plan = &review->plans.items[i]};
        f->title_axes = review->plans.count > 1 ? UF_AXIS_FILE : 0;
    } else if (f->kind == UF_OUTCOME_BARS) {
        const unsigned apart = UF_AXIS_FILE | UF_AXIS_TARGET | UF_AXIS_FLIPS;
        f->points = rows;
        f->title_axes = uf_varying_axes(rows) & apart;
        make_panels(f, &review->workspace, apart);
    } else if (check_axes(f, rows, err)) {
        pool_points(f, review, rows);
    } else {
        return false;
    }
    return uf_workspace_is_whole(&review->workspace, err);
}

static uf_box draw(FILE *file, const uf_figure *f, const uf_figure_panel *panel) {
    switch (f->kind) {
    case UF_HEAT: return uf_draw_heat(file, f, panel);
    case UF_OUTCOME_BARS: return uf_draw_outcomes(file, panel->points);
    case UF_PLACEMENT: return uf_draw_placement(file, panel->plan);
    default: return uf_draw_chart(file, f, panel->points);
    }
}

static uf_phrase description_of(const uf_figure *f) {
    if (f->kind >= UF_OUTCOME_BARS)
        return uf_say("%s", KINDS[f->kind]);
    return uf_say("%s by %s%s%s", uf_plotted_label(f, f->points.items[0]).text, uf_axis_name(f->axes[0]),
                  f->axes[1] ? " and " : "", f->axes[1] ? uf_axis_name(f->axes[1]) : "");
}

/* A figure travels without its report, so it says itself what a reader could not guess of its campaigns. */
static uf_phrase caveat_of(const uf_figure_panel *panel) {
    bool unfinished = false, old_arithmetic = false;
    for (UF_EACH_ROW(point, panel->points))
        for (UF_EACH_ROW(cell, point->cells))
            unfinished |= !cell->source->finished, old_arithmetic |= uf_has_old_arithmetic(cell->source);
    return uf_say("%s%s%s", unfinished ? "unfinished campaign: only its finished cells" : "",
                  unfinished && old_arithmetic ? "; " : "",
                  old_arithmetic ? "earlier arithmetic: LayerNorm gave NaN on overflow" : "");
}

static double bold_width(const char *text) {
    return 1.1 * uf_text_width(text) + 16;
}

uf_box uf_panel_size(const uf_figure *f, const uf_figure_panel *panel) {
    const uf_box size = draw(NULL, f, panel);
    const uf_phrase caveat = caveat_of(panel);
    const double words =
        fmax(bold_width(uf_axes_text(panel->at, f->title_axes).text), 0.85 * uf_text_width(caveat.text) + 16);
    return (uf_box){.width = ceil(fmax(size.width, words)),
                    .height =
                        ceil(size.height) + (f->title_axes ? TITLE_HEIGHT : 0) + (*caveat.text ? 16 : 0)};
}

void uf_put_panel(FILE *file, const uf_figure *f, const uf_figure_panel *panel, double x, double y) {
    const uf_box size = uf_panel_size(f, panel);
    const uf_phrase title = uf_axes_text(panel->at, f->title_axes), caveat = caveat_of(panel);
    uf_svg_open(file, (uf_box){x, y, size.width, size.height},
                uf_say("%s%s%s", description_of(f).text, f->title_axes ? ": " : "", title.text).text);
    if (f->title_axes)
        uf_svg_text(file, 8, 13, UF_BOLD, title.text);
    if (*caveat.text)
        uf_svg_text(file, 8, size.height - 9, UF_FAINT | UF_SMALL, caveat.text);
    fprintf(file, "<g transform=\"translate(0 %d)\">\n", f->title_axes ? TITLE_HEIGHT : 0);
    draw(file, f, panel);
    fputs("</g></svg>\n", file);
}

static void put_grid(FILE *file, const uf_figure *f, const char *title) {
    const size_t count = f->panels.count;
    uf_box each = {0};
    for (size_t i = 0; i < count; i++) {
        const uf_box size = uf_panel_size(f, &f->panels.items[i]);
        each.width = fmax(each.width, size.width), each.height = fmax(each.height, size.height + 8);
    }
    const size_t fit = (size_t)fmax(1, WIDEST_GRID / each.width), lines = UF_CEIL_DIV(count, fit),
                 columns = UF_CEIL_DIV(count, UF_MAX(lines, 1));
    const int key_top = title ? 32 : 4;
    const double width = (double)columns * each.width,
                 top = key_top + (f->shared_key ? uf_draw_chart_key(NULL, f, width) : 0);
    uf_svg_open(file,
                (uf_box){.width = ceil(fmax(width, title ? bold_width(title) : 0)),
                         .height = top + (double)lines * each.height},
                title ? title : description_of(f).text);
    if (title)
        uf_svg_text(file, 8, 16, UF_BOLD, title);
    if (f->shared_key) {
        fprintf(file, "<g transform=\"translate(0 %d)\">\n", key_top);
        uf_draw_chart_key(file, f, width);
        fputs("</g>\n", file);
    }
    for (size_t i = 0; i < count; i++) {
        const size_t line = i / columns;
        uf_put_panel(file, f, &f->panels.items[i], (double)(i % columns) * each.width,
                     top + (double)line * each.height);
    }
    fputs("</svg>\n", file);
}

static bool read_axes(uf_figure *f, const char *list, unflip_error *err) {
    static const int fewest[] = {[UF_HEAT] = 2, [UF_CURVE] = 1, [UF_BARS] = 1, [UF_PLACEMENT] = 0},
                     most[] = {[UF_HEAT] = 2, [UF_CURVE] = 3, [UF_BARS] = 2, [UF_PLACEMENT] = 0};
    int count = 0;
    unsigned named = 0;
    for (uf_words words = {.rest = list}; count <= most[f->kind] && uf_next_word(&words); count++) {
        const int axis = uf_choice("`figure`", words.word, UF_AXIS_NAMES, err);
        if (axis < 0)
            return false;
        if (count < most[f->kind])
            named |= f->axes[count] = 1U << axis;
    }
    return (count >= fewest[f->kind] && count == __builtin_popcount(named)) ||
           uf_fail(err, UNFLIP_ERROR_USAGE,
                   "`figure`: write heat:ROWS,COLUMNS, curve:X[,COLOUR[,MARKER]], bars:X[,COLOUR], outcomes "
                   "or placement");
}

static bool read_figure(uf_figure *f, const unflip_report_options *o, unflip_error *err) {
    const char *colon = strchr(o->figure, ':');
    const uf_phrase name = uf_say("%.*s", (int)strcspn(o->figure, ":"), o->figure);
    int kind, value = UF_PLOT_SCORE, whiskers = UF_WHISKERS_INTERVAL;
    if ((kind = uf_choice("`figure`", name.text, KINDS, err)) < 0 ||
        (o->value && (value = uf_choice("`value`", o->value, VALUES, err)) < 0) ||
        (o->whiskers && (whiskers = uf_choice("`whiskers`", o->whiskers, WHISKERS, err)) < 0))
        return false;
    *f = (uf_figure){
        .kind = (uf_figure_kind)kind, .value = (uf_plotted)value, .whiskers = (uf_whiskers)whiskers};
    return read_axes(f, colon ? colon + 1 : NULL, err);
}

bool uf_series_fit(const uf_figure *f) {
    const size_t series = f->levels[1].count * f->levels[2].count;
    return f->kind == UF_HEAT || series <= (f->kind == UF_BARS ? UF_COLOURS : UF_MOST_SERIES);
}

static bool check_size(const uf_figure *f, unflip_error *err) {
    if (!f->panels.count)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`figure` %s needs %s", KINDS[f->kind],
                       f->kind == UF_PLACEMENT ? "a plan from harden" : "a campaign");
    return (f->panels.count <= UF_MOST_PANELS && uf_series_fit(f)) ||
           uf_fail(err, UNFLIP_ERROR_LIMIT,
                   "`figure`: more than %d panels, %d curves or %d colours of bars; narrow it with `where`",
                   UF_MOST_PANELS, UF_MOST_SERIES, UF_COLOURS);
}

bool uf_put_figure(FILE *file, uf_review *review, unflip_error *err) {
    uf_figure f;
    if (!read_figure(&f, review->options, err) ||
        !uf_figure_prepare(&f, review, f.kind == UF_OUTCOME_BARS ? review->settings : review->cells, err) ||
        !check_size(&f, err))
        return false;
    f.shared_key = (f.kind == UF_CURVE || f.kind == UF_BARS) && f.panels.count > 1;
    put_grid(file, &f, review->options->title);
    return true;
}
