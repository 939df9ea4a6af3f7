#include "report/rows.h"

#include "base/map.h"
#include "base/words.h"
#include "report/source.h"

double uf_independent_faults(const uf_report_row *cell) {
    return uf_strikes_weights(&cell->at) ? ceil(cell->trials * uf_struck_runs(cell) / cell->runs)
                                         : uf_struck_runs(cell);
}

double uf_read_share(const uf_report_row *cell) {
    return cell->unread_bits > 0 ? fmax(0, 1 - cell->unread_bits / cell->bits_at_risk) : 1;
}

double uf_cell_weight(const uf_report_row *cell) {
    if (!(uf_struck_runs(cell) > 0))
        return 0;
    if (!uf_draws_faults(&cell->at)) /* a list's cells together count as the whole list does */
        return uf_struck_runs(cell);
    return uf_rate_axis(&cell->at) || isnan(cell->values) ? 1 : cell->values * uf_read_share(cell);
}

bool uf_strike_same_places(const uf_report_row *before, const uf_report_row *cell) {
    return before && uf_same_axes(&before->at, &cell->at, UF_PLACE_AXES & ~UF_AXIS_BIT);
}

double uf_drop_to(const uf_report_row *row, double score) {
    return row->source->lower_is_better ? score - row->clean : row->clean - score;
}

void uf_set_drop(uf_report_row *row) {
    row->drop = uf_drop_to(row, row->score);
    row->drop_percent = 100 * row->drop / fabs(row->clean);
}

uf_report_rows uf_new_rows(uf_report_workspace *workspace, size_t room) {
    return (uf_report_rows){.items = uf_take(workspace, room, sizeof(uf_report_row *))};
}

void uf_add_row(uf_report_rows *rows, uf_report_row *row) {
    if (rows->items)
        rows->items[rows->count++] = row;
}

unsigned uf_varying_axes(uf_report_rows rows) {
    unsigned varying = 0;
    for (UF_EACH_ROW(row, rows))
        varying |= uf_differing_axes(&rows.items[0]->at, &row->at, UF_ALL_AXES & ~varying);
    return varying;
}

/* Grouping */

static bool make_key(uf_bytes *key, const uf_coordinates *at, unsigned axes) {
    key->count = 0;
    bool ok = uf_append(key, "", 1, NULL);
    for (; ok && axes; axes &= axes - 1) {
        const uf_datum value = uf_axis_value(at, axes);
        ok =
            uf_append(key, &value.kind, sizeof value.kind, NULL) &&
            (value.kind == UF_DATUM_TEXT
                 ? uf_append(key, value.text, strlen(value.text) + 1, NULL)
                 : uf_append(key, &value.number, value.kind > UF_DATUM_NULL ? sizeof value.number : 0, NULL));
    }
    return ok;
}

/* Gives each row the number of its group, and counts each group's rows. Returns how many groups there are. */
static size_t number_groups(uf_report_workspace *workspace, uf_report_rows rows, unsigned axes,
                            size_t *group_of, size_t *sizes) {
    uf_map numbers = {0};
    uf_bytes key = {0};
    for (size_t i = 0; !workspace->exhausted && i < rows.count; i++) {
        const int32_t *number =
            make_key(&key, &rows.items[i]->at, axes)
                ? uf_map_insert(&numbers, key.items, key.count, (int32_t)numbers.count, NULL)
                : NULL;
        if (number)
            sizes[group_of[i] = (size_t)*number]++;
        workspace->exhausted |= !number;
    }
    const size_t count = numbers.count;
    uf_map_free(&numbers);
    free(key.items);
    return count;
}

uf_row_groups uf_group_rows(uf_report_workspace *workspace, uf_report_rows rows, unsigned axes) {
    uf_row_groups groups = {0};
    size_t *group_of = UF_NEW(size_t, 2 * rows.count, NULL);
    if (!group_of) {
        workspace->exhausted = true;
        return groups;
    }
    size_t *sizes = group_of + rows.count;
    const size_t count = number_groups(workspace, rows, axes, group_of, sizes);
    UF_TAKE_LIST(workspace, &groups, count);
    uf_report_row **members = uf_take(workspace, rows.count, sizeof *members);
    groups.count = members && !workspace->exhausted ? groups.count : 0;
    for (size_t g = 0; g < groups.count; members += sizes[g++])
        groups.items[g].items = members;
    for (size_t i = 0; groups.count && i < rows.count; i++)
        uf_add_row(&groups.items[group_of[i]], rows.items[i]);
    free(group_of);
    return groups;
}

/* Pooling */

/* The ends of the intervals are averaged too. That is wide enough however the cells' errors go together, and
 * cells that differ in their bit do strike the same places. */
static void pool_scores(uf_report_row *pool) {
    uf_weighted_mean clean = {0}, score = {0}, low = {0}, high = {0};
    pool->least = pool->greatest = NAN;
    for (UF_EACH_ROW(cell, pool->cells)) {
        uf_weighted_add(&clean, cell->clean, 1);
        uf_weighted_add(&score, cell->score, 1);
        uf_weighted_add(&low, cell->low, 1);
        uf_weighted_add(&high, cell->high, 1);
        pool->least = fmin(pool->least, cell->score);
        pool->greatest = fmax(pool->greatest, cell->score);
    }
    pool->clean = uf_weighted_value(clean), pool->score = uf_weighted_value(score);
    pool->low = uf_weighted_value(low), pool->high = uf_weighted_value(high);
    uf_set_drop(pool);
}

