/* --device cuda against the CPU. LD_LIBRARY_PATH decides whether that is a GPU or the stand-in for one. */
#include <dlfcn.h>

#include "cuda/backend.h"
#include "cuda/op_kernels.h"
#include "cuda/self_test.h"
#include "ops/ops.h"
#include "runtime/engine.h"
#include "support/kernel_cases.h"
#include "support/scans.h"

enum { CASES = 2 }; /* for each kind of model */

static uf_kernels device_kernels(void) {
    uf_kernels kernels = *uf_kernels_choose(NULL, NULL);
    void *module = dlopen("libunflip_cuda_cases.so", RTLD_NOW);
    void (*replace)(uf_kernels *) = module ? dlsym(module, "unflip_cuda_cases") : NULL;
    if (replace)
        replace(&kernels);
    else
        fail_msg("%s", dlerror());
    return kernels;
}

static unflip_model *open_on_device(const tiny *t, const char *protect, const char *dtype) {
    unflip_error err;
    unflip_model *model = unflip_model_open(
        t->folder,
        &(unflip_model_options){.protect = protect, .dtype = dtype, .threads = 1, .device = "cuda"}, &err);
    assert_ok(model, err);
    assert_string_equal(unflip_model_describe(model).isa, "cuda");
    return model;
}

static void the_case_table_gives_the_bits_of_plain_c(void **state) {
    (void)state;
    static kernel_case c;
    const uf_kernels device = device_kernels();
    for (unsigned i = 0; i < KERNEL_CASES; i++)
        if (kernel_case_digest(&c, &device, i, UF_F32) !=
            kernel_case_digest(&c, uf_kernels_choose("plain", NULL), i, UF_F32))
            fail_msg("the device differs from plain C in case %u", i);
}

/* A case's rows and columns, repeated until the product is large enough for each shape of tile. */
static void every_tile_gives_the_same_bits(void **state) {
    (void)state;
    enum { MOST_ROWS = 1100, PANELS = 89, WIDTH = PANELS * UF_LANES };
    static kernel_case c;
    static float panels[WIDTH * 70], bias[WIDTH], y[MOST_ROWS][WIDTH], *y_rows[MOST_ROWS];
    static const void *x_rows[MOST_ROWS];
    const uf_kernels device = device_kernels(), *cpu = uf_kernels_choose("plain", NULL);
    for (unsigned i = 0; i < 4; i++) {
        const uf_type type = i % 2 ? UF_BF16 : UF_F32;
        kernel_case_fill(&c, cpu, 13);
        assert_in_range(c.depth, 17, 70);
        if (type == UF_BF16)
            kernel_case_narrow(&c, cpu, type);
        uf_product p = c.product;
        const size_t whole = c.width / UF_LANES * UF_LANES;
        for (size_t j = 0; j < WIDTH * p.panel_depth; j++)
            panels[j] = c.panels[j % (whole * p.panel_depth)], bias[j % WIDTH] = c.bias[j % WIDTH % whole];
        for (size_t r = 0; r < MOST_ROWS; r++)
            x_rows[r] = c.x_rows[r % c.rows], y_rows[r] = y[r];
        p.x = x_rows, p.y = y_rows, p.panels = panels, p.bias = bias;
        p.rows = i < 2 ? 300 : MOST_ROWS, p.width = WIDTH - 5;
        device.products[type].multiply(&p);
        kernel_case_multiply(&c, cpu);
        const float exact = c.y[1][2];
        kernel_case_multiply(&c, &device);
        assert_true(type == UF_F32 ? c.y[1][2] == exact : fabsf(c.y[1][2] - exact) < 1e-3F);
        for (size_t n = 0; n < p.rows * p.width; n++)
            if (y[n / p.width][n % p.width] != c.y[n / p.width % c.rows][n % p.width % whole])
                fail_msg("%zu rows of %s differ at %zu", p.rows, UF_TYPE_NAMES[type], n);
    }
}

