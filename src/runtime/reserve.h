/* Memory taken ahead, so that runs allocate none. Each file that grows an array during a run also says how
 * far it can grow. */
#ifndef UF_RUNTIME_RESERVE_H
#define UF_RUNTIME_RESERVE_H

#include "runtime/runner.h"

/* reserve.c: for any batch within so many sequences, rows in all and keys a row. */
bool uf_runner_reserve(const uf_team *team, uf_runner *runner, uf_part part, size_t sequences, size_t rows,
                       size_t keys, uf_pool *pool, unflip_error *err);

/* encode.c and decode.c: for `count` jobs at a time, of at most `tokens` tokens each. */
bool uf_encode_reserve(uf_team *team, size_t count, size_t tokens, unflip_error *err);
bool uf_decode_reserve(uf_team *team, uf_job *jobs, size_t count, size_t tokens, unflip_error *err);

#endif
