/* All that a report takes from single runs: outcomes at another tolerance, and faults paired across
 * protections. */
#include "campaign/counts.h"
#include "stats/distributions.h"
#include "stats/intervals.h"
#include "stats/strata.h"
#include "fault/faults.h"
#include "report/review.h"

/* One trial of one cell. */
typedef struct {
    const uf_report_source *source;
    uf_run *runs; /* [inputs] */
    bool *present;
    size_t count;
    uint32_t weight_bit;
    double stands_for[UF_STRATA];
} trial;

static bool damaged(const uf_report_source *source, double cell, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: the runs of cell %.0f do not fit its results",
                   uf_json_text(source->about, "file", ""), cell);
}

static bool add_up(void *context, const uf_piece *piece, unflip_error *err) {
    (void)err;
    *(size_t *)context += piece->header.runs;
    return true;
}

/* The clean run vouches for the number of inputs, before memory is taken for them. */
static bool open_trial(trial *t, const uf_report_source *source, unflip_error *err) {
    size_t clean = 0;
    *t = (trial){source};
    return uf_store_visit(source->store, 0, 0, 1, add_up, &clean, err) &&
           (clean >= source->inputs || damaged(source, 0, err)) &&
           (t->runs = UF_NEW(uf_run, source->inputs, err)) &&
           (t->present = UF_NEW(bool, source->inputs, err));
}

static void close_trial(trial *t) {
    free(t->runs);
    free(t->present);
}

static bool take_piece(void *context, const uf_piece *piece, unflip_error *err) {
    trial *t = context;
    for (const uf_run *run = piece->runs; run < piece->runs + piece->header.runs; run++) {
        if (run->input >= t->source->inputs || run->stratum >= UF_STRATA)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "cell %u has a run of no known input",
                           piece->header.cell);
        t->count += !t->present[run->input];
        t->runs[run->input] = *run;
        t->present[run->input] = true;
    }
    t->weight_bit = piece->header.weight_bit;
    return true;
}

static void weigh_strata(trial *t, const json_t *cell) {
    const uf_report_source *source = t->source;
    const bool sampled = uf_is_sampled(cell) && !uf_strikes_weights(cell);
    double taken[UF_STRATA] = {0};
    for (size_t i = 0; sampled && i < source->inputs; i += source->inputs / source->rows)
        if (t->present[i])
            taken[t->runs[i].stratum]++;
    for (int h = 0; h < UF_STRATA; h++) {
        const size_t rows = json_object_get(cell, "rate")
                                ? source->rows
                                : uf_rows_up_to(source->rows, h) - uf_rows_up_to(source->rows, h - 1);
        t->stands_for[h] = taken[h] > 0 ? (double)rows / taken[h] : 1;
    }
}

static bool read_trial(trial *t, const json_t *cell, double id, size_t number, unflip_error *err) {
    memset(t->present, false, t->source->inputs);
    t->count = 0;
    if (!uf_store_visit(t->source->store, (size_t)id, number, number + 1, take_piece, t, err))
        return false;
    weigh_strata(t, cell);
    return t->count || damaged(t->source, id, err);
}

static size_t trials_of(const json_t *cell) {
    return (size_t)uf_field(cell, "trials");
}

/* Another tolerance */

/* Adds the trial to the counts, and returns the share of its inputs that came through well. */
static double count_trial(const trial *t, uf_counts *counts) {
    double good = 0, all = 0;
    for (size_t i = 0; i < t->source->inputs; i++)
        if (t->present[i]) {
            const double weight = t->stands_for[t->runs[i].stratum];
            const uf_outcome outcome = uf_outcome_of(&t->runs[i], t->source->limit);
            uf_count_run(counts, &t->runs[i], t->weight_bit, weight, t->source->limit);
            good += outcome == UF_SILENT || outcome == UF_DETECTED ? 0 : weight, all += weight;
        }
    return good / all;
}

/* Of all the scores, only fidelity depends on the tolerance. A sample was sized for another, and gets no
 * interval. */
