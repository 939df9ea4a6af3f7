/* Reports when memory runs out, and on documents that were tampered with. Their numbers are tested against
 * SciPy, in tests/reference. */
#include <errno.h>

#include "base/random.h"
#include "formats/json.h"
#include "report/review.h"
#include "report/words.h"
#include "support/scratch.h"

enum { STRIDE = 61 }; /* 1 tries every case, in minutes */

static const char CAMPAIGN[] = UF_STORED "/campaign-1.db", PLAN[] = UF_STORED "/plan-1.json";

static const unflip_report_options KINDS[] = {
    {.format = "html",
     .fit_per_mbit = "20",
     .inference_rate = "1",
     .mission = "1y",
     .require = "fit<=1,drop<=1"},
    {.format = "json", .tolerance = 0.9},
    {.format = "csv", .over = "role", .where = "target=w*"},
    {.format = "csv", .table = "runs", .where = "role=attn.v,protect=none"},
    {.format = "svg", .figure = "curve:role,protect,target"},
    {.format = "svg", .figure = "heat:role,protect"},
    {.format = "summary"}};

static size_t allocations, doomed;

/* jansson drops a character, and says nothing, if the buffer that it reads a string into cannot double. */
static void *failing_malloc(size_t size) {
    if ((size >= 32 && !(size & (size - 1))) || ++allocations != doomed)
        return malloc(size);
    errno = ENOMEM;
    return NULL;
}

static void a_failed_allocation_gives_an_error_or_the_same_report(void **state) {
    (void)state;
    json_set_alloc_funcs(failing_malloc, free);
    for (size_t kind = 0; kind < UF_COUNT(KINDS); kind++) {
        unflip_report_options options = KINDS[kind];
        unflip_error err = {0};
        options.files = (const char *const[]){CAMPAIGN, PLAN}, options.file_count = 2;
        allocations = doomed = 0;
        char *whole = unflip_report(&options, NULL, &err);
        assert_non_null(whole);
        const size_t all = allocations;
        for (doomed = 1 + kind; doomed <= all; doomed += STRIDE) {
            allocations = 0, err = (unflip_error){0};
            char *text = unflip_report(&options, NULL, &err);
            if (text ? strcmp(text, whole) != 0 : err.code == UNFLIP_OK)
                fail_msg("kind %zu, allocation %zu of %zu", kind, doomed, all);
            unflip_free(text);
        }
        unflip_free(whole);
    }
    json_set_alloc_funcs(malloc, free);
}

/* Replaces the value that comes `*left`-th in a walk of the document. */
static void tamper(json_t *json, size_t *left, json_t *odd) {
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) {
        if (!(*left)--)
            json_object_set(json, key, odd);
        else
            tamper(value, left, odd);
    }
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!(*left)--)
            json_array_set(json, i, odd);
        else
            tamper(json_array_get(json, i), left, odd);
}

static void report_on(const json_t *document, size_t kind) {
    char *text = json_dumps(document, 0);
    unflip_error err = {0};
    unflip_report_options options = KINDS[kind];
    options.documents = (const char *const[]){text}, options.document_count = 1;
    options.fit_per_mbit = options.inference_rate = options.mission = options.require = NULL,
    options.tolerance = 0;
    char *report = unflip_report(&options, NULL, &err);
    assert_true(report ? !strchr(report, '\033') && (*options.format != 'h' || !strstr(report, "<x>"))
                       : err.code != UNFLIP_OK);
    unflip_free(report);
    free(text);
}

static void any_value_may_be_odd(void **state) {
    (void)state;
    uf_store *store = uf_store_read(CAMPAIGN, NULL);
    assert_non_null(store);
    json_t *documents =
               json_pack("[oo]", uf_store_get(store, "results", NULL), uf_json_load_saved(PLAN, NULL)),
           *odd = json_pack("[n s s f f f i [] {}]", "", "<x>\033%n", 1e308, -1e308, 1e-320, 0);
    size_t cases = 0, left = 0;
    for (size_t d = 0; d < json_array_size(documents); d++)
        for (size_t turn = 0; turn == 0 || left > SIZE_MAX / 2; turn += STRIDE, cases++) {
            json_t *copy = json_deep_copy(json_array_get(documents, d));
            left = turn / UF_COUNT(KINDS) / json_array_size(odd);
            tamper(copy, &left, json_array_get(odd, turn % json_array_size(odd)));
            report_on(copy, turn / json_array_size(odd) % UF_COUNT(KINDS));
            json_decref(copy);
        }
    assert_true(cases > 400);
    json_decref(odd);
    json_decref(documents);
    uf_store_close(store);
}

