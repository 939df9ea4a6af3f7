/* Two Reed-Solomon codes over the same bytes, each correcting two errors in 255.
 *
 * Each code sees the memory as rows, takes 251 rows as a group, and makes each column of a group a codeword.
 * Their rows differ in length by one byte, so two codewords share one byte at most. Errors that crowd a
 * codeword of one code thus lie apart in the other, and the two take turns until the CRCs match. Together
 * they correct far more than one code of the same size, and every step is a bulk ISA-L call.
 *
 * Packs hold this code, so its arithmetic and its layout are part of their format (docs/packs.md). */
#include "guard/code.h"

#include <isa-l/erasure_code.h>
#include <stdatomic.h>
#include <string.h>

#include "base/pages.h"

enum { VIEWS = 2, LONGEST_ROW = UF_CODE_ROW + VIEWS - 1, PARITY_PADDING = 64, MOST_TURNS = 24 };

/* A view is one of the two codes. The groups of the first are numbered before those of the second. */
typedef struct {
    size_t row, first, end; /* bytes */
    uint8_t *parity[UF_CODE_CHECKS];
} group;

static size_t groups_for(size_t size, size_t row) {
    return UF_CEIL_DIV(size, UF_CODE_DATA * row);
}

static size_t groups_in_view(const uf_code *code) {
    return groups_for(code->data.size, code->row);
}

static size_t group_parity(size_t row) {
    return UF_CODE_CHECKS * (row + PARITY_PADDING);
}

size_t uf_code_parity_size(size_t size, size_t row) {
    return VIEWS * groups_for(size, row) * group_parity(row);
}

static group group_at(const uf_code *code, size_t number) {
    const size_t count = groups_in_view(code), row = code->row + number / count;
    const size_t first = UF_MIN(code->data.size, number % count * UF_CODE_DATA * row);
    group g = {row, first, UF_MIN(code->data.size, first + UF_CODE_DATA * row)};
    for (size_t i = 0; i < UF_CODE_CHECKS; i++)
        g.parity[i] =
            code->parity.memory + number * group_parity(code->row) + i * (code->row + PARITY_PADDING);
    return g;
}

/* Made afresh for each use, since nothing guards them. */
static void make_tables(uf_code *code) {
    uint8_t checks[UF_CODE_CHECKS][UF_CODE_SYMBOLS], encoder[UF_CODE_CHECKS][UF_CODE_DATA] = {0};
    uint8_t square[UF_CODE_CHECKS][UF_CODE_CHECKS], inverse[UF_CODE_CHECKS][UF_CODE_CHECKS];
    memset(code->root, 0, sizeof code->root);
    for (int i = 0, value = 1; i < UF_CODE_SYMBOLS; i++, value = gf_mul((uint8_t)value, 2)) {
        code->power[i] = (uint8_t)value;
        code->logarithm[value] = (uint8_t)i;
        code->root[gf_mul((uint8_t)value, (uint8_t)value) ^ value] = (uint8_t)value;
    }
    for (int i = 0; i < UF_CODE_CHECKS; i++) {
        for (int j = 0; j < UF_CODE_SYMBOLS; j++)
            checks[i][j] = code->power[i * j % UF_CODE_SYMBOLS];
        memcpy(square[i], checks[i] + UF_CODE_DATA, UF_CODE_CHECKS);
    }
    /* The parity is whatever brings every check to zero. */
    gf_invert_matrix(square[0], inverse[0], UF_CODE_CHECKS);
    for (int i = 0; i < UF_CODE_CHECKS; i++)
        for (int j = 0; j < UF_CODE_DATA; j++)
            for (int k = 0; k < UF_CODE_CHECKS; k++)
                encoder[i][j] ^= gf_mul(inverse[i][k], checks[k][j]);
    ec_init_tables(UF_CODE_DATA, UF_CODE_CHECKS, (uint8_t *)encoder, code->encoder);
    ec_init_tables(UF_CODE_SYMBOLS, UF_CODE_CHECKS, (uint8_t *)checks, code->checker);
}

uf_code *uf_code_over(void *memory, size_t size, void *parity, size_t row, unflip_error *err) {
    uf_code *code = UF_NEW(uf_code, 1, err);
    if (code && uf_seal_init(&code->parity, parity, uf_code_parity_size(size, row), err) &&
        uf_seal_init(&code->data, memory, size, err)) {
        code->row = row;
        return code;
    }
    uf_code_free(code);
    return NULL;
}

