/* drive_inputs PATH texts|images [COLUMNS]: prints each input's texts or path as a line of JSON. */
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "tasks/inputs.h"

static void print(const unflip_input *input) {
    json_t *row = json_pack("[s*s*s*]", input->text, input->second_text, input->image_path);
    json_dumpf(row, stdout, 0);
    putchar('\n');
    json_decref(row);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    unflip_error err;
    uf_inputs *inputs = uf_inputs_open_for(&(unflip_model_info){.takes_images = !strcmp(argv[2], "images")},
                                           argv[1], argv[3], NULL, &err);
    bool ok = inputs != NULL;
    for (bool found = ok; ok && found;) {
        uf_arena arena = {0};
        unflip_input input;
        if (!uf_inputs_ready(inputs))
            fflush(stdout);
        ok = uf_inputs_next(inputs, &arena, &input, &found, &err);
        if (ok && found)
            print(&input);
        uf_arena_free(&arena);
    }
    uf_inputs_close(inputs);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    return !ok;
}
