#include "exec/tap.h"

int uf_tap_compare(const void *a, const void *b) {
    const uf_tap *x = a, *y = b;
    const int64_t order[] = {x->op - y->op,
                             (int64_t)x->head - y->head,
                             (int64_t)x->row - y->row,
                             x->beam - y->beam,
                             x->step - y->step,
                             x->pass - y->pass,
                             x->attempt - y->attempt,
                             x->phase - y->phase,
                             (int64_t)x->column - y->column,
                             (int64_t)x->flip - y->flip,
                             (int64_t)x->clear - y->clear};
    for (size_t i = 0; i < UF_COUNT(order); i++)
        if (order[i])
            return order[i] < 0 ? -1 : 1;
    return 0;
}

void uf_taps_sort(uf_tap *taps, size_t count) {
    size_t sorted = 1;
    while (sorted < count && uf_tap_compare(&taps[sorted - 1], &taps[sorted]) <= 0)
        sorted++;
    if (sorted < count)
        qsort(taps, count, sizeof *taps, uf_tap_compare);
}

size_t uf_taps_seek(const uf_tap *taps, size_t count, int op, uint32_t head, uint32_t row) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const uf_tap *t = &taps[middle];
        if (t->op != op ? t->op < op : t->head != head ? t->head < head : t->row < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
