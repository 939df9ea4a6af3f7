#include "support/scans.h"

#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "fault/faults.h"
#include "store/store.h"

size_t case_count(size_t usual) {
    const char *more = getenv("UNFLIP_CASES");
    return more ? strtoul(more, NULL, 10) : usual;
}

unflip_faults random_faults(uf_random *r) {
    unflip_faults f = {.sites = PICK(r, "all", "all", "attention", "linear", "*.norm", "attn.k,attn.v"),
                       .target = PICK(r, "activations", "activations", "weights"),
                       .bits = PICK(r, NULL, "2-30", "sign,exponent,4,5", "sign,exponent,4,5"),
                       .shape = PICK(r, "value", "value", "row", "burst:40"),
                       .kind = PICK(r, "flip", "flip", "stuck0", "stuck1"),
                       .strike = PICK(r, "compute", "memory"),
                       .rate = PICK(r, NULL, NULL, NULL, NULL, "1e-4"),
                       .seed = uf_random_bits(r) >> 1};
    f.count = f.rate ? 0 : 1 + uf_random_below(r, 2) * uf_random_below(r, 4);
    f.flips = *f.shape == 'b' ? NULL : PICK(r, "1", "1", "3");
    return f;
}

void suit_sites(unflip_faults *faults, tiny_kind kind) {
    if (kind >= TINY_RESNET && kind != TINY_SWIN && strstr(faults->sites, "att"))
        faults->sites = strchr(faults->sites, ',') ? "conv,act" : "norm";
}

/* Sums, because pieces and lines may come in any order and any size. */
static bool add_piece(void *context, const uf_run_piece *piece, unflip_error *err) {
    (void)err;
    const uf_piece_header *h = &piece->header;
    for (size_t i = 0; i < h->runs; i++) {
        uf_run run = piece->runs[i];
        *(uint64_t *)context += XXH3_64bits_withSeed(
            &run, sizeof run, uf_mix(h->cell, (uint64_t)h->trial << 32 | h->weight_faults));
    }
    return true;
}

uint64_t digest_of_lines(const char *path) {
    uf_bytes text = {0};
    uint64_t sum = 0;
    assert_true(uf_read_file(path, SIZE_MAX / 2, &text, NULL));
    for (char *rest, *line = strtok_r(text.items, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        sum += XXH3_64bits(line, strlen(line));
    free(text.items);
    return sum;
}

/* Returns the cells, and a digest of every run and of every fault's old and new bits. */
static json_t *scan(const tiny *t, unflip_model *model, unflip_campaign c, uint64_t *digest) {
    unflip_error err;
    unflip_faults faults = *c.faults;
    char *path = uf_format(NULL, "%s/run.db", t->folder), *log = uf_format(NULL, "%s/log.jsonl", t->folder);
    remove(path);
    c.store = path, faults.log = log, c.faults = &faults;
    char *text = unflip_scan(model, &c, &err);
    assert_ok(text, err);
    json_t *results = json_loads(text, 0, NULL), *cells = json_incref(json_object_get(results, "cells"));
    uf_store *store = uf_store_read(path, &err);
    *digest = digest_of_lines(log);
    for (size_t i = 0; i < json_array_size(cells); i++)
        assert_ok(uf_store_visit(store,
                                 (size_t)json_integer_value(json_object_get(json_array_get(cells, i), "id")),
                                 0, SIZE_MAX, add_piece, digest, &err),
                  err);
    uf_store_close(store);
    json_decref(results);
    free(text), free(path), free(log);
    return cells;
}

unflip_campaign random_campaign(const tiny *t, tiny_kind kind, unflip_faults *faults, uf_random *r) {
    *faults = random_faults(r);
    suit_sites(faults, kind);
    const bool by_bit = faults->bits && (!faults->flips || *faults->flips == '1') && !faults->rate;
    faults->trials = by_bit ? 1 : 3;
    return (unflip_campaign){.data = t->data,
                             .faults = faults,
                             .by = by_bit ? PICK(r, "bit", "layer,bit") : "layer",
                             .task = kind == TINY_LLAMA ? PICK(r, "fidelity", "perplexity") : NULL,
                             .protect =
                                 PICK(r, "none,repair", "repair,drop", "none,range", "clamp,twice,finite"),
                             .calibrate = t->data,
                             .calibrate_limit = 9,
                             .session.threads = 1 + (int)uf_random_below(r, 2)};
}

void compare_scans(const tiny *t, unflip_model *models[2], const unflip_campaign campaigns[2],
                   uint64_t seed) {
    uint64_t digests[2];
    json_t *a = scan(t, models[0], campaigns[0], &digests[0]),
           *b = scan(t, models[1], campaigns[1], &digests[1]);
    json_int_t faults = 0;
    for (size_t i = 0; i < json_array_size(a); i++) {
        if (!json_equal(json_array_get(a, i), json_array_get(b, i)))
            fail_msg("%s, case %d:\n%s\n%s", t->folder, (int)seed, json_dumps(json_array_get(a, i), 0),
                     json_dumps(json_array_get(b, i), 0));
        faults += json_integer_value(json_object_get(json_array_get(a, i), "faults"));
    }
    if (digests[0] != digests[1] || (!faults && !campaigns->faults->rate && !campaigns->faults->ber))
        fail_msg("%s, case %d: the runs or the logs differ, or no fault landed", t->folder, (int)seed);
    json_decref(a), json_decref(b);
}

void expect_replay(const tiny *t, unflip_model *model, unflip_faults faults, bool must_land, uint64_t seed) {
    char *first = uf_format(NULL, "%s/first.jsonl", t->folder),
         *second = uf_format(NULL, "%s/second.jsonl", t->folder);
    faults.log = first;
    const uint64_t clean = tiny_digest(t, model, 1, TINY_TEXTS, NULL),
                   drawn = tiny_digest(t, model, 2, 5, &faults);
    const uint64_t replayed =
        tiny_digest(t, model, 1, TINY_TEXTS, &(unflip_faults){.list = first, .log = second});
    if (drawn != replayed || digest_of_lines(first) != digest_of_lines(second) ||
        (must_land && !digest_of_lines(first)))
        fail_msg("case %d does not replay", (int)seed);
    assert_int_equal(tiny_digest(t, model, 1, TINY_TEXTS, NULL), clean);
    free(first), free(second);
}
