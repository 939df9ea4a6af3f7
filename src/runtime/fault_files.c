#include "runtime/fault_files.h"

#include "fault/csv_file.h"
#include "pack/origins.h"

static bool suits_csv(const uf_fault_options *o) {
    if (o->list)
        return !o->list->taps.count && o->model.kind == UF_FLIP;
    return !o->targets[UF_TARGET_ACTIVATIONS] && !o->targets[UF_TARGET_CACHE] && o->kind_count == 1 &&
           o->model.kind == UF_FLIP;
}

bool uf_read_fault_options(uf_fault_options *o, const unflip_faults *flags, const uf_model *model,
                           unflip_mode mode, unflip_error *err) {
    if (!uf_fault_options_parse(o, flags, &model->graph, mode, err))
        return false;
    if (flags->log && uf_names_csv_list(flags->log) && !suits_csv(o))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s", UF_CSV_HOLDS_ONLY_FLIPS);
    if (!flags->list || !uf_names_csv_list(flags->list))
        return true;
    uf_arena memory = {0};
    const uf_param_origin *origins = uf_list_origins(model, &memory, err);
    const bool ok = origins && uf_read_csv_list(o->list, flags->list, &model->graph, origins, &o->model, err);
    uf_arena_free(&memory);
    return ok;
}

bool uf_fault_log_open(uf_fault_log *log, const char *path, const uf_model *model, unflip_error *err) {
    *log = (uf_fault_log){.model = model,
                          .separator = !uf_names_csv_list(path)      ? '\0'
                                       : uf_has_suffix(path, ".tsv") ? '\t'
                                                                     : ','};
    return uf_output_open(&log->output, path, err) &&
           ((log->file = log->separator ? tmpfile() : log->output.file) ||
            uf_fail_errno(err, "the log's temporary file"));
}

bool uf_fault_log_commit(uf_fault_log *log, unflip_error *err) {
    uf_arena memory = {0};
    const uf_param_origin *origins = log->separator ? uf_list_origins(log->model, &memory, err) : NULL;
    const bool ok =
        (!log->separator || (origins && uf_write_csv_list(log->file, log->output.file, log->separator,
                                                          &log->model->graph, origins, err))) &&
        uf_output_commit(&log->output, err);
    uf_arena_free(&memory);
    uf_fault_log_discard(log);
    return ok;
}

void uf_fault_log_discard(uf_fault_log *log) {
    if (log->separator && log->file)
        fclose(log->file);
    log->file = NULL;
    uf_output_discard(&log->output);
}
