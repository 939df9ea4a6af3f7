/* The cells of a scan. */
#ifndef UF_CAMPAIGN_GRID_H
#define UF_CAMPAIGN_GRID_H

#include "campaign/groups.h"

enum { UF_MAX_CELLS = 1 << 18 };

/* What a margin lets a cell leave out. */
typedef enum {
    UF_RUN_ALL,
    UF_SAMPLE_ROWS,  /* of its one trial */
    UF_SAMPLE_TRIALS /* whole trials are added until the interval is narrow enough */
} uf_sampling;

typedef struct {
    size_t protection;
    bool struck;      /* false in the cells that run a protection without faults */
    uf_faults faults; /* its places belong to the grid */
    size_t trials;
    uf_sampling sampling;
    bool stopped_early; /* by its margin, which has then lowered `trials` */
    json_t *axes;
    bool has_struck_cells; /* of a cell without faults: some struck cell has its protection */
} uf_grid_cell;

/* Cell d, for each protection d of the study, is that protection without faults. The struck cells follow, by
 * protection, with the bit changing fastest, so that faults which often end alike are run together. */
typedef struct {
    UF_ARRAY(uf_grid_cell) cells;
    size_t first_struck;
    bool omits_protected_clean; /* of the cells without faults, only cell 0 is run */
    uf_grouping grouping;       /* owns the cells' places and lists */
} uf_grid;

/* `faults` may be NULL. `protections` lists those that are struck. Free it after a failure too. */
bool uf_grid_make(uf_grid *grid, const uf_study *study, const uf_fault_options *faults,
                  const size_t *protections, size_t count, unflip_error *err);
void uf_grid_free(uf_grid *grid);

static inline bool uf_cell_strikes_weights(const uf_grid_cell *cell) {
    return cell->struck && uf_faults_strike_weights(&cell->faults);
}

/* Whether its faults are drawn at random, and not listed. */
static inline bool uf_cell_is_drawn(const uf_grid_cell *cell) {
    return cell->struck && !cell->faults.list;
}

static inline bool uf_cell_samples_rows(const uf_grid_cell *cell) {
    return cell->sampling == UF_SAMPLE_ROWS;
}

/* Whether its sample is stratified by the size of its faults. A rate's faults are too many to rank by. */
static inline bool uf_cell_ranks_rows(const uf_grid_cell *cell) {
    return uf_cell_samples_rows(cell) && cell->faults.model.count > 0;
}

/* Whether faults are few enough that runs gain from a kept clean run. */
static inline bool uf_cell_is_sparse(const uf_grid_cell *cell) {
    return cell->struck && (cell->faults.list || cell->faults.model.count);
}

#endif
