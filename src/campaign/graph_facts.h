/* All that a campaign needs to know of a model's graph. No other file here reads its ops or params. */
#ifndef UF_CAMPAIGN_GRAPH_FACTS_H
#define UF_CAMPAIGN_GRAPH_FACTS_H

#include "fault/weights.h"
#include "guard/plan.h"
#include "models/input.h"

typedef struct {
    const char *role, *stack_name;
    int stack; /* a number that orders the stacks as they run */
    int layer; /* or UF_NONE */
    int heads; /* 0 where the site has none */
    uf_type type;
    bool is_linear;
} uf_site_facts;

size_t uf_count_sites(const uf_graph *graph);
uf_site_facts uf_facts_of_site(const uf_graph *graph, size_t site);
bool uf_site_runs_in(const uf_graph *graph, size_t site, unflip_mode mode);
bool uf_site_suits(const uf_graph *graph, size_t site, uf_method method);

uf_type uf_type_of_products(const uf_graph *graph);
double uf_work_per_token(const uf_graph *graph); /* multiply-adds */

/* The share of an inference for which a site's values must stay intact. */
double uf_site_lifetime(const uf_graph *graph, int site, unflip_mode mode, double tokens);

typedef enum {
    UF_HOLDS_ACTIVATIONS,
    UF_HOLDS_MATRIX,
    UF_HOLDS_TABLE,
    UF_HOLDS_GAINS,
    UF_HOLDS_BIASES,
    UF_HOLDS_SCALES,
    UF_CONTENTS
} uf_place_contents;

uf_place_contents uf_contents_of(const uf_graph *graph, const uf_place *place);

/* Which rows of the model's tables (of words, positions, segments and distances) a data set reads. */
typedef struct {
    size_t rows, rows_read;
    bool *read; /* [rows]; NULL for a param that is always read whole */
    const char *name;
} uf_table_use;

typedef UF_ARRAY(uf_table_use) uf_table_uses; /* by param */

/* Free them after a failure too. */
bool uf_table_uses_init(uf_table_uses *uses, const uf_model *model, unflip_mode mode, unflip_error *err);
void uf_table_uses_add(uf_table_uses *uses, const uf_graph *graph, unflip_mode mode, const uf_encoded *input);
void uf_table_uses_free(uf_table_uses *uses);
bool uf_weight_is_read(const uf_table_uses *uses, const uf_graph *graph, const uf_weight_fault *fault);

/* The fingerprint of a model, as a store of that version records it. */
uint64_t uf_stored_fingerprint(const uf_model *model, int store_version);

#endif
