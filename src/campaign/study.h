/* What campaigns on one model and one task share: the data, the threads and the protections. */
#ifndef UF_CAMPAIGN_STUDY_H
#define UF_CAMPAIGN_STUDY_H

#include "campaign/graph_facts.h"
#include "campaign/judge.h"
#include "runtime/batch.h"
#include "runtime/fault_files.h"
#include "tasks/task.h"
#include "unflip_study.h"

typedef struct {
    char *name;
    uf_protection *protection;
    uf_scheduler *scheduler;
} uf_named_protection;

typedef struct {
    unflip_model *model;
    const uf_graph *graph;
    const unflip_campaign *options;
    size_t parts; /* the dtypes of its scan, each of which is a campaign; at most 1 where that is no axis */
    uf_pool *pool;
    uf_task *task;
    uf_judge judge;
    const char *prefix;
    size_t inputs;
    uint32_t *tokens;          /* of each input */
    const uf_graph **graphs;   /* of each input, as in uf_extent */
    uf_extent *choice_extents; /* of each input, where the inputs have choices; else NULL */
    uf_arena arena;
    size_t truncated;
    uint64_t tokens_hash;
    uf_table_uses tables;

    uf_protection *observer;                   /* holds the bounds that calibration saw, or NULL */
    UF_ARRAY(uf_named_protection) protections; /* the first is none, which every run is judged against */
} uf_study;

/* Reads the data. Close it after a failure too. */
bool uf_study_open(uf_study *study, unflip_model *model, const unflip_campaign *options, unflip_error *err);
void uf_study_close(uf_study *study);

static inline double uf_study_harm_limit(const uf_study *study) {
    return uf_judge_limit(&study->judge);
}

/* The slow part of opening: calibrates, if `bounds` are wanted, fits the task, and measures a narrow type's
 * rounding noise. */
bool uf_study_prepare(uf_study *study, bool bounds, unflip_error *err);

/* A protection may be named first, and set once calibration has given it bounds. uf_study_add_protection does
 * both. They take `protection`, even on failure. */
bool uf_study_name_protection(uf_study *study, const char *name, unflip_error *err);
bool uf_study_set_protection(uf_study *study, size_t number, uf_protection *protection, unflip_error *err);
bool uf_study_add_protection(uf_study *study, const char *name, uf_protection *protection, unflip_error *err);
void uf_study_drop_protections(uf_study *study); /* all but the first */

/* How much longer a protection takes than none, in percent, timed on some of the inputs. */
bool uf_study_overhead(uf_study *study, size_t protection, double *percent, unflip_error *err);

/* The steps of the longest text that the model writes for the data without faults, counting the prefill. */
bool uf_study_most_steps(const uf_study *study, size_t *steps, unflip_error *err);

/* The mean length of the inputs in options->data. */
bool uf_mean_tokens(unflip_model *model, const unflip_campaign *options, double *tokens, unflip_error *err);
double uf_study_mean_tokens(const uf_study *study);

#endif
