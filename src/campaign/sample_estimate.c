#include "campaign/sample_estimate.h"

#include <string.h>

enum {
    STRATUM_GROUPS = 4,
    FEW_REPLICATES = 16,
    EARLY_REPLICATES = 32,
    REPLICATES = 96,
    LEAST_POOL_ROWS = 8,
    SIGNS = 0x7369676E
};
static const double NUDGE = 0.5; /* of a replicate's weights */
/* Times UF_SAMPLE_CUTOFF this is the 3.7 events that a 95% interval allows for where none was seen. */
static const double UNSEEN_IN_TOP_STRATUM = 1.8;
static const double SLIGHT_DISTANCE = 1e-4; /* an embedding that moves less has no effect worth a weight */
/* A row's squared effect over its squared risk and worth, until the sample shows it, and how many rows that
 * guess counts for. */
static const double USUAL_SHARE = 0.2, USUAL_SHARE_ROWS = 4, LEAST_SHARE = 0.01, MOST_TRUST = 0.7;
/* An unseen row's effect: over what its risk usually costs, and at least as a share of the risk itself. */
static const double UNSEEN_OVER_USUAL = 1.8, LEAST_OF_WORST = 0.5;
static const double FEW_GROUPS = 2; /* allows for a variance that rests on so few degrees of freedom */
/* The share of a ranking's extrapolated drop that may not add up: at least, and for each share of the score
 * lost. */
static const double LEAST_OVERLAP = 0.25, OVERLAP = 2;
static const double MANY_CHANGED = 0.125; /* of the rows */
/* Where risks put the variance under this share of the unseen rows', a few replicates will do, and none
 * before the last wave. */
static const double SLIGHT_VARIANCE = 0.05;

/* From 0 to 1: about how much of a row's worth this run may have cost. */
static double risk_of(const uf_scan *scan, size_t input) {
    const uf_task *task = scan->study->task;
    const uf_run *run = &scan->trial.runs[input];
    if (run->flags & (UF_RUN_BAD | UF_RUN_NOT_FINITE))
        return 1;
    if (task->pass_rate && uf_study_harm_limit(scan->study) > 0)
        return fmin(1, run->distance / uf_study_harm_limit(scan->study));
    if (task->mode == UNFLIP_EMBED)
        return fmin(1, sqrt(2.0 * run->distance));
    const double margin = scan->clean.runs[input].margin, moved = fabs(run->margin - margin);
    return fmin(1, run->distance + (moved > 0 ? moved / (moved + margin) : 0));
}

double uf_row_risk(const uf_scan *scan, size_t row) {
    const size_t per_row = scan->study->task->row_inputs;
    return fmax(risk_of(scan, row * per_row), risk_of(scan, (row + 1) * per_row - 1));
}

/* Looks at the results as well as the observations, since a row that was wrong already can be harmed too. */
static bool row_changed(const uf_scan *scan, size_t row) {
    const uf_task *task = scan->study->task;
    const uf_run *first = scan->trial.runs + row * task->row_inputs, *last = first + task->row_inputs - 1;
    const size_t at = row * task->observed;
    if ((first->flags | last->flags) & UF_RUN_BAD ||
        fmaxf(first->distance, last->distance) >= SLIGHT_DISTANCE)
        return true;
    return task->row_inputs == 1 && memcmp(scan->trial.observations + at, scan->clean.observations + at,
                                           task->observed * sizeof(float)) != 0;
}

typedef struct {
    uint32_t row;
    int stratum;
    bool changed;
    double risk, weight;
} sampled_row;

typedef struct {
    uf_scan *scan;
    const uf_sample_design *design;
    bool over_all_faults;
    size_t met;         /* the rows of the waves that were run */
    double clean_score; /* of those */
    UF_ARRAY(sampled_row) rows;
    /* Neighbouring strata are pooled until each pool has some sampled rows. It is named by its first. */
    int pool_of[UF_STRATA];
    double unrun[UF_STRATA]; /* rows of each pool */
    double *stands_for;      /* by class */
} sample;

/* What the loss of one row costs, in points, as a root mean square. In retrieval few rows matter. A pair
 * moves among the others, which costs about twice what a wrong class does. */
