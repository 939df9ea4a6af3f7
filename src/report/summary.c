/* A scan's results on one screen: what was struck, where the harm lies, and what each protection makes of it.
 */
#include <string.h>

#include "base/map.h"
#include "campaign/outcome.h"
#include "kernels/types.h"
#include "report/terminal.h"
#include "report/words.h"
#include "stats/intervals.h"

enum { ROWS_SHOWN = 12, BAR = 20, NAME = 80 };
static const char *const SETTING_AXES[] = {"target", "rate", "flips", "protect"};
static const char *const SITE_AXES[] = {"stack", "role", "layer"};

typedef struct {
    double sum, weight;
} mean;

/* Some cells, taken together. Rates are weighted by the cells' values, as a fault at random would meet them.
 */
typedef struct {
    char name[NAME];
    mean silent, fields[UF_FIELDS];
    double worst_score;
} pool;

typedef UF_ARRAY(pool) pools;

/* Cells that differ only in where they strike. */
typedef struct {
    const json_t *results, *cells;
    size_t first, end;
} setting;

static const char *plural(double count) {
    return count == 1 ? "" : "s";
}

static void add_to(mean *m, double value, double weight) {
    if (!isnan(value))
        m->sum += value * weight, m->weight += weight;
}

static void name_by(const json_t *cell, const char *const *axes, size_t count, char name[NAME]) {
    *name = '\0';
    for (size_t i = 0; i < count; i++) {
        char text[32];
        const json_t *value = json_object_get(cell, axes[i]);
        if (value && !json_is_null(value))
            snprintf(name + strlen(name), NAME - strlen(name), "%s%s%s%s", *name ? " " : "",
                     json_is_number(value) ? axes[i] : "", json_is_number(value) ? " " : "",
                     uf_axis_text(cell, axes[i], text));
    }
}

static bool pool_cells(const setting *s, const char *const *axes, size_t count, pools *all,
                       unflip_error *err) {
    const bool lower_is_better = !strcmp(uf_json_text(s->results, "task", ""), "perplexity");
    uf_map places = {0};
    bool ok = true;
    for (size_t i = s->first; i < s->end; i++) {
        const json_t *cell = json_array_get(s->cells, i);
        pool new = {.worst_score = uf_field(cell, "score")};
        name_by(cell, axes, count, new.name);
        const int32_t *place = uf_map_insert(&places, new.name, strlen(new.name), (int32_t)all->count, err);
        if (!(ok = place && ((size_t)*place < all->count || UF_PUSH(all, new, err)) && all->items))
            break;
        pool *p = &all->items[*place];
        p->worst_score = (lower_is_better ? fmax : fmin)(p->worst_score, new.worst_score);
        add_to(&p->silent, uf_field(cell, "silent_percent"), uf_cell_weight(cell));
        for (int f = 0; f < UF_FIELDS; f++)
            add_to(&p->fields[f],
                   uf_field(json_object_get(cell, "silent_percent_by_field"), UF_FIELD_NAMES[f]),
                   uf_cell_weight(cell));
    }
    uf_map_free(&places);
    return ok;
}

static int more_harm_first(const void *a, const void *b) {
    const pool *x = a, *y = b;
    return x->silent.sum != y->silent.sum ? (x->silent.sum < y->silent.sum ? 1 : -1)
                                          : strcmp(x->name, y->name);
}

static void put_percent(FILE *file, mean m) {
    if (m.weight > 0)
        fprintf(file, " %8.2f%%", m.sum / m.weight);
    else
        fprintf(file, " %9s", "-");
}

/* A bit for each of sign, exponent and mantissa that was struck; none unless there are two to tell apart. */
static unsigned fields_to_show(const pools *all) {
    unsigned fields = 0;
    for (size_t i = 0; i < all->count; i++)
        for (int f = 0; f < UF_FIELDS; f++)
            fields |= all->items[i].fields[f].weight > 0 ? 1U << f : 0;
    return fields & (fields - 1) ? fields : 0;
}

static void put_fields(FILE *file, const pool *p, unsigned fields) {
    const char *before = "  silent, by the bit flipped:";
    for (int f = 0; f < UF_FIELDS; f++)
        if (fields & 1U << f) {
            fprintf(file, "%s %s %.2f%%", before, UF_FIELD_NAMES[f], p->fields[f].sum / p->fields[f].weight);
            before = ",";
        }
    fputs(fields ? "\n" : "", file);
}

