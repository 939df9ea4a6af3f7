/* The cells of a scan. */
#ifndef UF_CAMPAIGN_GRID_H
#define UF_CAMPAIGN_GRID_H

#include "campaign/study.h"

enum { UF_MAX_CELLS = 1 << 18 };

typedef struct {
    size_t defence;
    bool struck;      /* false in the cells that run a defence without faults */
    uf_faults faults; /* its places belong to the grid */
    size_t trials;
    json_t *axes;
    bool defends; /* of a cell without faults: some struck cell has its defence */
} uf_cell;

/* Cell d, for each defence d of the study, is that defence without faults. The struck cells follow, by
 * defence, with the bit changing fastest, so that faults which often end alike are run together. */
typedef struct {
    UF_ARRAY(uf_cell) cells;
    size_t first_struck;
    UF_ARRAY(uf_place *) places;
} uf_grid;

/* `faults` may be NULL. `defences` lists those that are struck. Free it after a failure too. */
bool uf_grid_make(uf_grid *grid, const uf_study *study, const uf_fault_options *faults,
                  const size_t *defences, size_t count, unflip_error *err);
void uf_grid_free(uf_grid *grid);

static inline bool uf_cell_strikes_weights(const uf_cell *cell) {
    return cell->struck && uf_faults_strike_weights(&cell->faults);
}

/* Whether faults are few enough that runs gain from a kept clean run. */
static inline bool uf_cell_is_sparse(const uf_cell *cell) {
    return cell->struck && (cell->faults.list || cell->faults.model.count);
}

#endif
