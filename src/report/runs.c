/* All that a report takes from single runs: outcomes counted again, and faults paired across protections. */
#include "campaign/counts.h"
#include "fault/faults.h"
#include "report/review.h"
#include "report/run_rows.h"

/* One trial of one cell. */
typedef struct {
    const uf_report_source *source;
    double limit;  /* of harm */
    uf_run *runs;  /* [inputs] */
    bool *present; /* [inputs] */
    size_t count;
    uint32_t weight_bit;
    uf_run_weights weights;
    bool weights_are_stored; /* in earlier files they follow from the strata */
} trial;

static bool damaged(const uf_report_source *source, double cell, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: the runs of cell %.0f do not fit its results", source->file,
                   cell);
}

static bool count_stored_runs(void *context, const uf_run_piece *piece, unflip_error *err) {
    (void)err;
    *(size_t *)context += piece->header.runs;
    return true;
}

/* The clean run vouches for the number of inputs, before memory is taken for them. */
static bool open_trial(trial *t, const uf_report_source *source, unflip_error *err) {
    size_t clean = 0;
    *t = (trial){.source = source, .limit = uf_judge_limit(&source->judge)};
    return uf_store_visit(source->store, 0, 0, 1, count_stored_runs, &clean, err) &&
           (clean >= source->inputs || damaged(source, 0, err)) &&
           (t->runs = UF_NEW(uf_run, source->inputs, err)) &&
           (t->present = UF_NEW(bool, source->inputs, err));
}

static void close_trial(trial *t) {
    free(t->runs);
    free(t->present);
}

static bool take_piece(void *context, const uf_run_piece *piece, unflip_error *err) {
    trial *t = context;
    for (const uf_run *run = piece->runs; run < piece->runs + piece->header.runs; run++) {
        if (run->input >= t->source->inputs)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "cell %u has a run of no known input",
                           piece->header.cell);
        t->count += !t->present[run->input];
        t->runs[run->input] = *run;
        t->present[run->input] = true;
    }
    t->weight_bit = piece->header.weight_bit;
    return true;
}

static void weigh_strata(trial *t, const uf_report_row *cell) {
    const uf_report_source *source = t->source;
    size_t taken[UF_STRATA] = {0};
    if (!cell->sampled_rows || t->weights_are_stored)
        return;
    for (size_t i = 0; i < source->inputs; i += source->inputs / source->rows)
        if (t->present[i])
            taken[t->runs[i].stratum % UF_STRATA]++;
    uf_stratum_weights(source->rows, !uf_rate_axis(&cell->at), taken, t->weights.of_stratum);
    t->weights.count = UF_STRATA;
}

static bool read_trial(trial *t, const uf_report_row *cell, size_t number, unflip_error *err) {
    memset(t->present, false, t->source->inputs);
    t->count = 0;
    if (!number) {
        t->weights.count = 0;
        if (cell->sampled_rows && !uf_read_run_weights(t->source->store, (size_t)cell->id, &t->weights, err))
            return false;
        t->weights_are_stored = t->weights.count > 0;
    }
    if (!uf_store_visit(t->source->store, (size_t)cell->id, number, number + 1, take_piece, t, err))
        return false;
    weigh_strata(t, cell);
    return t->count || damaged(t->source, cell->id, err);
}

static uf_outcome outcome_at(const trial *t, size_t input) {
    return uf_outcome_of(&t->runs[input], t->limit);
}

/* How many runs this one stands for. */
static double weight_at(const trial *t, size_t input) {
    return uf_weight_of_run(&t->weights, &t->runs[input]);
}

/* Weighted runs, by outcome. */
typedef struct {
    double of[UF_OUTCOMES], silent_non_finite, struck, all;
} outcome_weights;

