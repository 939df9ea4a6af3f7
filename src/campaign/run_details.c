#include "campaign/run_details.h"

#include <string.h>

#include "campaign/shown_output.h"
#include "fault/list.h"

void uf_begin_piece_details(uf_details_writer *writer) {
    writer->bytes.count = 0;
    uf_begin_details(&writer->history);
}

static uf_stored_fault weight_fault_of(const uf_graph *graph, const uf_weight_fault *struck) {
    const uf_param *param = &graph->params.items[struck->param];
    uf_stored_fault fault = {
        .site = param->name, .type = param->type, .before = struck->before, .after = struck->after};
    fault.rank = uf_weight_index(param, struck->index, fault.index);
    return fault;
}

static uf_stored_fault activation_fault_of(const uf_strike *strike) {
    const uf_tap *tap = &strike->first;
    const uf_op *op = &strike->faults->graph->ops.items[tap->op];
    uf_stored_fault fault = {.site = op->name,
                             .type = op->value.type,
                             .rank = op->value.shape.rank,
                             .before = tap->before,
                             .after = tap->after};
    uf_value_index(&op->value, (uf_element){.head = tap->head, .row = tap->row, .column = tap->column},
                   fault.index);
    return fault;
}

static uf_stored_fault first_fault(const uf_study *study, const uf_finished_row *row, const uf_job *job) {
    if (row->weight_fault && row->weight_fault->param != UF_NONE)
        return weight_fault_of(study->graph, row->weight_fault);
    return job->strike.landed ? activation_fault_of(&job->strike) : (uf_stored_fault){0};
}

static bool is_as_clean(const uf_run *run) {
    return (run->flags & (UF_RUN_IDENTICAL | UF_RUN_BAD)) == UF_RUN_IDENTICAL;
}

static bool set_output(uf_details_writer *writer, const uf_study *study, const uf_finished_row *row, size_t k,
                       uf_run_details *details, unflip_error *err) {
    uf_stored_output clean = {.text = "", .number = NAN}, *own = &details->output;
    if (row->clean && is_as_clean(&row->runs[k]))
        return true;
    if (!uf_show_output(study->model, &study->judge, &row->jobs[k]->result, &writer->text, own, err) ||
        (row->clean && !uf_show_output(study->model, &study->judge, &row->clean[k].result,
                                       &writer->clean_text, &clean, err)))
        return false;
    details->own_output =
        strcmp(own->text, clean.text) != 0 || uf_bits_of(own->number) != uf_bits_of(clean.number);
    return true;
}

bool uf_add_row_details(uf_details_writer *writer, const uf_study *study, const uf_finished_row *row,
                        unflip_error *err) {
    const uf_task *task = study->task;
    if (!study->options->store)
        return true;
    bool differs = !row->clean;
    for (size_t k = 0; k < task->row_inputs; k++)
        differs |= !is_as_clean(&row->runs[k]);
    const double score = differs ? uf_task_score_row(task, row->number, row->observation) : NAN;
    for (size_t k = 0; k < task->row_inputs; k++) {
        uf_run_details details = {.fault = first_fault(study, row, row->jobs[k]),
                                  .own_score = !isnan(score),
                                  .graded = !isnan(score) && uf_task_has_right_answers(task),
                                  .score = (float)score};
        if (!set_output(writer, study, row, k, &details, err) ||
            !uf_append_details(&writer->bytes, &writer->history, &details, err))
            return false;
    }
    return true;
}

void uf_details_writer_free(uf_details_writer *writer) {
    free(writer->bytes.items);
    free(writer->text.items);
    free(writer->clean_text.items);
}
