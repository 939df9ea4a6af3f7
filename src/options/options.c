/* Sets options from their text, and hands them over as the library's structures. */
#include "options/options.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/words.h"

static const double LEAST_NUMBER = 1e-9; /* 0 would mean the default */

static bool set_field(unflip_options *options, const uf_option *option, const char *value,
                      unflip_error *err) {
    void *field = (char *)options + option->offset;
    char name[64];
    uint64_t number = 0;
    snprintf(name, sizeof name, "`%s`", option->about.name);
    if (option->about.type == UNFLIP_OPTION_SWITCH)
        return *(bool *)field = true;
    if (!value)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s needs a value", name);
    switch (option->field_type) {
    case UF_FIELD_BOOL: {
        const int choice = uf_choice(name, value, option->choices, err);
        *(bool *)field = choice > 0;
        return choice >= 0;
    }
    case UF_FIELD_TEXT:
        if (option->once && *(const char **)field)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "%s is given twice; join the two with a comma", name);
        return (*(const char **)field = uf_arena_text(&options->texts, value, strlen(value), err)) != NULL;
    case UF_FIELD_DOUBLE: return uf_number(name, value, LEAST_NUMBER, option->most, field, err);
    case UF_FIELD_UINT64: return uf_whole_number(name, value, 0, INT64_MAX, field, err);
    default:
        if (!uf_whole_number(name, value, 1, INT_MAX, &number, err))
            return false;
        if (option->field_type == UF_FIELD_INT)
            *(int *)field = (int)number;
        else
            *(size_t *)field = number;
        return true;
    }
}

void uf_options_settle(unflip_options *options) {
    options->campaign.faults = options->inject ? &options->faults : NULL;
    options->campaign.sample_seed = options->faults.seed;
    options->faults.model = options->faults.list ? NULL : options->fault_model;
}

bool uf_option_set(unflip_options *options, const uf_option *option, const char *value, unflip_error *err) {
    if (!set_field(options, option, value, err))
        return false;
    options->inject |= option->injects;
    uf_options_settle(options);
    return option->offset != offsetof(unflip_options, plugin) || uf_load_plugins(options, value, err);
}

bool unflip_options_set(unflip_options *options, const char *name, const char *value, unflip_error *err) {
    uf_nearest nearest = {.word = name};
    for (const uf_option *option = UF_OPTIONS; option < UF_OPTIONS + UF_OPTION_COUNT; option++) {
        if (option->about.command_only)
            continue;
        if (!strcmp(name, option->about.name))
            return uf_option_set(options, option, value, err);
        uf_nearest_offer(&nearest, option->about.name);
    }
    return uf_fail(err, UNFLIP_ERROR_USAGE, "there is no option \"%s\"; did you mean `%s`?", name,
                   nearest.best);
}

unflip_options *unflip_options_new(unflip_error *err) {
    return UF_NEW(unflip_options, 1, err);
}

void unflip_options_free(unflip_options *options) {
    if (options)
        uf_arena_free(&options->texts);
    free(options);
}

const unflip_model_options *unflip_options_model(unflip_options *options) {
    options->model.protect = options->campaign.protect;
    options->model.guard_sites = options->campaign.guard_sites;
    options->model.threads = options->campaign.session.threads;
    return &options->model;
}

const unflip_faults *unflip_options_faults(const unflip_options *options) {
    return &options->faults;
}

static unflip_progress or_silent(const unflip_progress *progress) {
    return progress ? *progress : (unflip_progress){0};
}

const unflip_campaign *unflip_options_campaign(unflip_options *options, const unflip_progress *progress,
                                               const unflip_progress *run_progress,
                                               const unflip_metric *metric) {
    options->campaign.progress = or_silent(progress);
    options->campaign.session.progress = or_silent(run_progress);
    options->campaign.metric = metric;
    return &options->campaign;
}

const unflip_report_options *unflip_options_report(unflip_options *options, const char *const *files,
                                                   size_t file_count, const char *const *documents,
                                                   size_t document_count, const unflip_progress *progress) {
    unflip_report_options *report = &options->report;
    report->files = files;
    report->file_count = file_count;
    report->documents = documents;
    report->document_count = document_count;
    report->output = options->output;
    report->tolerance = options->campaign.tolerance;
    report->progress = or_silent(progress);
    return report;
}
