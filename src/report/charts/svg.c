#include "report/charts/svg.h"

#include <utf8proc.h>

#include "base/memory.h"

const char *const UF_COLOUR[UF_COLOURS] = {"#0072b2", "#d55e00", "#009e73", "#e69f00",
                                           "#cc79a7", "#56b4e9", "#1c2430", "#8a8f98"};

void uf_svg_open(FILE *file, uf_box box, const char *label) {
    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" x=\"%.0f\" y=\"%.0f\" width=\"%.0f\" height=\"%.0f\" "
            "viewBox=\"0 0 %.0f %.0f\" font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" "
            "role=\"img\" "
            "aria-label=\"",
            box.x, box.y, box.width, box.height, box.width, box.height);
    uf_put_markup(file, label);
    fputs("\">\n", file);
    uf_svg_rect(file, (uf_box){0, 0, box.width, box.height}, "#ffffff");
}

void uf_svg_text(FILE *file, double x, double y, unsigned style, const char *text) {
    if (!*text)
        return;
    fprintf(file, "<text x=\"%.1f\" y=\"%.1f\" fill=\"%s\"%s%s%s", x, y + (style & UF_SMALL ? 3.5 : 4),
            style & UF_WHITE   ? "#ffffff"
            : style & UF_FAINT ? UF_GREY
                               : UF_INK,
            style & UF_MIDDLE ? " text-anchor=\"middle\""
            : style & UF_END  ? " text-anchor=\"end\""
                              : "",
            style & UF_BOLD ? " font-weight=\"bold\"" : "", style & UF_SMALL ? " font-size=\"10\"" : "");
    if (style & (UF_UPRIGHT | UF_SLANT))
        fprintf(file, " transform=\"rotate(%d %.1f %.1f)\"", style & UF_UPRIGHT ? -90 : -40, x, y);
    fputc('>', file);
    uf_put_markup(file, text);
    fputs("</text>\n", file);
}

/* A guess on the wide side, since the font is the reader's. */
double uf_text_width(const char *text) {
    double width = 0;
    for (utf8proc_ssize_t length; *text; text += UF_MAX(length, 1)) {
        utf8proc_int32_t code;
        length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
        width += strchr(" .,:ijltfr", *text)    ? 3.7
                 : *text >= 'A' && *text <= 'Z' ? 8.5
                                                : 6.9 * utf8proc_charwidth(code);
    }
    return width;
}

void uf_svg_line(FILE *file, double x1, double y1, double x2, double y2, const char *colour) {
    fprintf(file, "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\"/>\n", x1, y1, x2, y2, colour);
}

void uf_svg_rect(FILE *file, uf_box box, const char *colour) {
    fprintf(file, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>\n", box.x, box.y,
            box.width, box.height, colour);
}

void uf_svg_hover(FILE *file, const uf_phrase *lines, size_t count) {
    fputs("<g><title>", file);
    for (size_t i = 0, written = 0; i < count; i++)
        if (*lines[i].text) {
            fputs(written++ ? "\n" : "", file);
            uf_put_markup(file, lines[i].text);
        }
    fputs("</title>", file);
}

void uf_svg_end_hover(FILE *file) {
    fputs("</g>\n", file);
}

double uf_round_range(double *least, double *most) {
    if (!(fabs(*least) < 1e300 && fabs(*most) < 1e300))
        *least = *most = 0;
    const double farthest = 1e300; /* so that the span stays finite, whatever a file holds */
    *least = fmin(fmax(*least, -farthest), farthest);
    *most = fmin(fmax(*most, *least), farthest);
    if (*most - *least <= 1e-6 * fabs(*most) + 1e-12)
        *least -= *least == 0 ? 0 : fmax(1, 0.01 * fabs(*most)), *most += *most == 100 ? 0 : 1;
    const double rough = (*most - *least) / 6, power = pow(10, floor(log10(rough))),
                 step = power * (rough <= power       ? 1
                                 : rough <= 2 * power ? 2
                                 : rough <= 5 * power ? 5
                                                      : 10);
    *least = floor(*least / step + 1e-9) * step, *most = ceil(*most / step - 1e-9) * step;
    return step;
}

uf_scale uf_svg_value_axis(FILE *file, uf_box plot, double least, double most, const char *label) {
    const double step = uf_round_range(&least, &most);
    const uf_scale scale = {least, most, plot.y + plot.height, plot.y};
    for (int i = 0; i <= (int)round((most - least) / step); i++) {
        const double value = (round(least / step) + i) * step, y = uf_place_on(&scale, value);
        uf_svg_line(file, plot.x, y, plot.x + plot.width, y, i && value != 0 ? UF_RULE : UF_GREY);
        uf_svg_text(file, plot.x - 7, y, UF_END | UF_FAINT,
                    uf_say(fabs(value) < 1e5 ? "%.7g" : "%.2g", value).text);
    }
    uf_svg_text(file, plot.x - 50, plot.y + plot.height / 2, UF_MIDDLE | UF_UPRIGHT, label);
    return scale;
}

void uf_svg_clean_line(FILE *file, uf_box plot, double y, double score) {
    const uf_phrase text = uf_say(isnan(score) ? "without faults" : "without faults: %.6g", score);
    uf_svg_hover(file, &text, 1);
    fprintf(file, "<path d=\"M%.1f %.1fh%.1f\" stroke=\"" UF_INK "\" stroke-dasharray=\"2 3\"/>", plot.x, y,
            plot.width);
    uf_svg_end_hover(file);
}

uf_phrase uf_shade(double share) {
    static const double stops[][3] = {
        {250, 248, 240}, {252, 211, 150}, {238, 122, 82}, {166, 44, 98}, {52, 18, 82}};
    const double at = fmax(0, fmin(1, share)) * 4;
    const int i = UF_MIN((int)at, 3);
    int rgb[3];
    for (int c = 0; c < 3; c++)
        rgb[c] = (int)round(stops[i][c] + (at - i) * (stops[i + 1][c] - stops[i][c]));
    return uf_say("#%02x%02x%02x", rgb[0], rgb[1], rgb[2]);
}