static void put_pools(FILE *file, pools *all, const char *heading, unsigned fields) {
    double total = 0;
    size_t harmed = 0;
    for (size_t i = 0; i < all->count; i++)
        total += all->items[i].silent.sum, harmed += all->items[i].silent.sum > 0;
    if (all->count < 2 || !harmed)
        return;
    qsort(all->items, all->count, sizeof *all->items, more_harm_first);
    fprintf(file, "\n  %-26s %-*s %9s", heading, BAR + 7, "share of expected harm", "silent");
    for (int f = 0; f < UF_FIELDS; f++)
        if (fields & 1U << f)
            fprintf(file, " %9s", UF_FIELD_NAMES[f]);
    fprintf(file, " %11s\n", "worst score");
    for (size_t i = 0; i < UF_MIN(harmed, ROWS_SHOWN); i++) {
        const pool *p = &all->items[i];
        fprintf(file, "  %-26s %5.1f%% %-*.*s", *p->name ? uf_shown(p->name).text : "the other sites",
                100 * p->silent.sum / total, BAR,
                (int)fmax(0, fmin(BAR, ceil(BAR * p->silent.sum / all->items->silent.sum))),
                "####################");
        put_percent(file, p->silent);
        for (int f = 0; f < UF_FIELDS; f++)
            if (fields & 1U << f)
                put_percent(file, p->fields[f]);
        fprintf(file, " %11.2f\n", p->worst_score);
    }
    if (harmed > ROWS_SHOWN)
        fprintf(file, "  and %zu with less\n", harmed - ROWS_SHOWN);
    if (harmed < all->count)
        fprintf(file, "  and %zu with none seen\n", all->count - harmed);
}

static void put_outcomes(FILE *file, const setting *s) {
    const bool activations =
        !strcmp(uf_json_text(json_array_get(s->cells, s->first), "target", ""), "activations");
    const bool sampled = activations && json_is_true(json_object_get(s->results, "sampled"));
    double counts[UF_OUTCOMES] = {0}, runs = 0, faults = 0, missed = 0, reloads = 0, non_finite = 0;
    for (size_t i = s->first; i < s->end; i++) {
        const json_t *cell = json_array_get(s->cells, i);
        runs += uf_field(cell, "runs"), faults += uf_field(cell, "faults");
        missed += uf_field(cell, "missed"), reloads += uf_field(cell, "reloads");
        non_finite += uf_field(cell, "non_finite");
        for (int o = 0; o < UF_OUTCOMES; o++)
            counts[o] += uf_outcome_count(cell, UF_OUTCOME_NAMES[o]);
    }
    fprintf(file, "  %.0f run%s%s, %.0f fault%s:", runs, plural(runs),
            sampled ? " (a sample that favours large faults)" : "", faults, plural(faults));
    for (int o = 0; o < UF_NOT_LANDED; o++)
        fprintf(file, "%s %.0f %s", o ? "," : "", counts[o], UF_OUTCOME_NAMES[o]);
    /* Only one cell's activation faults are independent and count alike. A report bounds the others. */
    if (activations && !sampled && counts[UF_SILENT] == 0 && s->end == s->first + 1)
        fprintf(file, " (under %.3g%%, at 95%% confidence)",
                100 * uf_upper_95(0, runs - counts[UF_NOT_LANDED]));
    fputc('\n', file);
    if (non_finite > 0)
        fprintf(file, "  %.0f of the outputs held a NaN or an infinity\n", non_finite);
    if (missed > 0)
        fprintf(file, "  %.0f more did not land: the run never reached their input, token or beam\n", missed);
    if (reloads > 0)
        fprintf(
            file,
            "  in %.0f trials the code could not restore the weights, and the checkpoint was read again\n",
            reloads);
}

static void put_score(FILE *file, const json_t *results, const json_t *cell) {
    fprintf(file, "  %s %.2f", uf_shown(uf_json_text(results, "metric", "")).text, uf_field(cell, "score"));
    if (uf_field(cell, "low") < uf_field(cell, "high"))
        fprintf(file, " (95%%: %.2f to %.2f)", uf_field(cell, "low"), uf_field(cell, "high"));
    if (uf_field(cell, "trials") > 1)
        fprintf(file, ", the mean of %.0f trials", uf_field(cell, "trials"));
    fputc('\n', file);
}