static void add_weights(outcome_weights *weights, const trial *t) {
    for (size_t i = 0; i < t->source->inputs; i++) {
        if (!t->present[i])
            continue;
        const uf_outcome outcome = outcome_at(t, i);
        const double weight = weight_at(t, i);
        weights->of[outcome] += weight, weights->all += weight;
        weights->struck += outcome == UF_NOT_LANDED ? 0 : weight;
        weights->silent_non_finite +=
            outcome == UF_SILENT && t->runs[i].flags & UF_RUN_NOT_FINITE ? weight : 0;
    }
}

static outcome_weights weights_of(const trial *t) {
    outcome_weights weights = {0};
    add_weights(&weights, t);
    return weights;
}

static void set_percentages(uf_report_row *cell, const outcome_weights *weights) {
    for (int i = 0; i < UF_NOT_LANDED; i++)
        cell->outcome_percent[i] = 100 * weights->of[i] / weights->struck;
    cell->silent_non_finite_percent = 100 * weights->silent_non_finite / weights->struck;
    cell->silent_finite_percent =
        100 * (weights->of[UF_SILENT] - weights->silent_non_finite) / weights->struck;
}

/* Counting again */

static double fidelity_of(outcome_weights weights) {
    return 100 * (weights.all - weights.of[UF_SILENT] - weights.of[UF_DETECTED]) / weights.all;
}

/* Of all the scores, only fidelity depends on the tolerance. A sample was sized for another, and gets no
 * interval. */
static void set_fidelity(uf_report_row *cell, double score, const uf_moments *scores) {
    cell->score = score, cell->sd = cell->sampled_rows ? NAN : uf_moments_sd(scores);
    cell->low = cell->high = NAN;
    if (!cell->sampled && uf_draws_faults(&cell->at))
        uf_set_interval(cell);
    uf_set_drop(cell);
}

static bool recount_cell(trial *t, uf_report_row *cell, unflip_error *err) {
    uf_counts counts = {0};
    outcome_weights weights = {0};
    uf_moments scores = {0};

    for (size_t number = 0; number < (size_t)cell->trials; number++) {
        if (!read_trial(t, cell, number, err))
            return false;
        for (size_t i = 0; i < t->source->inputs; i++)
            if (t->present[i])
                uf_count_run(&counts, &t->runs[i], t->weight_bit, weight_at(t, i), t->limit);
        add_weights(&weights, t);
        uf_moments_add(&scores, fidelity_of(weights_of(t)));
    }
    for (int i = 0; i < UF_OUTCOMES; i++)
        cell->outcomes[i] = (double)counts.outcomes[i];
    for (int i = 0; i < UF_FIELDS; i++)
        cell->silent_percent_by_field[i] = 100 * counts.fields[i].silent / counts.fields[i].runs;
    cell->silent_non_finite = (double)counts.silent_non_finite;
    set_percentages(cell, &weights);
    if (t->source->recounted && t->source->is_fidelity)
        set_fidelity(cell, fidelity_of(weights), &scores);
    return (double)counts.runs == cell->runs || damaged(t->source, cell->id, err);
}

static bool recount_cost(trial *t, size_t protection, uf_protection_cost *cost, unflip_error *err) {
    if (!read_trial(t, &(uf_report_row){.id = (double)protection}, 0, err))
        return false;
    cost->harmed = 0;
    for (size_t i = 0; i < t->source->inputs; i++)
        cost->harmed += t->present[i] && uf_is_harmful(&t->runs[i], t->limit);
    if (t->source->is_fidelity)
        cost->score = fidelity_of(weights_of(t));
    return true;
}

bool uf_recount(uf_report_source *source, const unflip_progress *progress, unflip_error *err) {
    trial t;
    bool ok = open_trial(&t, source, err);
    for (size_t i = 0; ok && i < source->cells.count; i++)
        ok = uf_report_progress(progress, "counting", i, source->cells.count, err) &&
             recount_cell(&t, source->cells.items[i], err);
    for (size_t i = 0; ok && source->recounted && i < source->protections.count; i++)
        ok = !source->protections.items[i].measured ||
             recount_cost(&t, i, &source->protections.items[i].cost, err);
    close_trial(&t);
    return ok;
}

/* Pairing each fault with its unprotected run */