static void a_bound_is_rounded_away_from_what_it_bounds(void **state) {
    (void)state;
    assert_string_equal(uf_lower_text(99.99996).text, "99.99996");
    assert_string_equal(uf_lower_text(99.9999999999).text, "99.9999999");
    assert_string_equal(uf_lower_text(98.999).text, "98.9");
    assert_string_equal(uf_upper_text(10.001).text, "10.1");
    assert_string_equal(uf_upper_text(1234001).text, "1,240,000");
    assert_string_equal(uf_upper_text(1.2301e-7).text, "1.24e-7");
    assert_string_equal(uf_number_text(0.3).text, "0.3");
}

/* Three places of unlike size, in two bits each. A place's fault is harmful in both bits or in neither. */
static uf_target_risk simulated_risk(uf_random *random, const double chances[3], int draws,
                                     double harmed_share) {
    uf_target_risk risk = {0};
    for (int place = 0; place < 3; place++) {
        double failing = 0;
        for (int i = 0; i < draws; i++)
            failing += uf_random_unit(random) < chances[place] ? harmed_share / draws : 0;
        for (int bit = 0; bit < 2; bit++)
            uf_add_tested_cell(
                &risk,
                (uf_tested_cell){.bits = 1 << place, .draws = draws, .same_places = bit, .failing = failing});
    }
    return risk;
}

/* With rare and with all-or-nothing harm, and with few draws. */
static void bounds_hold_the_truth(void **state) {
    (void)state;
    enum { CAMPAIGNS = 300 };
    static const double chances[][3] = {{0.01, 0.01, 0.01}, {0, 0, 0.2}, {0.5, 0, 0}, {0.3, 0.6, 0.9}};
    const uf_mission mission = {
        .upsets = 1 / UF_FIT_SECONDS, .inferences = 1, .latency = 1, .scrub = 1, .length = 1};
    uf_random random = uf_random_at(1, 0, 0, 0, 0);
    for (size_t kind = 0; kind < UF_COUNT(chances); kind++)
        for (int draws = 2; draws <= 200; draws *= 10) {
            const double failing_bits = 2 * (chances[kind][0] + 2 * chances[kind][1] + 4 * chances[kind][2]);
            int shares_held = 0, rates_held = 0;
            for (int i = 0; i < CAMPAIGNS; i++) {
                const uf_target_risk weights = simulated_risk(&random, chances[kind], draws, 0.5),
                                     activations = simulated_risk(&random, chances[kind], draws, 1);
                shares_held += uf_ratio_upper(&activations.failing, true, 0.95).upper >= failing_bits / 14;
                rates_held +=
                    uf_failure_rate_of(&mission, &weights, &activations, 0.95).fit_high >= 1.5 * failing_bits;
            }
            assert_in_range(shares_held, 0.93 * CAMPAIGNS, CAMPAIGNS);
            assert_in_range(rates_held, 0.93 * CAMPAIGNS, CAMPAIGNS);
        }
}

static void a_narrow_interval_still_shows_its_width(void **state) {
    (void)state;
    assert_string_equal(uf_interval_text(99.9991, 100).text, "99.9991 to 100");
    assert_string_equal(uf_interval_text(12.5, NAN).text, "12.50 or more");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_gives_an_error_or_the_same_report),
        cmocka_unit_test(any_value_may_be_odd), cmocka_unit_test(bounds_hold_the_truth),
        cmocka_unit_test(a_narrow_interval_still_shows_its_width),
        cmocka_unit_test(a_bound_is_rounded_away_from_what_it_bounds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