uf_code *uf_code_new(void *memory, size_t size, unflip_error *err) {
    const size_t parity_size = uf_code_parity_size(size, UF_CODE_ROW);
    void *parity = uf_pages_new(parity_size, err);
    uf_code *code = parity ? uf_code_over(memory, size, parity, UF_CODE_ROW, err) : NULL;
    if (code)
        code->owns_parity = true;
    else
        uf_pages_free(parity, parity_size);
    return code;
}

void uf_code_free(uf_code *code) {
    if (!code)
        return;
    uf_seal_free(&code->data);
    uf_seal_free(&code->parity);
    uf_pages_free(code->owns_parity ? code->parity.memory : NULL, code->parity.size);
    free(code);
}

/* Multiplies a group's rows by the table's matrix. What the memory's last row lacks counts as zeros. */
static void sum_rows(const uf_code *code, const group *g, const uint8_t *table, int symbols, uint8_t **sums) {
    for (int i = 0; i < UF_CODE_CHECKS; i++)
        memset(sums[i], 0, g->row);
    for (size_t at = g->first, i = 0; at < g->end; at += g->row, i++)
        ec_encode_data_update((int)UF_MIN(g->row, g->end - at), symbols, UF_CODE_CHECKS, (int)i,
                              (uint8_t *)table, code->data.memory + at, sums);
}

static bool parity_damaged(const uf_code *code, size_t group_number) {
    return uf_seal_any_damaged(&code->parity, group_number * group_parity(code->row),
                               (group_number + 1) * group_parity(code->row));
}

/* Neighbouring tasks are the two views of the same bytes, which then are read from memory once. */
static void encode_group(void *context, size_t task, size_t worker) {
    (void)worker;
    const uf_code *code = context;
    const size_t number = task % VIEWS * groups_in_view(code) + task / VIEWS;
    group g = group_at(code, number);
    if (!parity_damaged(code, number))
        return;
    memset(g.parity[0], 0, group_parity(code->row));
    sum_rows(code, &g, code->encoder, UF_CODE_DATA, g.parity);
}

static void encode_damaged(const uf_code *code, uf_pool *pool) {
    uf_parallel(pool, VIEWS * groups_in_view(code), encode_group, (void *)code);
}

void uf_code_encode(uf_code *code, uf_pool *pool) {
    make_tables(code);
    memset(code->parity.damaged, true, code->parity.chunks);
    encode_damaged(code, pool);
    uf_seal_close(&code->parity, pool);
    uf_seal_close(&code->data, pool);
}

void uf_code_encode_from(uf_code *code, const uf_stored_code *stored, uf_pool *pool) {
    if (!stored || stored->row != code->row) {
        uf_code_encode(code, pool);
        return;
    }
    const size_t count = groups_in_view(code), size = group_parity(code->row);
    make_tables(code);
    for (size_t number = 0; number < VIEWS * count; number++) {
        const group g = group_at(code, number);
        const size_t stored_number = number / count * groups_for(stored->size, stored->row) + number % count;
        if (g.end - g.first == UF_CODE_DATA * g.row)
            memcpy(g.parity[0], stored->parity + stored_number * size, size);
        else /* the stored group has more bytes */
            uf_seal_suspect(&code->parity, number * size, (number + 1) * size);
    }
    encode_damaged(code, pool);
    uf_seal_close(&code->parity, pool);
    uf_seal_close_from(&code->data, stored->crcs);
}

static uint8_t times(const uf_code *code, uint8_t a, uint8_t b) {
    return a && b ? code->power[(code->logarithm[a] + code->logarithm[b]) % UF_CODE_SYMBOLS] : 0;
}

static uint8_t over(const uf_code *code, uint8_t a, uint8_t b) {
    return times(code, a, code->power[(UF_CODE_SYMBOLS - code->logarithm[b]) % UF_CODE_SYMBOLS]);
}

/* Peterson's method. Returns the number of errors, with their locators and values, or 0 if there are more. */
static int solve(const uf_code *code, const uint8_t *s, uint8_t *locators, uint8_t *values) {
    const uint8_t determinant = times(code, s[0], s[2]) ^ times(code, s[1], s[1]);
    if (!determinant) {
        if (!s[0] || !s[1] || times(code, s[1], s[3]) != times(code, s[2], s[2]))
            return 0;
        locators[0] = over(code, s[1], s[0]);
        values[0] = s[0];
        return 1;
    }
    const uint8_t sum = over(code, times(code, s[0], s[3]) ^ times(code, s[1], s[2]), determinant);
    const uint8_t product = over(code, times(code, s[1], s[3]) ^ times(code, s[2], s[2]), determinant);
    const uint8_t root = sum && product ? code->root[over(code, product, times(code, sum, sum))] : 0;
    if (!root)
        return 0;
    locators[0] = times(code, sum, root);
    locators[1] = locators[0] ^ sum;
    values[0] = over(code, s[1] ^ times(code, s[0], locators[1]), sum);
    values[1] = s[0] ^ values[0];
    return 2;
}

