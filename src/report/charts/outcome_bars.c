/* A bar of outcomes for each protection, beside what it costs without faults. */
#include "report/charts/figure.h"

enum { BAR_WIDTH = 400, LINE = 24, COLUMN_GAP = 16 };

/* A bar has a part for each outcome up to UF_SILENT, which holds the finite results, and one for the rest. */
enum { SILENT_NON_FINITE = UF_SILENT + 1, PARTS };

static const struct {
    const char *name, *term, *colour; /* `term` is the field's word, for the key */
    bool dark;
} STYLES[PARTS] = {[UF_MASKED] = {"masked", "", "#d9dde3", false},
                   [UF_TOLERABLE] = {"tolerable", " (tolerable SDC)", "#aeb6c2", false},
                   [UF_CORRECTED] = {"corrected", "", "#0072b2", true},
                   [UF_DETECTED] = {"detected", " (DUE)", "#e69f00", false},
                   [UF_SILENT] = {"silent, finite", " (critical SDC)", "#b2331c", true},
                   [SILENT_NON_FINITE] = {"silent, not finite", " (critical SDC)", "#341252", true}};

typedef struct {
    const char *name;
    double percent, runs;
} bar_part;

static bar_part part_of(const uf_report_row *setting, int part) {
    const char *name = STYLES[part].name;
    if (part < UF_SILENT)
        return (bar_part){name, setting->outcome_percent[part], setting->outcomes[part]};
    if (isnan(setting->silent_non_finite_percent)) /* saved results that do not tell the two apart */
        return (bar_part){"silent, finite or not", part == UF_SILENT ? uf_silent_percent(setting) : 0,
                          setting->outcomes[UF_SILENT]};
    if (part == SILENT_NON_FINITE)
        return (bar_part){name, setting->silent_non_finite_percent, setting->silent_non_finite};
    return (bar_part){name, setting->silent_finite_percent,
                      setting->outcomes[UF_SILENT] - setting->silent_non_finite};
}

/* Even one run in a million gets a sliver, which the parts before it make room for. */
static void draw_bar(uf_canvas *canvas, const uf_report_row *setting, const uf_phrase *label, double x,
                     double y) {
    const double sliver = 1.5;
    double room = BAR_WIDTH;
    for (int i = 0; i < PARTS; i++)
        room -= part_of(setting, i).percent > 0 ? sliver : 0;
    for (int i = 0; i < PARTS; i++) {
        const bar_part part = part_of(setting, i);
        const double width = sliver + room * part.percent / 100;
        if (!(part.percent > 0))
            continue;
        const uf_phrase lines[] = {*label, uf_say("%s: %.6g%%, weighted", part.name, part.percent),
                                   uf_say("%s of %s", uf_count_text(part.runs).text,
                                          uf_counted(uf_struck_runs(setting), "run").text)};
        uf_begin_hover(canvas, lines, UF_COUNT(lines));
        uf_draw_rect(canvas, (uf_box){x, y - 9, width, 18}, STYLES[i].colour);
        if (width > uf_text_width(UF_SMALL, uf_number_text(part.percent).text) + 6)
            uf_draw_text(canvas, x + width / 2, y, UF_MIDDLE | UF_SMALL | (STYLES[i].dark ? UF_WHITE : 0),
                         uf_number_text(part.percent).text);
        uf_end_hover(canvas);
        x += width;
    }
}

static void draw_axis(uf_canvas *canvas, const uf_figure *f, double left, double bottom) {
    for (int i = 0; i <= 4; i++) {
        const double x = left + BAR_WIDTH * i / 4.0;
        uf_draw_line(canvas, x, bottom, x, bottom + 4, UF_GREY);
        uf_draw_text(canvas, x, bottom + 12, UF_MIDDLE | UF_FAINT, uf_say("%d", 25 * i).text);
    }
    uf_draw_line(canvas, left, bottom, left + BAR_WIDTH, bottom, UF_GREY);
    uf_draw_text(canvas, left + BAR_WIDTH / 2.0, bottom + 30, UF_MIDDLE,
                 uf_label(f, "share of the runs that a fault met (%)"));
}

