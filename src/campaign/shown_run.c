#include "campaign/shown_run.h"

#include <string.h>

#include "campaign/document.h"
#include "campaign/shown_output.h"
#include "runtime/single_run.h"

/* The log's lines for this input, as they would stand in a list for it alone. */
static json_t *faults_json(char *log, size_t input) {
    json_t *faults = json_array();
    char *rest = NULL;
    for (char *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        json_t *fault = json_loads(line, 0, NULL), *own = json_object_get(fault, "input");
        json_object_del(fault, "cell");
        json_object_del(fault, "trial");
        if (own && json_integer_value(own) != (json_int_t)input)
            json_decref(fault);
        else
            uf_json_append(&faults, fault);
        if (json_array_size(faults) > UF_MOST_FAULTS_SHOWN) {
            json_decref(faults);
            return json_null();
        }
    }
    return faults;
}

void uf_add_shown_run(json_t **json, const uf_run_to_show *shown) {
    const bool chooses = shown->mode == UNFLIP_WRITE || shown->mode == UNFLIP_CLASSIFY;
    const uf_outcome outcome = uf_outcome_of(shown->run, uf_judge_limit(shown->judge));
    uf_json_set(json, "input", uf_json_count(shown->run->input));
    uf_json_set(json, "text", uf_json_string(shown->input->text));
    uf_json_set(json, "image", uf_json_string(shown->input->image_path));
    uf_json_set(json, "distance", uf_json_number(shown->run->distance));
    uf_json_set(json, "outcome", json_string(UF_OUTCOME_NAMES[outcome]));
    uf_json_set(json, "clean_margin", uf_json_number(chooses ? shown->clean->margin : NAN));
    uf_json_set(json, "clean", uf_output_json(shown->model, shown->judge, shown->clean));
    uf_json_set(json, "faulty", uf_output_json(shown->model, shown->judge, shown->faulty));
    uf_json_set(json, "faults", shown->log ? faults_json(shown->log, shown->run->input) : json_null());
}
