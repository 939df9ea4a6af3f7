/* Fails the first allocation, then the second, and so on: an error each time, and no crash. Under
 * AddressSanitizer, no leak either. The linker sends the library's allocations through the wrappers here. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "support/tiny.h"

static atomic_long countdown; /* the allocation that brings it to 0 fails */

static bool fails(void) {
    if (countdown <= 0 || --countdown)
        return false;
    errno = ENOMEM;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker chooses these names
#define WRAP(type, name, parameters, arguments, failure)                                                     \
    type __real_##name parameters;                                                                           \
    type __wrap_##name parameters;                                                                           \
    type __wrap_##name parameters {                                                                          \
        return fails() ? failure : __real_##name arguments;                                                  \
    }
WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size), NULL)
WRAP(int, posix_memalign, (void **memory, size_t alignment, size_t size), (memory, alignment, size), ENOMEM)
WRAP(int, vasprintf, (char **text, const char *format, va_list values), (text, format, values), -1)
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

typedef bool job(const tiny *t, unflip_error *err);

/* Long sweeps take every few allocations, about `most` in all. */
static void sweep(const tiny *t, job *attempt, long most) {
    enum { PLENTY = 1 << 30 };
    unflip_error err;
    countdown = PLENTY;
    assert_ok(attempt(t, &err), err);
    const long total = PLENTY - countdown, step = getenv("UNFLIP_FULL") ? 1 : 1 + total / most;
    long failures = 0;
    for (long n = 1; n <= total; n += step) {
        err = (unflip_error){0};
        countdown = n;
        const bool ok = attempt(t, &err);
        countdown = 0;
        if (!ok && err.code != UNFLIP_ERROR_MEMORY)
            fail_msg("allocation %ld of %ld: code %d, \"%s\"", n, total, (int)err.code, err.message);
        failures += !ok;
    }
    assert_true(failures > total / step / 2); /* a few allocations are only ways to save work */
}

static bool load_and_run(const tiny *t, unflip_error *err) {
    unflip_result results[3];
    unflip_model *model =
        unflip_model_open(t->folder, &(unflip_model_options){.dtype = "int8", .threads = 1}, err);
    unflip_session *session = model ? unflip_session_new(model, &(unflip_session_options){1}, err) : NULL;
    const unflip_mode mode = model ? unflip_model_describe(model).usual_mode : UNFLIP_EMBED;
    const bool ok = session && unflip_reserve(session, mode, &(unflip_limits){.inputs = 2}, err) &&
                    unflip_inject(session, mode, &(unflip_faults){.count = 2, .strike = "memory"}, err) &&
                    unflip_run(session, mode, t->inputs, 3, results, err);
    unflip_session_free(session);
    unflip_model_close(model);
    return ok;
}

static bool study(const tiny *t, bool harden, unflip_error *err) {
    const unflip_faults faults = {
        .sites = "attn.v,ffn.up", .target = harden ? NULL : "activations,weights", .bits = "30", .trials = 2};
    const unflip_campaign c = {.data = t->data,
                               .limit = 4,
                               .faults = &faults,
                               .by = "role",
                               .margin = 5,
                               .calibrate = t->data,
                               .calibrate_limit = 2,
                               .protect = harden ? "drop" : "none,range,repair",
                               .guard_sites = harden ? "attn.v" : NULL,
                               .session.threads = 1};
    unflip_model *model = unflip_model_open(t->folder, &(unflip_model_options){"none", .threads = 1}, err);
    char *text = !model ? NULL : harden ? unflip_harden(model, &c, 0, err) : unflip_scan(model, &c, err);
    const bool ok = text != NULL;
    unflip_free(text);
    unflip_model_close(model);
    return ok;
}

static bool scan(const tiny *t, unflip_error *err) {
    return study(t, false, err);
}

static bool harden(const tiny *t, unflip_error *err) {
    return study(t, true, err);
}

static void every_allocation_may_fail(void **state) {
    tiny encoder, decoder;
    tiny_write(&encoder, *state, TINY_BERT, 0);
    tiny_write(&decoder, *state, TINY_T5, 0);
    sweep(&encoder, load_and_run, 300);
    sweep(&decoder, load_and_run, 300);
    sweep(&encoder, scan, 100);
    sweep(&encoder, harden, 100);
    tiny_free(&encoder);
    tiny_free(&decoder);
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(every_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
