/* The names that a user gives to what figures show. */
#ifndef UF_REPORT_RENAMING_H
#define UF_REPORT_RENAMING_H

#include "report/workspace.h"

typedef struct {
    const char *old_name, *new_name;
} uf_renaming;

typedef UF_LIST(uf_renaming) uf_renamings;

/* Reads "OLD=NEW,...". A part without "=" belongs to the name before it, and "\" keeps a "," or "=" as text.
 * NULL gives none. */
bool uf_read_renamings(uf_report_workspace *workspace, const char *list, uf_renamings *names,
                       unflip_error *err);

#endif
