/* What only a program with several campaigns in one process can meet. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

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

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(looking_at_a_file_keeps_its_lock)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