typedef struct {
    double all, dangerous, covered, caused;
} pair_counts;

typedef struct {
    trial own, unprotected;
    pair_counts counted, weighted;
} pairing;

static void add_pair(pair_counts *counts, double weight, bool dangerous, bool covered, bool silent) {
    counts->all += weight;
    counts->dangerous += dangerous ? weight : 0;
    counts->covered += dangerous && covered ? weight : 0;
    counts->caused += !dangerous && silent ? weight : 0;
}

/* A fault in the weights meets every input of its trial, and counts once: it is dangerous if it harms any of
 * them, and covered only if all of those are. */
static void pair_trial(pairing *p, const uf_report_row *cell) {
    trial *own = &p->own;
    bool any_struck = false, any_dangerous = false, all_covered = true, any_silent = false;
    for (size_t i = 0; i < own->source->inputs; i++)
        own->present[i] &= p->unprotected.present[i]; /* samples of the same faults differ only in length */
    weigh_strata(own, cell);
    for (size_t i = 0; i < own->source->inputs; i++) {
        const uf_outcome outcome = own->present[i] ? outcome_at(own, i) : UF_NOT_LANDED;
        if (outcome == UF_NOT_LANDED)
            continue;
        const bool dangerous = uf_is_harmful(&p->unprotected.runs[i], own->limit),
                   silent = outcome == UF_SILENT, covered = outcome == UF_CORRECTED || outcome == UF_DETECTED;
        any_struck = true, any_dangerous |= dangerous, all_covered &= !dangerous || covered;
        any_silent |= silent;
        if (!uf_strikes_weights(&cell->at)) {
            add_pair(&p->counted, 1, dangerous, covered, silent);
            /* Of two nested samples, the smaller says how many runs a pair stands for. */
            add_pair(&p->weighted, fmax(weight_at(own, i), weight_at(&p->unprotected, i)), dangerous, covered,
                     silent);
        }
    }
    if (uf_strikes_weights(&cell->at) && any_struck) {
        add_pair(&p->counted, 1, any_dangerous, all_covered, any_silent);
        p->weighted = p->counted;
    }
}

static void set_pairs(uf_report_row *cell, const pairing *p) {
    cell->dangerous = p->counted.dangerous, cell->covered = p->counted.covered;
    cell->caused = p->counted.caused;
    cell->dangerous_share = p->weighted.dangerous / p->weighted.all;
    cell->covered_share = p->weighted.covered / p->weighted.all;
}

/* Adds the chance that this trial's faults lead to the outcome in a mission. A weight fault is one draw,
 * which must meet an input that it harms before it is scrubbed. */
static void add_chance(uf_weighted_mean *chance, const uf_report_row *cell, const outcome_weights *weights,
                       uf_outcome outcome, const uf_mission *mission) {
    if (uf_strikes_weights(&cell->at))
        uf_weighted_add(chance, uf_chance_of_use(mission, weights->of[outcome] / weights->all),
                        weights->struck > 0);
    else
        uf_weighted_add(chance, weights->of[outcome] / weights->struck, weights->struck);
}

/* `partner` is the same cell without protection, or NULL. */
static bool gather_cell(pairing *p, const uf_mission *mission, uf_report_row *cell,
                        const uf_report_row *partner, unflip_error *err) {
    outcome_weights all = {0};
    uf_weighted_mean failing = {0}, refusing = {0};
    size_t runs = 0;
    p->counted = p->weighted = (pair_counts){0};
    for (size_t number = 0; number < (size_t)cell->trials; number++) {
        if (!read_trial(&p->own, cell, number, err))
            return false;
        const outcome_weights weights = weights_of(&p->own);
        add_chance(&failing, cell, &weights, UF_SILENT, mission);
        add_chance(&refusing, cell, &weights, UF_DETECTED, mission);
        add_weights(&all, &p->own);
        runs += p->own.count;
        if (!partner || number >= (size_t)partner->trials)
            continue;
        if (!read_trial(&p->unprotected, partner, number, err))
            return false;
        pair_trial(p, cell);
    }
    set_percentages(cell, &all);
    cell->failing_share = uf_weighted_value(failing), cell->refusing_share = uf_weighted_value(refusing);
    if (partner)
        set_pairs(cell, p);
    return (double)runs == cell->runs || damaged(cell->source, cell->id, err);
}

