/* The whole report, as one JSON document. */
#include "campaign/document.h"
#include "report/fields.h"
#include "report/tables.h"

bool uf_put_json(FILE *file, json_t *value, unflip_error *err) {
    const size_t style = JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10);
    const bool ok = value && (!json_dumpf(value, file, style) || ferror(file));
    json_decref(value);
    return ok || uf_fail_memory(err);
}

static json_t *findings_json(const uf_review *review) {
    json_t *all = json_array();
    for (size_t i = 0; i < review->findings.count; i++) {
        const uf_finding *f = &review->findings.items[i];
        uf_json_append(&all, json_pack("{so ss so so}", "about", uf_json_string(f->about), "kind", f->kind,
                                       "text", uf_json_string(f->text), "detail", uf_json_string(f->detail)));
    }
    return all;
}

static json_t *requirements_json(const uf_review *review) {
    json_t *all = json_array();
    for (size_t i = 0; i < review->verdicts.count; i++) {
        const uf_ruling *v = &review->verdicts.items[i];
        uf_json_append(&all,
                       json_pack("{so sb so so}", "require", uf_json_string(v->requirement), "met", v->met,
                                 "value", uf_json_number(v->value), "reason", uf_json_string(v->reason)));
    }
    return all;
}

static json_t *plans_json(const uf_review *review) {
    json_t *all = json_array();
    for (size_t i = 0; i < review->plans.count; i++) {
        const uf_report_plan *plan = &review->plans.items[i];
        uf_json_append(&all,
                       json_pack("{ss ss ss sO so}", "file", plan->file, "model", plan->model, "fingerprint",
                                 plan->fingerprint, "search", json_object_get(plan->document, "search"),
                                 "guarded_sites", uf_json_count(plan->guarded_sites)));
    }
    return all;
}

static json_t *lines_json(const char *const *lines) {
    json_t *all = json_array();
    for (; *lines; lines++)
        uf_json_append(&all, json_string(*lines));
    return all;
}

static json_t *method_json(const uf_review *review) {
    if (!uf_has_mission(review))
        return json_null();
    return json_pack("{ss so so}", "inputs", uf_mission_inputs(&review->mission).text, "formula",
                     lines_json(UF_MISSION_FORMULA), "assumptions", lines_json(UF_MISSION_ASSUMPTIONS));
}

static json_t *protections_json(const uf_report_source *source) {
    json_t *all = json_object();
    for (size_t i = 0; i < source->protections.count; i++) {
        const uf_report_protection *p = &source->protections.items[i];
        if (p->measured)
            uf_json_set(&all, p->name,
                        json_pack("{so so so so}", "score", uf_json_number(p->cost.score), "false_alarms",
                                  uf_json_whole_number(p->cost.false_alarms), "harmed",
                                  uf_json_whole_number(p->cost.harmed), "overhead_percent",
                                  uf_json_number(p->cost.overhead_percent)));
    }
    return all;
}

/* Its results as they were stored, less the cells, and with what this report made of them. */
static json_t *campaign_json(const uf_report_source *source) {
    json_t *json = uf_copy_object(source->document);
    json_object_del(json, "cells");
    uf_json_set(&json, "finished", json_boolean(source->finished));
    uf_json_set(&json, "arithmetic", uf_json_whole_number(source->arithmetic));
    uf_json_set(&json, "judge", uf_json_string(source->has_judge ? uf_judge_name(&source->judge) : NULL));
    uf_json_set(&json, "tolerance",
                uf_json_number(source->has_judge && uf_judge_has_tolerance(&source->judge)
                                   ? source->judge.tolerance
                                   : NAN));
    uf_json_set(&json, "protections", protections_json(source));
    if (!json_object_get(json, "worst"))
        uf_json_set(&json, "worst", json_array());
    return json;
}

static json_t *campaigns_json(const uf_review *review) {
    json_t *all = json_array();
    for (size_t i = 0; i < review->sources.count; i++)
        uf_json_append(&all, campaign_json(&review->sources.items[i]));
    return all;
}

/* The tables are written a row at a time, so that a large grid is not held twice. */
bool uf_put_document(FILE *file, uf_review *review, unflip_error *err) {
    static const struct {
        const char *key;
        json_t *(*make)(const uf_review *review);
    } members[] = {{"findings", findings_json},
                   {"requirements", requirements_json},
                   {"plans", plans_json},
                   {"mission_method", method_json},
                   {"campaigns", campaigns_json}};
    static const uf_table_kind tables[] = {UF_TABLE_COVERAGE, UF_TABLE_MISSION, UF_TABLE_STRESS,
                                           UF_TABLE_TRACE, UF_TABLE_CELLS};
    bool ok = true;
    for (size_t i = 0; ok && i < UF_COUNT(members); i++) {
        fprintf(file, "%s\"%s\": ", i ? ",\n" : "{", members[i].key);
        ok = uf_put_json(file, members[i].make(review), err);
    }
    for (size_t i = 0; ok && i < UF_COUNT(tables); i++) {
        fprintf(file, ",\n\"%s\": ", UF_TABLE_NAMES[tables[i]]);
        ok = uf_put_table(file, review, tables[i], UF_AS_JSON, err);
    }
    fputc('}', file);
    return ok;
}
