/* Puts all that is constant in a loaded model, other than its weights, under a guard. */
#include "models/imported.h"
#include "pack/pack.h"
#include "runtime/engine.h"
#include "text/tables.h"

/* The bits of UF_GRAPH_MEMORY and the others. */
enum { GRAPH, SCORES, TOKEN_TEXTS, LINKS, GROUPS };

/* What only a reload reads is left out, since a hash verifies what that loads. */
static void list_settings(const uf_model *m, uf_memory_list *list) {
    const char *buffers = (const char *)&m->load_buffers, *after = buffers + sizeof m->load_buffers;
    uf_list_memory(list, m, (size_t)(buffers - (const char *)m));
    uf_list_memory(list, after, (size_t)((const char *)(m + 1) - after));
    UF_LIST_ARRAY(list, &m->inputs);
    UF_LIST_ARRAY(list, &m->outputs);
    if (m->imported)
        uf_list_memory(list, m->imported, sizeof *m->imported);
    if (m->pack)
        uf_pack_list_memory(m->pack, list);
    UF_LIST_ARRAY(list, &m->labels);
    for (size_t i = 0; i < m->labels.count; i++)
        uf_list_text(list, m->labels.items[i]);
    UF_LIST_ARRAY(list, &m->prompts);
    for (size_t i = 0; i < m->prompts.count; i++)
        uf_list_text(list, m->prompts.items[i].text);
}

static void list_graph(const uf_graph *graph, uf_memory_list *list) {
    UF_LIST_ARRAY(list, &graph->ops);
    UF_LIST_ARRAY(list, &graph->params);
    UF_LIST_ARRAY(list, &graph->entries);
    for (size_t i = 0; i < graph->entries.count; i++) {
        UF_LIST_ARRAY(list, &graph->entries.items[i].inputs);
        UF_LIST_ARRAY(list, &graph->entries.items[i].outputs);
    }
    uf_list_arena(list, &graph->tables);
}

static void list_constants(const uf_model *m, uf_memory_list groups[GROUPS]) {
    list_settings(m, &groups[GRAPH]);
    list_graph(&m->graph, &groups[GRAPH]);
    if (m->tokenizer)
        uf_tokenizer_list_memory(m->tokenizer, (uf_tokenizer_memory){.settings = &groups[GRAPH],
                                                                     .scores = &groups[SCORES],
                                                                     .texts = &groups[TOKEN_TEXTS],
                                                                     .links = &groups[LINKS]});
}

bool uf_count_constants(const uf_model *model, size_t *bytes, unflip_error *err) {
    uf_memory_list groups[GROUPS] = {0};
    bool failed = false;
    list_constants(model, groups);
    *bytes = 0;
    for (size_t g = 0; g < GROUPS; g++) {
        for (size_t i = 0; i < groups[g].ranges.count; i++)
            *bytes += groups[g].ranges.items[i].size;
        failed |= groups[g].failed;
        free(groups[g].ranges.items);
    }
    return !failed || uf_fail_memory(err);
}

bool uf_guard_constants(unflip_model *model, unflip_error *err) {
    if (model->constants)
        return true;
    uf_lock_to_write(&model->weights_lock);
    if (!model->constants) {
        uf_memory_list groups[GROUPS] = {0};
        list_constants(model->loaded, groups);
        model->constants = uf_constants_new(groups, GROUPS, err);
    }
    uf_rwlock_unlock(&model->weights_lock);
    return model->constants != NULL;
}

static uf_constants *find_or_guard(unflip_model *model, const uf_graph *graph, unflip_error *err) {
    for (size_t i = 0; i < model->other_graphs.count; i++)
        if (model->other_graphs.items[i].graph == graph) {
            model->other_graphs.items[i].users++;
            return model->other_graphs.items[i].constants;
        }
    if (!UF_RESERVE(&model->other_graphs, model->other_graphs.count + 1, err))
        return NULL;
    uf_memory_list list = {0};
    uf_list_memory(&list, graph, sizeof *graph);
    list_graph(graph, &list);
    uf_constants *constants = uf_constants_new(&list, 1, err);
    if (constants)
        model->other_graphs.items[model->other_graphs.count++] =
            (uf_guarded_graph){graph, constants, .users = 1};
    return constants;
}

uf_constants *uf_guard_graph(unflip_model *model, const uf_graph *graph, unflip_error *err) {
    uf_lock_to_write(&model->weights_lock);
    uf_constants *constants = find_or_guard(model, graph, err);
    uf_rwlock_unlock(&model->weights_lock);
    return constants;
}

void uf_unguard_graph(unflip_model *model, const uf_graph *graph) {
    uf_lock_to_write(&model->weights_lock);
    for (size_t i = 0; i < model->other_graphs.count; i++) {
        uf_guarded_graph *guarded = &model->other_graphs.items[i];
        if (guarded->graph == graph && !--guarded->users) {
            uf_constants_free(guarded->constants);
            *guarded = model->other_graphs.items[--model->other_graphs.count];
        }
    }
    uf_rwlock_unlock(&model->weights_lock);
}

void uf_free_constants(unflip_model *model) {
    for (size_t i = 0; i < model->other_graphs.count; i++)
        uf_constants_free(model->other_graphs.items[i].constants);
    free(model->other_graphs.items);
    uf_constants_free(model->constants);
}

bool uf_restore_constants(unflip_model *model, const uf_protection *protection, uf_constants *more,
                          unflip_error *err) {
    uf_constants *const sets[] = {model->constants, protection->constants, more};
    bool damaged = false, ok = true;
    uf_lock_to_write(&model->weights_lock);
    for (size_t i = 0; i < UF_COUNT(sets) + model->other_graphs.count; i++) {
        uf_constants *set =
            i < UF_COUNT(sets) ? sets[i] : model->other_graphs.items[i - UF_COUNT(sets)].constants;
        if (!uf_constants_scrub(set, SIZE_MAX)) {
            damaged = true;
            ok &= uf_constants_mend(set);
        }
    }
    model->mends += damaged && ok;
    model->constant_mends += damaged && ok;
    uf_rwlock_unlock(&model->weights_lock);
    uf_record(model, UNFLIP_EVENT_RESTORE, damaged && ok, NULL);
    return ok || uf_fail(err, UNFLIP_ERROR_FAULT,
                         "the model's graph or tokenizer is damaged beyond repair; open the model again");
}

bool uf_model_constants_intact(unflip_model *model, const uf_protection *protection, unsigned more_groups) {
    if (!protection->constants)
        return true;
    uf_lock_to_read(&model->weights_lock);
    const bool intact = uf_constants_intact(protection->constants, UF_ALL_CONSTANTS) &&
                        uf_constants_intact(model->constants, UF_GRAPH_MEMORY | more_groups);
    uf_rwlock_unlock(&model->weights_lock);
    return intact;
}

bool uf_check_constants(unflip_model *model, const uf_protection *protection, unsigned more_groups,
                        unflip_error *err) {
    if (uf_model_constants_intact(model, protection, more_groups))
        return true;
    uf_record(model, UNFLIP_EVENT_ALARM, 1, NULL);
    return uf_restore_constants(model, protection, NULL, err);
}
