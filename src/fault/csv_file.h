/* Weight faults in CSV, as the tools of the Politecnico di Torino list them: Injection, Layer, TensorIndex
 * and Bit. They name PyTorch's modules, and index their whole tensors. */
#ifndef UF_FAULT_CSV_FILE_H
#define UF_FAULT_CSV_FILE_H

#include "fault/list.h"
#include "graph/origin.h"

#define UF_CSV_HOLDS_ONLY_FLIPS                                                                              \
    "`log`: a CSV file holds only flips in weights; name a .jsonl file for other faults"

/* Fills an empty list. `origins` has one for each param. */
bool uf_read_csv_list(uf_fault_list *list, const char *path, const uf_graph *graph,
                      const uf_param_origin *origins, const uf_fault_model *defaults, unflip_error *err);

/* Rewrites a log of faults from its start. Those in the guard's data are left out; any other that is not a
 * flip in a weight is an error. */
bool uf_write_csv_list(FILE *log, FILE *csv, char separator, const uf_graph *graph,
                       const uf_param_origin *origins, unflip_error *err);

#endif
