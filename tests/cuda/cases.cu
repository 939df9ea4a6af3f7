/* The module, and its kernels dressed as a table of the CPU's, so that the CPU's cases can be put to them. */
#include "cuda/module.cu" // NOLINT(bugprone-suspicious-include)

enum { POOL_SIZE = 32 << 20 };

static char *pool;
static size_t pool_used;

/* A copy that the device can read, with room for whole vectors. */
template <typename T> static T *lend(const T *values, size_t count) {
    if (!pool)
        pool = (char *)allocate(POOL_SIZE, true);
    T *copy = (T *)(pool + pool_used);
    pool_used += UF_ROUND_UP((count + UF_LANES) * sizeof(T), 256);
    return values ? (T *)memcpy(copy, values, count * sizeof(T)) : NULL;
}

static void finish(void) {
    if (wait_for_queue())
        abort();
    pool_used = 0;
}

template <typename work> static __global__ void one_vector(ARGUMENT work w) {
    if (threadIdx.x / UF_LANES == 1) /* the upper half of a warp, whose mask is the less obvious */
        w();
}

template <typename work> static void on_one_vector(work w) {
    launch(one_vector<work>, 1, &w);
    finish();
}

/* Runs a kernel that makes a row from a row. */
template <typename work> static void map_row(float *y, const float *x, size_t count, work w) {
    const float *from = lend(x, count);
    float *to = lend(x, count);
    on_one_vector([=] __device__() { w(to, from); });
    memcpy(y, to, count * sizeof *y);
}

template <typename work> static float reduce_row(const float *x, size_t count, work w) {
    const float *from = lend(x, count);
    float *result = lend(x, 1);
    on_one_vector([=] __device__() { *result = w(from); });
    return *result;
}

static uf_product lend_product(const uf_product *p) {
    uf_product copy = *p;
    const void **x = (const void **)lend(p->x, p->rows);
    float **y = (float **)lend(p->y, p->rows);
    for (size_t r = 0; r < p->rows; r++)
        x[r] = lend((const float *)x[r], uf_padded(p->depth)), y[r] = lend(y[r], uf_padded(p->width));
    copy.x = x, copy.y = y;
    copy.panels = lend(p->panels, uf_padded(p->width) * p->panel_depth);
    copy.bias = lend(p->bias, p->width);
    return copy;
}

static void (*host_product)(const uf_product *);

static void case_product(const uf_product *given) {
    if (given->depthwise) { /* the device has a kernel of another form, which test_cuda.py compares */
        host_product(given);
        return;
    }
    const uf_product p = lend_product(given);
    uf_device_row *rows = (uf_device_row *)lend(pool, p.rows * sizeof *rows);
    for (size_t r = 0; r < p.rows; r++)
        rows[r].out = p.y[r];
    uf_launch l = {};
    l.kernel = UF_DEVICE_PRODUCT, l.rows = rows, l.count = p.rows, l.end = p.width;
    l.windows = p.x, l.segments = 1, l.input_width = p.depth;
    l.params[0].columns = p.depth, l.params[0].type = p.type, l.params[0].data = p.panels,
    l.params[1].data = p.bias;
    compute(&l);
    finish();
    for (size_t r = 0; r < p.rows; r++)
        memcpy(given->y[r], p.y[r], p.width * sizeof(float));
}

static void case_check(const uf_product *given, const float *checksums, uf_evidence *evidence) {
    const uf_product p = lend_product(given);
    const size_t blocks = UF_CEIL_DIV(p.width, p.block);
    const float *sums = lend(checksums, blocks * uf_checksum_size(p.depth, p.type));
    uf_evidence *found = lend(evidence, p.rows * blocks);
    on_one_vector([=] __device__() { uf_check_cuda(&p, sums, found); });
    memcpy(evidence, found, p.rows * blocks * sizeof *found);
}

