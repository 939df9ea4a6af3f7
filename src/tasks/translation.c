/* Corpus BLEU and chrF against one reference, equal to sacreBLEU's defaults. */
#include <math.h>
#include <string.h>

#include "formats/table.h"
#include "tasks/kind.h"
#include "tasks/ngrams.h"
#include "tasks/paths.h"

/* An observation is uf_match_ngrams's counts for words, and then for characters. */
enum { WORDS = 0, CHARACTERS = 1 + UF_BLEU_ORDER, OBSERVED = CHARACTERS + 1 + UF_CHRF_ORDER, CHRF_BETA = 2 };

typedef struct {
    const char *text;
    float words, characters;
} reference;

static bool attach_references(uf_examples *sources, const uf_examples *references, unflip_error *err) {
    if (sources->count != references->count)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s has %zu lines, but %s has %zu", sources->name,
                       sources->count, references->name, references->count);
    for (size_t i = 0; i < sources->count; i++) {
        const char *text = references->items[i].input.text;
        if (!(sources->items[i].input.second_text = uf_arena_text(&sources->arena, text, strlen(text), err)))
            return false;
    }
    return true;
}

/* Each example gets its reference as its second text. */
static bool load(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                 unflip_error *err) {
    static const char *const usual[] = {"source|src|input|text,target|reference|tgt|ref|translation|output",
                                        NULL};
    const char *path = uf_find_test(&task->state->arena, options->path, false, err);
    if (!path)
        return false;
    if (options->columns || uf_names_table(path))
        return uf_task_load(task, options, model, usual, false, err);
    uf_examples *sources = &task->state->loaded, references = {0};
    bool ok = uf_examples_load(&(uf_data_source){.path = path}, 0, sources, err) &&
              (path = uf_find_reference(&sources->arena, path, err)) &&
              uf_examples_load(
                  &(uf_data_source){.path = path, .usual = (const char *const[]){UF_TEXT_COLUMN, NULL}}, 0,
                  &references, err) &&
              attach_references(sources, &references, err);
    uf_examples_free(&references);
    return ok;
}

static bool count(const char *hypothesis, const char *wanted, float *counts, unflip_error *err) {
    return uf_match_ngrams(UF_WORDS, hypothesis, wanted, counts + WORDS, err) &&
           uf_match_ngrams(UF_CHARACTERS, hypothesis, wanted, counts + CHARACTERS, err);
}

static bool open_translation(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                             unflip_error *err) {
    uf_examples *examples = &task->state->loaded;
    if (!load(task, options, model, err))
        return false;
    uf_choose_rows(examples, options);
    reference *references = task->state->data = UF_TASK_NEW(task, reference, examples->count, err);
    for (size_t row = 0; references && row < examples->count; row++) {
        unflip_input *input = &examples->items[row].input;
        float counts[OBSERVED];
        if (!uf_task_keep_text(task, input->second_text, &references[row].text, err) ||
            !count(input->second_text, "", counts, err))
            return false;
        references[row].words = counts[WORDS];
        references[row].characters = counts[CHARACTERS];
        input->second_text = NULL;
    }
    return references && uf_task_set_rows(task, 1, OBSERVED, err);
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)harmful;
    const reference *references = task->state->data;
    return count(uf_has_class(task, results) && results->text ? results->text : "", references[row].text,
                 observation, err);
}

static double ngrams_in(float length, int n) {
    return length >= (float)n ? (double)length - n + 1 : 0;
}

/* With mteval's smoothing: the kth order that has no match counts 1 / 2^k of one. */
static double bleu(const double *matched, const double *written, double wanted_words) {
    double logs = 0, smoothing = 1;
    if (matched[1] <= 0 || written[UF_BLEU_ORDER] <= 0)
        return 0;
    for (int n = 1; n <= UF_BLEU_ORDER; n++)
        logs += log((matched[n] > 0 ? matched[n] : (smoothing /= 2)) / written[n]);
    return 100 * exp(logs / UF_BLEU_ORDER + fmin(0, 1 - wanted_words / written[1]));
}

static bool score_bleu(const uf_task *task, const float *observations, const double *weights, double *score,
                       unflip_error *err) {
    (void)err;
    const reference *references = task->state->data;
    double matched[UF_BLEU_ORDER + 1] = {0}, written[UF_BLEU_ORDER + 1] = {0}, wanted_words = 0;
    for (size_t row = 0; row < task->rows; row++) {
        double weight = uf_weight(weights, row);
        if (weight == 0)
            continue;
        const float *counts = observations + row * OBSERVED + WORDS;
        wanted_words += weight * references[row].words;
        for (int n = 1; n <= UF_BLEU_ORDER; n++) {
            matched[n] += weight * counts[n];
            written[n] += weight * ngrams_in(counts[0], n);
        }
    }
    *score = bleu(matched, written, wanted_words);
    return true;
}

static double score_row(const uf_task *task, size_t row, const float *observation) {
    const reference *references = task->state->data;
    double matched[UF_BLEU_ORDER + 1] = {0}, written[UF_BLEU_ORDER + 1] = {0};
    for (int n = 1; n <= UF_BLEU_ORDER; n++)
        matched[n] = observation[WORDS + n], written[n] = ngrams_in(observation[WORDS], n);
    return bleu(matched, written, references[row].words);
}

static bool score_chrf(const uf_task *task, const float *observations, double *score, unflip_error *err) {
    (void)err;
    const reference *references = task->state->data;
    double precision = 0, recall = 0, orders = 0, factor = CHRF_BETA * CHRF_BETA;
    for (int n = 1; n <= UF_CHRF_ORDER; n++) {
        double matched = 0, written = 0, wanted = 0;
        for (size_t row = 0; row < task->rows; row++) {
            const float *counts = observations + row * OBSERVED + CHARACTERS;
            double in_reference = ngrams_in(references[row].characters, n);
            matched += counts[n];
            written += in_reference > 0 ? ngrams_in(counts[0], n) : 0;
            wanted += in_reference;
        }
        if (written > 0) {
            precision += matched / written;
            recall += matched / wanted;
            orders++;
        }
    }
    *score =
        recall > 0 ? 100 * (1 + factor) * precision * recall / (factor * precision + recall) / orders : 0;
    return true;
}

const uf_task_kind uf_translation_task = {
    .name = "translation",
    .metric = "bleu",
    .mode = UNFLIP_WRITE,
    .texts = true,
    .open = open_translation,
    .observe = observe,
    .score = score_bleu,
    .score_row = score_row,
    .other_metric = "chrf",
    .other = score_chrf,
};
