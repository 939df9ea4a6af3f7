/* What only a program with several campaigns in one process can meet, and the bytes of runs' details. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "store/details.h"
#include "store/store.h"
#include "support/tiny.h"

static bool is_locked_against_others(const char *path) {
    const pid_t child = fork();
    struct flock lock = {.l_type = F_WRLCK};
    if (!child)
        _exit(!fcntl(open(path, O_RDWR), F_GETLK, &lock) && lock.l_type != F_UNLCK);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WEXITSTATUS(status);
}

static void looking_at_a_file_keeps_its_lock(void **state) {
    unflip_error err;
    char *path = uf_format(&err, "%s/run.db", (const char *)*state);
    json_t *settings = json_pack("{si}", "seed", 0);
    uf_store *store = uf_store_open(path, settings, &err);
    assert_ok(store && uf_store_commit(store, &err), err);
    assert_true(uf_is_store(path) && !uf_store_lock(path, &err));
    assert_error_says(&err, "another scan");
    assert_true(is_locked_against_others(path));
    uf_store_close(store);
    assert_false(is_locked_against_others(path));
    json_decref(settings);
    free(path);
}

static bool add_inputs(void *context, const uf_run_piece *piece, unflip_error *err) {
    (void)err;
    *(uint32_t *)context += piece->runs->input;
    return true;
}

static void the_parts_of_a_file_keep_apart(void **state) {
    unflip_error err;
    char *path = uf_format(&err, "%s/run.db", (const char *)*state);
    json_t *settings[] = {json_pack("{si si}", "seed", 0, "parts", 3), json_pack("{si}", "seed", 1)};
    for (uint32_t part = 0; part < UF_COUNT(settings); part++) {
        uf_store *store = uf_store_lock(path, &err);
        const uf_run_piece piece = {.header = {.cell = 1, .rows = 1, .runs = 1, .observed = 1},
                                    .runs = &(uf_run){.input = 10 + part},
                                    .observations = &(float){0}};
        assert_ok(store, err);
        uf_store_use_part(store, part);
        assert_ok(uf_store_begin(store, settings[part], &err) &&
                      uf_store_drop_runs(store, 0, UINT32_MAX, &err) && uf_store_add(store, &piece, &err) &&
                      uf_store_finish(store, settings[part], &err),
                  err);
        uf_store_close(store);
    }
    uf_store *store = uf_store_read(path, &err);
    size_t parts = 0;
    assert_ok(store && uf_store_count_parts(store, &parts, &err), err);
    assert_int_equal(parts, 3);
    for (uint32_t part = 0; part < parts; part++) {
        uint32_t inputs = 0;
        uf_store_use_part(store, part);
        json_t *results = uf_store_results(store, &err);
        assert_ok(results && uf_store_visit(store, 1, 0, 1, add_inputs, &inputs, &err), err);
        assert_int_equal(inputs, part < 2 ? 10 + part : 0);
        assert_true(json_equal(results, part < 2 ? settings[part] : json_null()));
        json_decref(results);
    }
    uf_store_close(store);
    json_decref(settings[0]);
    json_decref(settings[1]);
    free(path);
}

/* With more sites than a piece numbers. */
static void details_read_back_unless_they_are_cut_short(void **state) {
    (void)state;
    enum { SITES = UF_MOST_PIECE_SITES + 10, RUNS = 2 * SITES };
    char names[SITES][8];
    uf_run_details written[RUNS], read;
    uf_details_history history;
    uf_bytes bytes = {0};
    uf_begin_details(&history);
    for (uint32_t i = 0; i < RUNS; i++) {
        snprintf(names[i % SITES], sizeof *names, "s%u", i % SITES);
        written[i] =
            (uf_run_details){.fault = {.site = names[i % SITES],
                                       .rank = 2,
                                       .index = {i, (size_t)i * i},
                                       .before = i,
                                       .after = i ^ (i % 5)},
                             .own_output = true,
                             .own_score = true,
                             .output = {.text = i % 2 ? "cat" : "", .number = i % 2 ? NAN : (float)i},
                             .score = (float)(i % 3 * 50)};
        assert_true(uf_append_details(&bytes, &history, &written[i], NULL));
    }
    const char *at = bytes.items, *end = at + bytes.count;
    uf_begin_details(&history);
    for (const uf_run_details *wanted = written; wanted < written + RUNS; wanted++) {
        const char *start = at;
        uf_details_history before = history;
        assert_true(uf_read_details(&at, end, &history, &read));
        assert_string_equal(read.fault.site, wanted->fault.site);
        assert_memory_equal(read.fault.index, wanted->fault.index, sizeof read.fault.index);
        assert_true(read.fault.before == wanted->fault.before && read.fault.after == wanted->fault.after);
        assert_string_equal(read.output.text, wanted->output.text);
        assert_true(read.score == wanted->score &&
                    (*read.output.text || read.output.number == wanted->output.number));
        assert_false(uf_read_details(&start, at - 1, &before, &read));
    }
    assert_ptr_equal(at, end);
    free(bytes.items);
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(looking_at_a_file_keeps_its_lock),
                                       scratch_test(the_parts_of_a_file_keep_apart),
                                       cmocka_unit_test(details_read_back_unless_they_are_cut_short)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
