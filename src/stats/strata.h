/* A stratified sample of a cell's rows. Rows are ranked by the size of their faults, and stratum 0 holds the
 * largest. Each later stratum is as big as all before it, so the last holds half of the rows. */
#ifndef UF_STATS_STRATA_H
#define UF_STATS_STRATA_H

#include <stdbool.h>
#include <stddef.h>

enum { UF_STRATA = 9 };

size_t uf_rows_up_to(size_t rows, int stratum); /* in this stratum and those before it */

/* Rows that were not ranked, as under a rate, are all in stratum 0. */
size_t uf_stratum_rows(size_t rows, bool ranked, int stratum);

/* How many rows each sampled row stands for, given how many were `taken` from each stratum. */
void uf_stratum_weights(size_t rows, bool ranked, const size_t taken[UF_STRATA], double weights[UF_STRATA]);

#endif
