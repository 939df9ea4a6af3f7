/* What counts as harm: how far a faulty result lies from the clean one, and how far is too far. */
#ifndef UF_CAMPAIGN_JUDGE_H
#define UF_CAMPAIGN_JUDGE_H

#include "campaign/outcome.h"
#include "formats/json.h"
#include "models/outputs.h"
#include "tasks/task.h"

/* What a run's distance measures. Each measure belongs to one of the judges that users name. */
typedef enum {
    UF_MEASURE_CLASS,
    UF_MEASURE_LABELS,
    UF_MEASURE_TOKEN_LABELS,
    UF_MEASURE_ANSWER,
    UF_MEASURE_COSINE,
    UF_MEASURE_EUCLIDEAN,
    UF_MEASURE_MANHATTAN,
    UF_MEASURE_TEXT,
    UF_MEASURE_VALUES,
    UF_MEASURE_PROBABILITY,
    UF_MEASURE_PERPLEXITY,
    UF_MEASURE_ARRAYS, /* the values of a graph without a task */
    UF_MEASURE_PIXELS,
    UF_MEASURE_BOXES,
    UF_MEASURE_CHOICE,
    UF_MEASURE_FIRST_LINE,
    UF_MEASURES
} uf_measure;

typedef struct {
    uf_measure measure;
    double tolerance; /* the least cosine of an embedding, the most that values may move, or 0 for none */
    double rounding_noise; /* the distance that the tolerance was widened for, or 0 */
    /* What a graph without a task is judged on. Neither is stored, since only running needs them. */
    size_t output;
    uf_score_kind scores;
} uf_judge;

/* By the options `judge` and `tolerance`, or else by the model's head. The shapes of the input's outputs say
 * which judges suit a graph without a task. */
bool uf_judge_of_mode(uf_judge *judge, const unflip_model *model, unflip_mode mode,
                      const unflip_campaign *options, const uf_encoded *input, unflip_error *err);
bool uf_judge_choose(uf_judge *judge, const unflip_model *model, const unflip_campaign *options,
                     const uf_task *task, unflip_error *err);

/* rounding_noise.c: widens a default tolerance in bf16 and int8, by running some of the task's inputs. */
bool uf_judge_allow_for_rounding(uf_judge *judge, unflip_model *model, const unflip_campaign *options,
                                 const uf_task *task, unflip_error *err);

/* Fills in what the two results say. */
uf_run uf_judge_run(const uf_judge *judge, const unflip_result *clean, const unflip_result *result);

/* The greatest distance that is not harmful. */
double uf_judge_limit(const uf_judge *judge);

const char *uf_judge_name(const uf_judge *judge);
bool uf_judge_has_tolerance(const uf_judge *judge);
void uf_judge_set_tolerance(uf_judge *judge, double tolerance);
/* Adds so much to the limit, and rounds that to two digits. */
void uf_judge_widen(uf_judge *judge, double rounding_noise);

/* Completes "A run is harmful if its output is not finite, or ...". */
enum { UF_HARM_TEXT_SIZE = 256 };
void uf_judge_describe(const uf_judge *judge, char text[UF_HARM_TEXT_SIZE]);

/* As keys of a campaign's settings. Settings from before there were judges give the judge that their runs
 * had. Reading is false if the keys are damaged. */
void uf_judge_record(const uf_judge *judge, json_t **settings);
bool uf_judge_read(const json_t *settings, uf_judge *judge);

#endif
