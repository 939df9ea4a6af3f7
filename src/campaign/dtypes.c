#include "campaign/dtypes.h"

#include <string.h>

#include "campaign/document.h"
#include "campaign/study.h"
#include "fault/list.h"

static const char *dtype_of(const unflip_model *model) {
    return unflip_model_describe(model).dtype;
}

/* So that a mistake that only the last dtype shows does not wait for the others' runs. Under MPI the ranks
 * must fail together, which they do as each campaign begins. */
static bool check_all(unflip_model *const *models, size_t count, const unflip_campaign *o,
                      unflip_error *err) {
    if (o->faults && o->faults->log && uf_names_csv_list(o->faults->log))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`log`: a CSV file holds the faults of one `dtype`");
    for (size_t i = 0; i < count; i++)
        for (size_t before = 0; before < i; before++)
            if (!strcmp(dtype_of(models[i]), dtype_of(models[before])))
                return uf_fail(err, UNFLIP_ERROR_USAGE, "`dtype`: %s is named twice", dtype_of(models[i]));
    for (size_t i = 0; i < count && !(o->cluster && o->cluster->size > 1); i++)
        if (!uf_check_campaign(models[i], o, err))
            return i ? uf_fail_at(err, "in %s", dtype_of(models[i])) : false;
    return true;
}

static double total(const json_t *campaigns, const char *key) {
    double sum = 0;
    for (size_t i = 0; i < json_array_size(campaigns); i++)
        sum += json_number_value(json_object_get(json_array_get(campaigns, i), key));
    return sum;
}

/* What the campaigns all say alike, all their cells, and each whole. */
static json_t *join(json_t *campaigns) {
    json_t *joined = json_object(), *cells = json_array(), *value;
    const char *key;
    json_object_foreach (json_array_get(campaigns, 0), key, value) {
        bool shared = true;
        for (size_t i = 1; i < json_array_size(campaigns); i++)
            shared &= json_equal(value, json_object_get(json_array_get(campaigns, i), key));
        if (shared)
            uf_json_set(&joined, key, json_incref(value));
    }
    for (size_t i = 0; i < json_array_size(campaigns); i++) {
        const json_t *own = json_object_get(json_array_get(campaigns, i), "cells");
        for (size_t cell = 0; cell < json_array_size(own); cell++)
            uf_json_append(&cells, json_incref(json_array_get(own, cell)));
    }
    uf_json_set(&joined, "faults", json_integer((json_int_t)total(campaigns, "faults")));
    uf_json_set(&joined, "seconds", json_real(total(campaigns, "seconds")));
    uf_json_set(&joined, "cells", cells);
    uf_json_set(&joined, "campaigns", json_incref(campaigns));
    return joined;
}

static char *run_all(unflip_model *const *models, const unflip_campaign *o, uf_scan_part part,
                     unflip_error *err) {
    json_t *campaigns = uf_json_checked(json_array(), err);
    for (; campaigns && part.number < part.count; part.number++) {
        char *text = uf_run_campaign(models[part.number], o, part, err);
        if (!text || *text) /* other ranks than 0 have no results */
            uf_add_item(&campaigns, text ? uf_json_parse(text, strlen(text), 0, NULL, err) : NULL, err);
        free(text);
    }
    json_t *joined = json_array_size(campaigns) ? uf_json_checked(join(campaigns), err) : NULL;
    char *text = joined                                     ? uf_json_dump(joined, err)
                 : campaigns && !json_array_size(campaigns) ? uf_copy_text("", 0, err)
                                                            : NULL;
    json_decref(joined);
    json_decref(campaigns);
    return text;
}

char *unflip_scan_dtypes(unflip_model *const *models, size_t count, const unflip_campaign *o,
                         unflip_error *err) {
    const bool logs = o->faults && o->faults->log && !o->dry_run && !(o->cluster && o->cluster->size > 1);
    uf_fault_log log = {0};
    char *text = NULL;
    if ((count || uf_fail(err, UNFLIP_ERROR_USAGE, "`dtype`: the list is empty")) &&
        (count == 1 || check_all(models, count, o, err)) &&
        (!logs || uf_fault_log_open(&log, o->faults->log, models[0]->loaded, err))) {
        const uf_scan_part part = {.count = count, .log = log.file};
        text = count == 1 ? uf_run_campaign(models[0], o, part, err) : run_all(models, o, part, err);
    }
    if (text && logs && !uf_fault_log_commit(&log, err)) {
        free(text);
        text = NULL;
    }
    uf_fault_log_discard(&log);
    return text;
}

char *unflip_scan(unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    return unflip_scan_dtypes(&model, 1, o, err);
}
