/* A batch of inputs, encoded, with a job for each. A long list is run a batch at a time. */
#ifndef UF_RUNTIME_BATCH_H
#define UF_RUNTIME_BATCH_H

#include "runtime/scheduler.h"

/* All zeros to start; reusing one avoids allocation. */
typedef struct {
    size_t count;
    UF_ARRAY(uf_encoded) encoded;
    UF_ARRAY(uf_job) jobs;
    UF_ARRAY(uf_encoder) encoders; /* one for each thread */
} uf_batch;

/* How many inputs to take at a time. */
size_t uf_batch_capacity(const uf_model *model, const uf_pool *pool);

bool uf_batch_extend(uf_batch *batch, size_t count, const uf_pool *pool, unflip_error *err);

/* Encodes the inputs and resets their jobs. Errors name the input, counting from `first`. */
bool uf_batch_fill(uf_batch *batch, const uf_model *model, uf_scheduler *scheduler,
                   const unflip_input *inputs, size_t count, size_t first, uf_pool *pool, unflip_error *err);
void uf_batch_free(uf_batch *batch);

typedef UF_ARRAY(float) uf_floats;
typedef UF_ARRAY(unflip_prediction) uf_prediction_list;

/* Results that outlive their jobs; all zeros to start. */
typedef struct {
    UF_ARRAY(float) vectors; /* end to end, of the results that have the usual `width` */
    uf_output_list outputs;  /* end to end */
    size_t count, width;
    /* What differs in size from result to result has an array for each. */
    UF_ARRAY(uf_bytes) texts;
    UF_ARRAY(uf_floats) own_vectors;
    UF_ARRAY(uf_prediction_list) predictions;
    size_t texts_used, own_vectors_used, predictions_used;
} uf_result_store;

/* For `count` results, of which most are `width` floats long. */
bool uf_results_reset(uf_result_store *store, size_t count, size_t width, unflip_error *err);
bool uf_results_take(uf_result_store *store, const uf_job *job, unflip_result *result, unflip_error *err);
/* Room for `count` results of `width` floats, and otherwise as large as the one that `job` has room for. */
bool uf_results_reserve(uf_result_store *store, size_t count, size_t width, const uf_job *job,
                        unflip_error *err);
void uf_results_free(uf_result_store *store);

/* Runs the inputs without faults, and returns a protection whose plan has observed their values. */
uf_protection *uf_calibrate(unflip_model *model, unflip_mode mode, const unflip_session_options *options,
                            const unflip_input *inputs, size_t count, uf_pool *pool,
                            const unflip_progress *progress, unflip_error *err);

#endif