static uf_key draw_key(uf_canvas *canvas, const uf_figure *f, double right) {
    uf_key key = uf_begin_key(canvas, 8, right, 0);
    for (int i = 0; i < PARTS; i++) {
        const char *name = uf_label(f, STYLES[i].name);
        const uf_phrase text =
            name == STYLES[i].name ? uf_say("%s%s", name, STYLES[i].term) : uf_say("%s", name);
        uf_draw_rect(canvas, uf_add_key_entry(&key, 12, text.text), STYLES[i].colour);
    }
    return key;
}

/* The columns beside the bars. One whose texts are all empty is left out. */

static uf_phrase silent_text(const uf_report_row *setting) {
    const uf_interval ends = setting->silent_interval;
    const uf_phrase percent = uf_number_text(uf_silent_percent(setting));
    if (isnan(ends.low))
        return percent;
    return uf_say("%s (%s–%s)", percent.text, uf_lower_text(ends.low).text, uf_upper_text(ends.high).text);
}

static uf_phrase unstruck_text(const uf_report_row *setting) {
    if (!(setting->outcomes[UF_NOT_LANDED] > 0))
        return (uf_phrase){""};
    return uf_say("%s of %s", uf_count_text(setting->outcomes[UF_NOT_LANDED]).text,
                  uf_count_text(setting->runs).text);
}

static uf_phrase cost_text(const uf_report_row *setting) {
    if (uf_is_unprotected(&setting->at))
        return (uf_phrase){""};
    return uf_say("%s, %s", uf_overhead_text(setting->cost.overhead_percent).text,
                  uf_counted(setting->cost.false_alarms, "false alarm").text);
}

/* Returns where the last one ends. */
static double draw_columns(uf_canvas *canvas, const uf_figure *f, uf_report_rows settings, double x,
                           double top) {
    bool intervals = false;
    for (UF_EACH_ROW(setting, settings))
        intervals |= !isnan(setting->silent_interval.low);
    const struct {
        const char *heading;
        uf_phrase (*text)(const uf_report_row *setting);
    } columns[] = {{intervals ? "silent % (95% interval)" : "silent %", silent_text},
                   {"met no fault", unstruck_text},
                   {"cost without faults", cost_text}};
    for (size_t c = 0; c < UF_COUNT(columns); c++) {
        const char *heading = uf_label(f, columns[c].heading);
        double width = 0;
        for (size_t i = 0; i < settings.count; i++) {
            const uf_phrase text = columns[c].text(settings.items[i]);
            uf_draw_text(canvas, x, top + LINE * ((double)i + 0.5), UF_FAINT, text.text);
            width = fmax(width, uf_text_width(0, text.text));
        }
        uf_draw_text(canvas, x, top - 8, UF_START, width > 0 ? heading : "");
        x += width > 0 ? fmax(width, uf_text_width(0, heading)) + COLUMN_GAP : 0;
    }
    return x;
}

uf_box uf_draw_outcomes(uf_canvas *canvas, const uf_figure *f, uf_report_rows settings) {
    const unsigned axes = UF_RATE_AXES | UF_AXIS_PROTECT | (uf_varying_axes(settings) & UF_FAULT_FORM_AXES);
    double left = 0;
    for (UF_EACH_ROW(setting, settings))
        left = fmax(left, ceil(16 + uf_text_width(0, uf_axes_label(f, &setting->at, axes).text)));
    const double columns = left + BAR_WIDTH + COLUMN_GAP;
    const uf_key key = draw_key(canvas, f, draw_columns(NULL, f, settings, columns, 0));
    const double top = uf_key_bottom(&key) + 18, bottom = top + LINE * (double)settings.count;
    for (size_t i = 0; i < settings.count; i++) {
        const uf_phrase label = uf_axes_label(f, &settings.items[i]->at, axes);
        const double y = top + LINE * ((double)i + 0.5);
        uf_draw_text(canvas, left - 8, y, UF_END, label.text);
        draw_bar(canvas, settings.items[i], &label, left, y);
    }
    draw_axis(canvas, f, left, bottom);
    return (uf_box){.width = fmax(draw_columns(canvas, f, settings, columns, top), key.widest + 8),
                    .height = bottom + 40};
}
