/* Choosing sites by name. */
#ifndef UF_GRAPH_NAMES_H
#define UF_GRAPH_NAMES_H

#include "graph/graph.h"

enum { UF_SITE = 1, UF_SITE_BIAS = 2 };

/* Marks each op that a list of roles, groups, names and globs selects: UF_SITE, UF_SITE_BIAS or both.
 * An entry that selects nothing is an error. The caller frees the marks. */
uint8_t *uf_select_sites(const uf_graph *graph, const char *list, unflip_error *err);

/* The op with exactly this name, or UF_NONE and an error that suggests the nearest. */
int uf_find_site(const uf_graph *graph, const char *name, unflip_error *err);

/* The same for a site's weights, NAME.bias or, in int8, NAME.scale. */
int uf_find_param(const uf_graph *graph, const char *name, unflip_error *err);

#endif
