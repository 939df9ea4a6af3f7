/* The one loop that every op runs through:
 *
 *     compute -> compute tap -> sign -> check, and compute again -> store in its type -> memory tap
 *
 * Taps and checks meet only here, and in custom_guard.c. Rows without taps may first be computed through a
 * whole stage and checked afterwards, which is cheaper. They then come here only if a check fails. */
#ifndef UF_EXEC_LOOP_H
#define UF_EXEC_LOOP_H

#include "exec/state.h"

/* All that follows computing the region. Under Ma's check it stops after the compute tap, and
 * uf_store_region does the rest once the input's flag is known. Says whether a block failed its check. */
bool uf_finish_region(uf_executor *e, const uf_checker *checker, const uf_region *region);
void uf_store_region(uf_executor *e, const uf_checker *checker, const uf_region *region, bool screen);

/* Whether rows without taps may be checked after the stage: all its ops are checked and signed, and no guard
 * changes their values. */
bool uf_may_check_afterwards(const uf_executor *e, const uf_stage *stage);

/* For a row that failed afterwards, where going through the loop then found nothing: that was its repair. */
static inline void uf_count_repair(uf_row row) {
    row.of->findings->alarms++;
    row.of->findings->repairs++;
}

/* Only the step that stores the region in its type. */
void uf_narrow_region(const uf_region *region);

#endif