static void campaigns_equal_those_of_the_cpu(void **state) {
    for (uint64_t seed = 0; seed < case_count(CASES) * TINY_KINDS; seed++) {
        uf_random r = uf_random_at(seed, 3, 0, 0, 0);
        const tiny_kind kind = (tiny_kind)(seed % TINY_KINDS);
        tiny t;
        tiny_write(&t, *state, kind, seed / TINY_KINDS + seed % 3 * 1000 + seed % 2);
        unflip_model *models[] = {tiny_open(&t, "none", NULL), open_on_device(&t, "none", NULL)};
        unflip_faults faults;
        unflip_campaign both[2];
        both[0] = random_campaign(&t, kind, &faults, &r);
        both[0].by = "none", faults.trials = 2;
        both[1] = both[0];
        compare_scans(&t, models, both, seed);
        unflip_model_close(models[0]), unflip_model_close(models[1]);
        tiny_free(&t);
    }
}

static void bf16_does_not_depend_on_the_batch_and_is_repaired_to_the_bit(void **state) {
    static const struct {
        tiny_kind kind;
        unflip_faults faults; /* at sites that are in bf16, where bit 14 is the exponent's highest */
    } cases[] = {{TINY_GTE, {.sites = "linear,attention", .bits = "14"}},
                 {TINY_T5, {.sites = "linear", .target = "weights", .bits = "14"}},
                 {TINY_RESNET, {.sites = "conv", .layers = "1", .bits = "14"}},
                 {TINY_SWIN, {.sites = "linear", .layers = "1", .bits = "14"}}};
    for (size_t i = 0; i < (getenv("UNFLIP_FULL") ? UF_COUNT(cases) : 3); i++) {
        tiny t;
        tiny_write(&t, *state, cases[i].kind, 5);
        unflip_model *plain = open_on_device(&t, "none", "bf16"),
                     *guarded = open_on_device(&t, "repair", "bf16");
        const uint64_t clean = tiny_digest(&t, plain, 1, TINY_TEXTS, NULL);
        assert_int_equal(tiny_digest(&t, guarded, 2, 5, NULL), clean);
        assert_int_equal(unflip_model_counts(guarded).alarms, 0);
        assert_int_not_equal(tiny_digest(&t, plain, 1, TINY_TEXTS, &cases[i].faults), clean);
        assert_int_equal(tiny_digest(&t, guarded, 2, TINY_TEXTS, &cases[i].faults), clean);
        assert_true(unflip_model_counts(guarded).alarms > 0);
        unflip_model_close(plain), unflip_model_close(guarded);
        tiny_free(&t);
    }
}

/* The tests below put a table of their own between the library and the module. */
static const uf_device_calls *module;
static uf_device_calls meddler;
static size_t most_bytes, refusals, countdown;

static uf_cuda *meddle(unflip_model *model) {
    uf_cuda *cuda = (uf_cuda *)model->backend;
    module = cuda->device.calls;
    meddler = *module;
    cuda->device.calls = &meddler;
    return cuda;
}

static void *allocate_little(size_t bytes, bool pinned) {
    refusals += !pinned && bytes > most_bytes;
    return pinned || bytes <= most_bytes ? module->allocate(bytes, pinned) : NULL;
}

static void scarce_memory_shrinks_the_batch(void **state) {
    tiny t;
    tiny_write(&t, *state, TINY_BERT, 2);
    unflip_model *cpu = tiny_open(&t, "repair", NULL), *device = open_on_device(&t, "repair", NULL);
    const unflip_faults faults = {.bits = "30"};
    meddle(device);
    meddler.allocate = allocate_little, most_bytes = 200 << 10;
    assert_int_equal(tiny_digest(&t, device, 1, TINY_TEXTS, &faults), tiny_digest(&t, cpu, 1, 1, &faults));
    assert_true(refusals > 1);

    unflip_error err;
    unflip_result result;
    most_bytes = 0;
    unflip_session *session = unflip_session_new(device, NULL, &err);
    assert_false(session && unflip_run(session, UNFLIP_EMBED, t.inputs, 1, &result, &err));
    assert_int_equal(err.code, UNFLIP_ERROR_MEMORY);
    unflip_session_free(session);
    unflip_model_close(cpu), unflip_model_close(device);
    tiny_free(&t);
}

