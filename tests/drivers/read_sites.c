/* drive_read_sites FOLDER MODE STEPS TEXT|IMAGE SECOND SITE...: writes each site's heads, rows and columns as
 * size_t, then its values. MODE is an unflip_mode's number; writing is greedy, for STEPS tokens at most. */
#include <stdio.h>
#include <stdlib.h>

#include "unflip.h"

enum { FIRST_SITE = 6 };

static bool write_sites(unflip_model *model, int argc, char **argv, unflip_error *err) {
    const unflip_session_options options = {
        .threads = 1, .beams = 1, .max_new_tokens = strtoul(argv[3], NULL, 10)};
    const unflip_mode mode = (unflip_mode)strtoul(argv[2], NULL, 10);
    const unflip_input input = unflip_model_describe(model).takes_images
                                   ? (unflip_input){.image_path = argv[4]}
                                   : (unflip_input){argv[4], *argv[5] ? argv[5] : NULL};
    unflip_session *session = unflip_session_new(model, &options, err);
    bool ok = session != NULL;
    for (int i = FIRST_SITE; ok && i < argc; i++) {
        unflip_tensor site;
        ok = unflip_read_site(session, mode, &input, argv[i], &site, err);
        if (!ok)
            break;
        fwrite((size_t[]){site.heads, site.rows, site.columns}, sizeof(size_t), 3, stdout);
        fwrite(site.values, sizeof(float), site.heads * site.rows * site.columns, stdout);
    }
    unflip_session_free(session);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < FIRST_SITE)
        return 2;
    unflip_error err;
    unflip_model *model = unflip_model_open(argv[1], &(unflip_model_options){"none", .threads = 1}, &err);
    const bool ok = model && write_sites(model, argc, argv, &err);
    unflip_model_close(model);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    return !ok;
}
