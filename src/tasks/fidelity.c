/* The share of inputs whose result was not harmful. It needs no labels. */
#include "tasks/array_set.h"
#include "tasks/beir.h"
#include "tasks/candidates.h"

/* Row i of a table of pairs becomes inputs 2i and 2i + 1, as in the tasks that score pairs. */
static bool split_pairs(uf_examples *examples, unflip_error *err) {
    if (!UF_RESERVE(examples, 2 * examples->count, err))
        return false;
    for (size_t i = examples->count; i--;) {
        unflip_input pair = examples->items[i].input;
        examples->items[2 * i] = (uf_example){.input.text = pair.text};
        examples->items[2 * i + 1] = (uf_example){.input.text = pair.second_text};
    }
    examples->count *= 2;
    return true;
}

static bool load(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                 unflip_error *err) {
    static const char *const usual[] = {UF_PAIR_COLUMNS, UF_TEXT_COLUMN, NULL};
    uf_examples *examples = &task->state->loaded;
    if (task->has_documents)
        return uf_beir_read(options->path, false, model->query_prompt, examples, err) &&
               uf_beir_read(options->path, true, model->document_prompt, examples, err);
    const bool reads_pairs = task->mode == UNFLIP_CLASSIFY;
    if (!uf_task_load(task, options, model,
                      reads_pairs && !options->columns ? uf_layouts_for_head(model->head) : usual, false,
                      err))
        return false;
    if (reads_pairs || !examples->items[0].input.second_text)
        return true;
    if (task->mode != UNFLIP_WRITE || !options->columns)
        return split_pairs(examples, err);
    /* As for translation, a writer's second column holds references. */
    for (size_t i = 0; i < examples->count; i++)
        examples->items[i].input.second_text = NULL;
    return true;
}

static bool open_fidelity(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                          unflip_error *err) {
    task->pass_rate = true;
    task->has_documents =
        !model->takes_images && !model->only_arrays && !options->columns && uf_is_beir_folder(options->path);
    if (model->head == UNFLIP_HEAD_VALUES && !model->takes_images && !options->columns &&
        !uf_names_arrays(options->path) && (task->has_documents || uf_holds_candidate_lists(options->path)))
        return uf_load_candidates(task, options, model, err) && uf_set_candidate_rows(task, model, err);
    if (!load(task, options, model, err))
        return false;
    uf_choose_rows(&task->state->loaded, options);
    return uf_task_set_rows(task, 1, 1, err);
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)task, (void)row, (void)err;
    *observation = uf_usable(results) && !*harmful;
    return true;
}

const uf_task_kind uf_fidelity_task = {
    .name = "fidelity",
    .metric = "fidelity",
    .texts = true,
    .images = true,
    .arrays = true,
    .open = open_fidelity,
    .observe = observe,
    .score = uf_score_mean,
};
