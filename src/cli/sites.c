/* unflip sites */
#include "campaign/study.h"
#include "cli/cli.h"
#include "formats/json.h"

enum { USUAL_TOKENS = 32 };

typedef struct {
    double tokens, values, operations, weights;
} totals;

static double weights_of(const unflip_site *site) {
    return (double)((site->tied ? 0 : site->weight_rows * site->weight_columns) + site->bias);
}

static json_t *shape_json(const unflip_site *site) {
    if (!site->width)
        return json_pack("[iss]", site->heads, "queries", "keys");
    return site->single ? json_pack("[iI]", 1, (json_int_t)site->width)
                        : json_pack("[sI]", "tokens", (json_int_t)site->width);
}

static json_t *site_json(const unflip_site *site, const totals *all) {
    return json_pack(
        "{ss ss ss so si so ss so ss? sI sb sf sf sf}", "name", site->name, "stack", site->stack, "role",
        site->role, "layer", site->layer < 0 ? json_null() : json_integer(site->layer), "heads", site->heads,
        "shape", shape_json(site), "type", site->type, "weights",
        site->weight_rows ? json_pack("[II]", (json_int_t)site->weight_rows, (json_int_t)site->weight_columns)
                          : json_null(),
        "weight_type", site->weight_type, "bias", (json_int_t)site->bias, "tied", site->tied,
        "activation_percent", 100 * site->values / all->values, "weight_percent",
        100 * weights_of(site) / all->weights, "compute_percent", 100 * site->operations / all->operations);
}

static void print_site(const unflip_site *site, const totals *all) {
    char shape[48], weights[48] = "";
    if (site->width)
        snprintf(shape, sizeof shape, "%s x %zu", site->single ? "1" : "tokens", site->width);
    else
        snprintf(shape, sizeof shape, "%d x queries x keys", site->heads);
    if (site->weight_rows)
        snprintf(weights, sizeof weights, "%zu x %zu %s%s%s", site->weight_rows, site->weight_columns,
                 site->weight_type, site->bias ? " + bias" : "", site->tied ? ", tied" : "");
    printf("%-26s %-21s %-5s %-29s %10.2f%% %7.2f%% %7.2f%%\n", site->name, shape, site->type, weights,
           100 * site->values / all->values, 100 * weights_of(site) / all->weights,
           100 * site->operations / all->operations);
}

static bool print_sites(const uf_args *args, const unflip_model *model, totals *all, unflip_error *err) {
    const unflip_model_info info = unflip_model_describe(model);
    for (size_t i = 0; i < info.site_count; i++) {
        const unflip_site site = unflip_model_site(model, i, all->tokens);
        all->values += site.values, all->operations += site.operations, all->weights += weights_of(&site);
    }
    json_t *sites = args->options.json ? json_array() : NULL;
    if (!args->options.json)
        printf(
            "%s, %zu weights. Shares are for inputs of %.0f tokens.\n\n%-26s %-21s %-5s %-29s %11s %8s %8s\n",
            info.architecture, info.weight_count, all->tokens, "site", "shape", "type", "its weights",
            "activations", "weights", "compute");
    for (size_t i = 0; i < info.site_count; i++) {
        const unflip_site site = unflip_model_site(model, i, all->tokens);
        if (args->options.json)
            uf_json_append(&sites, site_json(&site, all));
        else
            print_site(&site, all);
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
