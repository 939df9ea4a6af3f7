#include "tasks/few_shot.h"

#include <string.h>

#include "formats/table.h"

enum { MTEB_SEED = 42, TWISTER_WORDS = 624, TWISTER_MIDDLE = 397, UNKNOWN_PERCENT = 5 };

typedef struct {
    const char *text; /* NULL for a number, so that 1 and 1.0 are one label */
    double number;
} label;

static label label_of(const uf_example *example) {
    double number;
    return uf_cell_number(example->label, &number) ? (label){.number = number}
                                                   : (label){.text = example->label};
}

static int by_label(const void *first, const void *second) {
    const label *a = first, *b = second;
    if (a->text && b->text)
        return strcmp(a->text, b->text);
    return a->text ? 1 : b->text ? -1 : (a->number > b->number) - (a->number < b->number);
}

static size_t sort_distinct(const uf_examples *train, label *labels) {
    for (size_t i = 0; i < train->count; i++)
        labels[i] = label_of(&train->items[i]);
    qsort(labels, train->count, sizeof *labels, by_label);
    size_t count = 1;
    for (size_t i = 1; i < train->count; i++)
        if (by_label(&labels[count - 1], &labels[i]))
            labels[count++] = labels[i];
    return count;
}

/* MTEB counts a rare class that was never trained on as wrong. More than a few mean that the files disagree.
 */
static bool look_up(uf_examples *examples, const label *labels, size_t classes, unflip_error *err) {
    size_t unknown = 0;
    for (size_t i = 0; i < examples->count; i++) {
        uf_example *example = &examples->items[i];
        label key = label_of(example);
        const label *found = bsearch(&key, labels, classes, sizeof key, by_label);
        example->number = found ? (int)(found - labels) : -1;
        unknown += !found;
        if (!*example->label)
            uf_fail(err, UNFLIP_ERROR_FORMAT, "the label is empty");
        else if (unknown * 100 > examples->count * UNKNOWN_PERCENT)
            uf_fail(err, UNFLIP_ERROR_FORMAT,
                    "the training set lacks the label \"%s\", and the labels of over %d%% of the test rows",
                    example->label, UNKNOWN_PERCENT);
        else
            continue;
        return uf_fail_at_example(examples, example, err);
    }
    return true;
}

/* Labels such as "a" and "A" may well be two classes. One that is too rare to train on is a typo. */
static bool check_spelling(const uf_examples *examples, const label *labels, const size_t *rows,
                           size_t classes, unflip_error *err) {
    for (const uf_example *example = examples->items; example < examples->items + examples->count;
         example++) {
        const size_t own = example->number < 0 ? 0 : rows[example->number];
        for (size_t i = 0; own < UF_USUAL_SHOTS && i < classes; i++)
            if (rows[i] > own && labels[i].text && !strcasecmp(labels[i].text, example->label)) {
                uf_fail(
                    err, UNFLIP_ERROR_FORMAT,
                    "the label \"%s\" differs from \"%s\" only in letter case; spell them alike, or apart",
                    example->label, labels[i].text);
                return uf_fail_at_example(examples, example, err);
            }
    }
    return true;
}

static bool check_spellings(const uf_examples *train, const uf_examples *test, const label *labels,
                            size_t classes, unflip_error *err) {
    size_t *rows = UF_NEW(size_t, classes, err);
    for (size_t i = 0; rows && i < train->count; i++)
        rows[train->items[i].number]++;
    const bool ok = rows && check_spelling(train, labels, rows, classes, err) &&
                    check_spelling(test, labels, rows, classes, err);
    free(rows);
    return ok;
}

bool uf_number_classes(uf_examples *train, uf_examples *test, size_t *classes, unflip_error *err) {
    label *labels = UF_NEW(label, train->count, err);
    if (!labels)
        return false;
    *classes = sort_distinct(train, labels);
    bool ok = (*classes >= 2 && *classes <= UF_MAX_CLASSES) ||
              uf_fail(err, *classes < 2 ? UNFLIP_ERROR_FORMAT : UNFLIP_ERROR_LIMIT,
                      "%s: classification needs 2 to %d different labels, and there are %zu", train->name,
                      UF_MAX_CLASSES, *classes);
    ok = ok && look_up(train, labels, *classes, err) && look_up(test, labels, *classes, err) &&
         check_spellings(train, test, labels, *classes, err);
    free(labels);
    return ok;
}

/* MT19937 (Matsumoto and Nishimura 1998), which is NumPy's legacy generator. */
typedef struct {
    uint32_t words[TWISTER_WORDS];
    size_t next;
} mersenne_twister;

static void seed_twister(mersenne_twister *state, uint32_t seed) {
    state->next = 0;
    for (uint32_t i = 0; i < TWISTER_WORDS; i++) {
        state->words[i] = seed;
        seed = 1812433253u * (seed ^ seed >> 30) + i + 1;
    }
}

static uint32_t draw_word(mersenne_twister *state) {
    size_t i = state->next;
    state->next = (i + 1) % TWISTER_WORDS;
    uint32_t y = (state->words[i] & 0x80000000u) | (state->words[state->next] & 0x7FFFFFFFu);
    y = state->words[i] =
        state->words[(i + TWISTER_MIDDLE) % TWISTER_WORDS] ^ y >> 1 ^ (y & 1 ? 0x9908B0DFu : 0);
    y ^= y >> 11;
    y ^= y << 7 & 0x9D2C5680u;
    y ^= y << 15 & 0xEFC60000u;
    return y ^ y >> 18;
}

/* numpy.random.RandomState(42).shuffle */
static void shuffle(uint32_t *rows, size_t count) {
    mersenne_twister state;
    seed_twister(&state, MTEB_SEED);
    for (uint32_t i = (uint32_t)count - 1; i > 0; i--) {
        uint32_t mask = UINT32_MAX >> __builtin_clz(i), other, row = rows[i];
        do
            other = draw_word(&state) & mask;
        while (other > i);
        rows[i] = rows[other];
        rows[other] = row;
    }
}

/* Each experiment shuffles the list as the one before left it. */
static size_t draw(const uf_examples *train, size_t classes, size_t shots, uint32_t *order, size_t *taken,
                   uint32_t *drawn) {
    size_t count = 0;
    for (size_t i = 0; i < train->count; i++)
        order[i] = (uint32_t)i;
    for (int experiment = 0; experiment < UF_EXPERIMENTS; experiment++) {
        shuffle(order, train->count);
        memset(taken, 0, classes * sizeof *taken);
        for (size_t i = 0; i < train->count; i++)
            if (taken[train->items[order[i]].number]++ < shots)
                drawn[count++] = order[i];
    }
    return count / UF_EXPERIMENTS;
}

uint32_t *uf_draw_shots(const uf_examples *train, size_t classes, size_t shots, size_t *count,
                        unflip_error *err) {
    uint32_t *order = UF_NEW(uint32_t, train->count, err), *drawn = NULL;
    size_t *taken = order ? UF_NEW(size_t, classes, err) : NULL;
    if (taken && (drawn = UF_NEW(uint32_t, UF_EXPERIMENTS * UF_MIN(train->count, classes * shots), err)))
        *count = draw(train, classes, shots, order, taken, drawn);
    free(order);
    free(taken);
    return drawn;
}