static double row_worth(const uf_task *task, double clean_score) {
    return (task->lower_is_better ? clean_score : 100) * (double)task->row_inputs /
           sqrt((double)task->rows * (double)task->scored_units);
}

static bool score_of(const sample *s, const float *observations, const double *weights, double *score,
                     unflip_error *err) {
    return uf_task_score(s->scan->study->task, observations, weights, score, err);
}

static size_t class_of(const sample *s, size_t row) {
    return s->scan->trial.runs[row * s->scan->study->task->row_inputs].stratum % UF_SAMPLE_CLASSES;
}

static bool gather_rows(sample *s, unflip_error *err) {
    for (size_t wave = 0; wave < s->design->waves_run; wave++)
        for (int h = 0; h < UF_STRATA; h++) {
            s->met += (size_t)s->design->rows[wave][h];
            s->unrun[h] += s->design->rows[wave][h];
            s->stands_for[uf_sample_class(wave, h)] = 1 / fmax(s->design->rates[wave][h], 1e-12);
        }
    for (size_t i = 0; i < s->met; i++) {
        const uint32_t row = s->scan->shuffled[i];
        if (!s->scan->trial.present[row])
            continue;
        const sampled_row own = {.row = row,
                                 .stratum = (int)(class_of(s, row) % UF_STRATA),
                                 .changed = row_changed(s->scan, row),
                                 .risk = uf_row_risk(s->scan, row),
                                 .weight = s->stands_for[class_of(s, row)]};
        s->unrun[own.stratum]--;
        if (!UF_PUSH(&s->rows, own, err))
            return false;
    }
    return true;
}

static void pool_strata(sample *s) {
    size_t standing_in[UF_STRATA] = {0}, left = 0, in_pool = 0; /* sampled rows that stand for others */
    for (size_t i = 0; i < s->rows.count; i++)
        if (s->rows.items[i].weight > 1)
            standing_in[s->rows.items[i].stratum]++, left++;
    for (int h = 0, pool = 0; h < UF_STRATA; h++) {
        if (in_pool >= LEAST_POOL_ROWS && left >= LEAST_POOL_ROWS)
            pool = h, in_pool = 0;
        s->pool_of[h] = pool;
        s->unrun[pool] += pool < h ? s->unrun[h] : 0;
        in_pool += standing_in[h], left -= standing_in[h];
    }
}

/* Inverse rates, scaled so that each pool's sample stands for just the rows that it left out. */
static void calibrate_weights(sample *s) {
    double others[UF_STRATA] = {0};
    for (size_t i = 0; i < s->rows.count; i++)
        others[s->pool_of[s->rows.items[i].stratum]] += s->rows.items[i].weight - 1;
    for (size_t class = 0; class < s->design->waves_run * UF_STRATA; class ++) {
        const int pool = s->pool_of[class % UF_STRATA];
        s->stands_for[class] =
            others[pool] > 0 ? 1 + (s->stands_for[class] - 1) * s->unrun[pool] / others[pool] : 1;
    }
    for (size_t i = 0; i < s->rows.count; i++)
        s->rows.items[i].weight = s->stands_for[class_of(s, s->rows.items[i].row)];
}

/* The square of the part of a row's weight that is left to chance. */
static double chance_in(const sample *s, double weight) {
    return weight * (s->over_all_faults ? weight : weight - 1);
}

/* Sets the weights of the sampled rows. A replicate moves each up or down, and keeps each pool's sum. */
static void set_sample_weights(const sample *s, size_t replicate, double nudge, double *weights) {
    double shift[UF_STRATA] = {0}, chance[UF_STRATA] = {0};
    uf_random random = uf_random_at(0, SIGNS, replicate, 0, 0);
    uint64_t signs = 0;
    for (size_t i = 0; i < s->rows.count; i++) {
        const sampled_row *row = &s->rows.items[i];
        signs = i % 64 ? signs >> 1 : uf_random_bits(&random);
        const double size = sqrt(chance_in(s, row->weight)), step = (signs & 1 ? nudge : -nudge) * size;
        weights[row->row] = row->weight + step;
        shift[s->pool_of[row->stratum]] += step, chance[s->pool_of[row->stratum]] += size;
    }
    for (const sampled_row *row = s->rows.items; row < s->rows.items + s->rows.count; row++) {
        const int pool = s->pool_of[row->stratum];
        if (chance[pool] > 0)
            weights[row->row] -= shift[pool] / chance[pool] * sqrt(chance_in(s, row->weight));
    }
}

