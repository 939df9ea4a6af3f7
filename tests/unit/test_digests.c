/* Results and fault logs in f32 are the same in every release, so that a published fault replays. A change
 * that moves one of these digests needs an entry in the changelog, and a new arithmetic in the store. */
#include <inttypes.h>
#include <string.h>

#include "support/scans.h"

static const uint64_t RECORDED[] = {0x6ce722bb2f837bd9, 0xd81dae78257b87ce, 0xa0bd455f750e8afa,
                                    0x745582937a5e04a2, 0xd29502399671aa12, 0x1b1f2775ac53a598,
                                    0x47efcdf2547e85bb, 0x5b35a58e21698b93};

static uint64_t digest_of_runs(const tiny *t, const char *protect) {
    char *log = uf_format(NULL, "%s/faults.jsonl", t->folder);
    const unflip_faults faults[] = {
        {.count = 3, .log = log},
        {.count = 2, .strike = "memory", .shape = "row", .log = log},
        {.rate = "1e-3", .flips = "2", .log = log},
        {.target = "weights", .count = 4, .shape = "burst:40", .log = log},
        {.target = "weights", .rate = "1e-3", .log = log},
    };
    unflip_model *model = tiny_open(t, protect, "f32");
    uint64_t digest = tiny_digest(t, model, 1, TINY_TEXTS, NULL);
    for (size_t i = 0; i < UF_COUNT(faults); i++) {
        if (faults[i].flips && !strcmp(protect, "repair"))
            continue; /* its log has the strikes of second computations, which no digest pins */
        digest = 31 * digest + tiny_digest(t, model, 1, TINY_TEXTS, &faults[i]);
        assert_true(digest_of_lines(log) != 0);
        digest = 31 * digest + digest_of_lines(log);
    }
    unflip_model_close(model);
    free(log);
    return digest;
}

static void results_and_logs_are_the_recorded_ones(void **state) {
    bool same = true;
    for (int kind = 0; kind < (int)UF_COUNT(RECORDED); kind++) {
        uint64_t digest = 0;
        for (uint64_t seed = 1; seed <= 3; seed++) {
            tiny t;
            tiny_write(&t, *state, (tiny_kind)kind, seed);
            digest = 31 * (31 * digest + digest_of_runs(&t, "none")) + digest_of_runs(&t, "repair");
            tiny_free(&t);
        }
        if (digest != RECORDED[kind])
            print_message("kind %d gives 0x%016" PRIx64 "\n", kind, digest);
        same &= digest == RECORDED[kind];
    }
    assert_true(same);
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(results_and_logs_are_the_recorded_ones)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
