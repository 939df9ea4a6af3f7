/* A budget of time. It is spent in steps, each of which narrows every wider interval towards one goal. The
 * clock decides only the goals, and they are stored, so a resumed scan takes the same steps and then adds its
 * own. */
#ifndef UF_CAMPAIGN_BUDGET_H
#define UF_CAMPAIGN_BUDGET_H

#include "store/store.h"

/* All zeros for none. */
typedef struct {
    double seconds;
    double started;                   /* when this process began the scan, less what earlier ones spent */
    double timed_work, timed_seconds; /* of the latest steps */
    UF_ARRAY(int) goals;              /* as exponents */
    size_t next_step;
} uf_budget;

bool uf_parse_time(const char *text, double *seconds, unflip_error *err);

bool uf_budget_read(uf_budget *budget, uf_store *store, unflip_error *err);
bool uf_budget_write(const uf_budget *budget, uf_store *store, unflip_error *err); /* without a commit */
void uf_budget_free(uf_budget *budget);

double uf_budget_spent(const uf_budget *budget);
bool uf_budget_is_used_up(const uf_budget *budget);

typedef struct {
    double (*work_for)(const void *context, double goal); /* falls as the goal widens */
    const void *context;
    double share; /* of the time that is left, for that work */
} uf_demand;

/* The next step's goal: the narrowest that the demand can afford, or INFINITY. Without a budget it is 0. */
bool uf_next_goal(uf_budget *budget, const uf_demand *demand, double *goal, unflip_error *err);
bool uf_is_replaying(const uf_budget *budget); /* the next goal is a stored one */
void uf_take_back_goal(uf_budget *budget);     /* that led to no step */
void uf_note_pace(uf_budget *budget, double work, double seconds);

#endif
