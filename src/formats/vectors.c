#include "formats/vectors.h"

#include <math.h>
#include <stdint.h>

/* printf would take a fifth of the time that computing a small model's embedding does. */
static char *format_plainly(char *to, float value) {
    double scaled = fabs((double)value) * 1e8;
    int places = 8;
    for (; scaled < 1e8; places++)
        scaled *= 10;
    char digits[24];
    int count = 0;
    for (uint64_t left = (uint64_t)(scaled + 0.5); left || count <= places; left /= 10)
        digits[count++] = (char)('0' + left % 10);
    if (value < 0)
        *to++ = '-';
    while (count) {
        if (count == places)
            *to++ = '.';
        *to++ = digits[--count];
    }
    return to;
}

void uf_write_json_vector(FILE *file, const float *values, size_t count) {
    fputc('[', file);
    for (size_t i = 0; i < count; i++) {
        char text[40], *end = text;
        const float size = fabsf(values[i]);
        if (i)
            *end++ = ',';
        if (size >= 1e-6F && size < 1e3F)
            end = format_plainly(end, values[i]);
        else
            end += snprintf(end, 32, isfinite(size) ? "%.8e" : "null", values[i]);
        fwrite_unlocked(text, 1, (size_t)(end - text), file);
    }
    fputc(']', file);
}
