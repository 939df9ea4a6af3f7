/* The files that fault options name: a list to read, and a log to write. Either may be in CSV, which needs
 * the names of the model's modules. */
#ifndef UF_RUNTIME_FAULT_FILES_H
#define UF_RUNTIME_FAULT_FILES_H

#include "base/file.h"
#include "fault/faults.h"
#include "models/model.h"

/* As uf_fault_options_parse, with a list in either format. Free the options after a failure too. */
bool uf_read_fault_options(uf_fault_options *options, const unflip_faults *flags, const uf_model *model,
                           unflip_mode mode, unflip_error *err);

/* All zeros is a log that is not open. */
typedef struct {
    FILE *file; /* takes JSON Lines; for a log in CSV it is a temporary file */
    uf_output output;
    const uf_model *model;
    char separator; /* of CSV, or 0 */
} uf_fault_log;

bool uf_fault_log_open(uf_fault_log *log, const char *path, const uf_model *model, unflip_error *err);
bool uf_fault_log_commit(uf_fault_log *log, unflip_error *err);
void uf_fault_log_discard(uf_fault_log *log); /* harmless after a commit */

#endif