typedef struct {
    double faulty, clean;
} score_pair;

/* A sampled row that changed has its own weight. Where few did, the weight that is left goes evenly to all
 * the other rows, sampled or not, so that a rare change is ranked against the whole data set. Where many did,
 * the others are no longer like the whole, and their own sample must stand for them. The same weights then
 * score the faulty and the clean observations. */
static bool weighted_scores(const sample *s, size_t replicate, double nudge, score_pair *scores,
                            unflip_error *err) {
    const uf_scan *scan = s->scan;
    double *weights = UF_NEW(double, scan->study->task->rows, err), changed_weight = 0, changed_rows = 0,
           unchanged_weight = 0;
    if (!weights)
        return false;
    set_sample_weights(s, replicate, nudge, weights);
    const sampled_row *const end = s->rows.items + s->rows.count;
    for (const sampled_row *row = s->rows.items; row < end; row++) {
        changed_weight += row->changed ? row->weight : 0;
        changed_rows += row->changed;
    }
    const double evenly = fmax(0, 1 - changed_weight / (double)s->met / MANY_CHANGED);
    for (const sampled_row *row = s->rows.items; row < end; row++)
        if (!row->changed) {
            unchanged_weight += weights[row->row];
            weights[row->row] *= 1 - evenly;
        }
    const double rest = evenly * unchanged_weight / fmax(1, (double)s->met - changed_rows);
    for (size_t i = 0; rest > 0 && i < s->met; i++)
        weights[scan->shuffled[i]] += rest;
    for (const sampled_row *row = s->rows.items; row < end; row++)
        weights[row->row] -= row->changed ? rest : 0;
    *scores = (score_pair){s->clean_score, s->clean_score};
    const bool ok =
        changed_rows == 0 || (score_of(s, scan->trial.observations, weights, &scores->faulty, err) &&
                              score_of(s, scan->clean.observations, weights, &scores->clean, err));
    free(weights);
    return ok;
}

typedef struct {
    double score, variance, allowance; /* the last is added to the half-width */
} measured;

typedef struct {
    const sample *sample;
    score_pair scores[REPLICATES];
} replicates;

static bool score_replicate(void *context, size_t i, size_t thread, unflip_error *err) {
    (void)thread;
    replicates *r = context;
    return weighted_scores(r->sample, i, NUDGE, &r->scores[i], err);
}

/* The clean score serves as a control variate: the estimate is faulty + b (exact clean - sampled clean). The
 * replicates give the slope b, which is 1 where faults are slight and 0 where they wreck every row. */
static bool measure_weighted(const sample *s, bool slight, measured *m, unflip_error *err) {
    const bool early = s->design->waves_run < s->design->waves;
    const size_t count = slight ? (early ? 0 : FEW_REPLICATES) : early ? EARLY_REPLICATES : REPLICATES;
    replicates r = {.sample = s};
    score_pair whole;
    if (!weighted_scores(s, 0, 0, &whole, err))
        return false;
    m->score = whole.faulty + s->clean_score - whole.clean;
    if (!count || whole.faulty == whole.clean)
        return true;
    if (!uf_parallel_try(s->scan->study->pool, count, score_replicate, &r, err))
        return false;
    double faulty_squares = 0, clean_squares = 0, products = 0;
    for (size_t i = 0; i < count; i++) {
        const double faulty = r.scores[i].faulty - whole.faulty, clean = r.scores[i].clean - whole.clean;
        faulty_squares += faulty * faulty, clean_squares += clean * clean, products += faulty * clean;
    }
    const double slope = clean_squares > 0 ? fmax(0, fmin(1, products / clean_squares)) : 1;
    const double squares = fmax(0, faulty_squares - 2 * slope * products + slope * slope * clean_squares);
    m->score = whole.faulty + slope * (s->clean_score - whole.clean);
    m->variance = fmax(m->variance, squares / (double)(count - 1) / (NUDGE * NUDGE));
    return true;
}

