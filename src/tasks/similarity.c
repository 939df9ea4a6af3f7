#include "tasks/similarity.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { LANES = 4, DIGITS = 4, RADIX = 256 };

double uf_dot(const float *a, const float *b, size_t width) {
    double sums[LANES] = {0};
    size_t i = 0;
    for (; i + LANES <= width; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += (double)a[i + lane] * b[i + lane];
    for (; i < width; i++)
        sums[0] += (double)a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static double distance(const float *a, const float *b, size_t width, bool squared) {
    double sum = 0;
    for (size_t i = 0; i < width; i++) {
        const double difference = (double)a[i] - b[i];
        sum += squared ? difference * difference : fabs(difference);
    }
    return squared ? sqrt(sum) : sum;
}

float uf_compare_vectors(uf_similarity similarity, const float *a, const float *b, size_t width) {
    if (similarity == UF_BY_COSINE) {
        const double lengths = sqrt(uf_dot(a, a, width) * uf_dot(b, b, width));
        return lengths > 0 ? (float)(uf_dot(a, b, width) / lengths) : 0;
    }
    const double value =
        similarity == UF_BY_DOT ? uf_dot(a, b, width) : -distance(a, b, width, similarity == UF_BY_EUCLIDEAN);
    return isnan(value) ? NAN : (float)fmax(-FLT_MAX, fmin(value, FLT_MAX));
}

float uf_compare_embeddings(uf_similarity similarity, const unflip_result *a, const unflip_result *b) {
    if (uf_usable(a) && uf_usable(b))
        return uf_compare_vectors(similarity, a->vector, b->vector, a->width);
    return similarity == UF_BY_COSINE || similarity == UF_BY_DOT ? 0 : -FLT_MAX;
}

float uf_pair_score(const uf_task *task, const unflip_result *results) {
    if (task->mode == UNFLIP_EMBED)
        return uf_compare_embeddings(task->state->similarity, &results[0], &results[1]);
    if (!uf_usable(results))
        return -FLT_MAX;
    /* Of two classes, the second says that the texts match, and its probability grows with its lead. */
    const double lead =
        results->width == 2 ? (double)results->vector[1] - results->vector[0] : results->vector[0];
    return (float)fmax(-FLT_MAX, fmin(lead, FLT_MAX));
}

static uint32_t key_of(float value) {
    uint32_t bits;
    value += 0.0f; /* -0 ties with 0 */
    memcpy(&bits, &value, sizeof bits);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

static void sort_by_digit(const uf_ranked *from, uf_ranked *to, size_t count, int shift) {
    uint32_t starts[RADIX + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i].key >> shift) % RADIX + 1]++;
    for (int digit = 1; digit < RADIX; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i].key >> shift) % RADIX]++] = from[i];
}

uf_ranked *uf_rank_rows(const float *values, size_t stride, const double *weights, size_t rows, size_t *count,
                        unflip_error *err) {
    uf_ranked *ranked = uf_alloc_aligned(2 * rows, sizeof *ranked, err);
    if (!ranked)
        return NULL;
    size_t kept = 0;
    for (size_t row = 0; row < rows; row++)
        if (uf_weight(weights, row) != 0)
            ranked[kept++] = (uf_ranked){key_of(values[row * stride]), (uint32_t)row};
    for (int digit = 0; digit < DIGITS; digit += 2) {
        sort_by_digit(ranked, ranked + kept, kept, 8 * digit);
        sort_by_digit(ranked + kept, ranked, kept, 8 * digit + 8);
    }
    *count = kept;
    return ranked;
}
