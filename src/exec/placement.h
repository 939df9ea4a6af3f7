/* Gives each value of a schedule its place: in a slot, in scratch memory, in a product's registers, and in
 * the records of a kept run. */
#ifndef UF_EXEC_PLACEMENT_H
#define UF_EXEC_PLACEMENT_H

#include "exec/schedule.h"

/* Needs the stages, and when each value is born and dies. */
bool uf_place_values(uf_schedule *schedule, bool transients, unflip_error *err);

/* The one op of the stage that reads this value, once; or UF_NONE. */
int uf_only_reader(const uf_schedule *s, const uf_stage *stage, int number);

#endif
