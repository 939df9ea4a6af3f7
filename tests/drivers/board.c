/* drive_board MODEL file|memory THREADS [TEXT]: runs one input in each of the model's modes, without faults
 * and with several kinds, and prints a hash of each result's bits. Every build must print the same.
 *
 * In a minimal build it all happens in an arena, and a last line says what became of that. */
#include <inttypes.h>
#include <stdio.h>

#include "../../examples/board/any_input.h"
#include "unflip_board.h"

enum { TOKENS = 9, NEW_TOKENS = 6 };

static const struct {
    const char *name, *protect;
    unflip_faults faults;
} CASES[] = {
    {"clean", "repair", {0}},
    {"computed", "repair", {.bits = "sign,exponent", .count = 3}},
    {"at-rest", "repair", {.bits = "sign,exponent", .count = 3, .strike = "memory"}},
    {"weights", "repair", {.bits = "sign", .count = 20, .target = "weights", .sites = "linear"}},
    {"beyond-the-code", "repair", {.bits = "sign", .rate = "0.5", .target = "weights", .sites = "linear"}},
    {"unprotected", "none", {.bits = "sign,exponent", .count = 40}},
};

static unflip_workload work = {
    .session = {.max_new_tokens = NEW_TOKENS},
    .limits = {.text_bytes = 100, .tokens = 100, .width = ANY_WIDTH, .height = ANY_HEIGHT}};
static const char *text;
static any_input *any;
static unflip_error err;

static uint64_t hash_on(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001B3;
    return hash;
}

static uint64_t hash_of(const unflip_result *r) {
    uint64_t hash = hash_on(1, r->vector, r->vector ? r->width * sizeof *r->vector : 0);
    hash = hash_on(hash, r->text, r->text ? strlen(r->text) : 0);
    return hash_on(hash_on(hash, &r->loss, sizeof r->loss), &r->probability, sizeof r->probability);
}

static unflip_model *open_model(const char *protect) {
    unflip_model_options options = work.model;
    options.protect = protect;
    return work.path ? unflip_model_open(work.path, &options, &err)
                     : unflip_model_open_memory(work.bytes, work.size, &options, &err);
}

static bool run(unflip_session *session, unflip_mode mode, unflip_result *result) {
    return unflip_run(session, mode, text ? &(unflip_input){.text = text} : &any->input, 1, result, &err);
}

static bool run_case(size_t number, unflip_mode mode) {
    unflip_model *model = open_model(CASES[number].protect);
    unflip_session *session = model ? unflip_session_new(model, &work.session, &err) : NULL;
    unflip_result result;
    unflip_injected injected;
    const bool ok = session && (!number || unflip_inject(session, mode, &CASES[number].faults, &err)) &&
                    run(session, mode, &result) && unflip_inject_end(session, &injected, &err);
    if (ok) {
        const unflip_counts c = unflip_model_counts(model);
        printf("{\"mode\": %d, \"case\": \"%s\", \"bits\": \"%016" PRIx64
               "\", \"landed\": %d, \"repairs\": %d, "
               "\"reruns\": %d, \"restores\": %d, \"reloads\": %d}\n",
               (int)mode, CASES[number].name, hash_of(&result), (int)injected.landed, (int)c.repairs,
               (int)c.reruns, (int)c.restores, (int)c.reloads);
    }
    unflip_session_free(session);
    unflip_model_close(model);
    return ok;
}

static bool run_cases(void) {
    for (size_t mode = 0; mode <= UNFLIP_SCORE; mode++)
        for (size_t i = 0; work.modes[mode] && i < sizeof CASES / sizeof *CASES; i++)
            if (!run_case(i, (unflip_mode)mode))
                return false;
    return true;
}

#ifdef UF_HAS_ARENA
unflip_arena *unflip_program_arena;
static _Atomic long outside; /* allocations that did not go to the arena */

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker chooses these names
#define COUNTED(type, name, parameters, arguments)                                                           \
    type __real_##name parameters;                                                                           \
    type __wrap_##name parameters;                                                                           \
    type __wrap_##name parameters {                                                                          \
        outside++;                                                                                           \
        return __real_##name arguments;                                                                      \
    }
COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(int, posix_memalign, (void **memory, size_t alignment, size_t size), (memory, alignment, size))
COUNTED(void *, mmap, (void *at, size_t size, int access, int flags, int file, long offset),
        (at, size, access, flags, file, offset))
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

static bool serve(void) {
    unflip_model *model = open_model(NULL);
    unflip_session *session = model ? unflip_session_new(model, &work.session, &err) : NULL;
    unflip_result result;
    bool ok = session;
    for (size_t mode = 0; ok && mode <= UNFLIP_SCORE; mode++)
        ok = !work.modes[mode] || unflip_reserve(session, (unflip_mode)mode, &work.limits, &err);
    for (size_t mode = 0; ok && mode <= UNFLIP_SCORE; mode++)
        ok = !work.modes[mode] || run(session, (unflip_mode)mode, &result);
    ok = ok && unflip_model_scrub(model, SIZE_MAX, &err);
    unflip_session_free(session);
    unflip_model_close(model);
    return ok;
}

/* The arena is misaligned and dirty. The injector needs room beyond what was reported. */
static bool run_all(void) {
    const size_t size = unflip_arena_size(&work, &err), larger = 2 * size + (16 << 20);
    char *memory = size ? malloc(1 + larger) : NULL;
    if (!memory)
        return false;
    memset(memory, 0xA5, 1 + size);
    unflip_program_arena = unflip_arena_new(memory + 1, size - 1, &err);
    const bool less_fails = !serve() && err.code == UNFLIP_ERROR_MEMORY;
    unflip_program_arena = unflip_arena_new(memory + 1, size, &err);
    outside = 0;
    bool ok = serve();
    const long passed_by = outside;
    const unflip_arena_usage usage = unflip_arena_describe(unflip_program_arena);
    unflip_program_arena = unflip_arena_new(memory + 1, larger, &err);
    if ((ok = ok && run_cases()))
        printf("{\"size\": %zu, \"peak\": %zu, \"left\": %zu, \"outside\": %ld, \"less_fails\": %d}\n", size,
               usage.peak, usage.used + unflip_arena_describe(unflip_program_arena).used, passed_by,
               less_fails);
    unflip_program_arena = NULL;
    free(memory);
    return ok;
}
#else
static bool run_all(void) {
    return run_cases();
}
#endif

static void *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    void *bytes = file && !fseek(file, 0, SEEK_END) ? malloc(*size = (size_t)ftell(file)) : NULL;
    if (bytes && (fseek(file, 0, SEEK_SET) || fread(bytes, 1, *size, file) != *size))
        *size = 0;
    if (file)
        fclose(file);
    return bytes;
}

int main(int argc, char **argv) {
    if (argc < 4)
        return 2;
    if (strcmp(argv[2], "memory") != 0)
        work.path = argv[1];
    else
        work.bytes = read_file(argv[1], &work.size);
    work.model.threads = work.session.threads = (int)strtol(argv[3], NULL, 10);
    text = argv[4];
    unflip_model *model = open_model(NULL);
    if (model) {
        const unflip_model_info info = unflip_model_describe(model);
        memcpy(work.modes, info.can, sizeof work.modes);
        work.modes[UNFLIP_WRITE] &= text != NULL;
        any = any_input_new(&info, TOKENS);
    }
    unflip_model_close(model);
    const bool ok = any && run_all();
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    any_input_free(any);
    free((void *)work.bytes);
    return !ok;
}
