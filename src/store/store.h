/* A campaign's file: one SQLite database. docs/campaigns.md has the format. */
#ifndef UF_CAMPAIGN_STORE_H
#define UF_CAMPAIGN_STORE_H

#include "formats/json.h"
#include "store/piece.h"

enum { UF_FIRST_STORE_VERSION = 1, UF_STORE_VERSION = 3 };

typedef struct uf_store uf_store;

/* Opens a file to write, and holds it against other writers, but not against readers. NULL for `path` gives a
 * temporary one. A file that is not a campaign's is refused, and left as it is. */
uf_store *uf_store_lock(const char *path, unflip_error *err);
/* Starts a campaign in it, or resumes one. One whose settings differ is refused, and left as it is. A file of
 * the first version must be upgraded first. */
bool uf_store_begin(uf_store *store, const json_t *settings, unflip_error *err);
uf_store *uf_store_open(const char *path, const json_t *settings, unflip_error *err); /* both */

/* A file may hold several campaigns, such as one for each number type. All other calls are about the part in
 * use, at first part 0, which must be begun before any other. */
enum { UF_MOST_STORE_PARTS = 16 };
void uf_store_use_part(uf_store *store, size_t part);
/* Those that were begun, or that the key "parts" of the first one's settings announces. */
bool uf_store_count_parts(uf_store *store, size_t *count, unflip_error *err);

int uf_store_version(const uf_store *store); /* today's, for a new file */

/* Gives a file of the first version today's format and these settings, and drops its results. The caller
 * drops the runs that no longer hold, before the next commit. */
bool uf_store_upgrade(uf_store *store, const json_t *settings, unflip_error *err);

/* Writes what has been committed to a new file. */
bool uf_store_copy(const uf_store *store, const char *path, unflip_error *err);

/* Fails with a message that names the setting `key`, and the command that made the file. */
bool uf_store_refuse(uf_store *store, const char *key, unflip_error *err);

/* The first key of `known` that has another value in `settings`, or NULL. */
const char *uf_differing_setting(json_t *known, const json_t *settings);

uf_store *uf_store_read(const char *path, unflip_error *err);
void uf_store_close(uf_store *store); /* drops what was not committed; NULL is allowed */

bool uf_is_store(const char *path); /* true too if memory is too short to tell, which is the safe answer */

bool uf_store_add(uf_store *store, const uf_run_piece *piece, unflip_error *err);
/* Drops the runs of cells [first, end). */
bool uf_store_drop_runs(uf_store *store, size_t first, size_t end, unflip_error *err);
bool uf_store_count_runs(uf_store *store, uint64_t *count, unflip_error *err);
bool uf_store_commit(uf_store *store, unflip_error *err);

/* Visits the pieces of trials [first, end) of a cell, by trial. A row may come more than once, always the
 * same. If `visit` finds a piece malformed, the file's name is put before its message. */
bool uf_store_visit(uf_store *store, size_t cell, size_t first, size_t end,
                    bool (*visit)(void *context, const uf_run_piece *piece, unflip_error *err), void *context,
                    unflip_error *err);

/* The documents "settings", "builds", "command", and "heading" while the scan runs or "results" once it has
 * ended. Getting an absent one gives JSON's null. */
bool uf_store_put(uf_store *store, const char *key, const json_t *value, unflip_error *err);
json_t *uf_store_get(uf_store *store, const char *key, unflip_error *err);

/* Keeps the results of a cell that is finished, until uf_store_finish replaces them all with the whole. */
bool uf_store_put_cell(uf_store *store, size_t id, const json_t *cell, unflip_error *err);
bool uf_store_finish(uf_store *store, const json_t *results, unflip_error *err);

/* The results; or, of a campaign that has not ended, its heading with "planned_cells" and the "cells" that
 * are finished. JSON's null where there is neither. */
json_t *uf_store_results(uf_store *store, unflip_error *err);

#endif
