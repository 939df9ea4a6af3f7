/* Kuhn's matching, since a greedy one can leave over a box that has a partner. */
#include "campaign/box_distance.h"

#include <math.h>
#include <string.h>

#include "models/detections.h"

enum { FREE = -1 };

typedef struct {
    const unflip_result *clean, *result;
    int16_t partner[UF_MAX_QUERIES]; /* of each of the result's objects */
    bool visited[UF_MAX_QUERIES];
} matching;

static double area(const float *box) {
    return ((double)box[2] - box[0]) * ((double)box[3] - box[1]);
}

static bool is_same_object(const unflip_prediction *a, const unflip_prediction *b) {
    const float shared[4] = {fmaxf(a->box[0], b->box[0]), fmaxf(a->box[1], b->box[1]),
                             fminf(a->box[2], b->box[2]), fminf(a->box[3], b->box[3])};
    const bool meet = shared[0] < shared[2] && shared[1] < shared[3];
    const bool empty = !(area(a->box) > 0) && !(area(b->box) > 0) && a->token == b->token;
    return a->label == b->label &&
           (empty || (meet && 2 * area(shared) >= area(a->box) + area(b->box) - area(shared)));
}

/* Tries the object of the same number first, which is nearly always the one. */
static bool find_partner(matching *m, size_t own) {
    const size_t count = m->result->prediction_count;
    for (size_t k = 0; k < count; k++) {
        const size_t other = (own + k) % count;
        if (m->visited[other] || !is_same_object(&m->clean->predictions[own], &m->result->predictions[other]))
            continue;
        m->visited[other] = true;
        if (m->partner[other] == FREE || find_partner(m, (size_t)m->partner[other])) {
            m->partner[other] = (int16_t)own;
            return true;
        }
    }
    return false;
}

double uf_box_distance(const unflip_result *clean, const unflip_result *result) {
    const size_t all = clean->prediction_count + result->prediction_count;
    matching m = {.clean = clean, .result = result};
    size_t pairs = 0;
    for (size_t i = 0; i < result->prediction_count; i++)
        m.partner[i] = FREE;
    for (size_t i = 0; i < clean->prediction_count; i++) {
        memset(m.visited, 0, result->prediction_count);
        pairs += find_partner(&m, i);
    }
    return all ? (double)(all - 2 * pairs) / (double)all : 0;
}
