/* Packs as a stranger could make them: any description, under valid hashes. */
#ifndef UF_TEST_RESEALED_H
#define UF_TEST_RESEALED_H

#include "base/memory.h"

/* Wraps the description in a pack, with as many weights as it asks for, and opens that. A model that opens,
 * and is small, is run in each of its modes. Returns whether it opened; `err` has the last refusal. */
bool open_and_run_description(const void *description, size_t size, unflip_error *err);

#endif
