/* unflip_stress: reads the options, and has testers strike each protection in turn. */
#include "unflip_stress.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

#include "base/processors.h"
#include "base/words.h"
#include "campaign/calibration.h"
#include "runtime/session.h"
#include "stress/results.h"
#include "tasks/for_model.h"

enum { USUAL_RUNS = 1000, MOST_RUNS = 1000000000, LEAST_RUNS_AN_INPUT = 25 };

static bool read_places(const char *into, uf_stress_plan *plan, unflip_error *err) {
    bool any = false;
    for (uf_words words = {.rest = into ? into : "vectors,data,integers,heap"}; uf_next_word(&words);
         any = true) {
        const int place = uf_choice("`into`", words.word, UF_STRESS_PLACE_NAMES, err);
        if (place < 0)
            return false;
        plan->places[place] = true;
    }
    return any || uf_fail(err, UNFLIP_ERROR_USAGE, "`into`: the list is empty");
}

static bool read_bits(const char *bits, uf_stress_plan *plan, unflip_error *err) {
    for (uf_words words = {.rest = bits ? bits : "0-31"}; uf_next_word(&words);) {
        size_t first, last;
        if (!uf_range("`bits`", words.word, 32, &first, &last, err))
            return false;
        for (size_t bit = first; bit <= last; bit++)
            plan->word_bits |= 1U << bit;
    }
    return plan->word_bits || uf_fail(err, UNFLIP_ERROR_USAGE, "`bits`: the list is empty");
}

static bool read_options(const unflip_model *model, const unflip_campaign *o, uf_stress_plan *plan,
                         unflip_error *err) {
    *plan = (uf_stress_plan){.isa = unflip_model_describe(model).isa,
                             .isolate = o->session.isolate,
                             .seed = o->sample_seed,
                             .runs = o->runs ? o->runs : USUAL_RUNS};
    if (!o->data)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`data` is needed: a data set's file or folder");
    if (!model->backend->host_rows)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "a stress test needs `device` cpu");
    if (plan->runs > MOST_RUNS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "`runs`: the limit is %d", MOST_RUNS);
    if (o->session.threads < 0 || o->session.threads > UF_MAX_THREADS)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`threads`: the limit is %d", UF_MAX_THREADS);
    return read_places(o->into, plan, err) && read_bits(o->faults ? o->faults->bits : NULL, plan, err);
}

/* Preparing an input costs about twenty runs. So a short test meets few inputs, and a long one gives each
 * input more runs. */
static void deal_out_runs(uf_stress_plan *plan, int threads) {
    const size_t testers = threads ? (size_t)threads : uf_usable_processors(),
                 inputs = plan->task->rows * plan->task->row_inputs;
    plan->groups =
        UF_MIN(UF_CEIL_DIV(plan->runs, LEAST_RUNS_AN_INPUT), (size_t)(2 * sqrt((double)plan->runs)));
    plan->groups = UF_MIN(plan->groups, UF_ROUND_UP(inputs, testers));
    plan->testers = UF_MIN(testers, plan->groups);
}

typedef struct {
    char *name;
    unflip_session *session;
} tested_protection;

typedef UF_ARRAY(tested_protection) protection_list;

/* All are made first, so that a mistake in the last is not found hours in. */
static bool open_sessions(unflip_model *model, const unflip_campaign *o, unflip_mode mode,
                          protection_list *list, unflip_error *err) {
    for (uf_words words = {.rest = o->protect ? o->protect : "none,repair"}; uf_next_word(&words);) {
        unflip_campaign one = *o;
        one.protect = words.word;
        one.guard_sites = strcasecmp(words.word, "none") ? o->guard_sites : NULL;
        one.faults = NULL;
        one.session.threads = 1;
        one.session.isolate = false;
        one.session.progress = (unflip_progress){0};
        if (!UF_PUSH(list, (tested_protection){0}, err))
            return false;
        tested_protection *added = &list->items[list->count - 1];
        if (!(added->name = uf_format(err, "%s", words.word)) ||
            !(added->session = unflip_session_protected(model, mode, &one, err)))
            return false;
    }
    return list->count || uf_fail(err, UNFLIP_ERROR_USAGE, "`protect`: the list is empty");
}

static bool check_tester(const uf_tester *tester, unflip_error *err) {
    if (tester->error.code && !tester->finished)
        return uf_fail(err, tester->error.code, "%s", tester->error.message);
    return tester->finished || uf_fail(err, UNFLIP_ERROR_IO, "a process of the stress test was killed");
}

