#include "tasks/for_model.h"

#include <string.h>

#include "models/predictions.h"
#include "runtime/engine.h"

enum { CALIBRATION_TEXTS = 1000, CALIBRATION_IMAGES = 200 };

/* sentence-transformers saves an empty "query" and "document" beside the prompts that a checkpoint has. */
static const char *first_prompt(const unflip_model *model, const char *const *names) {
    const char *empty = NULL;
    for (; *names; names++) {
        const char *prompt = unflip_model_prompt(model, *names);
        if (prompt && *prompt)
            return prompt;
        empty = empty ? empty : prompt;
    }
    return empty;
}

/* A model with two outputs, as an image classifier has, runs the one that the judge is for. */
static unflip_mode judged_mode(const unflip_model_info *info, const char *judge) {
    if (judge && !strcasecmp(judge, "embedding") && info->can[UNFLIP_EMBED])
        return UNFLIP_EMBED;
    if (judge && !strcasecmp(judge, "values") && info->can[UNFLIP_SCORE])
        return UNFLIP_SCORE;
    return info->usual_mode;
}

/* Of a graph without a task, by the shape that it declares; 0 unless that holds one choice. */
static size_t count_classes(const uf_model *model) {
    const size_t main = uf_main_output(model);
    unflip_array output = {.shape = model->outputs.items[main].shape};
    output.shape.sizes[0] += !output.shape.sizes[0]; /* a free batch axis */
    const uf_choices choices = uf_class_choices(&output, uf_kind_of_output(model, main));
    if (choices.outer * choices.inner != 1 || !choices.classes)
        return 0;
    return choices.kind == UF_CLASS_NUMBERS ? INT32_MAX : UF_MAX(2, choices.classes);
}

static uf_model_traits traits_of(const unflip_model *model, const unflip_campaign *o) {
    static const char *const queries[] = {"query", "s2p_query", NULL};
    static const char *const documents[] = {"document", "passage", "corpus", NULL};
    const unflip_model_info info = unflip_model_describe(model);
    uf_model_traits traits = {
        .takes_images = info.takes_images,
        .only_arrays = !info.takes_images && !info.takes_texts,
        .inputs = info.inputs,
        .input_count = info.input_count,
        .usual_mode = judged_mode(&info, o->judge),
        .embedding_width = info.embedding_width,
        .similarity = model->loaded->head.similarity,
        .head = info.head,
        .labels = info.labels,
        .label_count = info.label_count,
        .query_prompt = o->query_prefix ? o->query_prefix : first_prompt(model, queries),
        .document_prompt = o->document_prefix ? o->document_prefix : first_prompt(model, documents)};
    if (info.head !=
        UNFLIP_HEAD_NONE) /* a pair has the checkpoint's default prompt, unless it is given another */
        traits.query_prompt = o->query_prefix, traits.document_prompt = o->document_prefix;
    if (info.head == UNFLIP_HEAD_ARRAYS)
        traits.label_count = count_classes(model->loaded),
        traits.labels = info.label_count == traits.label_count ? info.labels : NULL;
    if (info.head == UNFLIP_HEAD_BOXES)
        traits.queries = uf_query_count(model->loaded);
    memcpy(traits.can, info.can, sizeof traits.can);
    return traits;
}

uf_task *uf_open_campaign_task(const unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    const bool separate_prefixes = o->query_prefix || o->document_prefix;
    if (separate_prefixes && o->prefix) {
        uf_fail(err, UNFLIP_ERROR_USAGE,
                "`prefix` is for every text; give it, or else `query_prefix` and `document_prefix`");
        return NULL;
    }
    const uf_model_traits traits = traits_of(model, o);
    const uf_task_options options = {.name = o->task,
                                     .path = o->data,
                                     .columns = o->columns,
                                     .quoting = o->quoting,
                                     .limit = o->limit,
                                     .sample = o->sample,
                                     .seed = o->sample_seed,
                                     .shots = o->shots,
                                     .strike_train = o->strike_train,
                                     .argmax_non_finite = o->argmax_non_finite,
                                     .metric = o->metric,
                                     .prompt_template = o->prompt_template,
                                     .bare = o->bare};
    uf_task *task = uf_task_open(&options, &traits, err);
    if (!task || !separate_prefixes || task->has_documents)
        return task;
    uf_fail(err, UNFLIP_ERROR_USAGE,
            "`query_prefix` and `document_prefix` need queries and documents, as in the tasks retrieval and "
            "reranking; `prefix` goes before every text");
    uf_task_close(task);
    return NULL;
}

/* So that bounds are taken from prompts like the campaign's own. NULL if the file holds other texts. */
static uf_task *open_as_questions(uf_task_options options, const unflip_campaign *o,
                                  const uf_model_traits *traits) {
    options.name = o->task, options.prompt_template = o->prompt_template;
    return strcmp(options.path ? options.path : "-", "-") ? uf_task_open(&options, traits, NULL) : NULL;
}

uf_task *uf_open_calibration_task(const unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    const uf_model_traits traits = traits_of(model, o);
    const size_t usual = traits.takes_images || traits.only_arrays ? CALIBRATION_IMAGES : CALIBRATION_TEXTS;
    const uf_task_options options = {.path = o->calibrate,
                                     .columns = o->calibrate_columns,
                                     .quoting = o->quoting,
                                     .sample = o->calibrate_limit ? o->calibrate_limit : usual};
    uf_task *questions = uf_asks_questions(o->task) ? open_as_questions(options, o, &traits) : NULL;
    return questions ? questions : uf_task_open(&options, &traits, err);
}