static void set_fidelity(json_t **cell, const uf_moments *shares, double runs) {
    const double trials = (double)shares->count, sd = sqrt(shares->squares / (trials - 1)),
                 good = round(shares->mean * runs), side = (1 + UF_CONFIDENCE) / 2;
    const bool drawn = json_object_get(*cell, "target") != NULL;
    double low = shares->mean, high = low;
    if (uf_is_sampled(*cell) || (trials == 1 && uf_strikes_weights(*cell))) {
        low = high = NAN;
    } else if (trials > 1) {
        const double reach = uf_student_95(shares->count - 1) * sd / sqrt(trials);
        low = fmax(0, low - reach), high = fmin(1, high + reach);
    } else if (drawn) {
        low = 1 - uf_exact_upper(runs - good, runs, side), high = uf_exact_upper(good, runs, side);
    }
    uf_json_set(cell, "score", uf_json_number(100 * shares->mean));
    uf_json_set(cell, "low", uf_json_number(100 * low));
    uf_json_set(cell, "high", uf_json_number(100 * high));
    uf_json_set(cell, "sd", uf_json_number(100 * sd));
}

static bool recount_cell(trial *t, json_t *cell, unflip_error *err) {
    uf_counts counts = {0};
    uf_moments shares = {0};
    for (size_t i = 0; i < trials_of(cell); i++) {
        if (!read_trial(t, cell, uf_field(cell, "id"), i, err))
            return false;
        uf_moments_add(&shares, count_trial(t, &counts));
    }
    if ((double)counts.runs != uf_field(cell, "runs"))
        return damaged(t->source, uf_field(cell, "id"), err);
    json_t *changed = json_incref(cell);
    uf_set_outcomes(&changed, &counts);
    if (uf_field_is(t->source->about, "task", "fidelity"))
        set_fidelity(&changed, &shares, (double)counts.runs);
    const bool ok = uf_json_checked(changed, err);
    json_decref(changed);
    return ok;
}

/* Cell d is protection d without faults. */
static bool recount_cost(trial *t, size_t number, json_t *cost, unflip_error *err) {
    json_int_t harmed = 0;
    if (!read_trial(t, NULL, (double)number, 0, err))
        return false;
    for (size_t i = 0; i < t->source->inputs; i++)
        harmed += t->present[i] && uf_is_harmful(&t->runs[i], t->source->limit);
    return (!json_object_set_new(cost, "harmed", json_integer(harmed)) &&
            (!uf_field_is(t->source->about, "task", "fidelity") ||
             !json_object_set_new(cost, "score", json_real(100 * count_trial(t, &(uf_counts){0}))))) ||
           uf_fail_memory(err);
}

bool uf_recount(uf_report_source *source, json_t *cells, const unflip_progress *progress, unflip_error *err) {
    trial t;
    bool ok = open_trial(&t, source, err);
    for (UF_EACH(cell, cells))
        ok = ok && uf_report(progress, "counting", cell.index, json_array_size(cells), err) &&
             recount_cell(&t, cell.json, err);
    for (UF_EACH(pair, json_object_get(json_object_get(source->about, "settings"), "protect"))) {
        const char *name = json_string_value(uf_first(pair.json));
        json_t *cost = json_object_get(json_object_get(source->about, "protections"), name);
        ok = ok && (!json_is_object(cost) || recount_cost(&t, pair.index, cost, err));
    }
    close_trial(&t);
    return ok;
}

/* Pairs */

typedef struct {
    double all, dangerous, covered, caused;
} tally;

typedef struct {
    trial own, plain;
    tally counted, weighted;
    double runs, shares[UF_OUTCOMES], silent_use, detected_use; /* summed over the trials */
} evidence;

static void add_fault(tally *t, double weight, bool dangerous, bool covered, bool silent) {
    t->all += weight;
    t->dangerous += dangerous ? weight : 0;
    t->covered += dangerous && covered ? weight : 0;
    t->caused += !dangerous && silent ? weight : 0;
}

/* A fault in the weights meets every input of its trial, and counts once: it is dangerous if it harms any of
 * them, and covered only if all of those are. */
