#include "support/kernel_cases.h"

#include "kernels/scalar.h"

static uint32_t next(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

/* Past `count` lies NaN, which must never reach a result. */
static void fill(float *row, size_t count, float size, uint64_t *state) {
    for (size_t i = 0; i < CASE_STRIDE; i++)
        row[i] = i < count ? size * ((float)(next(state) >> 8) * 0x1p-23F - 1) : NAN;
}

void kernel_case_fill(kernel_case *c, const uf_kernels *kernels, unsigned number) {
    static const float specials[] = {NAN, INFINITY, -INFINITY, 3e38F, -1e25F, 1e-41F, -0.0F};
    uint64_t state = number;
    c->rows = 1 + number % CASE_ROWS;
    c->depth = 1 + next(&state) % (number % 3 ? 70 : CASE_WIDTH);
    c->width = 1 + next(&state) % (number % 2 ? 70 : CASE_WIDTH);
    c->special = number >= KERNEL_CASES * 2 / 3;
    c->outliers = number % 5 < 2 && c->depth >= UF_LANES;
    for (size_t r = 0; r < CASE_ROWS; r++) {
        fill(c->x[r], c->depth, r % 2 ? 12 : 1, &state);
        fill(c->y[r], 0, 0, &state);
        if (c->special)
            c->x[r][next(&state) % c->depth] = specials[(number + r) % UF_COUNT(specials)];
        c->x_rows[r] = c->x[r], c->y_rows[r] = c->y[r];
    }
    for (size_t j = 0; j < UF_MAX(c->width, 2); j++) {
        fill(c->weights[j], c->depth, 1, &state);
        c->weight_rows[j] = c->weights[j];
    }
    fill(c->bias, c->width, 1, &state);
    kernels->pack_rows(c->panels, c->weight_rows, UF_F32, c->width, 0, c->depth);
    c->product = (uf_product){.x = c->x_rows,
                              .y = c->y_rows,
                              .rows = c->rows,
                              .depth = c->depth,
                              .width = c->width,
                              .panels = c->panels,
                              .panel_depth = c->depth,
                              .bias = number % 4 ? c->bias : NULL,
                              .block = 64 * (1 + number % 3)};
}

/* Row 2 has more outliers than a list holds, all in a few lanes. */
static void narrow_input(kernel_case *c, const uf_kernels *k, size_t r) {
    const uf_product *p = &c->product;
    const uf_type type = uf_operand_type(p->type);
    float *row = c->x[r], *scale = c->x_scales[r];
    for (size_t d = r; p->outliers && d < c->depth; d += r == 2 ? 8 : 97)
        row[d] *= 300;
    if (p->outliers)
        k->list_outliers(scale, row, c->depth);
    else
        *scale = type == UF_INT8 ? k->int8_scale(row, c->depth) : 1;
    if (type == UF_INT8)
        (p->outliers ? k->low_bytes : k->quantize)(row, row, c->depth, *scale);
    k->narrow(memset(c->narrow_x[r], 0xFF, sizeof c->narrow_x[r]), row, type, c->depth);
    c->x_rows[r] = c->narrow_x[r], c->scale_rows[r] = scale, c->residue_rows[r] = c->residues[r];
    for (size_t d = 0; d < c->depth; d++)
        row[d] = uf_read_value(c->narrow_x[r], type, d);
    uf_outlier outlier;
    for (size_t i = 0; uf_read_outlier(p, r, i, &outlier); i++)
        row[outlier.step] += (float)(outlier.high * UF_OUTLIER_UNIT);
    for (size_t d = 0; d < c->depth; d++)
        row[d] *= *scale;
}

static void narrow_weights(kernel_case *c, const uf_kernels *k) {
    static float columns[UF_LANES * CASE_STRIDE], spare[(UF_LANES + 1) * CASE_STRIDE];
    const uf_product *p = &c->product;
    for (size_t i = 0; i < UF_PRECISE_STEPS; i++)
        c->precise_steps[i] = (float)(i * 5);
    for (size_t first = 0; first < c->width; first += UF_LANES) {
        const size_t count = UF_MIN(UF_LANES, c->width - first);
        for (size_t j = 0; j < count; j++) {
            float *column = memcpy(columns + j * c->depth, c->weights[first + j], c->depth * sizeof *column);
            for (size_t i = 0; p->precise && i < UF_PRECISE_STEPS; i++) {
                c->precise[uf_panel_index(UF_F32, UF_PRECISE_STEPS, first + j, i)] = column[i * 5];
                column[i * 5] = 0;
            }
        }
        const uf_packed to = {.panel = c->panels + first * p->panel_depth,
                              .scales = c->w_scales + first,
                              .groups = c->groups + first * uf_group_words(c->depth)};
        k->products[p->type].pack(to, columns, count, c->depth, spare);
    }
    for (size_t j = 0; j < c->width; j++)
        k->products[p->type].unpack(p, j, 0, c->depth, c->weights[j]);
}

void kernel_case_narrow(kernel_case *c, const uf_kernels *k, uf_type type) {
    uf_product *p = &c->product;
    if (type == UF_INT4 && c->rows <= 2 &&
        c->depth > UF_GROUP) /* as the steps that widen in registers need */
        p->depth = c->depth -= c->depth % UF_GROUP;
    p->type = type, p->panel_depth = UF_CEIL_DIV(c->depth, uf_per_word(type)), p->operand = c->operand;
    if (uf_is_integer(type)) {
        p->x_scales = c->scale_rows, p->w_scales = c->w_scales, p->groups = c->groups,
        p->residues = c->residue_rows;
        p->outliers = c->outliers;
        p->precise = c->outliers ? c->precise : NULL, p->precise_steps = c->precise_steps;
    }
    narrow_weights(c, k);
    for (size_t r = 0; r < c->rows; r++)
        narrow_input(c, k, r);
}

void kernel_case_multiply(const kernel_case *c, const uf_kernels *k) {
    k->products[c->product.type].multiply(&c->product);
}

static void mix(uint64_t *hash, const float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        *hash = (*hash ^ uf_bits_of(uf_canonical(values[i]))) * 1099511628211U;
}

static void digest_row(uint64_t *hash, const kernel_case *c, const uf_kernels *k, const float *x) {
    const size_t n = c->depth;
    float y[CASE_STRIDE];
    for (int a = UF_IDENTITY; a <= UF_TANH; a++)
        k->activate(y, x, n, (uf_activation)a), mix(hash, y, n);
    for (int kind = UF_LAYER_NORM; kind <= UF_UNIT_LENGTH; kind++)
        k->normalize(y, x, n,
                     &(uf_norm){(uf_norm_kind)kind, 1e-6F, kind < 2 ? c->weights[0] : NULL,
                                kind ? NULL : c->weights[1]}),
            mix(hash, y, n);
    k->softmax(y, x, n, 0.3F, n % 2 ? c->weights[0] : NULL), mix(hash, y, n);
    k->add_scaled(y, x, 1.5F, n % 2 ? c->weights[0] : NULL, n), mix(hash, y, n);
    k->multiply(y, x, c->weights[0], n), mix(hash, y, n);
    k->maximum(y, x, c->weights[0], n), mix(hash, y, n);
    k->maximum(y, c->weights[0], x, n), mix(hash, y, n);
    k->scale_and_shift(y, x, c->weights[0], c->weights[1], n), mix(hash, y, n);
    float shift[CASE_STRIDE];
    k->fold_batch_norm(y, shift, &(uf_norm){.epsilon = 1.5F, .gain = x, .bias = c->weights[0]}, x,
                       c->weights[1], n);
    mix(hash, y, n), mix(hash, shift, n);
    float panels[2 * CASE_STRIDE];
    for (size_t i = 0; i < UF_COUNT(panels); i++)
        panels[i] = c->weights[i % 2][i / 2 % n];
    const float *const pair[] = {x, c->weights[0]};
    const uf_product depthwise = {.x = (const void *const *)pair,
                                  .segments = 2,
                                  .y = (float *[]){y},
                                  .rows = 1,
                                  .depth = 2,
                                  .width = n,
                                  .panels = panels,
                                  .panel_depth = 2,
                                  .bias = n % 2 ? x : NULL,
                                  .depthwise = true,
                                  .epilogue.activation = (uf_activation)(n % (UF_QUICK_GELU + 1))};
    k->products[UF_F32].multiply(&depthwise), mix(hash, y, n);
    k->sum_rows(y, pair, 2, n), mix(hash, y, n);
    k->narrow(shift, x, UF_BF16, n), k->widen(y, shift, UF_BF16, n), mix(hash, y, n);
    k->narrow(shift, x, UF_F16, n), k->widen(y, shift, UF_F16, n), mix(hash, y, n);
    k->narrow(y, x, UF_WIDE_F16, n), mix(hash, y, n);
    k->narrow(y, x, UF_WIDE_BF16, n), mix(hash, y, n);
    k->list_outliers(shift, x, n), mix(hash, shift, UF_SCALE_WITH_OUTLIERS);
    k->low_bytes(y, x, n, *shift), mix(hash, y, n);
    k->rotate(y, x, c->weights[0], n / 2), mix(hash, y, n / 2 * 2);
    const float greatest = k->greatest(x, n);
    const float numbers[] = {k->dot(x, c->weights[0], n), k->dot(x, NULL, n), greatest,
                             isnan(greatest) ? 0 : k->sum_exp(x, n, greatest),
                             (float)k->find_outside(x, n, -11, 11.5F)};
    mix(hash, numbers, UF_COUNT(numbers));
    uint32_t signatures[CASE_STRIDE / 64];
    k->sign((const void *[]){x}, UF_F32, 1, n, c->product.block, signatures);
    for (size_t b = 0; b * c->product.block < n; b++)
        *hash = (*hash ^ signatures[b]) * 1099511628211U;
}

uint64_t kernel_case_digest(kernel_case *c, const uf_kernels *k, unsigned number, uf_type type) {
    enum { BLOCKS = CASE_STRIDE / 64 };
    float checksums[BLOCKS * 2 * CASE_STRIDE];
    uf_evidence evidence[CASE_ROWS * BLOCKS];
    uint64_t hash = 0;
    kernel_case_fill(c, k, number);
    if (type != UF_F32)
        kernel_case_narrow(c, k, type);
    kernel_case_multiply(c, k);
    const size_t blocks = c->rows * UF_CEIL_DIV(c->width, c->product.block);
    if (uf_is_integer(type)) {
        uint32_t signatures[CASE_ROWS * BLOCKS];
        k->summarize_integers(&c->product, checksums);
        k->predict_signatures(&c->product, checksums, signatures);
        for (size_t i = 0; !c->special && i < blocks; i++) /* a NaN's bits are the processor's own */
            hash = (hash ^ signatures[i]) * 1099511628211U;
    } else {
        k->summarize(&c->product, checksums);
        k->check(&c->product, checksums, evidence);
        for (size_t i = 0; i < blocks; i++)
            mix(&hash, (const float[]){evidence[i].expected, evidence[i].observed, evidence[i].tolerance}, 3);
    }
    for (size_t r = 0; r < c->rows; r++) {
        mix(&hash, c->y[r], CASE_STRIDE); /* with what lies past the row, which a product must not write */
        if (type == UF_F32)
            digest_row(&hash, c, k, c->x[r]);
    }
    double sine, cosine;
    uf_sin_cos(number * 71.3, &sine, &cosine);
    mix(&hash,
        (const float[]){(float)sine, (float)cosine, (float)uf_exp(number * -0.37),
                        (float)uf_log(number + 0.1)},
        4);
    return hash;
}
