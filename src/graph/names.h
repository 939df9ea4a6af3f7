/* Choosing sites by name. */
#ifndef UF_GRAPH_NAMES_H
#define UF_GRAPH_NAMES_H

#include "graph/graph.h"

enum { UF_SITE = 1, UF_SITE_BIAS = 2 };

/* Marks each op that a list of roles, groups, names and globs selects: UF_SITE, UF_SITE_BIAS or both.
 * An entry that selects nothing is an error. The caller frees the marks. */
uint8_t *uf_select_sites(const uf_graph *graph, const char *list, unflip_error *err);

/* The op with exactly this name, or UF_NONE and an error that suggests the nearest. `bias`, unless NULL,
 * allows a name that ends in ".bias" and says whether it did. */
int uf_find_site(const uf_graph *graph, const char *name, bool *bias, unflip_error *err);

#endif
