/* White space as Python's str.split and str.strip see it, since MTEB and sacreBLEU use those. */
#ifndef UF_TASKS_SPACES_H
#define UF_TASKS_SPACES_H

#include "base/error.h"

/* The size of the character at `text`, which is not its end. A byte that is not UTF-8 stands alone. */
size_t uf_next_character(const char *text, bool *is_space);

size_t uf_leading_spaces(const char *text);
size_t uf_without_trailing_spaces(const char *text); /* the length that is left */

#endif
