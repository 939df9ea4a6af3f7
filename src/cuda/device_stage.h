/* Runs a stage on the device, op by op, and decides which rows the host must take over. */
#ifndef UF_CUDA_DEVICE_STAGE_H
#define UF_CUDA_DEVICE_STAGE_H

#include "cuda/host_fallback.h"
#include "cuda/launcher.h"

typedef struct {
    uf_launcher launcher;
    uf_host_fallback *fallback;
    uf_rows examined;          /* room for any op's rows */
    UF_ARRAY(unsigned) alarms; /* for each sequence: its count before the host took over */
} uf_stage_runner;

void uf_run_device_stage(uf_stage_runner *runner, uf_executor *e, const uf_stage *stage);
void uf_match_device_rows(uf_stage_runner *runner, uf_executor *e, int op);

#endif
