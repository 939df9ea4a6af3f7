/* What only the minimal build has: its arena, and its stand-ins for ISA-L, which ISA-L itself judges. */
#include <isa-l/crc.h>
#include <isa-l/erasure_code.h>

#include "base/random.h"
#include "support/tiny.h"

static const struct {
    __typeof__(&crc32_iscsi) crc;
    __typeof__(&gf_mul) multiply;
    __typeof__(&gf_inv) invert;
    __typeof__(&gf_invert_matrix) invert_matrix;
    __typeof__(&ec_init_tables) make_tables;
    __typeof__(&ec_encode_data_update) update;
} isal = {crc32_iscsi, gf_mul, gf_inv, gf_invert_matrix, ec_init_tables, ec_encode_data_update};

#define crc32_iscsi own_crc
#define gf_mul own_multiply
#define gf_inv own_invert
#define gf_invert_matrix own_invert_matrix
#define ec_init_tables own_make_tables
#define ec_encode_data_update own_update
// NOLINTBEGIN(bugprone-suspicious-include)
#include "minimal/arena.c"
#include "minimal/crc.c"
#include "minimal/galois_field.c"
// NOLINTEND(bugprone-suspicious-include)

static void fill(uint8_t *bytes, size_t size, uint64_t seed) {
    uf_random random = uf_random_at(seed, 0, 0, 0, 0);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)uf_random_bits(&random);
}

static void crcs_are_isals(void **state) {
    (void)state;
    static uint8_t bytes[5000];
    fill(bytes, sizeof bytes, 1);
    for (int size = 0; size < 4990; size += 1 + size / 8) {
        uint8_t *start = bytes + size % 7;
        assert_int_equal(own_crc(start, size, ~(unsigned)size), isal.crc(start, size, ~(unsigned)size));
        assert_int_equal(add_words_by_tables(77, start, size / WORD),
                         isal.crc(start, size / WORD * WORD, 77));
    }
}

static void the_field_is_isals(void **state) {
    (void)state;
    for (int a = 0; a < 256; a++) {
        assert_int_equal(own_invert((uint8_t)a), isal.invert((uint8_t)a));
        for (int b = 0; b < 256; b++)
            assert_int_equal(own_multiply((uint8_t)a, (uint8_t)b), isal.multiply((uint8_t)a, (uint8_t)b));
    }
    for (int seed = 0; seed < 400; seed++) {
        const int order = 1 + seed % 5;
        uint8_t matrices[2][25], inverses[2][25];
        fill(matrices[0], 25, (uint64_t)seed);
        for (int i = 0; i < 25; i++) /* with many zeros, so that some are singular and others need pivoting */
            matrices[1][i] = matrices[0][i] = matrices[0][i] & 1 ? matrices[0][i] : 0;
        const int singular = isal.invert_matrix(matrices[0], inverses[0], order);
        assert_int_equal(own_invert_matrix(matrices[1], inverses[1], order), singular);
        if (!singular)
            assert_memory_equal(inverses[0], inverses[1], order * order);
    }
}

static void sums_are_isals(void **state) {
    (void)state;
    enum { ROWS = 4, COLUMNS = 3, SIZE = 300 };
    uint8_t matrix[ROWS * COLUMNS], tables[2][32 * ROWS * COLUMNS], data[SIZE], sums[2][ROWS][SIZE] = {0};
    fill(matrix, sizeof matrix, 2);
    isal.make_tables(COLUMNS, ROWS, matrix, tables[0]);
    own_make_tables(COLUMNS, ROWS, matrix, tables[1]);
    for (int size = 1; size < SIZE; size += 13) {
        fill(data, SIZE, (uint64_t)size);
        for (int own = 0; own < 2; own++)
            (own ? own_update
                 : isal.update)(size, COLUMNS, ROWS, size % COLUMNS, tables[own], data,
                                (uint8_t *[]){sums[own][0], sums[own][1], sums[own][2], sums[own][3]});
        assert_memory_equal(sums[0], sums[1], sizeof *sums);
    }
}

typedef struct {
    uint8_t *bytes;
    size_t size;
} holding;

static void assert_untouched(holding h, size_t size, uint8_t mark) {
    for (size_t i = 0; i < size; i++)
        if (h.bytes[i] != mark)
            fail_msg("a block was overwritten");
}

/* Takes, resizes and gives back at random. Returns the peak, or 0 if the arena was too small. */
static size_t churn(size_t arena_size, size_t misalignment, uint64_t seed) {
    uint8_t *memory = malloc(misalignment + arena_size);
    unflip_arena *arena = unflip_arena_new(memory + misalignment, arena_size, NULL);
    uf_random random = uf_random_at(seed, 0, 0, 0, 0);
    holding held[100] = {0};
    bool fits = true;
    for (int step = 0; fits && step < 3000; step++) {
        const uint8_t mark = (uint8_t)uf_random_below(&random, UF_COUNT(held));
        const size_t size = uf_random_below(&random, 1 << uf_random_below(&random, 13));
        const bool either = uf_random_below(&random, 2);
        holding *h = &held[mark];
        assert_untouched(*h, h->size, mark);
        if (h->bytes && either) {
            uf_arena_give_back(arena, h->bytes);
            *h = (holding){0};
            continue;
        }
        uint8_t *bytes =
            h->bytes ? uf_arena_resize(arena, h->bytes, size) : uf_arena_take(arena, size, either);
        if (!(fits = bytes != NULL))
            break;
        assert_true(uf_arena_has(arena, bytes));
        assert_int_equal((uintptr_t)bytes % (either ? UF_ARENA_ALIGNMENT : alignof(max_align_t)), 0);
        assert_untouched((holding){bytes}, UF_MIN(size, h->size), mark);
        *h = (holding){memset(bytes, mark, size), size};
    }
    for (size_t i = 0; i < UF_COUNT(held); i++)
        if (held[i].bytes)
            uf_arena_give_back(arena, held[i].bytes);
    const unflip_arena_usage usage = unflip_arena_describe(arena);
    assert_int_equal(usage.used, 0);
    assert_ptr_equal(arena->top, arena->first);
    assert_int_equal(usage.peak <= arena_size, fits);
    free(memory);
    return fits ? usage.peak : 0;
}

static void an_arena_needs_exactly_its_peak(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        const size_t peak = churn(1 << 20, 0, seed);
        assert_in_range(peak, 1, 200000);
        assert_int_equal(churn(peak, 9 * seed + 1, seed), peak);
        assert_int_equal(churn(peak - 1, 0, seed), 0);
    }
}

static void an_arena_refuses_what_cannot_fit(void **state) {
    (void)state;
    char memory[4096];
    unflip_error err;
    assert_null(unflip_arena_new(memory, 100, &err));
    assert_int_equal(err.code, UNFLIP_ERROR_USAGE);
    unflip_arena *arena = unflip_arena_new(memory, sizeof memory, &err);
    void *small = uf_arena_take(arena, 0, false);
    assert_null(uf_arena_take(arena, SIZE_MAX, true));
    assert_null(uf_arena_resize(arena, small, SIZE_MAX));
    assert_non_null(uf_arena_take(arena, 1000, true));
    assert_false(uf_arena_has(arena, &err));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(crcs_are_isals), cmocka_unit_test(the_field_is_isals),
                                       cmocka_unit_test(sums_are_isals),
                                       cmocka_unit_test(an_arena_needs_exactly_its_peak),
                                       cmocka_unit_test(an_arena_refuses_what_cannot_fit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
