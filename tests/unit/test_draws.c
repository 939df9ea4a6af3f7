/* The draws, tested statistically. Bounds are five standard deviations, and the seeds are fixed. */
#include <math.h>
#include <string.h>

#include "runtime/scheduler.h"
#include "support/tiny.h"

typedef struct {
    tiny t;
    unflip_model *model;
    const uf_graph *graph;
    uf_fault_options options;
    uf_faults faults;
    uf_strike strike;
} fixture;

static const uf_extent EXTENT = {.tokens = 9, .fed = 5, .prompt = 1, .beams = 3};

static void open_fixture(fixture *f, const char *folder, tiny_kind kind) {
    *f = (fixture){0};
    tiny_write(&f->t, folder, kind, 1);
    f->model = tiny_open(&f->t, "none", NULL);
    f->graph = &f->model->loaded->graph;
}

static void set_faults(fixture *f, unflip_faults flags) {
    unflip_error err;
    uf_fault_options_free(&f->options);
    free(f->faults.places.items);
    assert_ok(uf_fault_options_parse(&f->options, &flags, f->graph, f->model->loaded->usual_mode, &err) &&
                  uf_faults_all(&f->faults, &f->options, &err),
              err);
}

static void close_fixture(fixture *f) {
    uf_strike_free(&f->strike);
    uf_fault_options_free(&f->options);
    free(f->faults.places.items);
    unflip_model_close(f->model);
    tiny_free(&f->t);
}

static const uf_taps *draw(fixture *f, uint64_t input) {
    assert_true(uf_strike_begin(&f->strike, &f->faults, 0, input, &EXTENT, NULL));
    return &f->strike.fixed;
}

static void assert_share(double count, double draws, double share) {
    if (fabs(count - draws * share) > 5 * sqrt(draws * share * (1 - share)) + 1e-9)
        fail_msg("%g of %g, where %g were expected", count, draws, draws * share);
}

/* Counted by hand: one beam at the first step and three after it, and causal rows of 1 to 5 keys. */
static double values_of(const uf_op *op) {
    if (!op->stepwise)
        return 9.0 * (op->value.width ? (double)op->value.width : op->value.heads * 9);
    return op->value.width ? 13.0 * (double)op->value.width
                           : op->value.heads * (op->attributes.causal ? 1 + 3 * (2 + 3 + 4 + 5) : 13 * 9);
}

static void a_count_is_even_over_values_steps_beams_and_bits(void **state) {
    enum { DRAWS = 60000 };
    fixture f;
    open_fixture(&f, *state, TINY_T5);
    set_faults(&f, (unflip_faults){0});
    double by_op[256] = {0}, by_bit[32] = {0}, by_row[5][3] = {0}, total = 0, rows = 0;
    for (uint64_t input = 0; input < DRAWS; input++) {
        const uf_tap *tap = draw(&f, input)->items;
        const uf_op *op = &f.graph->ops.items[tap->op];
        assert_int_equal(f.strike.fixed.count, 1);
        assert_true(tap->column < (op->value.width         ? op->value.width
                                   : op->attributes.causal ? tap->row + 1
                                                           : 9));
        by_op[tap->op]++, by_bit[__builtin_ctz(tap->flip)]++;
        if (op->stepwise && op->value.width)
            by_row[tap->row][tap->beam]++, rows++;
    }
    for (size_t i = 0; i < f.graph->ops.count; i++)
        total += values_of(&f.graph->ops.items[i]);
    for (size_t i = 0; i < f.graph->ops.count; i++)
        assert_share(by_op[i], DRAWS, values_of(&f.graph->ops.items[i]) / total);
    for (int bit = 0; bit < 32; bit++)
        assert_share(by_bit[bit], DRAWS, 1.0 / 32);
    for (int i = 0; i < 15; i++)
        assert_share(by_row[i / 3][i % 3], rows, i == 1 || i == 2 ? 0 : 1.0 / 13);
    close_fixture(&f);
}

static void cells_that_differ_in_bits_strike_the_same_places(void **state) {
    fixture f;
    uf_tap first[3];
    open_fixture(&f, *state, TINY_BERT);
    for (uint64_t input = 0; input < 50; input++) {
        set_faults(&f, (unflip_faults){.sites = "attention", .heads = "1", .bits = "23", .count = 3});
        memcpy(first, draw(&f, input)->items, sizeof first);
        set_faults(&f, (unflip_faults){
                           .sites = "attention", .heads = "1", .bits = "mantissa", .flips = "8", .count = 3});
        const uf_tap *second = draw(&f, input)->items;
        for (int i = 0; i < 3; i++) {
            assert_true(first[i].op == second[i].op && first[i].row == second[i].row &&
                        first[i].column == second[i].column);
            assert_int_equal(
                f.graph->ops.items[first[i].op].value.width ? first[i].column / 10 : first[i].head, 1);
            assert_true(first[i].flip == 1U << 23 && __builtin_popcount(second[i].flip) == 8 &&
                        second[i].flip < 1U << 23);
        }
    }
    close_fixture(&f);
}

