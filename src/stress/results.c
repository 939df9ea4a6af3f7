#include "stress/results.h"

#include <inttypes.h>

#include "source_hash.h"
#include "stats/intervals.h"
#include "stress/symbols.h"

static json_t *count_json(size_t count) {
    return json_integer((json_int_t)count);
}

static json_t *text_or_null(const char *text) {
    return uf_json_string(*text ? text : NULL);
}

json_t *uf_stress_document(const unflip_model *model, const unflip_campaign *o, const uf_stress_plan *plan) {
    const unflip_model_info info = unflip_model_describe(model);
    char harm[UF_HARM_TEXT_SIZE], seed[24]; /* as text, since JSON's numbers do not hold 64 bits */
    snprintf(seed, sizeof seed, "%" PRIu64, plan->seed);
    uf_judge_describe(plan->judge, harm);
    json_t *json = json_pack("{ss ss ss}", "format", UF_STRESS_FORMAT, "version", UNFLIP_VERSION, "source",
                             UF_SOURCE_HASH);
    uf_json_set(&json, "model", uf_json_string(o->model_name));
    uf_json_set(&json, "data", uf_json_string(o->data_name ? o->data_name : o->data));
    uf_json_set(&json, "command", uf_json_string(o->command));
    uf_json_set(&json, "dtype", json_string(info.dtype));
    uf_json_set(&json, "isa", json_string(info.isa));
    uf_json_set(&json, "isolate", json_boolean(plan->isolate));
    uf_json_set(&json, "bits", uf_json_string(o->faults ? o->faults->bits : NULL));
    uf_json_set(&json, "seeds", json_pack("[s]", seed));
    uf_json_set(&json, "task", uf_json_string(o->task));
    uf_json_set(&json, "harm", json_string(harm));
    uf_judge_record(plan->judge, &json);
    return json;
}

static json_t *silent_run_json(const uf_silent_run *run, const uf_vector_registers *vectors) {
    const uf_flip *flip = &run->flip;
    const uf_code_place running = uf_code_place_of(run->instruction);
    const size_t unit = flip->home == UF_IN_MEMORY             ? 4
                        : flip->home == UF_IN_GENERAL_REGISTER ? 8
                                                               : vectors->bytes;
    json_t *json = json_object();
    uf_json_set(&json, "input", count_json(run->input));
    uf_json_set(&json, "distance", uf_json_number(run->distance));
    uf_json_set(&json, "function", text_or_null(running.function));
    uf_json_set(&json, "address", text_or_null(running.address));
    uf_json_set(&json, "bit", count_json(flip->byte % unit * 8 + (size_t)flip->bit));
    if (flip->home == UF_IN_MEMORY) {
        const uf_code_place user = uf_code_place_of(run->first_user);
        uf_json_set(&json, "memory_function", text_or_null(user.function));
        uf_json_set(&json, "memory_address", text_or_null(user.address));
    } else {
        const uf_register_name name = flip->home == UF_IN_GENERAL_REGISTER
                                          ? uf_general_register_name(flip->byte / unit)
                                          : uf_vector_register_name(vectors, flip->byte / unit);
        uf_json_set(&json, "register", json_string(name.text));
    }
    return json;
}

static json_t *silent_runs_json(const uf_stress_plan *plan, uf_tester *const *testers, int place) {
    const uf_vector_registers vectors = uf_vector_registers_of(plan->isa);
    json_t *all = json_array();
    for (size_t t = 0, listed = 0; t < plan->testers; t++) {
        const uf_stress_tally *tally = &testers[t]->tallies[place];
        for (size_t i = 0; i < tally->outcomes[UF_STRESS_SILENT] && listed < UF_MOST_SILENT_RUNS;
             i++, listed++)
            uf_json_append(&all, silent_run_json(&tally->silent_runs[i], &vectors));
    }
    return all;
}

static size_t runs_in(const uf_stress_plan *plan, uf_tester *const *testers, int place) {
    size_t runs = 0;
    for (size_t t = 0; t < plan->testers; t++)
        for (int outcome = 0; outcome < UF_STRESS_OUTCOMES; outcome++)
            runs += testers[t]->tallies[place].outcomes[outcome];
    return runs;
}

size_t uf_stress_runs_counted(const uf_stress_plan *plan, uf_tester *const *testers) {
    size_t runs = 0;
    for (int place = 0; place < UF_STRESS_PLACES; place++)
        runs += runs_in(plan, testers, place);
    return runs;
}

static json_t *row_json(const char *protect, const uf_stress_plan *plan, uf_tester *const *testers,
                        int place) {
    const double runs = (double)runs_in(plan, testers, place);
    json_t *row = json_object(), *outcomes = json_object(), *bounds = json_object();
    for (int outcome = 0; outcome < UF_STRESS_OUTCOMES; outcome++) {
        size_t count = 0;
        for (size_t t = 0; t < plan->testers; t++)
            count += testers[t]->tallies[place].outcomes[outcome];
        uf_json_set(&outcomes, UF_STRESS_OUTCOME_NAMES[outcome], count_json(count));
        uf_json_set(&bounds, UF_STRESS_OUTCOME_NAMES[outcome],
                    json_real(100 * uf_upper_95((double)count, runs)));
    }
    size_t redrawn = 0;
    double seconds = 0, bits = 0;
    for (size_t t = 0; t < plan->testers; t++) {
        const uf_stress_tally *tally = &testers[t]->tallies[place];
        redrawn += tally->redrawn, seconds += tally->seconds, bits += tally->bits;
    }
    uf_json_set(&row, "protect", uf_json_string(protect));
    uf_json_set(&row, "into", json_string(UF_STRESS_PLACE_NAMES[place]));
    uf_json_set(&row, "runs", count_json((size_t)runs));
    uf_json_set(&row, "outcomes", outcomes);
    uf_json_set(&row, "upper_percent", bounds);
    uf_json_set(&row, "redrawn", count_json(redrawn));
    uf_json_set(&row, "bits_at_risk", count_json((size_t)(bits / runs)));
    uf_json_set(&row, "seconds_a_run", json_real(seconds / runs));
    uf_json_set(&row, "silent_runs", silent_runs_json(plan, testers, place));
    return row;
}

void uf_add_stress_rows(json_t **rows, const char *protect, const uf_stress_plan *plan,
                        uf_tester *const *testers) {
    for (int place = 0; place < UF_STRESS_PLACES; place++)
        if (runs_in(plan, testers, place))
            uf_json_append(rows, row_json(protect, plan, testers, place));
}
