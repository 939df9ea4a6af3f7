/* The checks of methods that hold values to bounds. */
#ifndef UF_CHECK_SCREENING_H
#define UF_CHECK_SCREENING_H

#include "check/guard.h"
#include "graph/region.h"

/* Shows the guard every value of the region. */
void uf_screen(const uf_guard *guard, const uf_region *region);

/* Ma's check of a product: adds the square of each row's error to `squares`. */
float uf_add_row_sum_errors(const uf_guard *guard, const uf_region *region, float squares);

#endif
