/* Where a model's rows lie, and what computes them. The executor chooses the rows of each stage, and leaves
 * all that touches their values to a back end. */
#ifndef UF_EXEC_BACKEND_H
#define UF_EXEC_BACKEND_H

#include "exec/schedule.h"
#include "exec/sequence.h"

typedef struct uf_executor uf_executor;
typedef struct uf_backend uf_backend;

struct uf_backend {
    const char *name; /* as results name their arithmetic */
    size_t breadth;   /* how many times the work that suits a processor's thread it takes to keep it busy */
    bool transients;  /* it runs a stage's ops together, so that values within a stage need no slot */
    bool host_rows;   /* the host can read its rows */
    void (*close)(uf_backend *backend);

    /* Memory for records. */
    void *(*allocate)(const uf_backend *backend, size_t size, unflip_error *err);
    void (*release)(const uf_backend *backend, void *memory);

    /* Weights and a guard's data. The host's are the truth, and faults and repairs are made there. A back end
     * that copies them is told when they come and go; `refresh` makes about so many bytes of its copies true
     * again, going round and round. Each may be NULL. */
    bool (*share)(uf_backend *backend, const void *memory, size_t size, unflip_error *err);
    void (*unshare)(uf_backend *backend, const void *memory);
    bool (*refresh)(uf_backend *backend, size_t bytes, unflip_error *err);

    /* Runs a batch, with uf_begin_batch and uf_run_stages, which call the rest. */
    bool (*execute)(uf_executor *e, const uf_execution *execution, unflip_error *err);
    /* Points e->slots at `size` bytes, for a batch of e->size. */
    bool (*reserve)(uf_executor *e, size_t size, unflip_error *err);
    void (*end)(uf_executor *e); /* frees what `reserve` took */
    /* Computes, strikes, checks and stores the chosen rows, and verifies the values that die there. */
    void (*run_stage)(uf_executor *e, const uf_stage *stage);
    /* Computes a region of rows on the host, for a second computation or a retry. */
    void (*compute)(const uf_region *region);
    /* Calls uf_reuse_clean_row for each chosen row that has come out as the clean run's. */
    void (*match_clean_rows)(uf_executor *e, int op);
    /* Copies between its rows and records. It need not have happened before the next stage. */
    void (*copy)(uf_executor *e, void *to, const void *from, size_t size);

    /* What the host can read: a row of an output, with its signatures; and records, as far as the cached
     * rows. `read_records` returns NULL on failure, and its result lasts until the next call. */
    const float *(*read_output)(const uf_executor *e, size_t sequence, size_t output, size_t row,
                                const uint32_t **signatures);
    char *const *(*read_records)(uf_executor *e, char *const *records, size_t count);
};

static inline bool uf_backend_share(uf_backend *backend, const void *memory, size_t size, unflip_error *err) {
    return !backend->share || backend->share(backend, memory, size, err);
}

static inline void uf_backend_unshare(uf_backend *backend, const void *memory) {
    if (backend->unshare)
        backend->unshare(backend, memory);
}

static inline bool uf_backend_refresh(uf_backend *backend, size_t bytes, unflip_error *err) {
    return !backend->refresh || backend->refresh(backend, bytes, err);
}

/* cpu.c */
uf_backend *uf_cpu_backend(const uf_kernels *kernels, unflip_error *err);

#endif