/* The drop when only one group of a stratum's sampled rows is struck. */
static bool group_drop(const sample *s, int stratum, size_t group, double *drop, unflip_error *err) {
    const uf_scan *scan = s->scan;
    const uf_task *task = scan->study->task;
    const size_t size = task->observed * sizeof(float);
    size_t met = 0, struck = 0;
    memcpy(scan->mixed, scan->clean.observations, task->rows * size);
    for (const sampled_row *row = s->rows.items; row < s->rows.items + s->rows.count; row++)
        if (row->stratum == stratum && met++ % STRATUM_GROUPS == group) {
            memcpy(scan->mixed + row->row * task->observed,
                   scan->trial.observations + row->row * task->observed, size);
            struck++;
        }
    double score = s->clean_score;
    const bool ok = !struck || score_of(s, scan->mixed, NULL, &score, err);
    *drop = s->clean_score - score;
    return ok;
}

/* Queries and documents cannot be weighted, and make one wave. The sample's own drop is known exactly, and
 * the rows that were not run are taken to add what their stratum's did. Harm that overlaps does not add up,
 * which widens the interval. */
static bool measure_ranking(const sample *s, measured *m, unflip_error *err) {
    double sampled, unrun = 0;
    for (int h = 0; h < UF_STRATA; h++) {
        uf_moments drops = {0};
        for (double drop; s->stands_for[h] > 1 && drops.count < STRATUM_GROUPS; uf_moments_add(&drops, drop))
            if (!group_drop(s, h, drops.count, &drop, err))
                return false;
        unrun += (s->stands_for[h] - 1) * STRATUM_GROUPS * drops.mean;
        m->variance += chance_in(s, s->stands_for[h]) * drops.squares * STRATUM_GROUPS /
                       (STRATUM_GROUPS - 1) * FEW_GROUPS;
    }
    if (!score_of(s, s->scan->trial.observations, NULL, &sampled, err))
        return false;
    m->score = sampled - unrun;
    m->allowance = fabs(unrun) * fmin(1, LEAST_OVERLAP + OVERLAP * fabs(s->clean_score - m->score) /
                                                             fmax(1, s->clean_score));
    return true;
}

/* A sample that met no harm has no spread, and yet may have missed some. So each stratum is charged with one
 * row that it did not see, as risky as the worst seen among faults of its own size, the next larger or
 * smaller, and no better than a floor that halves with each stratum. The floor is lower where even the
 * largest faults hardly moved a result. */
static void set_unseen_effects(const sample *s, double worth, double share, uf_row_effects *effects) {
    double worst[UF_STRATA + 1] = {0};
    for (const sampled_row *row = s->rows.items; row < s->rows.items + s->rows.count; row++)
        worst[row->stratum] = fmax(worst[row->stratum], row->risk);
    for (int h = UF_STRATA; h-- > 0;)
        worst[h] = fmax(worst[h], worst[h + 1]);
    const bool ranking = s->scan->study->task->queries; /* where a slight move can pass many documents */
    const double floor = ranking ? 4 : fmax(1, fmin(4, 8 * sqrt(worst[0])));
    const double of_worst = fmax(ranking ? 1 : LEAST_OF_WORST, UNSEEN_OVER_USUAL * sqrt(share));
    for (int h = 0; h < UF_STRATA; h++) {
        const double risk =
            h ? fmax(of_worst * worst[h - 1], fmin(1, ldexp(floor, -h))) : UNSEEN_IN_TOP_STRATUM;
        effects->unseen[h] = risk * risk * worth * worth;
    }
}

/* The variance if each row's effect were its risk, and about how many rows that rests on. */
typedef struct {
    double variance, rows;
} risk_model;

static risk_model model_by_risk(const sample *s, double worth) {
    double sum = 0, squares = 0;
    for (const sampled_row *row = s->rows.items; row < s->rows.items + s->rows.count; row++) {
        const double term = row->risk * row->risk * worth * worth * chance_in(s, row->weight);
        sum += term, squares += term * term;
    }
    return (risk_model){sum, squares > 0 ? sum * sum / squares : 0};
}

