/* A semantic search that bit flips cannot silently spoil: search MODEL_FOLDER QUERY TEXT... */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <unflip.h>

static double cosine(const unflip_result *a, const unflip_result *b) {
    double dot = 0, aa = 0, bb = 0;
    for (size_t i = 0; i < a->width; i++) {
        dot += a->vector[i] * b->vector[i];
        aa += a->vector[i] * a->vector[i];
        bb += b->vector[i] * b->vector[i];
    }
    return dot / sqrt(aa * bb);
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fputs("usage: search MODEL_FOLDER QUERY TEXT...\n", stderr);
        return 2;
    }
    const size_t count = (size_t)argc - 2;
    unflip_error err = {UNFLIP_ERROR_MEMORY, "out of memory"};
    unflip_input *inputs = calloc(count, sizeof *inputs);
    unflip_result *results = calloc(count, sizeof *results);
    for (size_t i = 0; inputs && i < count; i++)
        inputs[i].text = argv[2 + i];

    /* With no options, every op is checked and the weights are kept under an error-correcting code. */
    unflip_model *model = inputs && results ? unflip_model_open(argv[1], NULL, &err) : NULL;
    unflip_session *session = model ? unflip_session_new(model, NULL, &err) : NULL;
    bool ok = session && unflip_run(session, UNFLIP_EMBED, inputs, count, results, &err);
    size_t best = 1;
    for (size_t i = 2; ok && i < count; i++)
        if (cosine(results, &results[i]) > cosine(results, &results[best]))
            best = i;
    if (ok)
        printf("%.3f %s\n", cosine(results, &results[best]), inputs[best].text);

    /* A service would do this between requests, to find flips that no input has met yet. */
    ok = ok && unflip_model_scrub(model, 4 << 20, &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    unflip_session_free(session);
    unflip_model_close(model);
    free(inputs);
    free(results);
    return !ok;
}
