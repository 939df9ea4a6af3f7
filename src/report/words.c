#include "report/words.h"

#include <stdarg.h>

#include "base/memory.h"

static bool continues(char byte) {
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
        while (end > phrase.text && continues(*end))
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
    return percent > 0 ? uf_say("%.1f%% more time", percent) : uf_say("no measurable time");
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

uf_phrase uf_value_text(const json_t *row, unsigned axis) {
    const char *name = uf_axis_name(axis), *text = uf_json_text(row, name, NULL);
    if (!text)
        return isnan(uf_field(row, name)) ? uf_say("none")
               : axis == UF_AXIS_RATE     ? rate_text(uf_field(row, name))
                                          : uf_say("%g", uf_field(row, name));
    const int parts = axis & (UF_AXIS_MODEL | UF_AXIS_PROTECT) ? 1 : 2;
    return uf_say("%s", last_parts(text, parts));
}

static uf_phrase axis_text(const json_t *row, unsigned axis) {
    const uf_phrase value = uf_value_text(row, axis);
    const double number = uf_field(row, uf_axis_name(axis));
    switch (axis) {
    case UF_AXIS_PROTECT: return strcmp(value.text, "none") ? value : uf_say("unprotected");
    case UF_AXIS_FLIPS: return uf_counted(number, "flip");
    case UF_AXIS_COUNT: return uf_counted(number, "fault");
    case UF_AXIS_SHAPE: return uf_say("shape %s", value.text);
    case UF_AXIS_STRIKE: return uf_say("%s", strcmp(value.text, "memory") ? "as computed" : "at rest");
    default:
        return json_is_string(json_object_get(row, uf_axis_name(axis))) ? value
               : isnan(number)                                          ? uf_say("no %s", uf_axis_name(axis))
                               : uf_say("%s %s", uf_axis_name(axis), value.text);
    }
}

uf_phrase uf_axes_text(const json_t *row, unsigned axes) {
    uf_phrase all = {""};
    for (; axes; axes &= axes - 1)
        if (json_object_get(row, uf_axis_name(axes)))
            all = uf_say("%s%s%s", all.text, *all.text ? ", " : "", axis_text(row, axes & -axes).text);
    return all;
}

uf_phrase uf_metric_text(const json_t *row) {
    static const char *const names[][2] = {{"spearman", "Spearman correlation"},
                                           {"bleu", "BLEU"},
                                           {"cosine_ap", "average precision"},
                                           {"ndcg_at_10", "nDCG@10"}};
    for (size_t i = 0; i < UF_COUNT(names); i++)
        if (uf_field_is(row, "metric", names[i][0]))
            return uf_say("%s", names[i][1]);
    return uf_say("%s", uf_json_text(row, "metric", "score"));
}

static uf_phrase numbers_text(const json_t *numbers) {
    uf_phrase all = {""};
    for (UF_EACH(number, numbers))
        all = uf_say("%s%s%.5g", all.text, number.index ? ", " : "", json_number_value(number.json));
    return all;
}

uf_phrase uf_faults_text(const json_t *faults) {
    const json_t *first = uf_first(faults), *bits = json_object_get(first, "bits");
    if (!first)
        return uf_say("%s", json_is_array(faults) ? "none" : "many, drawn from the seed");
    const size_t more = json_array_size(faults) - 1;
    return uf_say(
        "%s%s [%s], %s: %s became %s%s", uf_field_is(first, "target", "weights") ? "the weights of " : "",
        uf_json_text(first, "site", "the guard"), numbers_text(json_object_get(first, "index")).text,
        (bits ? uf_say("bits %s", numbers_text(bits).text) : uf_say("bit %g", uf_field(first, "bit"))).text,
        uf_json_text(first, "old", "-"), uf_json_text(first, "new", "-"),
        more ? uf_say("; and %s", uf_counted((double)more, "more value").text).text : "");
}

uf_phrase uf_output_text(const json_t *run, const char *key) {
    const json_t *output = json_object_get(run, key);
    if (json_is_string(output))
        return uf_say("%s", json_string_length(output) ? json_string_value(output) : "(an empty text)");
    if (json_is_number(output))
        return uf_say("a loss of %.6g a token", json_number_value(output));
    if (!json_is_array(output))
        return uf_say("not finite");
    return uf_say("[%s, …]%s", numbers_text(output).text,
                  strcmp(key, "clean")
                      ? uf_say(", at a cosine of %.6g to the clean one", 1 - uf_field(run, "distance")).text
                      : "");
}
