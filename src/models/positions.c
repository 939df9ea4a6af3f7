/* Ways to tell a model where a token is: rotations, sinusoids and relative buckets. */
#include "kernels/scalar.h"
#include "models/blocks.h"

static double power(double base, double exponent) {
    return uf_exp(exponent * uf_log(base));
}

static double positive(uf_settings settings, const char *key, double fallback) {
    double value = uf_real(settings, key, fallback);
    if (value >= 1e-3 && value <= 1e15)
        return value;
    uf_refuse(settings, key, "must be a positive number");
    return 1;
}

/* Llama 3 slows the long waves by `factor`, keeps the short ones, and blends between. */
static double llama3_frequency(uf_settings rope, double frequency, double factor) {
    const double low = positive(rope, "low_freq_factor", 0), high = positive(rope, "high_freq_factor", 0);
    const double turns = positive(rope, "original_max_position_embeddings", 0) * frequency / (2 * M_PI);
    const double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    return frequency * (kept + (1 - kept) / factor);
}

uf_rotary uf_rotations_of(uf_settings rope, const uf_stack *stack, double theta) {
    const char *key = uf_setting(rope, "rope_type") ? "rope_type" : "type";
    const char *type = uf_json_text(rope.json, key, "default");
    const bool ntk = !strcmp(type, "ntk"), llama3 = !strcmp(type, "llama3"), plain = !strcmp(type, "default");
    if (!plain && !ntk && !llama3 && strcmp(type, "linear") != 0)
        uf_refuse(rope, key, "is not implemented");
    uf_only(uf_config(rope.builder), "partial_rotary_factor", "1");
    uf_only(rope, "partial_rotary_factor", "1");
    uf_only(rope, "mixed_b", "null");
    theta = positive(rope, "rope_theta", theta);
    const double factor = plain ? 1 : positive(rope, "factor", 0), d = (double)uf_head_width(stack);
    uf_rotary rotations = {0};
    for (size_t i = 0; i < UF_MIN(uf_head_width(stack) / 2, UF_COUNT(rotations.angles)); i++) {
        /* gte's NTK scaling holds at every length, and slows every wave besides. */
        double frequency = power(ntk ? theta * factor : theta, -2 * (double)i / d);
        rotations.angles[i] = (float)(llama3 ? llama3_frequency(rope, frequency, factor)
                                             : frequency / (ntk ? power(factor, 2 / d) : factor));
    }
    return rotations;
}

void uf_read_rotary(uf_builder *b, uf_stack *stack, double theta) {
    uf_settings config = uf_config(b), rope = config;
    rope.json = uf_setting(config, uf_setting(config, "rope_scaling") ? "rope_scaling" : "rope_parameters");
    stack->rotary = true;
    stack->rotations = uf_rotations_of(rope, stack, positive(config, "rope_theta", theta));
}

void uf_fill_rotary(const uf_rotary *rotations, size_t head_width, size_t positions, float *table) {
    const size_t half = head_width / 2;
    for (size_t p = 0; p < positions; p++, table += 2 * half)
        for (size_t i = 0; i < half; i++) {
            double sine, cosine;
            /* The reference's angle is a float. */
            uf_sin_cos((float)p * rotations->angles[i], &sine, &cosine);
            table[i] = (float)cosine;
            table[half + i] = (float)sine;
        }
}

/* Marian's: all the sines, then all the cosines. */
void uf_fill_sinusoids(size_t positions, size_t width, float *table) {
    const size_t sines = (width + 1) / 2;
    for (size_t i = 0; i < sines; i++) {
        const double wavelength = power(10000, 2 * (double)i / (double)width);
        for (size_t p = 0; p < positions; p++) {
            double sine, cosine;
            uf_sin_cos((double)p / wavelength, &sine, &cosine);
            table[p * width + i] = (float)sine;
            if (sines + i < width)
                table[p * width + sines + i] = (float)cosine;
        }
    }
}

/* Raffel et al. 2020: half the buckets are exact distances, and the rest widen logarithmically. An encoder
 * gives each direction half of them. */
void uf_fill_buckets(const uf_stack *stack, uint8_t *buckets) {
    const int count = (int)stack->relative.buckets / (stack->part == UF_ENCODER ? 2 : 1), exact = count / 2;
    const double span = uf_log((double)stack->relative.distance / exact);
    for (int offset = -UF_MAX_DISTANCE; offset <= UF_MAX_DISTANCE; offset++) {
        int distance = stack->part == UF_ENCODER ? abs(offset) : UF_MAX(0, -offset), bucket = distance;
        if (distance >= exact) /* the nudge keeps exact powers on the side where the reference has them */
            bucket = exact + (int)(uf_log((double)distance / exact) / span * (count - exact) + 1e-9);
        *buckets++ =
            (uint8_t)(UF_MIN(bucket, count - 1) + (stack->part == UF_ENCODER && offset > 0 ? count : 0));
    }
}

void uf_read_relative(uf_builder *b, uf_stack *stack, const char *tensor) {
    const uf_settings config = uf_config(b);
    stack->relative.tensor = tensor;
    stack->relative.buckets = uf_size(config, "relative_attention_num_buckets", 32);
    stack->relative.distance = uf_size(config, "relative_attention_max_distance", 128);
    if (stack->relative.buckets < 4 || stack->relative.buckets > 256)
        uf_refuse(config, "relative_attention_num_buckets", "is outside 4 to 256");
    if (stack->relative.distance < stack->relative.buckets || stack->relative.distance > UF_MAX_DISTANCE)
        uf_refuse(config, "relative_attention_max_distance",
                  "must lie between the number of buckets and 256");
}