static void flip_on_device(const void *word, int bit) {
    uint32_t bits;
    module->transfer(&bits, word, sizeof bits);
    assert_null(module->wait());
    bits ^= 1U << bit;
    module->transfer((void *)word, &bits, sizeof bits);
    assert_null(module->wait());
}

static void flip_last_row(const uf_launch *l, int bit) {
    uf_device_row row = l->first_rows[0];
    if (l->rows)
        module->transfer(&row, l->rows + l->count - 1, sizeof row);
    else
        row.out += (l->count - 1) * (size_t)(l->first_rows[1].out - row.out);
    assert_null(module->wait());
    flip_on_device(row.out + 1, bit);
}

static void compute_badly(const uf_launch *l) {
    module->compute(l);
    if (!l->second && !--countdown)
        flip_last_row(l, 30);
}

static void store_badly(const uf_launch *l) {
    module->store(l);
    if (!--countdown)
        flip_last_row(l, 3);
}

static void faults_that_only_the_device_meets_are_repaired(void **state) {
    tiny t;
    tiny_write(&t, *state, TINY_BERT, 0);
    unflip_model *model = open_on_device(&t, "repair", NULL);
    const uf_graph *graph = &model->loaded->graph;
    const uint64_t clean = tiny_digest(&t, model, 1, TINY_TEXTS, NULL);
    uf_cuda *cuda = meddle(model);
    for (size_t i = 0; i < 14; i++) {
        const uint64_t alarms = unflip_model_counts(model).alarms;
        meddler = *module, countdown = 1 + i;
        const uf_param *param = &graph->params.items[1 + (i - 8) * 2 % (graph->params.count - 1)];
        if (i >= 8)
            flip_on_device(uf_mirrored(&cuda->mirrors, param->data), 30);
        else
            *(i % 2 ? &meddler.store : &meddler.compute) = i % 2 ? store_badly : compute_badly;
        assert_int_equal(tiny_digest(&t, model, 1, TINY_TEXTS, NULL), clean);
        if (unflip_model_counts(model).alarms == alarms)
            fail_msg("case %zu raised no alarm", i);
    }
    const uint64_t alarms = unflip_model_counts(model).alarms;
    flip_on_device(uf_mirrored(&cuda->mirrors, graph->weights + graph->weights_size / 2), 30);
    assert_true(unflip_model_scrub(model, SIZE_MAX, NULL));
    assert_int_equal(tiny_digest(&t, model, 1, TINY_TEXTS, NULL), clean);
    assert_int_equal(unflip_model_counts(model).alarms, alarms); /* no damage is left */
    unflip_model_close(model);
    tiny_free(&t);
}

/* Counts the ops of a model, but for its input and its final pool, that would run on the host. */
static size_t ops_without_kernels(const uf_graph *graph, uf_mirrors *mirrors) {
    size_t count = 0;
    for (int first = 0; first < (int)graph->ops.count; first++) {
        const uf_op *op = &graph->ops.items[first];
        const int numbers[] = {first, first + 1, first + 2};
        const uf_op_list ops = {numbers, uf_op_is_attention(op) ? 3 : 1};
        count +=
            op->kind != &uf_op_input && op->kind != &uf_op_pool && !uf_device_kernel_for(graph, mirrors, ops);
        first += (int)ops.count - 1;
    }
    return count;
}

static void refuse_to_compute(const uf_launch *l) {
    fail_msg("kernel %d was given an op that it does not know", l->kernel);
}

static void refuse_to_attend(const uf_attention_launch *a) {
    refuse_to_compute(&a->context);
}