static void pair_trial(evidence *e, const json_t *cell) {
    trial *own = &e->own;
    const double limit = own->source->limit;
    bool any_dangerous = false, all_covered = true, any_silent = false;
    for (size_t i = 0; i < own->source->inputs; i++)
        own->present[i] &= e->plain.present[i]; /* samples of the same faults differ only in length */
    weigh_strata(own, cell);
    for (size_t i = 0; i < own->source->inputs; i++) {
        if (!own->present[i] || uf_outcome_of(&own->runs[i], limit) == UF_NOT_LANDED)
            continue;
        const uf_outcome outcome = uf_outcome_of(&own->runs[i], limit);
        const bool dangerous = uf_is_harmful(&e->plain.runs[i], limit), silent = outcome == UF_SILENT,
                   covered = outcome == UF_CORRECTED || outcome == UF_DETECTED;
        any_dangerous |= dangerous, all_covered &= !dangerous || covered, any_silent |= silent;
        if (!uf_strikes_weights(cell)) {
            add_fault(&e->counted, 1, dangerous, covered, silent);
            add_fault(&e->weighted, own->stands_for[own->runs[i].stratum], dangerous, covered, silent);
        }
    }
    if (uf_strikes_weights(cell)) {
        add_fault(&e->counted, 1, any_dangerous, all_covered, any_silent);
        e->weighted = e->counted;
    }
}

static void follow_trial(evidence *e, const json_t *cell, const uf_mission *mission) {
    const trial *own = &e->own;
    double all = 0, weights[UF_OUTCOMES] = {0};
    for (size_t i = 0; i < own->source->inputs; i++)
        if (own->present[i]) {
            all += own->stands_for[own->runs[i].stratum];
            weights[uf_outcome_of(&own->runs[i], own->source->limit)] +=
                own->stands_for[own->runs[i].stratum];
        }
    all = fmax(1, all - weights[UF_NOT_LANDED]);
    for (int i = 0; i < UF_OUTCOMES; i++)
        e->shares[i] += weights[i] / all;
    const double silent = weights[UF_SILENT] / all, detected = weights[UF_DETECTED] / all;
    e->runs += (double)own->count;
    e->silent_use += uf_strikes_weights(cell) ? uf_chance_of_use(mission, silent) : silent;
    e->detected_use += uf_strikes_weights(cell) ? uf_chance_of_use(mission, detected) : detected;
}

static void set_pairs(json_t **row, const evidence *e) {
    uf_json_set(row, "dangerous", uf_json_whole_number(e->counted.dangerous));
    uf_json_set(row, "covered", uf_json_whole_number(e->counted.covered));
    uf_json_set(row, "caused", uf_json_whole_number(e->counted.caused));
    uf_json_set(row, "_dangerous", uf_json_number(e->weighted.dangerous / e->weighted.all));
    uf_json_set(row, "_covered", uf_json_number(e->weighted.covered / e->weighted.all));
}

static bool gather_cell(evidence *e, const uf_mission *mission, json_t *cell, const json_t *plain,
                        unflip_error *err) {
    *e = (evidence){e->own, e->plain};
    for (size_t i = 0; i < trials_of(cell); i++) {
        if (!read_trial(&e->own, cell, uf_field(cell, "cell"), i, err))
            return false;
        follow_trial(e, cell, mission);
        if (!plain || i >= trials_of(plain))
            continue;
        if (!read_trial(&e->plain, plain, uf_field(plain, "cell"), i, err))
            return false;
        pair_trial(e, cell);
    }
    if (e->runs != uf_field(cell, "runs"))
        return damaged(e->own.source, uf_field(cell, "cell"), err);
    json_t *row = json_incref(cell);
    uf_json_set(&row, "_silent_use", uf_json_number(e->silent_use / uf_field(cell, "trials")));
    uf_json_set(&row, "_detected_use", uf_json_number(e->detected_use / uf_field(cell, "trials")));
    json_t *shares = json_array();
    for (int i = 0; i < UF_OUTCOMES; i++)
        uf_json_append(&shares, uf_json_number(e->shares[i] / uf_field(cell, "trials")));
    uf_json_set(&row, "_shares", shares);
    if (plain)
        set_pairs(&row, e);
    const bool ok = uf_json_checked(row, err);
    json_decref(row);
    return ok;
}

