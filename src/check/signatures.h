/* Signatures of data at rest. A row is signed before it is checked, so that no moment lies between the two,
 * and verified after its last use: damage lasts, so one look then covers every use. */
#ifndef UF_CHECK_SIGNATURES_H
#define UF_CHECK_SIGNATURES_H

#include "check/guard.h"
#include "graph/region.h"

/* Signs rows of floats that have the region's columns, as they will be once they are stored: [rows][blocks].
 */
void uf_sign_results(const uf_region *region, float *const *rows, uint32_t *signatures);
/* The same for its stored rows. */
void uf_sign_stored(const uf_region *region, uint32_t *signatures);
/* Keeps such signatures as the region's own. */
void uf_store_signatures(const uf_region *region, const uint32_t *signatures);

/* Verifies the region's stored rows. `scratch` has room for their signatures. */
void uf_verify_region(const uf_region *region, uint32_t *scratch);

/* A signature of these bytes is void: no row should match it. Zeros would match a row of zeros. */
enum { UF_VOID_BYTE = 0xA5 };

/* For rows in scratch memory, once they are verified. If the work that should replace them is then skipped by
 * mistake, they do not pass again. */
static inline void uf_void_region_signatures(const uf_region *region) {
    for (size_t r = 0; r < region->count; r++)
        memset(region->signatures[r], UF_VOID_BYTE, sizeof(uint32_t));
}

/* Verifies, after its last use, the copy that an op of attention made for a head. */
void uf_verify_copy(const uf_region *region, uf_findings *findings);

bool uf_row_intact(const uf_kernels *kernels, const uf_value *value, const void *row,
                   const uint32_t *signatures);

/* One word for a row of a param, which any one flipped bit changes. */
uint32_t uf_param_signature(const uf_kernels *kernels, const uf_param *param, size_t row);

/* Verifies the params that these rows of an op have read, where no checksum covers them. */
void uf_verify_params(const uf_graph *graph, const uf_op *op, const uf_site_checks *checks,
                      const uf_row *rows, size_t count);

#endif