/* `alike` holds one cell of faults under each protection. */
static bool gather_alike(pairing *p, const uf_review *review, uf_report_rows alike, unflip_error *err) {
    const uf_report_row *unprotected = NULL;
    for (UF_EACH_ROW(cell, alike))
        unprotected = uf_is_unprotected(&cell->at) ? cell : unprotected;
    for (UF_EACH_ROW(cell, alike)) {
        const uf_report_row *partner = cell == unprotected ? NULL : unprotected;
        if ((partner || uf_has_mission(review) || cell->sampled_rows) &&
            !gather_cell(p, &review->mission, cell, partner, err))
            return false;
    }
    return true;
}

static bool gather_source(uf_review *review, const uf_report_source *source, unflip_error *err) {
    pairing p = {0};
    const uf_row_groups groups =
        uf_group_rows(&review->workspace, source->cells, UF_ALL_AXES & ~UF_CAMPAIGN_AXES & ~UF_AXIS_PROTECT);
    bool ok = open_trial(&p.own, source, err) && open_trial(&p.unprotected, source, err);
    for (size_t i = 0; ok && i < groups.count; i++)
        ok = uf_report_progress(&review->options->progress, "pairing", i, groups.count, err) &&
             gather_alike(&p, review, groups.items[i], err);
    close_trial(&p.own);
    close_trial(&p.unprotected);
    return ok;
}

bool uf_gather_evidence(uf_review *review, unflip_error *err) {
    for (size_t i = 0; i < review->sources.count; i++) {
        const uf_report_source *source = &review->sources.items[i];
        if (source->store && source->cells.count && source->asked_for_faults &&
            !gather_source(review, source, err))
            return false;
    }
    return true;
}

/* The table of runs */

static uf_run_row row_of(const trial *t, const uf_report_row *cell, size_t number, size_t input) {
    const uf_run *run = &t->runs[input];
    const uint32_t bit = run->bit != UF_NO_BIT ? run->bit : t->weight_bit;
    return (uf_run_row){.at = cell->at,
                        .cell = cell->id,
                        .trial = (double)number,
                        .input = run->input,
                        .outcome = UF_OUTCOME_NAMES[outcome_at(t, input)],
                        .harmful = uf_is_harmful(run, t->limit),
                        .alarm = run->flags & UF_RUN_ALARM,
                        .finite = !(run->flags & UF_RUN_NOT_FINITE),
                        .finished = cell->finished,
                        .distance = run->distance,
                        .margin = run->margin,
                        .faults = run->faults,
                        .missed = run->missed,
                        .flipped_bit = bit == UF_NO_BIT ? NAN : (double)(bit % UF_WORD_BITS),
                        .weight = weight_at(t, input)};
}

bool uf_visit_runs(const uf_report_row *cell, const uf_trial_details *clean,
                   bool (*visit)(void *, const uf_run_row *, unflip_error *), void *context,
                   unflip_error *err) {
    trial t;
    uf_trial_details details = {0};
    bool ok = open_trial(&t, cell->source, err);
    for (size_t number = 0; ok && number < (size_t)cell->trials; number++) {
        ok = read_trial(&t, cell, number, err) &&
             uf_read_trial_details(&details, cell->source, (size_t)cell->id, number, err);
        for (size_t i = 0; ok && i < cell->source->inputs; i++)
            if (t.present[i]) {
                uf_run_row row = row_of(&t, cell, number, i);
                uf_run_texts texts;
                uf_add_run_details(&row, &texts, &details, clean, i);
                ok = visit(context, &row, err);
            }
    }
    uf_trial_details_free(&details);
    close_trial(&t);
    return ok;
}