/* `alike` holds one cell of faults under each protection. */
static bool gather_alike(evidence *e, const uf_mission *mission, const json_t *alike, unflip_error *err) {
    const json_t *plain = NULL;
    for (UF_EACH(cell, alike))
        plain = uf_field_is(cell.json, "protect", "none") ? cell.json : plain;
    for (UF_EACH(cell, alike)) {
        const json_t *partner = cell.json == plain ? NULL : plain;
        if ((partner || mission->upsets > 0 || uf_is_sampled(cell.json)) &&
            !gather_cell(e, mission, cell.json, partner, err))
            return false;
    }
    return true;
}

static bool gather_source(const uf_review *review, const uf_report_source *source, unflip_error *err) {
    evidence e = {0};
    json_t *groups = uf_group_rows(source->cells, UF_ALL_AXES & ~UF_CAMPAIGN_AXES & ~UF_AXIS_PROTECT);
    bool ok =
        uf_json_checked(groups, err) && open_trial(&e.own, source, err) && open_trial(&e.plain, source, err);
    for (UF_EACH(alike, groups))
        ok = ok &&
             uf_report(&review->options->progress, "pairing", alike.index, json_array_size(groups), err) &&
             gather_alike(&e, &review->mission, alike.json, err);
    close_trial(&e.own);
    close_trial(&e.plain);
    json_decref(groups);
    return ok;
}

bool uf_gather_evidence(uf_review *review, unflip_error *err) {
    for (size_t i = 0; i < review->sources.count; i++) {
        const uf_report_source *source = &review->sources.items[i];
        if (source->store && source->cells && uf_is_struck(source) && !gather_source(review, source, err))
            return false;
    }
    return true;
}

/* The table of runs */

static void set_run(json_t **row, const trial *t, const uf_run *run) {
    const uint32_t bit = run->bit != UF_NO_BIT ? run->bit : t->weight_bit;
    uf_json_set(row, "input", json_integer(run->input));
    uf_json_set(row, "outcome", json_string(UF_OUTCOME_NAMES[uf_outcome_of(run, t->source->limit)]));
    uf_json_set(row, "harmful", json_boolean(uf_is_harmful(run, t->source->limit)));
    uf_json_set(row, "alarm", json_boolean(run->flags & UF_RUN_ALARM));
    uf_json_set(row, "finite", json_boolean(!(run->flags & UF_RUN_NOT_FINITE)));
    uf_json_set(row, "distance", uf_json_number(run->distance));
    uf_json_set(row, "margin", uf_json_number(run->margin));
    uf_json_set(row, "faults", json_integer(run->faults));
    uf_json_set(row, "missed", json_integer(run->missed));
    uf_json_set(row, "flipped_bit", bit == UF_NO_BIT ? json_null() : json_integer(bit % UF_WORD_BITS));
    uf_json_set(row, "weight", uf_json_number(t->stands_for[run->stratum]));
}

bool uf_visit_runs(const uf_review *review, const json_t *cell,
                   bool (*visit)(void *, const json_t *, unflip_error *), void *context, unflip_error *err) {
    const uf_report_source *source = uf_source_of(review, cell);
    if (!source->store)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: only a campaign's file holds the runs",
                       uf_json_text(source->about, "file", ""));
    trial t;
    json_t *row = uf_axes_of(cell, UF_ALL_AXES);
    uf_json_set(&row, "cell", json_incref(json_object_get(cell, "cell")));
    bool ok = open_trial(&t, source, err);
    for (size_t number = 0; ok && number < trials_of(cell); number++) {
        ok = read_trial(&t, cell, uf_field(cell, "cell"), number, err);
        uf_json_set(&row, "trial", json_integer((json_int_t)number));
        for (size_t i = 0; ok && i < source->inputs; i++)
            if (t.present[i]) {
                set_run(&row, &t, &t.runs[i]);
                ok = uf_json_checked(row, err) && visit(context, row, err);
            }
    }
    close_trial(&t);
    json_decref(row);
    return ok;
}