/* Risks say how the strata compare, each with a row's worth of its neighbours'. Where the score has fallen by
 * a share of itself, `damage`, it also matters which unharmed rows were drawn. */
static void set_usual_effects(const sample *s, double worth, double damage, uf_row_effects *effects) {
    double squares[UF_STRATA] = {0}, taken[UF_STRATA] = {0};
    for (const sampled_row *row = s->rows.items; row < s->rows.items + s->rows.count; row++)
        squares[row->stratum] += row->risk * row->risk * worth * worth, taken[row->stratum]++;
    for (int h = 0; h < UF_STRATA; h++) {
        double near_squares = 0, near_taken = 0;
        for (int other = 0; other < UF_STRATA; other++) {
            const double closeness = other == h ? 0 : ldexp(1, -2 * abs(other - h));
            near_squares += closeness * squares[other], near_taken += closeness * taken[other];
        }
        effects->usual[h] = (squares[h] + (near_taken > 0 ? near_squares / near_taken : 0)) / (taken[h] + 1) +
                            damage * damage * worth * worth;
    }
}

/* A geometric mean of what the variance shows and of the share before, since rates that swing from wave to
 * wave waste runs. */
static double next_share(double before, risk_model model, double variance) {
    const double seen = model.variance > 0 ? fmax(LEAST_SHARE, variance / model.variance) : 1;
    const double trust = fmin(MOST_TRUST, model.rows / (model.rows + USUAL_SHARE_ROWS));
    return pow(seen, trust) * pow(before > 0 ? before : USUAL_SHARE, 1 - trust);
}

static bool score_clean_rows(sample *s, unflip_error *err) {
    const uf_scan *scan = s->scan;
    const size_t rows = scan->study->task->rows;
    s->clean_score = scan->clean_score;
    for (size_t i = 0; s->met < rows && i < rows; i++)
        scan->weights[scan->shuffled[i]] = i < s->met;
    return s->met == rows || score_of(s, scan->clean.observations, scan->weights, &s->clean_score, err);
}

static bool estimate_score(sample *s, uf_sample_estimate *estimate, unflip_error *err) {
    const uf_task *task = s->scan->study->task;
    const double worth = row_worth(task, s->clean_score), met = (double)s->met / (double)task->rows;
    pool_strata(s);
    calibrate_weights(s);
    set_unseen_effects(s, worth, estimate->share, &estimate->effects);
    uf_sample_design so_far = *s->design;
    so_far.waves = so_far.waves_run;
    const double unseen = uf_unseen_variance(&so_far, &estimate->effects);
    const risk_model model = model_by_risk(s, worth);
    const bool slight = model.variance < SLIGHT_VARIANCE * unseen;
    measured m = {.variance = slight ? model.variance / (met * met) : 0};
    if (!(task->queries ? measure_ranking(s, &m, err) : measure_weighted(s, slight, &m, err)))
        return false;
    estimate->score = m.score;
    estimate->drop = s->clean_score - m.score;
    set_usual_effects(s, worth, task->pass_rate ? 0 : fmin(1, fabs(estimate->drop / s->clean_score)),
                      &estimate->effects);
    const risk_model by_strata = {uf_usual_variance(&so_far, &estimate->effects), model.rows};
    estimate->share = next_share(estimate->share, by_strata, m.variance * met * met);
    for (int h = 0; h < UF_STRATA; h++)
        estimate->effects.usual[h] *= estimate->share;
    estimate->half_width = UF_SAMPLE_CUTOFF * sqrt(m.variance + (met < 1 ? 0 : unseen)) + m.allowance;
    return true;
}

bool uf_estimate_from_sample(uf_scan *scan, const uf_sample_design *design, bool over_all_faults,
                             uf_sample_estimate *estimate, unflip_error *err) {
    sample s = {.scan = scan,
                .design = design,
                .over_all_faults = over_all_faults,
                .stands_for = estimate->stands_for};
    const bool ok = gather_rows(&s, err) && score_clean_rows(&s, err) && estimate_score(&s, estimate, err);
    free(s.rows.items);
    return ok;
}
