/* Gives each value of a schedule its place: in a slot, in scratch memory, in a product's registers, and in
 * the records of a kept run. */
#ifndef UF_EXEC_PLACEMENT_H
#define UF_EXEC_PLACEMENT_H

#include "exec/schedule.h"

/* Needs the stages, and when each value is born and dies. */
bool uf_place_values(uf_schedule *schedule, bool transients, unflip_error *err);

#endif
