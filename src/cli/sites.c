/* unflip sites */
#include <string.h>

#include "campaign/study.h"
#include "cli/cli.h"
#include "formats/json.h"

enum { USUAL_TOKENS = 32, TEXT_SIZE = 96 };

typedef struct {
    double tokens, values, operations, weights;
} totals;

static double weights_of(const unflip_site *site) {
    return (double)((site->tied ? 0 : site->weight_rows * site->weight_columns) + site->bias +
                    site->statistics);
}

/* The word for an axis whose size follows the input's length. */
static const char *axis_name(const unflip_site *site, size_t axis) {
    return site->width ? "tokens" : axis == 1 ? "queries" : "keys";
}

static json_t *shape_json(const unflip_site *site, const unflip_shape *shape) {
    json_t *sizes = json_array();
    for (size_t axis = 0; axis < shape->rank; axis++)
        uf_json_append(&sizes, shape->sizes[axis] ? json_integer((json_int_t)shape->sizes[axis])
                                                  : json_string(axis_name(site, axis)));
    return sizes;
}

static void write_shape(const unflip_site *site, const unflip_shape *shape, char text[TEXT_SIZE]) {
    *text = '\0';
    for (size_t axis = 0; axis < shape->rank; axis++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", shape->sizes[axis]);
        snprintf(text + strlen(text), TEXT_SIZE - strlen(text), "%s%s", axis ? " x " : "",
                 shape->sizes[axis] ? number : axis_name(site, axis));
    }
}

/* A vector of gains is listed as a matrix of one row. */
static unflip_shape weight_shape(const unflip_site *site) {
    return site->weight_shape.rank == 1 ? (unflip_shape){2, {1, site->weight_columns}} : site->weight_shape;
}

static json_t *site_json(const unflip_site *site, const totals *all) {
    const unflip_shape weights = weight_shape(site);
    return json_pack(
        "{ss ss ss ss so si so ss so ss? sI sI sb sf sf sf}", "name", site->name, "stack", site->stack,
        "role", site->role, "op", site->op, "layer",
        site->layer < 0 ? json_null() : json_integer(site->layer), "heads", site->heads, "shape",
        shape_json(site, &site->shape), "type", site->type, "weights",
        site->weight_rows ? shape_json(site, &weights) : json_null(), "weight_type", site->weight_type,
        "bias", (json_int_t)site->bias, "statistics", (json_int_t)site->statistics, "tied", site->tied,
        "activation_percent", 100 * site->values / all->values, "weight_percent",
        100 * weights_of(site) / all->weights, "compute_percent", 100 * site->operations / all->operations);
}

static void print_site(const unflip_site *site, const totals *all, int name_width) {
    const unflip_shape matrix = weight_shape(site);
    char shape[TEXT_SIZE], weights[TEXT_SIZE];
    write_shape(site, &site->shape, shape);
    write_shape(site, &matrix, weights);
    if (site->weight_rows)
        snprintf(weights + strlen(weights), sizeof weights - strlen(weights), " %s%s%s%s", site->weight_type,
                 site->bias ? " + bias" : "", site->statistics ? ", stats" : "", site->tied ? ", tied" : "");
    const bool fell_back = !strncmp(site->op, "general_", strlen("general_"));
    printf("%-*s %-21s %-5s %-29s %10.2f%% %7.2f%% %7.2f%%%s%s\n", name_width, site->name, shape, site->type,
           weights, 100 * site->values / all->values, 100 * weights_of(site) / all->weights,
           100 * site->operations / all->operations, fell_back ? "  " : "", fell_back ? site->op : "");
}

static void print_heading(const unflip_model_info *info, double tokens, int name_width) {
    printf("%s, %zu weights.", info->architecture, info->weight_count);
    if (info->max_tokens > 1)
        printf(" Shares are for inputs of %.0f tokens.", tokens);
    printf("\n\n%-*s %-21s %-5s %-29s %11s %8s %8s\n", name_width, "site", "shape", "type", "its weights",
           "activations", "weights", "compute");
}

static bool print_sites(const uf_args *args, const unflip_model *model, totals *all, unflip_error *err) {
    const unflip_model_info info = unflip_model_describe(model);
    int name_width = 26;
    for (size_t i = 0; i < info.site_count; i++) {
        const unflip_site site = unflip_model_site(model, i, all->tokens);
        name_width = UF_MAX(name_width, (int)strlen(site.name));
        all->values += site.values, all->operations += site.operations, all->weights += weights_of(&site);
    }
    all->weights = UF_MAX(all->weights, 1); /* an imported graph may have none */
    json_t *sites = args->options.json ? json_array() : NULL;
    if (!args->options.json)
        print_heading(&info, all->tokens, name_width);
    for (size_t i = 0; i < info.site_count; i++) {
        const unflip_site site = unflip_model_site(model, i, all->tokens);
        if (args->options.json)
            uf_json_append(&sites, site_json(&site, all));
        else
            print_site(&site, all, name_width);
    }
    return !args->options.json ||
           uf_print_json(json_pack("{so ss sI sf so}", "model", uf_json_string(args->operands[0]),
                                   "architecture", info.architecture, "weights",
                                   (json_int_t)info.weight_count, "tokens", all->tokens, "sites", sites),
                         err);
}

bool uf_run_sites(uf_args *args, unflip_error *err) {
    unflip_model *model = uf_open_model(args, "none", err);
    if (!model)
        return false;
    const unflip_model_info info = unflip_model_describe(model);
    totals all = {.tokens = (double)(info.takes_images ? info.max_tokens : USUAL_TOKENS)};
    bool ok =
        (!args->options.campaign.data || uf_mean_tokens(model, &args->options.campaign, &all.tokens, err)) &&
        print_sites(args, model, &all, err);
    unflip_model_close(model);
    return ok;
}