static bool put_setting(FILE *file, const setting *s, unflip_error *err) {
    const json_t *cell = json_array_get(s->cells, s->first);
    fputs("\nProtection: ", file);
    uf_put_text(file, uf_json_text(cell, "protect", ""));
    if (json_object_get(cell, "target"))
        fprintf(file, "; %s", uf_shown(uf_json_text(cell, "target", "")).text);
    if (json_object_get(cell, "rate"))
        fprintf(file, " at rate %g", uf_field(cell, "rate"));
    if (uf_field(cell, "flips") > 1)
        fprintf(file, ", %.0f flips", uf_field(cell, "flips"));
    fputc('\n', file);
    if (s->end == s->first + 1)
        put_score(file, s->results, cell);
    put_outcomes(file, s);
    pools sites = {0}, heads = {0}, bits = {0};
    bool ok = pool_cells(s, SITE_AXES, UF_COUNT(SITE_AXES), &sites, err) &&
              pool_cells(s, (const char *const[]){"head"}, 1, &heads, err) &&
              pool_cells(s, (const char *const[]){"type", "bit"}, 2, &bits, err);
    if (ok && sites.count == 1 && sites.items->silent.sum > 0 && !json_object_get(cell, "rate"))
        put_fields(file, sites.items, fields_to_show(&sites));
    if (ok) {
        put_pools(file, &sites, "site", fields_to_show(&sites));
        put_pools(file, &heads, "head", fields_to_show(&heads));
        put_pools(file, &bits, "bit", 0);
    }
    free(sites.items), free(heads.items), free(bits.items);
    return ok;
}

static bool same_setting(const json_t *a, const json_t *b) {
    for (size_t i = 0; i < UF_COUNT(SETTING_AXES); i++)
        if (json_object_get(a, SETTING_AXES[i]) &&
            !json_equal(json_object_get(a, SETTING_AXES[i]), json_object_get(b, SETTING_AXES[i])))
            return false;
    return true;
}

/* A line a cell, where each is a setting of its own and they are there to be compared. */
static void put_comparison(FILE *file, const json_t *results, const json_t *cells) {
    fprintf(file, "\n  %-10s %-11s %6s %5s %10s %17s %9s %9s %9s %9s\n", "protection", "target", "rate",
            "flips", uf_shown(uf_json_text(results, "metric", "")).text, "95% interval", "runs", "corrected",
            "detected", "silent");
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        const char *protect = uf_json_text(cell, "protect", "");
        char rate[32], flips[32], interval[64] = "-";
        if (uf_field(cell, "low") < uf_field(cell, "high"))
            snprintf(interval, sizeof interval, "%.2f to %.2f", uf_field(cell, "low"),
                     uf_field(cell, "high"));
        fputs("  ", file);
        uf_put_text(file, protect);
        fprintf(file, "%*s %-11s %6s %5s %10.2f %17s %9.0f %9.0f %9.0f %9.0f\n",
                10 - (int)UF_MIN(strlen(protect), 10), "", uf_shown(uf_json_text(cell, "target", "-")).text,
                uf_shown(uf_axis_text(cell, "rate", rate)).text,
                uf_shown(uf_axis_text(cell, "flips", flips)).text, uf_field(cell, "score"), interval,
                uf_field(cell, "runs"), uf_outcome_count(cell, "corrected"),
                uf_outcome_count(cell, "detected"), uf_outcome_count(cell, "silent"));
    }
}

/* Not where a setting's own paragraph has something to add. */
static bool suits_comparison(const json_t *results, const json_t *cells) {
    bool suits = json_array_size(cells) > 1 && !json_is_true(json_object_get(results, "sampled"));
    for (size_t i = 0; suits && i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        suits = json_object_get(cell, "rate") && uf_field(cell, "reloads") == 0 &&
                !(i && same_setting(cell, json_array_get(cells, i - 1)));
    }
    return suits;
}

static bool put_settings(FILE *file, const json_t *results, unflip_error *err) {
    const json_t *cells = json_object_get(results, "cells");
    if (suits_comparison(results, cells)) {
        put_comparison(file, results, cells);
        return true;
    }
    for (setting s = {results, cells}; s.first < json_array_size(cells); s.first = s.end) {
        while (s.end < json_array_size(cells) &&
               same_setting(json_array_get(cells, s.first), json_array_get(cells, s.end)))
            s.end++;
        if (!put_setting(file, &s, err))
            return false;
    }
    return true;
}

