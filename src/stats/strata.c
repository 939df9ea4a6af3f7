#include "stats/strata.h"

#include "base/memory.h"

enum { LEAST_STRATUM_ROWS = 4 };

size_t uf_rows_up_to(size_t rows, int stratum) {
    if (stratum < 0)
        return 0;
    return UF_MIN(rows,
                  UF_MAX(rows >> (UF_STRATA - 1 - stratum), LEAST_STRATUM_ROWS * ((size_t)stratum + 1)));
}

size_t uf_stratum_rows(size_t rows, bool ranked, int stratum) {
    if (!ranked)
        return stratum ? 0 : rows;
    return uf_rows_up_to(rows, stratum) - uf_rows_up_to(rows, stratum - 1);
}

void uf_stratum_weights(size_t rows, bool ranked, const size_t taken[UF_STRATA], double weights[UF_STRATA]) {
    for (int h = 0; h < UF_STRATA; h++)
        weights[h] = taken[h] ? (double)uf_stratum_rows(rows, ranked, h) / (double)taken[h] : 1;
}