/* Each op gets a descriptor that the device has never seen, or an attribute that no kernel reads. */
static void ops_that_the_device_does_not_know_run_on_the_host(void **state) {
    for (tiny_kind kind = 0; kind < TINY_KINDS; kind++) {
        tiny t;
        tiny_write(&t, *state, kind, 1);
        unflip_model *cpu = tiny_open(&t, "repair", NULL), *device = open_on_device(&t, "repair", NULL);
        const uf_graph *graph = &device->loaded->graph;
        assert_int_equal(ops_without_kernels(graph, &meddle(device)->mirrors), 0);
        uf_constants_free(device->constants); /* or they would undo what follows */
        device->constants = NULL;
        uf_op_descriptor *strangers = UF_NEW(uf_op_descriptor, graph->ops.count, NULL);
        assert_non_null(strangers);
        for (size_t i = 0; i < graph->ops.count; i++) {
            uf_op *op = &graph->ops.items[i];
            strangers[i] = *op->kind;
            if ((i + kind) % 2)
                op->kind = &strangers[i];
            else
                op->attributes.poolings[UF_MAX_POOLINGS - 1] = UF_POOL_LAST;
        }
        meddler.compute = refuse_to_compute, meddler.attend = refuse_to_attend;
        const unflip_faults faults = {.bits = "30"};
        assert_int_equal(tiny_digest(&t, device, 2, TINY_TEXTS, &faults),
                         tiny_digest(&t, cpu, 1, 1, &faults));
        unflip_model_close(cpu), unflip_model_close(device);
        free(strangers);
        tiny_free(&t);
    }
}

/* The first param of the first op after the embeddings that has one, and multiplies or does not. */
static const uf_param *first_param(const uf_graph *graph, bool multiplied) {
    const uf_op *op = graph->ops.items;
    while (op->weights == UF_NONE || op->kind->table_row || uf_op_multiplies_weights(op) != multiplied)
        op++;
    return &graph->params.items[op->weights];
}

/* In bf16 even the host's retries read the device's weights, so those must have been written again. */
static void the_device_recovers_alike_while_faults_are_injected(void **state) {
    const unflip_faults faults = {.sites = "linear", .bits = "14"};
    tiny t;
    tiny_write(&t, *state, TINY_BERT, 0);
    for (int i = 0; i < 2; i++) {
        unflip_model *model = open_on_device(&t, "repair", i ? "bf16" : "f32");
        uf_cuda *cuda = meddle(model);
        const uint64_t expected = tiny_digest(&t, model, 1, TINY_TEXTS, &faults);
        const uf_param *damaged[] = {first_param(&model->loaded->graph, true),
                                     first_param(&model->loaded->graph, false)};
        for (size_t p = 0; p < UF_COUNT(damaged); p++)
            flip_on_device(uf_mirrored(&cuda->mirrors, damaged[p]->data), 30);
        meddler.compute = compute_badly, countdown = 9;
        assert_int_equal(tiny_digest(&t, model, 1, TINY_TEXTS, &faults), expected);
        for (size_t p = 0; p < UF_COUNT(damaged); p++) {
            uint32_t word;
            module->transfer(&word, uf_mirrored(&cuda->mirrors, damaged[p]->data), sizeof word);
            assert_null(module->wait());
            assert_int_equal(word, uf_bits_of(*damaged[p]->data));
        }
        unflip_model_close(model);
    }
    tiny_free(&t);
}

static void a_device_that_differs_is_refused(void **state) {
    (void)state;
    unflip_error err;
    const uf_kernels *cpu = uf_kernels_choose(NULL, NULL);
    uf_device device;
    assert_ok(uf_device_open(&device, 0, &err), err);
    module = device.calls, meddler = *module, device.calls = &meddler;
    meddler.compute = compute_badly, countdown = 3;
    assert_false(uf_device_self_test(&device, cpu, &err));
    assert_non_null(strstr(err.message, "in GELU"));
}

int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_case_table_gives_the_bits_of_plain_c),
        cmocka_unit_test(every_tile_gives_the_same_bits),
        cmocka_unit_test(a_device_that_differs_is_refused),
        scratch_test(campaigns_equal_those_of_the_cpu),
        scratch_test(bf16_does_not_depend_on_the_batch_and_is_repaired_to_the_bit),
        scratch_test(scarce_memory_shrinks_the_batch),
        scratch_test(faults_that_only_the_device_meets_are_repaired),
        scratch_test(the_device_recovers_alike_while_faults_are_injected),
        scratch_test(ops_that_the_device_does_not_know_run_on_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