static void rows_and_bursts_have_their_shapes(void **state) {
    fixture f;
    open_fixture(&f, *state, TINY_BERT); /* three heads of ten channels */
    for (uint64_t input = 0; input < 50; input++) {
        set_faults(&f, (unflip_faults){.sites = "attn.v", .shape = "row"});
        const uf_taps *taps = draw(&f, input);
        assert_int_equal(taps->count, 10);
        for (size_t i = 0; i < 10; i++)
            assert_true(taps->items[i].column % 10 == i && taps->items[i].flip == taps->items->flip &&
                        taps->items[i].follows == (i > 0));
        set_faults(&f,
                   (unflip_faults){.sites = "ffn.sum", .shape = "burst:40", .bits = "28", .kind = "stuck0"});
        taps = draw(&f, input);
        const uint32_t masks[] = {0xF0000000, 0xFFFFFFFF, 0xF};
        assert_int_equal(taps->count, UF_MIN(3, 30 - taps->items->column));
        for (size_t i = 0; i < UF_MIN(taps->count, 3); i++)
            assert_true(taps->items[i].clear == masks[i] && !taps->items[i].flip);
    }
    close_fixture(&f);
}

/* The count for each input must be binomial: in its mean, and in its spread. */
static void a_rate_strikes_each_value_on_its_own(void **state) {
    enum { INPUTS = 400 };
    fixture f;
    open_fixture(&f, *state, TINY_BERT);
    const char *const rates[] = {"0.0003", "0.02", "0.6"};
    for (size_t r = 0; r < UF_COUNT(rates); r++) {
        set_faults(&f, (unflip_faults){.sites = "attention", .rate = rates[r]});
        const double rate = f.faults.model.rate, values = 2 * (4 * 9 * 30 + 2 * 3 * 81);
        double total = 0, squares = 0;
        uf_taps taps = {0};
        for (uint64_t input = 0; input < INPUTS; input++, taps.count = 0) {
            draw(&f, input);
            assert_true(
                uf_draw_taps(&(uf_struck_rows){&f.strike, .tokens = 9, .source_tokens = 9}, &taps, NULL));
            total += (double)taps.count, squares += pow((double)taps.count - rate * values, 2);
        }
        assert_share(total, INPUTS * values, rate);
        assert_true(fabs(squares / INPUTS / (values * rate * (1 - rate)) - 1) < 0.45);
        free(taps.items);
    }
    close_fixture(&f);
}

static void weight_faults_land_in_memory_and_are_taken_back(void **state) {
    fixture f;
    open_fixture(&f, *state, TINY_GTE);
    const size_t words = f.graph->weights_size;
    uint32_t *clean = memcpy(UF_NEW(uint32_t, words, NULL), f.graph->weights, words * sizeof(float));
    const uint32_t *now = (const uint32_t *)f.graph->weights;
    uf_weight_strike strike = {&f.faults};
    for (; strike.trial < 6; strike.trial++) {
        const bool counted = strike.trial % 2;
        set_faults(&f, counted ? (unflip_faults){.target = "weights", .count = 500}
                               : (unflip_faults){.target = "weights", .rate = "0.05"});
        assert_true(uf_weights_strike(&strike, NULL));
        size_t flipped = 0;
        for (size_t i = 0; i < words; i++)
            flipped += (size_t)__builtin_popcount(clean[i] ^ now[i]);
        assert_int_equal(flipped, strike.count);
        assert_share((double)flipped, counted ? 500 : (double)unflip_model_describe(f.model).weight_count,
                     counted ? 1 : 0.05);
        uf_weights_undo(&strike);
        assert_memory_equal(clean, now, words * sizeof(float));
    }
    uf_weight_strike_free(&strike);
    free(clean);
    close_fixture(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_count_is_even_over_values_steps_beams_and_bits),
        scratch_test(cells_that_differ_in_bits_strike_the_same_places),
        scratch_test(rows_and_bursts_have_their_shapes),
        scratch_test(a_rate_strikes_each_value_on_its_own),
        scratch_test(weight_faults_land_in_memory_and_are_taken_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
