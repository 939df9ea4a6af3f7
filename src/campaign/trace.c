/* unflip_trace */
#include "unflip_trace.h"

#include "campaign/document.h"
#include "campaign/shown_run.h"
#include "campaign/spread.h"
#include "fault/list.h"

static bool has_few_faults(const uf_single_run *run) {
    return run->weight_faults.count + run->faulty.strike.log.count <= UF_MOST_FAULTS_SHOWN;
}

static bool write_log(uf_single_run *run, uf_bytes *log, unflip_error *err) {
    FILE *file = open_memstream(&log->items, &log->count);
    if (!file)
        return uf_fail_memory(err);
    for (size_t i = 0; i < run->weight_faults.count; i++)
        uf_log_weight(file, run->graph, NULL, 0, &run->weight_faults.items[i]);
    uf_write_log(file, NULL, &run->faulty);
    return (!fclose(file) && log->items) || uf_fail_memory(err);
}

static bool add_outcome(json_t **document, const unflip_model *model, const uf_judge *judge,
                        const unflip_input *input, uf_single_run *run, unflip_error *err) {
    uf_run judged = uf_judge_run(judge, &run->clean.result, &run->faulty.result);
    judged.input = (uint32_t)run->number;
    judged.flags |= run->weight_faults.count || run->faulty.strike.log.count ? 0 : UF_RUN_UNMET;
    uf_bytes log = {0};
    const bool ok = !has_few_faults(run) || write_log(run, &log, err);
    if (ok)
        uf_add_shown_run(document, &(uf_run_to_show){.model = model,
                                                     .judge = judge,
                                                     .mode = run->mode,
                                                     .input = input,
                                                     .run = &judged,
                                                     .clean = &run->clean.result,
                                                     .faulty = &run->faulty.result,
                                                     .log = log.items});
    free(log.items);
    return ok && uf_json_checked(*document, err);
}

static json_t *heading_json(const unflip_session *session, const unflip_campaign *options,
                            const uf_judge *judge) {
    const unflip_model_info info = unflip_model_describe(session->model);
    char harm[UF_HARM_TEXT_SIZE];
    uf_judge_describe(judge, harm);
    json_t *json = json_object();
    uf_json_set(&json, "model", uf_json_string(options->model_name));
    uf_json_set(&json, "dtype", json_string(info.dtype));
    uf_json_set(&json, "protect", uf_json_string(session->protection ? options->protect : info.protect));
    uf_json_set(&json, "judge", json_string(uf_judge_name(judge)));
    uf_json_set(&json, "harm", json_string(harm));
    return json;
}

char *unflip_trace(unflip_session *session, unflip_mode mode, const unflip_input *input, size_t number,
                   const unflip_campaign *options, unflip_error *err) {
    const unflip_faults one_anywhere = {0};
    uf_single_run run;
    uf_judge judge;
    json_t *document = NULL;
    const bool ok = uf_single_run_open(&run, session, mode, input, number,
                                       options->faults ? options->faults : &one_anywhere, err) &&
                    uf_judge_of_mode(&judge, session->model, mode, options, run.input, err) &&
                    (document = uf_json_checked(heading_json(session, options, &judge), err)) &&
                    uf_add_spread(&document, &run, err) &&
                    add_outcome(&document, session->model, &judge, input, &run, err);
    char *text = ok ? uf_json_dump(document, err) : NULL;
    json_decref(document);
    uf_single_run_close(&run);
    return text;
}