static void put_heading(FILE *file, const json_t *results) {
    uf_put_text(file, uf_json_text(results, "model", ""));
    fprintf(file, ", task %s, %.0f inputs from ", uf_shown(uf_json_text(results, "task", "")).text,
            uf_field(results, "inputs"));
    uf_put_text(file, uf_json_text(results, "data", ""));
    const char *const notes[][2] = {{"columns", ", columns "}, {"prefix", ", each after: "}};
    for (size_t i = 0; i < UF_COUNT(notes); i++)
        if (*uf_json_text(results, notes[i][0], "")) {
            fputs(notes[i][1], file);
            uf_put_text(file, uf_json_text(results, notes[i][0], ""));
        }
    fputc('\n', file);
    if (json_is_true(json_object_get(results, "struck"))) {
        uf_put_text(file, uf_json_text(results, "fault_model", ""));
        fputc('\n', file);
    }
}

static void put_costs(FILE *file, const json_t *results) {
    const char *name;
    json_t *value;
    fputs("\nWithout faults:", file);
    json_object_foreach (json_object_get(results, "clean_metrics"), name, value) {
        fprintf(file, "  %s %.2f", uf_shown(name).text, json_number_value(value));
    }
    fputc('\n', file);
    json_object_foreach (json_object_get(results, "protections"), name, value) {
        if (!strcmp(name, "none"))
            continue;
        fputs("  under ", file);
        uf_put_text(file, name);
        fprintf(file, ": %.2f, %.0f false alarms, %.0f inputs harmed, %s\n", uf_field(value, "score"),
                uf_field(value, "false_alarms"), uf_field(value, "harmed"),
                uf_overhead_text(uf_field(value, "overhead_percent")).text);
    }
}

static void put_estimate(FILE *file, const json_t *dry) {
    const long seconds = (long)fmax(0, fmin(1e15, ceil(uf_field(dry, "seconds"))));
    const char *bound = json_is_true(json_object_get(dry, "at_most")) ? "at most " : "";
    fprintf(file, "\n%.0f cell%s, %s%.0f runs, %sabout %ld:%02ld:%02ld in one process on this machine.\n",
            uf_field(dry, "cells"), plural(uf_field(dry, "cells")), bound, uf_field(dry, "runs"), bound,
            seconds / 3600, seconds / 60 % 60, seconds % 60);
}

bool uf_put_summary(FILE *file, const json_t *results, unflip_error *err) {
    const json_t *untested = json_object_get(results, "untested");
    put_heading(file, results);
    if (json_object_get(results, "dry_run")) {
        put_estimate(file, json_object_get(results, "dry_run"));
        return true;
    }
    put_costs(file, results);
    if (json_is_true(json_object_get(results, "struck")) && !put_settings(file, results, err))
        return false;
    for (size_t i = 0; i < json_array_size(untested); i++) {
        fputs(i ? "; " : "\nNot tested: ", file);
        uf_put_text(file, json_is_string(json_array_get(untested, i))
                              ? json_string_value(json_array_get(untested, i))
                              : "");
    }
    fputs(json_array_size(untested) ? ".\n" : "", file);
    return true;
}

void uf_put_run(FILE *file, const json_t *run) {
    const uf_phrase cell = uf_axes_text(json_object_get(run, "cell"), UF_ALL_AXES),
                    faults = uf_faults_text(json_object_get(run, "faults")),
                    clean = uf_output_text(run, "clean"), faulty = uf_output_text(run, "faulty");
    const char *const lines[][2] = {{"cell", cell.text},
                                    {"input", uf_json_text(run, "text", uf_json_text(run, "image", ""))},
                                    {"fault", faults.text},
                                    {"clean", uf_json_text(run, "clean", clean.text)},
                                    {"faulty", uf_json_text(run, "faulty", faulty.text)},
                                    {"outcome", uf_json_text(run, "outcome", "")}};
    for (size_t i = 0; i < UF_COUNT(lines); i++) {
        fprintf(file, "%-9s", lines[i][0]);
        uf_put_text(file, lines[i][1]);
        fputc('\n', file);
    }
}