typedef struct {
    const uf_code *code;
    size_t view;
    bool of_parity;          /* it corrects the parity, and not the data */
    atomic_size_t corrected; /* bytes */
    atomic_size_t crowded;   /* groups in which hardly a codeword is clean */
} turn;

/* A correction may be wrong, so it never touches a chunk that is whole. */
static bool correct(const turn *t, const group *g, size_t symbol, size_t column, uint8_t error) {
    const uf_seal *seal = t->of_parity ? &t->code->parity : &t->code->data;
    const size_t at = symbol < UF_CODE_DATA
                          ? g->first + symbol * g->row + column
                          : (size_t)(g->parity[symbol - UF_CODE_DATA] - t->code->parity.memory) + column;
    if ((t->of_parity ? symbol < UF_CODE_DATA : symbol >= UF_CODE_DATA || at >= g->end) ||
        !seal->damaged[at / UF_CHUNK])
        return false;
    seal->memory[at] ^= error;
    return true;
}

static void decode_group(void *context, size_t task, size_t worker) {
    (void)worker;
    turn *t = context;
    const uf_code *code = t->code;
    const size_t number = t->view * groups_in_view(code) + task;
    const group g = group_at(code, number);
    if (!(t->of_parity ? parity_damaged(code, number) : uf_seal_any_damaged(&code->data, g.first, g.end)))
        return;
    uint8_t syndromes[UF_CODE_CHECKS][LONGEST_ROW],
        *rows[] = {syndromes[0], syndromes[1], syndromes[2], syndromes[3]};
    sum_rows(code, &g, code->checker, UF_CODE_SYMBOLS, rows);
    for (int i = 0; i < UF_CODE_CHECKS; i++)
        ec_encode_data_update((int)g.row, UF_CODE_SYMBOLS, UF_CODE_CHECKS, UF_CODE_DATA + i,
                              (uint8_t *)code->checker, g.parity[i], rows);
    size_t corrected = 0, unsolved = 0;
    for (size_t column = 0; column < g.row; column++) {
        const uint8_t s[] = {rows[0][column], rows[1][column], rows[2][column], rows[3][column]};
        if (!(s[0] | s[1] | s[2] | s[3]))
            continue;
        uint8_t locators[2], values[2];
        const int errors = solve(code, s, locators, values);
        unsolved += !errors;
        for (int i = 0; i < errors; i++)
            corrected += correct(t, &g, code->logarithm[locators[i]], column, values[i]);
    }
    t->corrected += corrected;
    t->crowded += unsolved > g.row * 2 / 5; /* half of all random syndromes look solvable */
}

/* Encoding comes last, since it would take a new flip in the data for the truth. */
static bool mend_parity(const uf_code *code, uf_pool *pool) {
    if (!uf_seal_any_damaged(&code->parity, 0, code->parity.size))
        return true;
    for (size_t view = 0; view < VIEWS; view++)
        uf_parallel(pool, groups_in_view(code), decode_group,
                    &(turn){.code = code, .view = view, .of_parity = true});
    uf_seal_inspect(&code->parity, false, pool);
    encode_damaged(code, pool);
    return !uf_seal_inspect(&code->parity, false, pool);
}

uf_mending uf_code_mend(uf_code *code, uf_pool *pool) {
    make_tables(code);
    for (size_t turns = 0, idle = 0; uf_seal_any_damaged(&code->data, 0, code->data.size); turns++) {
        turn t = {.code = code, .view = (code->first_view + turns) % VIEWS};
        uf_parallel(pool, groups_in_view(code), decode_group, &t);
        const size_t damaged = uf_seal_inspect(&code->data, false, pool);
        idle = t.corrected ? 0 : idle + 1;
        if (damaged && t.crowded && turns >= VIEWS)
            return UF_HOPELESS;
        if (damaged && (idle == VIEWS || turns == MOST_TURNS))
            return UF_STUBBORN;
    }
    return mend_parity(code, pool) ? UF_MENDED : UF_STUBBORN;
}
