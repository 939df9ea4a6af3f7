/* A bar of outcomes for each protection, beside what it costs without faults. */
#include "report/figure.h"

enum { BAR_WIDTH = 400, LINE = 24, TOP = 30, COST_WIDTH = 270 };

static const char *const COLOURS[UF_NOT_LANDED] = {"#d9dde3", "#aeb6c2", "#0072b2", "#e69f00", "#b2331c"};

static uf_phrase label_of(const json_t *row) {
    return uf_axes_text(row, UF_AXIS_RATE | UF_AXIS_PROTECT);
}

/* Even one run in a million gets a sliver. */
static void put_bar(FILE *file, const json_t *row, double x, double y) {
    const double end = x + BAR_WIDTH;
    for (int i = 0; i < UF_NOT_LANDED; i++) {
        const double percent = uf_field(row, uf_say("%s_percent", UF_OUTCOME_NAMES[i]).text),
                     width = BAR_WIDTH * percent / 100;
        if (!(percent > 0))
            continue;
        const uf_phrase lines[] = {label_of(row),
                                   uf_say("%s: %.6g%%, weighted", UF_OUTCOME_NAMES[i], percent),
                                   uf_say("%s of %s", uf_count_text(uf_field(row, UF_OUTCOME_NAMES[i])).text,
                                          uf_counted(uf_field(row, "runs"), "run").text)};
        uf_svg_hover(file, lines, UF_COUNT(lines));
        uf_svg_rect(file, (uf_box){fmin(x, end - 1.5), y - 9, fmax(1.5, width), 18}, COLOURS[i]);
        if (width > 28)
            uf_svg_text(file, x + width / 2, y,
                        UF_MIDDLE | UF_SMALL | (i == UF_CORRECTED || i == UF_SILENT ? UF_WHITE : 0),
                        uf_number_text(percent).text);
        uf_svg_end_hover(file);
        x += width;
    }
}

static void put_frame(FILE *file, double left, double bottom, bool costs) {
    double x = left;
    for (int i = 0; i < UF_NOT_LANDED; i++) {
        uf_svg_rect(file, (uf_box){x, 6, 12, 12}, COLOURS[i]);
        uf_svg_text(file, x + 16, 12, UF_START, UF_OUTCOME_NAMES[i]);
        x += 30 + uf_text_width(UF_OUTCOME_NAMES[i]);
    }
    for (int i = 0; i <= 4; i++)
        uf_svg_text(file, left + BAR_WIDTH * i / 4.0, bottom + 8, UF_MIDDLE | UF_FAINT,
                    uf_say("%d", 25 * i).text);
    uf_svg_text(file, left + BAR_WIDTH / 2.0, bottom + 26, UF_MIDDLE, "share of the runs (%)");
    if (costs)
        uf_svg_text(file, left + BAR_WIDTH + 16, 12, UF_START, "cost without faults");
}

uf_box uf_draw_outcomes(FILE *file, const uf_figure *figure, const json_t *rows) {
    (void)figure;
    const double bottom = TOP + LINE * (double)json_array_size(rows);
    double left = 90;
    bool costs = false;
    for (UF_EACH(row, rows)) {
        left = fmax(left, 18 + uf_text_width(label_of(row.json).text));
        costs |= !uf_field_is(row.json, "protect", "none");
    }
    for (UF_EACH(row, file ? rows : NULL)) {
        const double y = TOP + LINE * ((double)row.index + 0.5);
        uf_svg_text(file, left - 8, y, UF_END, label_of(row.json).text);
        put_bar(file, row.json, left, y);
        if (!uf_field_is(row.json, "protect", "none"))
            uf_svg_text(file, left + BAR_WIDTH + 16, y, UF_FAINT,
                        uf_say("%s, %s", uf_overhead_text(uf_field(row.json, "overhead_percent")).text,
                               uf_counted(uf_field(row.json, "false_alarms"), "false alarm").text)
                            .text);
    }
    if (file)
        put_frame(file, left, bottom, costs);
    return (uf_box){0, 0, left + BAR_WIDTH + (costs ? COST_WIDTH : 16), bottom + 38};
}
