/* The one loop that every op runs through:
 *
 *     compute -> compute tap -> sign -> check, and compute again -> store in its type -> memory tap
 *
 * Taps and checks meet only here, and in custom_guard.c. */
#ifndef UF_EXEC_LOOP_H
#define UF_EXEC_LOOP_H

#include "exec/state.h"

/* All that follows computing the region. Under Ma's check it stops after the compute tap, and
 * uf_store_region does the rest once the input's flag is known. Says whether a block failed its check. */
bool uf_finish_region(uf_executor *e, const uf_checker *checker, const uf_region *region);
void uf_store_region(uf_executor *e, const uf_checker *checker, const uf_region *region, bool screen);

/* Only the step that stores the region in its type. */
void uf_narrow_region(const uf_region *region);

#endif
