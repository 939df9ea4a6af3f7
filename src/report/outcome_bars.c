/* A bar of outcomes for each protection, beside what it costs without faults. */
#include "report/figure.h"

enum { BAR_WIDTH = 400, LINE = 24, TOP = 30, COST_WIDTH = 250 };

static const char *const COLOURS[UF_OUTCOMES] = {"#d9dde3", "#aeb6c2", "#0072b2",
                                                 "#e69f00", "#b2331c", "#f1f1f1"};

static uf_phrase label_of(const json_t *row) {
    return uf_axes_text(row, UF_AXIS_RATE | UF_AXIS_PROTECT);
}

/* Even one run in a million gets a sliver. */
static void put_bar(FILE *file, const json_t *row, double x, double y) {
    const double runs = uf_field(row, "runs"), end = x + BAR_WIDTH;
    for (int i = 0; i < UF_OUTCOMES; i++) {
        const double count = uf_field(row, UF_OUTCOME_NAMES[i]), width = BAR_WIDTH * count / runs;
        if (!(count > 0))
            continue;
        const uf_phrase lines[] = {label_of(row), uf_say("%s: %s of %s (%.6g%%)", UF_OUTCOME_NAMES[i],
                                                         uf_count_text(count).text,
                                                         uf_counted(runs, "run").text, 100 * count / runs)};
        uf_svg_hover(file, lines, UF_COUNT(lines));
        uf_svg_rect(file, (uf_box){fmin(x, end - 1.5), y - 9, fmax(1.5, width), 18}, COLOURS[i]);
        if (width > 36)
            uf_svg_text(file, x + width / 2, y,
                        UF_MIDDLE | UF_SMALL | (i == UF_CORRECTED || i == UF_SILENT ? UF_WHITE : 0),
                        uf_say("%.1f", 100 * count / runs).text);
        uf_svg_end_hover(file);
        x += width;
    }
}

static void put_frame(FILE *file, double left, double bottom, bool sampled) {
    double x = left;
    for (int i = 0; i < UF_NOT_LANDED; i++) {
        uf_svg_rect(file, (uf_box){x, 6, 12, 12}, COLOURS[i]);
        uf_svg_text(file, x + 16, 12, UF_START, UF_OUTCOME_NAMES[i]);
        x += 30 + uf_text_width(UF_OUTCOME_NAMES[i]);
    }
    for (int i = 0; i <= 4; i++)
        uf_svg_text(file, left + BAR_WIDTH * i / 4.0, bottom + 8, UF_MIDDLE | UF_FAINT,
                    uf_say("%d", 25 * i).text);
    uf_svg_text(file, left + BAR_WIDTH / 2.0, bottom + 26, UF_MIDDLE,
                sampled ? "share of the sampled runs (%), which favour large faults"
                        : "share of the runs (%)");
    uf_svg_text(file, left + BAR_WIDTH + 16, 12, UF_START, "cost without faults");
}

uf_box uf_draw_outcomes(FILE *file, const uf_figure *figure, const json_t *rows) {
    (void)figure;
    const double bottom = TOP + LINE * (double)json_array_size(rows);
    double left = 90;
    for (UF_EACH(row, rows))
        left = fmax(left, 18 + uf_text_width(label_of(row.json).text));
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
        put_frame(file, left, bottom,
                  json_is_true(json_object_get(uf_first(rows), "sampled")) &&
                      !uf_strikes_weights(uf_first(rows)));
    return (uf_box){0, 0, left + BAR_WIDTH + COST_WIDTH, bottom + 38};
}
