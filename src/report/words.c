#include "report/words.h"

#include <stdarg.h>

#include "base/memory.h"

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

uf_phrase uf_say(const char *format, ...) {
    uf_phrase phrase;
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(phrase.text, sizeof phrase.text, format, args);
    va_end(args);
    if (length >= (int)sizeof phrase.text) {
        char *end = phrase.text + sizeof phrase.text - sizeof "…";
        while (end > phrase.text && continues_character(*end))
            end--;
        memcpy(end, "…", sizeof "…");
    }
    return phrase;
}

uf_phrase uf_count_text(double count) {
    if (!(fabs(count) < 1e12))
        return isnan(count) ? uf_say("-") : uf_say("%.3g", count);
    if (fabs(count) < 999.5)
        return uf_say("%.0f", count);
    return uf_say("%s,%03.0f", uf_count_text(trunc(round(count) / 1000)).text,
                  fabs(fmod(round(count), 1000)));
}

static uf_phrase rounded(double value, double (*direction)(double), double slack) {
    if (!isfinite(value) || value == 0 || value == 100)
        return uf_count_text(value + 0.0);
    const double size = value > 90 && value < 100 ? fmax(1e-5, 10 * (100 - value)) : fabs(value),
                 step = pow(10, floor(log10(fmin(size, fabs(value)))) - 2),
                 shown = direction(value / step + slack) * step;
    if (fabs(shown) >= 1000)
        return uf_count_text(shown);
    uf_phrase phrase = uf_say("%.10g", shown);
    char *zero = strstr(phrase.text, "e-0");
    if (zero)
        memmove(zero + 2, zero + 3, strlen(zero + 2));
    return phrase;
}

uf_phrase uf_number_text(double value) {
    return rounded(value, round, 0);
}

uf_phrase uf_lower_text(double value) {
    return rounded(value, floor, 1e-7);
}

uf_phrase uf_upper_text(double value) {
    return rounded(value, ceil, -1e-7);
}

uf_phrase uf_score_text(double value) {
    return fabs(value) < 1e5 ? uf_say("%.2f", fabs(value) < 0.005 ? 0 : value) : uf_number_text(value);
}

/* Ends that are close get more digits, so that no interval reads as having no width. */
uf_phrase uf_interval_text(double low, double high) {
    if (isnan(low) || isnan(high))
        return isnan(low) ? uf_say("-") : uf_say("%s or more", uf_score_text(low).text);
    if (!strcmp(uf_score_text(low).text, uf_score_text(high).text))
        return uf_say("%.9g to %.9g", low, high);
    return uf_say("%s to %s", uf_score_text(low).text, uf_score_text(high).text);
}

uf_phrase uf_score_with_interval(double score, double low, double high) {
    return isnan(low)
               ? uf_score_text(score)
               : uf_say("%s (95%% interval %s)", uf_score_text(score).text, uf_interval_text(low, high).text);
}

uf_phrase uf_counted(double count, const char *noun) {
    return uf_say("%s %s%s", uf_count_text(count).text, noun, count == 1 ? "" : "s");
}

uf_phrase uf_duration_text(double seconds) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"year", 365.25 * 86400}, {"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    for (size_t i = 0; i < UF_COUNT(units); i++)
        if (seconds >= units[i].seconds)
            return uf_say("%.4g %s%s", seconds / units[i].seconds, units[i].name,
                          seconds == units[i].seconds ? "" : "s");
    return uf_say("%.4g ms", 1000 * seconds);
}

/* It is timed on a few inputs, and a small one can come out below zero. */
uf_phrase uf_overhead_text(double percent) {
    if (isnan(percent))
        return uf_say("an unmeasured time");
    return percent > 0 ? uf_say("about %.1f%% more time", percent) : uf_say("no measurable time");
}

static const char *last_parts(const char *path, int parts) {
    const char *start = path + strlen(path);
    while (start > path && start[-1] == '/')
        start--;
    while (start > path && (start[-1] != '/' || --parts))
        start--;
    return start;
}

static uf_phrase rate_text(double rate) {
    const double exponent = floor(log10(rate) + 1e-9);
    return rate > 0 && rate < 0.1 ? uf_say("%.4ge%.0f", rate / pow(10, exponent), exponent)
                                  : uf_say("%g", rate);
}

uf_phrase uf_value_text(const uf_coordinates *at, unsigned axis) {
    const uf_datum value = uf_axis_value(at, axis);
    if (value.kind == UF_DATUM_TEXT)
        return uf_say("%s", last_parts(value.text, axis & (UF_AXIS_MODEL | UF_AXIS_PROTECT) ? 1 : 2));
    if (value.kind <= UF_DATUM_NULL)
        return uf_say("none");
    return axis & UF_RATE_AXES ? rate_text(value.number) : uf_say("%g", value.number);
}

static uf_phrase axis_text(const uf_coordinates *at, unsigned axis) {
    const uf_phrase value = uf_value_text(at, axis);
    const double number = uf_axis_number(at, axis);
    switch (axis) {
    case UF_AXIS_PROTECT: return uf_is_unprotected(at) ? uf_say("unprotected") : value;
    case UF_AXIS_FLIPS: return isnan(number) ? uf_say("whole values") : uf_counted(number, "flip");
    case UF_AXIS_COUNT: return uf_counted(number, "fault");
    case UF_AXIS_BER: return uf_say("bit error rate %s", value.text);
    case UF_AXIS_STEPS: return uf_say("steps: %s", value.text);
    case UF_AXIS_SHAPE: return uf_say("shape %s", value.text);
    case UF_AXIS_STRIKE: return uf_say("%s", uf_axis_is(at, axis, "memory") ? "at rest" : "as computed");
    default:
        return uf_axis_value(at, axis).kind == UF_DATUM_TEXT ? value
               : isnan(number)                               ? uf_say("no %s", uf_axis_name(axis))
                               : uf_say("%s %s", uf_axis_name(axis), value.text);
    }
}

uf_phrase uf_axes_text(const uf_coordinates *at, unsigned axes) {
    uf_phrase all = {""};
    for (; axes; axes &= axes - 1)
        if (uf_has_axis(at, axes))
            all = uf_say("%s%s%s", all.text, *all.text ? ", " : "", axis_text(at, axes & -axes).text);
    return all;
}

const char *uf_metric_name(const char *metric) {
    static const char *const names[][2] = {
        {"spearman", "Spearman correlation"}, {"bleu", "BLEU"},          {"cosine_ap", "average precision"},
        {"map", "mean average precision"},    {"ndcg_at_10", "nDCG@10"}, {"", "score"}};
    for (size_t i = 0; i < UF_COUNT(names); i++)
        if (!strcmp(metric, names[i][0]))
            return names[i][1];
    return metric;
}