static bool await_testers(const uf_stress_plan *plan, uf_tester *const *testers, const uf_child *children,
                          const char *protect, const unflip_progress *progress, unflip_error *err) {
    static const double SECONDS_APART = 0.1;
    char what[64];
    snprintf(what, sizeof what, "runs under %s", protect);
    size_t total = 0;
    for (int place = 0; place < UF_STRESS_PLACES; place++)
        total += plan->places[place] * plan->runs;
    for (;;) {
        const uf_child *running = NULL;
        for (size_t t = 0; t < plan->testers; t++)
            if (uf_child_is_running(&children[t]))
                running = &children[t];
            else if (!check_tester(testers[t], err))
                return false;
        if (!running)
            return true;
        if (!uf_report_progress(progress, what, uf_stress_runs_counted(plan, testers), total, err))
            return false;
        uf_child_wait(running, uf_seconds() + SECONDS_APART);
    }
}

typedef struct {
    json_t *rows;
    size_t inputs; /* the most that a protection has met */
} stress_counts;

/* What was counted is added even after a failure. */
static bool test_protection(uf_stress_plan plan, const tested_protection *protection,
                            const unflip_progress *progress, stress_counts *counts, unflip_error *err) {
    plan.session = protection->session;
    uf_tester **testers = UF_NEW(uf_tester *, plan.testers, err);
    uf_child *children = UF_NEW(uf_child, plan.testers, err);
    bool ok = testers && children;
    for (size_t t = 0; ok && t < plan.testers; t++) {
        if (!(ok = (testers[t] = uf_shared_memory(sizeof **testers, err)) != NULL))
            break;
        testers[t]->plan = &plan;
        testers[t]->number = t;
        ok = uf_fork_with_model(plan.session->model, &children[t], uf_run_tester, testers[t], err);
        madvise(testers[t], sizeof **testers, MADV_DONTFORK); /* keeps it from the later testers' runs */
    }
    const bool started = ok;
    ok = ok && await_testers(&plan, testers, children, protection->name, progress, err);
    size_t groups = 0;
    for (size_t t = 0; testers && children && t < plan.testers && testers[t]; t++) {
        uf_child_stop(&children[t]);
        groups += testers[t]->groups_begun;
    }
    counts->inputs = UF_MAX(counts->inputs, UF_MIN(groups, plan.task->rows * plan.task->row_inputs));
    if (started)
        uf_add_stress_rows(&counts->rows, protection->name, &plan, testers);
    for (size_t t = 0; testers && t < plan.testers && testers[t]; t++)
        munmap(testers[t], sizeof **testers);
    free(children);
    free(testers);
    return ok;
}

static char *test_all(unflip_model *model, const unflip_campaign *o, const uf_stress_plan *plan,
                      unflip_error *err) {
    protection_list protections = {0};
    json_t *document = uf_stress_document(model, o, plan);
    stress_counts counts = {.rows = json_array()};
    unflip_error cause = {0};
    bool ok = open_sessions(model, o, plan->task->mode, &protections, &cause);
    for (size_t i = 0; i < protections.count; i++) {
        ok = ok && test_protection(*plan, &protections.items[i], &o->progress, &counts, &cause);
        unflip_session_free(protections.items[i].session);
        free(protections.items[i].name);
    }
    free(protections.items);
    const bool stopped = !ok && cause.code == UNFLIP_ERROR_CANCELLED && json_array_size(counts.rows);
    ok = ok || stopped || uf_fail(err, cause.code, "%s", cause.message);
    uf_json_set(&document, "inputs", json_integer((json_int_t)counts.inputs));
    uf_json_set(&document, "stopped", json_boolean(stopped));
    uf_json_set(&document, "rows", counts.rows);
    char *text = ok && uf_json_checked(document, err) ? uf_json_dump(document, err) : NULL;
    json_decref(document);
    return text;
}

char *unflip_stress(unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    uf_stress_plan plan;
    uf_judge judge;
    uf_task *task = read_options(model, o, &plan, err) ? uf_open_campaign_task(model, o, err) : NULL;
    char *text = NULL;
    if (task)
        uf_set_prefix(task, o->prefix);
    if (task && uf_judge_choose(&judge, model, o, task, err) &&
        uf_judge_allow_for_rounding(&judge, model, o, task, err)) {
        plan.task = task;
        plan.judge = &judge;
        deal_out_runs(&plan, o->session.threads);
        text = test_all(model, o, &plan, err);
    }
    uf_task_close(task);
    return text;
}