static void case_sign(const void *const *rows, uf_type type, size_t count, size_t width, size_t block,
                      uint32_t *signatures) {
    for (size_t r = 0, blocks = UF_CEIL_DIV(width, block); r < count; r++) {
        const void *x = lend((const char *)rows[r], uf_padded(width) * uf_type_size(type));
        uint32_t *found = lend(signatures, blocks);
        on_one_vector([=] __device__() { uf_sign_cuda(&x, type, 1, width, block, found); });
        memcpy(signatures + r * blocks, found, blocks * sizeof *found);
    }
}

static void case_activate(float *y, const float *x, size_t n, uf_activation activation) {
    map_row(y, x, n,
            [=] __device__(float *to, const float *from) { uf_activate_cuda(to, from, n, activation); });
}

static void case_add_scaled(float *y, const float *x, float scale, const float *addend, size_t n) {
    addend = lend(addend, n);
    map_row(y, x, n,
            [=] __device__(float *to, const float *from) { uf_add_scaled_cuda(to, from, scale, addend, n); });
}

static void case_multiply(float *y, const float *a, const float *b, size_t n) {
    b = lend(b, n);
    map_row(y, a, n, [=] __device__(float *to, const float *from) { uf_multiply_cuda(to, from, b, n); });
}

static void case_normalize(float *y, const float *x, size_t n, const uf_norm *given) {
    const uf_norm norm = {given->kind, given->epsilon, lend(given->gain, n), lend(given->bias, n)};
    map_row(y, x, n, [=] __device__(float *to, const float *from) { uf_normalize_cuda(to, from, n, &norm); });
}

static void case_softmax(float *y, const float *x, size_t n, float scale, const float *bias) {
    bias = lend(bias, n);
    map_row(y, x, n,
            [=] __device__(float *to, const float *from) { uf_softmax_cuda(to, from, n, scale, bias); });
}

static void case_rotate(float *y, const float *x, const float *turn, size_t half) {
    turn = lend(turn, 2 * half);
    map_row(y, x, 2 * half,
            [=] __device__(float *to, const float *from) { uf_rotate_cuda(to, from, turn, half); });
}

static void case_maximum(float *y, const float *a, const float *b, size_t n) {
    b = lend(b, n);
    map_row(y, a, n, [=] __device__(float *to, const float *from) { uf_maximum_cuda(to, from, b, n); });
}

static void case_narrow(void *y, const float *x, uf_type type, size_t n) {
    const float *from = lend(x, n);
    float *to = lend(x, n);
    on_one_vector([=] __device__() { uf_narrow_cuda(to, from, type, n); });
    memcpy(y, to, n * uf_type_size(type));
}

static float case_dot(const float *a, const float *b, size_t n) {
    b = lend(b, n);
    return reduce_row(a, n, [=] __device__(const float *x) { return uf_dot_cuda(x, b, n); });
}

static size_t case_find_outside(const float *x, size_t n, float low, float high) {
    return (size_t)reduce_row(
        x, n, [=] __device__(const float *from) { return (float)uf_find_outside_cuda(from, n, low, high); });
}

/* Replaces the entries that the device has. */
extern "C" UNFLIP_API void unflip_cuda_cases(uf_kernels *k) {
    int number = 0;
    char name[256];
    find(&number, name);
    k->name = "cuda";
    static uf_product_kernel products[UF_TYPES];
    memcpy(products, k->products, sizeof products);
    host_product = products[UF_F32].multiply;
    products[UF_F32].multiply = products[UF_BF16].multiply = case_product;
    k->products = products, k->check = case_check, k->sign = case_sign, k->activate = case_activate;
    k->add_scaled = case_add_scaled, k->multiply = case_multiply, k->normalize = case_normalize;
    k->softmax = case_softmax, k->rotate = case_rotate, k->narrow = case_narrow, k->maximum = case_maximum;
    k->dot = case_dot, k->find_outside = case_find_outside;
}