static void pool_counts(uf_report_row *pool) {
    for (UF_EACH_ROW(cell, pool->cells)) {
        pool->sampled |= cell->sampled, pool->finished &= cell->finished;
        pool->trials += cell->trials, pool->runs += cell->runs;
        for (int i = 0; i < UF_OUTCOMES; i++)
            pool->outcomes[i] += cell->outcomes[i];
        pool->silent_non_finite += cell->silent_non_finite, pool->non_finite += cell->non_finite;
        pool->faults += cell->faults, pool->missed += cell->missed, pool->reloads += cell->reloads;
        pool->dangerous += cell->dangerous, pool->covered += cell->covered, pool->caused += cell->caused;
    }
}

static void pool_percentages(uf_report_row *pool) {
    uf_weighted_mean outcomes[UF_OUTCOMES] = {0}, fields[UF_FIELDS] = {0}, finite = {0}, non_finite = {0};
    for (UF_EACH_ROW(cell, pool->cells)) {
        const double weight = uf_cell_weight(cell);
        for (int i = 0; i < UF_OUTCOMES; i++)
            uf_weighted_add(&outcomes[i], cell->outcome_percent[i], weight);
        for (int i = 0; i < UF_FIELDS; i++)
            if (!isnan(cell->silent_percent_by_field[i]))
                uf_weighted_add(&fields[i], cell->silent_percent_by_field[i], weight);
        uf_weighted_add(&finite, cell->silent_finite_percent, weight);
        uf_weighted_add(&non_finite, cell->silent_non_finite_percent, weight);
    }
    for (int i = 0; i < UF_OUTCOMES; i++)
        pool->outcome_percent[i] = uf_weighted_value(outcomes[i]);
    for (int i = 0; i < UF_FIELDS; i++)
        pool->silent_percent_by_field[i] = uf_weighted_value(fields[i]);
    pool->silent_finite_percent = uf_weighted_value(finite);
    pool->silent_non_finite_percent = uf_weighted_value(non_finite);
    pool->harm = outcomes[UF_SILENT].sum;
}

uf_report_rows uf_pool_cells(uf_report_workspace *workspace, uf_report_rows cells, unsigned axes) {
    const uf_row_groups groups = uf_group_rows(workspace, cells, axes);
    uf_report_rows pools = uf_new_rows(workspace, groups.count);
    uf_report_row *rows = uf_take(workspace, groups.count, sizeof *rows);
    for (size_t g = 0; rows && g < groups.count; g++) {
        const uf_report_row *first = groups.items[g].items[0];
        rows[g] = (uf_report_row){.at = uf_only_axes(&first->at, axes),
                                  .source = first->source,
                                  .finished = true,
                                  .arithmetic = first->arithmetic,
                                  .cells = groups.items[g],
                                  .cell_count = (double)groups.items[g].count};
        pool_scores(&rows[g]);
        pool_counts(&rows[g]);
        pool_percentages(&rows[g]);
        uf_add_row(&pools, &rows[g]);
    }
    return pools;
}

/* Ties go by name, so that the order does not depend on the sort. */
static int more_harm_first(const void *a, const void *b) {
    const uf_report_row *x = *(uf_report_row *const *)a, *y = *(uf_report_row *const *)b;
    const double x_harm = fmax(0, x->harm), y_harm = fmax(0, y->harm);
    if (x_harm != y_harm)
        return x_harm < y_harm ? 1 : -1;
    return strcmp(uf_axes_text(&x->at, UF_PLACE_AXES).text, uf_axes_text(&y->at, UF_PLACE_AXES).text);
}

void uf_sort_by_harm(uf_report_rows pools) {
    if (pools.count)
        qsort((void *)pools.items, pools.count, sizeof *pools.items, more_harm_first);
}

/* Selecting */

/* A word that matches no row at all is taken for a slip. */
static bool mark_rows(uf_report_rows rows, unsigned axis, const char *word, unsigned *passed,
                      unflip_error *err) {
    bool any = false;
    for (size_t i = 0; i < rows.count; i++)
        if (uf_axis_matches(&rows.items[i]->at, axis, word))
            passed[i] |= axis, any = true;
    return any ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "`where`: no cell has the %s \"%s\"", uf_axis_name(axis), word);
}

/* `passed` gets, for each row, the axes on which it matches a word. */
static bool read_where(uf_report_rows rows, const char *where, unsigned *named, unsigned *passed,
                       unflip_error *err) {
    int axis = -1;
    for (uf_words words = {.rest = where}; uf_next_word(&words);) {
        char *equals = strchr(words.word, '=');
        if (equals)
            *equals = '\0';
        if (equals && (axis = uf_choice("`where`", words.word, UF_AXIS_NAMES, err)) < 0)
            return false;
        if (axis < 0)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`where`: write AXIS=VALUE, as in role=attn.v,bit=23-29");
        *named |= 1U << axis;
        if (!mark_rows(rows, 1U << axis, equals ? equals + 1 : words.word, passed, err))
            return false;
    }
    return true;
}

bool uf_select_rows(uf_report_workspace *workspace, uf_report_rows *rows, const char *where, unsigned *named,
                    unflip_error *err) {
    unsigned *passed = uf_take(workspace, rows->count, sizeof *passed);
    uf_report_rows chosen = uf_new_rows(workspace, rows->count);
    *named = 0;
    if (!uf_workspace_is_whole(workspace, err) || !read_where(*rows, where, named, passed, err))
        return false;
    for (size_t i = 0; i < rows->count; i++)
        if (passed[i] == *named)
            uf_add_row(&chosen, rows->items[i]);
    *rows = chosen;
    return !where || chosen.count ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "`where`: no cell meets all of \"%s\"", where);
}
