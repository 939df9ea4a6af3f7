/* Writes faults as a list. Site names hold nothing that JSON would escape. */
#include <inttypes.h>

#include "fault/list.h"

static void put_number(FILE *file, const char *key, uint64_t value) {
    if (value)
        fprintf(file, ", \"%s\": %" PRIu64, key, value);
}

static void put_index(FILE *file, const size_t *index, int rank) {
    for (int i = 0; i < rank; i++)
        fprintf(file, "%s%zu", i ? ", " : ", \"index\": [", index[i]);
    fputc(']', file);
}

static void put_weight_index(FILE *file, const uf_param *param, size_t in_memory) {
    size_t index[UF_MAX_RANK];
    put_index(file, index, uf_weight_index(param, in_memory, index));
}

/* As its stored bits, which keep a NaN's payload too. */
static void put_value(FILE *file, uint32_t bits) {
    if (bits)
        fprintf(file, ", \"value\": \"0x%08" PRIx32 "\"", bits);
    else
        fputs(", \"kind\": \"zero\"", file);
}

static void put_bits(FILE *file, uint32_t clear, uint32_t flip) {
    const uint32_t bits = clear | flip;
    const bool one = __builtin_popcount(bits) == 1;
    fputs(one ? ", \"bit\": " : ", \"bits\": [", file);
    for (uint32_t left = bits; left; left &= left - 1)
        fprintf(file, "%s%d", left == bits ? "" : ", ", __builtin_ctz(left));
    fputs(one ? "" : "]", file);
    if (clear)
        fprintf(file, ", \"kind\": \"%s\"", UF_KIND_NAMES[flip ? UF_STUCK1 : UF_STUCK0]);
}

static void put_permanence(FILE *file, bool permanent) {
    if (permanent)
        fputs(", \"permanent\": true", file);
}

static void put_end(FILE *file, const char *cell, uint64_t trial, bool follows, uint32_t before,
                    uint32_t after) {
    put_number(file, "trial", trial);
    if (follows)
        fputs(", \"follows\": true", file);
    if (cell)
        fprintf(file, ", \"cell\": %s", cell);
    fprintf(file, ", \"old\": \"0x%08" PRIx32 "\", \"new\": \"0x%08" PRIx32 "\"}\n", before, after);
}

void uf_log_tap(FILE *file, const uf_graph *graph, const char *cell, uint64_t trial, uint64_t input,
                const uf_tap *tap) {
    const uf_op *op = &graph->ops.items[tap->op];
    size_t index[UF_MAX_RANK];
    uf_value_index(&op->value, (uf_element){.head = tap->head, .row = tap->row, .column = tap->column},
                   index);
    fprintf(file, "{\"input\": %" PRIu64 ", \"site\": \"%s\"", input, op->name);
    put_index(file, index, op->value.shape.rank);
    if (tap->clear == uf_all_bits(tap->phase == UF_AT_CHECK ? UF_F32 : op->value.type))
        put_value(file, tap->flip);
    else
        put_bits(file, tap->clear, tap->flip);
    put_permanence(file, tap->permanent);
    if (tap->phase == UF_AT_CACHE)
        fprintf(file, ", \"target\": \"cache\", \"step\": %u", tap->step);
    else if (tap->phase != UF_AT_COMPUTE)
        fprintf(file, ", \"strike\": \"%s\"", UF_PHASE_NAMES[tap->phase]);
    put_number(file, "beam", tap->beam);
    put_number(file, "pass", tap->pass);
    put_number(file, "attempt", tap->attempt);
    put_end(file, cell, trial, tap->follows, tap->before, tap->after);
}

void uf_log_weight(FILE *file, const uf_graph *graph, const char *cell, uint64_t trial,
                   const uf_weight_fault *fault) {
    if (fault->param == UF_NONE) {
        fprintf(file, "{\"target\": \"guard\", \"index\": [%zu, %zu]", fault->span, fault->index);
    } else {
        const uf_param *param = &graph->params.items[fault->param];
        fprintf(file, "{\"target\": \"weights\", \"site\": \"%s\"", param->name);
        put_weight_index(file, param, fault->index);
    }
    if (fault->replaces)
        put_value(file, fault->flip);
    else
        put_bits(file, fault->clear, fault->flip);
    put_permanence(file, fault->permanent);
    put_end(file, cell, trial, fault->follows, fault->before, fault->after);
}
