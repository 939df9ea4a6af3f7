/* A bar of outcomes for each protection, beside what it costs without faults. */
#include "report/charts/figure.h"

enum { BAR_WIDTH = 400, LINE = 24, TOP = 48, UNSTRUCK_WIDTH = 104, COST_WIDTH = 250 };

/* A bar has a part for each outcome up to UF_SILENT, which holds the finite results, and one for the rest. */
enum { SILENT_NON_FINITE = UF_SILENT + 1, PARTS };

static const struct {
    const char *name, *colour;
    bool dark;
} STYLES[PARTS] = {[UF_MASKED] = {"masked", "#d9dde3", false},
                   [UF_TOLERABLE] = {"tolerable", "#aeb6c2", false},
                   [UF_CORRECTED] = {"corrected", "#0072b2", true},
                   [UF_DETECTED] = {"detected", "#e69f00", false},
                   [UF_SILENT] = {"silent, finite", "#b2331c", true},
                   [SILENT_NON_FINITE] = {"silent, not finite", "#341252", true}};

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

static uf_phrase label_of(const uf_report_row *setting) {
    return uf_axes_text(&setting->at, UF_AXIS_RATE | UF_AXIS_PROTECT);
}

/* Even one run in a million gets a sliver, which the parts before it make room for. */
static void put_bar(FILE *file, const uf_report_row *setting, double x, double y) {
    const double sliver = 1.5;
    double room = BAR_WIDTH;
    for (int i = 0; i < PARTS; i++)
        room -= part_of(setting, i).percent > 0 ? sliver : 0;
    for (int i = 0; i < PARTS; i++) {
        const bar_part part = part_of(setting, i);
        const double width = sliver + room * part.percent / 100;
        if (!(part.percent > 0))
            continue;
        const uf_phrase lines[] = {label_of(setting), uf_say("%s: %.6g%%, weighted", part.name, part.percent),
                                   uf_say("%s of %s", uf_count_text(part.runs).text,
                                          uf_counted(uf_struck_runs(setting), "run").text)};
        uf_svg_hover(file, lines, UF_COUNT(lines));
        uf_svg_rect(file, (uf_box){x, y - 9, width, 18}, STYLES[i].colour);
        if (width > 28)
            uf_svg_text(file, x + width / 2, y, UF_MIDDLE | UF_SMALL | (STYLES[i].dark ? UF_WHITE : 0),
                        uf_number_text(part.percent).text);
        uf_svg_end_hover(file);
        x += width;
    }
}

static void put_key_and_axis(FILE *file, double left, double bottom) {
    double x = left;
    for (int i = 0; i < PARTS; i++) {
        const double y = i < UF_SILENT ? 12 : 30;
        x = i == UF_SILENT ? left : x;
        uf_svg_rect(file, (uf_box){x, y - 6, 12, 12}, STYLES[i].colour);
        uf_svg_text(file, x + 16, y, UF_START, STYLES[i].name);
        x += 34 + uf_text_width(STYLES[i].name);
    }
    for (int i = 0; i <= 4; i++)
        uf_svg_text(file, left + BAR_WIDTH * i / 4.0, bottom + 8, UF_MIDDLE | UF_FAINT,
                    uf_say("%d", 25 * i).text);
    uf_svg_text(file, left + BAR_WIDTH / 2.0, bottom + 26, UF_MIDDLE,
                "share of the runs that a fault met (%)");
}

static uf_phrase unstruck_text(const uf_report_row *setting) {
    return uf_say("%s of %s", uf_count_text(setting->outcomes[UF_NOT_LANDED]).text,
                  uf_count_text(setting->runs).text);
}

uf_box uf_draw_outcomes(FILE *file, uf_report_rows settings) {
    const double bottom = TOP + LINE * (double)settings.count;
    double left = 90, unstruck_width = 0, cost_width = 0;
    for (UF_EACH_ROW(setting, settings)) {
        left = fmax(left, 18 + uf_text_width(label_of(setting).text));
        if (setting->outcomes[UF_NOT_LANDED] > 0)
            unstruck_width =
                fmax(fmax(UNSTRUCK_WIDTH, unstruck_width), 16 + uf_text_width(unstruck_text(setting).text));
        cost_width = uf_is_unprotected(&setting->at) ? cost_width : COST_WIDTH;
    }
    const double unstruck_x = left + BAR_WIDTH + 16, cost_x = unstruck_x + unstruck_width;
    for (size_t i = 0; file && i < settings.count; i++) {
        const uf_report_row *setting = settings.items[i];
        const double y = TOP + LINE * ((double)i + 0.5);
        uf_svg_text(file, left - 8, y, UF_END, label_of(setting).text);
        put_bar(file, setting, left, y);
        if (setting->outcomes[UF_NOT_LANDED] > 0)
            uf_svg_text(file, unstruck_x, y, UF_FAINT, unstruck_text(setting).text);
        if (!uf_is_unprotected(&setting->at))
            uf_svg_text(file, cost_x, y, UF_FAINT,
                        uf_say("%s, %s", uf_overhead_text(setting->cost.overhead_percent).text,
                               uf_counted(setting->cost.false_alarms, "false alarm").text)
                            .text);
    }
    if (file)
        put_key_and_axis(file, left, bottom);
    if (file && unstruck_width > 0)
        uf_svg_text(file, unstruck_x, TOP - 10, UF_START, "met no fault");
    if (file && cost_width > 0)
        uf_svg_text(file, cost_x, TOP - 10, UF_START, "cost without faults");
    return (uf_box){.width = cost_x + cost_width, .height = bottom + 38};
}
