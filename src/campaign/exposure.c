/* What a cell has at risk: its values, their bits, and for how long each must stay intact. */
#include <math.h>

#include "campaign/scan.h"

enum { MOST_INPUTS = 1000 };

/* Weights, or the mean over inputs spread through the data. */
static double values_at(const uf_scan *scan, const uf_cell *cell, size_t place) {
    uf_faults one = cell->faults;
    one.places.items += place, one.places.count = 1;
    if (one.model.weights)
        return (double)uf_weight_values(&one);
    const size_t inputs = scan->study->inputs, count = UF_MIN(inputs, MOST_INPUTS);
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const uf_extent extent = uf_stored_extent(scan, i * inputs / count);
        total += (double)uf_activation_values(&one, &extent);
    }
    return total / (double)count;
}

/* The share of its stack's arithmetic from an op to the last that reads it. What the cache or the other stack
 * reads lives throughout. A decoder's other values live for this share of one step, so it errs high there. */
static double lifetime_of(const uf_study *study, int number, double tokens) {
    const uf_graph *graph = study->graph;
    const uf_op *own = &graph->ops.items[number];
    double all = 0, since = 0, lived = 0;
    for (int i = 0; i < (int)graph->ops.count; i++) {
        const uf_op *op = &graph->ops.items[i];
        const bool reads = op->in[0] == number || op->in[1] == number;
        if (!(op->modes & 1U << study->task->mode))
            continue;
        if (own->cached || (reads && op->part != own->part))
            return 1;
        const double work =
            op->part == own->part ? uf_op_work(graph, op, tokens) * (op->single ? 1 : tokens) : 0;
        all += work, since += i >= number ? work : 0;
        lived = reads || i == number ? since : lived;
    }
    return lived / all;
}

void uf_set_exposure(const uf_scan *scan, const uf_cell *cell, json_t **json) {
    const bool drawn = cell->struck && !cell->faults.list;
    const double tokens = uf_study_mean_tokens(scan->study);
    double values = drawn ? 0 : NAN, bits = values, exposure = values, most = 0;
    for (size_t i = 0; drawn && i < cell->faults.places.count; i++) {
        const uf_place *place = &cell->faults.places.items[i];
        const double own = values_at(scan, cell, i),
                     width = __builtin_popcount(cell->faults.model.bits[place->type]),
                     lifetime = cell->faults.model.weights ? 1 : lifetime_of(scan->study, place->op, tokens);
        values += own, bits += own * width, exposure += own * width * lifetime;
        most = fmax(most, width * lifetime);
    }
    uf_json_set(json, "values", uf_json_number(values));
    uf_json_set(json, "bits_at_risk", uf_json_number(bits));
    uf_json_set(json, "lifetime", uf_json_number(exposure / bits));
    uf_json_set(json, "unevenness", uf_json_number(most * values / exposure));
}
