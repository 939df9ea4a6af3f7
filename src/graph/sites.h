/* Choosing sites by name. */
#ifndef UF_GRAPH_SITES_H
#define UF_GRAPH_SITES_H

#include "graph/graph.h"

/* A bit for each of an op's params. The first also stands for the site's own values. */
enum { UF_SITE = 1, UF_SITE_BIAS = 2, UF_WHOLE_SITE = (1 << UF_MAX_PARAMS) - 1 };

/* Marks what a list of roles, groups, names and globs selects of each op. An entry that selects nothing is an
 * error. The caller frees the marks. */
uint8_t *uf_select_sites(const uf_graph *graph, const char *list, unflip_error *err);

/* The op with exactly this name, or UF_NONE and an error that suggests the nearest. */
int uf_find_site(const uf_graph *graph, const char *name, unflip_error *err);

/* The same for a site's weights, for another param such as NAME.bias or, in int8, for NAME.scale. */
int uf_find_param(const uf_graph *graph, const char *name, unflip_error *err);

#endif
