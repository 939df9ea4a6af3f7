/* What the table of runs shows beyond a run's outcome: its first fault, its output and its row's score. A
 * piece holds these end to end, one for each run, and leaves out what the clean run already says. */
#ifndef UF_STORE_DETAILS_H
#define UF_STORE_DETAILS_H

#include "base/memory.h"
#include "graph/value.h"

typedef struct {
    const char *site; /* or the name of some weights; NULL if no fault landed */
    uf_type type;
    int rank;
    size_t index[UF_MAX_RANK];
    uint32_t before, after;
} uf_stored_fault;

/* A label or a text, or else a number. With an empty text and NaN there is nothing to show. */
typedef struct {
    const char *text;
    float number;
} uf_stored_output;

typedef struct {
    uf_stored_output output;
    uf_stored_fault fault;
    float score;
    bool own_output, own_score; /* otherwise they are the clean run's */
    bool graded;                /* the score says whether the answer was right */
} uf_run_details;

enum { UF_MOST_PIECE_SITES = 255 };

/* What the later runs of a piece refer back to. */
typedef struct {
    struct {
        const char *name;
        uf_type type;
        int rank;
    } sites[UF_MOST_PIECE_SITES];
    size_t site_count;
    uf_stored_fault last;
} uf_details_history;

static inline void uf_begin_details(uf_details_history *history) {
    history->site_count = 0;
    history->last = (uf_stored_fault){0};
}

bool uf_append_details(uf_bytes *bytes, uf_details_history *history, const uf_run_details *details,
                       unflip_error *err);

/* Reads one run's, and moves *at past them. Texts point into the bytes. False if those are damaged. */
bool uf_read_details(const char **at, const char *end, uf_details_history *history, uf_run_details *details);

#endif
