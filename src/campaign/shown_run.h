/* One run in full: its input, its faults, both outputs and its outcome. */
#ifndef UF_CAMPAIGN_SHOWN_RUN_H
#define UF_CAMPAIGN_SHOWN_RUN_H

#include "campaign/judge.h"

typedef struct {
    const unflip_model *model;
    const uf_judge *judge;
    unflip_mode mode;
    const unflip_input *input;
    const uf_run *run;
    const unflip_result *clean, *faulty;
    char *log; /* of its faults, which is cut up in the reading; NULL if they are too many */
} uf_run_to_show;

/* Sets the keys from "input" to "faults". As with uf_json_set, the document is NULL if memory ran out. */
void uf_add_shown_run(json_t **document, const uf_run_to_show *shown);

#endif
