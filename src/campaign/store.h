/* A campaign's file: one SQLite database. docs/campaigns.md has the format. */
#ifndef UF_CAMPAIGN_STORE_H
#define UF_CAMPAIGN_STORE_H

#include "base/memory.h"
#include "campaign/outcome.h"
#include "formats/json.h"

enum { UF_STORE_VERSION = 1 };

typedef struct uf_store uf_store;

/* Some rows of one trial of one cell. */
typedef struct {
    uint32_t cell, trial;
    uint32_t rows, runs;    /* how many of each follow */
    uint32_t observed;      /* floats for each row */
    uint32_t weight_faults; /* of the whole trial */
    uint32_t weight_bit;    /* as uf_run's bit */
    uint32_t reloaded;      /* 1 if the weights had to come from the checkpoint */
} uf_piece_header;

typedef struct {
    uf_piece_header header;
    const uf_run *runs;
    const float *observations;
} uf_piece;

/* Opens a file to write, and holds it against other writers. NULL for `path` gives a temporary one. A file
 * that is not a campaign's is refused, and left as it is. */
uf_store *uf_store_lock(const char *path, unflip_error *err);
/* Starts a campaign in it, or resumes one. One whose settings differ is refused, and left as it is. */
bool uf_store_begin(uf_store *store, const json_t *settings, unflip_error *err);
uf_store *uf_store_open(const char *path, const json_t *settings, unflip_error *err); /* both */

/* The first key of `known` that has another value in `settings`, or NULL. */
const char *uf_differing_setting(json_t *known, const json_t *settings);

uf_store *uf_store_read(const char *path, unflip_error *err);
void uf_store_close(uf_store *store); /* drops what was not committed; NULL is allowed */

bool uf_is_store(const char *path); /* true too if memory is too short to tell, which is the safe answer */

bool uf_store_add(uf_store *store, const uf_piece *piece, unflip_error *err);
bool uf_store_commit(uf_store *store, unflip_error *err);

/* Visits the pieces of trials [first, end) of a cell, by trial. A row may come more than once, always the
 * same. If `visit` finds a piece malformed, the file's name is put before its message. */
bool uf_store_visit(uf_store *store, size_t cell, size_t first, size_t end,
                    bool (*visit)(void *context, const uf_piece *piece, unflip_error *err), void *context,
                    unflip_error *err);

/* The documents "settings", "builds", "command" and, once the scan has ended, "results". Getting an absent
 * one gives JSON's null. */
bool uf_store_put(uf_store *store, const char *key, const json_t *value, unflip_error *err);
json_t *uf_store_get(uf_store *store, const char *key, unflip_error *err);

#endif
