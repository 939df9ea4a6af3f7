/* drive_sliding FOLDER IMAGE DTYPE: writes the values of one convolution or pool, which config.json
 * describes. drive_sliding FOLDER IMAGES DTYPE TARGET STRIKE skip|plain LOG: prints a campaign's results on
 * it. */
#include <stdio.h>
#include <stdlib.h>

#include "models/blocks.h"
#include "ops/sliding.h"
#include "unflip_study.h"

static void read_pair(uf_settings config, const char *key, size_t pair[2]) {
    for (size_t axis = 0; axis < 2; axis++)
        pair[axis] = (size_t)json_number_value(json_array_get(uf_setting(config, key), axis));
}

static uf_sliding read_window(uf_settings config) {
    uf_sliding window = {.groups = uf_size(config, "groups", 1),
                         .transposed = uf_switch(config, "transposed", false),
                         .round_up = uf_switch(config, "ceil_mode", false),
                         .counts_padding = uf_switch(config, "count_include_pad", false)};
    read_pair(config, "kernel_size", window.size);
    read_pair(config, "stride", window.stride);
    read_pair(config, "dilation", window.dilation);
    read_pair(config, "padding", window.before);
    read_pair(config, "padding", window.after);
    read_pair(config, "output_padding", window.extra);
    return window;
}

/* A first convolution gives the image its channels, and a BatchNorm follows the op. */
static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const size_t channels = uf_size(config, "in_channels", UF_REQUIRED);
    const char *kind = uf_text(config, "kind", "");
    uf_scope s = {.builder = b, .layer = UF_NONE};
    uf_read_image_processor(b, "ViTImageProcessor", 0, 0);
    uf_node x = uf_convolution(s, "first", (uf_matrix){"first", channels}, uf_square_window(1, 1, 0), true,
                               uf_image_input(s));
    uf_op *first = uf_op_of(s, x);
    if (first && uf_size(config, "dimensions", 2) == 1)
        uf_value_set_shape(&first->value, (uf_shape){2, {channels, first->value.rows}}, 0);
    s.layer = 0;
    if (!strcmp(kind, "conv"))
        x = uf_convolution(s, "op", (uf_matrix){"op", uf_size(config, "out_channels", UF_REQUIRED)},
                           read_window(config), true, x);
    else
        x = uf_sliding_pool(s, "op", strcmp(kind, "max") ? UF_POOL_MEAN : UF_POOL_MAX, read_window(config),
                            x);
    x = uf_activate(s, "act", UF_RELU, uf_batch_norm(s, "norm", "norm", 1e-5, x));
    s.layer = UF_OUTSIDE;
    uf_serve(b, UNFLIP_EMBED, uf_pool_all(s, UF_POOL_MEAN, x));
}

/* The linker takes this in place of the library's, so model_type "swin" builds the graph above. */
const uf_architecture uf_swin = {.build = build};

static bool write_values(unflip_model *model, const char *image, unflip_error *err) {
    unflip_session *session = unflip_session_new(model, &(unflip_session_options){.threads = 1}, err);
    unflip_tensor site;
    const bool ok = session && unflip_read_site(session, UNFLIP_EMBED, &(unflip_input){.image_path = image},
                                                "encoder.0.norm", &site, err);
    if (ok)
        fwrite(site.values, sizeof(float), site.heads * site.rows * site.columns, stdout);
    unflip_session_free(session);
    return ok;
}

static bool print_campaign(unflip_model *model, char **argv, unflip_error *err) {
    const unflip_faults faults = {.target = argv[4],
                                  .strike = argv[5],
                                  .bits = "sign,exponent",
                                  .count = 2,
                                  .trials = 30,
                                  .log = argv[7]};
    const unflip_campaign campaign = {.data = argv[2],
                                      .faults = &faults,
                                      .by = "none",
                                      .protect = "none,repair",
                                      .no_skip = !strcmp(argv[6], "plain"),
                                      .session.threads = 1};
    char *text = unflip_scan(model, &campaign, err);
    const bool ok = text && puts(text) >= 0;
    unflip_free(text);
    return ok;
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 8)
        return 2;
    unflip_error err;
    unflip_model *model = unflip_model_open(
        argv[1], &(unflip_model_options){"none", .dtype = argv[3], .device = getenv("DEVICE"), .threads = 1},
        &err);
    const bool ok =
        model && (argc == 4 ? write_values(model, argv[2], &err) : print_campaign(model, argv, &err));
    unflip_model_close(model);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    return !ok;
}
