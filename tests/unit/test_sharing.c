/* Threads share one model while its weights are damaged, repaired and scrubbed. */
#include <pthread.h>
#include <string.h>

#include "runtime/engine.h"
#include "support/tiny.h"

enum { USERS = 3, ROUNDS = 20 };

typedef struct {
    const tiny *t;
    unflip_model *model;
    const unflip_result *clean;
    size_t wrong;
} user;

static void *use(void *context) {
    user *u = context;
    unflip_result results[TINY_TEXTS];
    unflip_session *session = unflip_session_new(u->model, &(unflip_session_options){2}, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        unflip_run(session, UNFLIP_EMBED, u->t->inputs, TINY_TEXTS, results, NULL);
        for (size_t i = 0; i < TINY_TEXTS; i++)
            u->wrong += !results[i].bad &&
                        memcmp(results[i].vector, u->clean[i].vector, results[i].width * sizeof(float)) != 0;
    }
    unflip_session_free(session);
    return NULL;
}

static void no_thread_gets_a_wrong_result(void **state) {
    tiny t;
    unflip_error err;
    unflip_result clean[TINY_TEXTS];
    tiny_write(&t, *state, TINY_BERT, 0);
    unflip_model *model = tiny_open(&t, NULL, NULL);
    unflip_session *session = unflip_session_new(model, NULL, &err);
    assert_ok(unflip_run(session, UNFLIP_EMBED, t.inputs, TINY_TEXTS, clean, &err), err);
    user users[USERS];
    pthread_t threads[USERS];
    for (int i = 0; i < USERS; i++) {
        users[i] = (user){&t, model, clean};
        assert_int_equal(pthread_create(&threads[i], NULL, use, &users[i]), 0);
    }
    const uf_graph *graph = &model->loaded->graph;
    uf_random random = uf_random_at(0, 0, 0, 0, 0);
    for (int round = 0; round < 2 * ROUNDS; round++) {
        pthread_rwlock_wrlock(
            &model->weights_lock); /* only so that a race detector does not report the radiation */
        ((uint32_t *)graph->weights)[uf_random_below(&random, graph->weights_size)] ^= 1U << 30;
        pthread_rwlock_unlock(&model->weights_lock);
        if (round % 2)
            assert_ok(unflip_model_scrub(model, SIZE_MAX, &err), err);
    }
    for (int i = 0; i < USERS; i++)
        assert_true(!pthread_join(threads[i], NULL) && !users[i].wrong);
    assert_true(unflip_model_counts(model).restores >= ROUNDS && !unflip_model_counts(model).reloads);
    unflip_session_free(session);
    unflip_model_close(model);
    tiny_free(&t);
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(no_thread_gets_a_wrong_result)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
