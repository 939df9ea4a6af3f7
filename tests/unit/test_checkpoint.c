#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "formats/checkpoint.h"
#include "support/scratch.h"

enum { ROWS = 64, COLUMNS = 100, THREADS = 4 };

/* Holds one tensor, "w", whose elements are 0, 1, 2 and so on, and which is not aligned in the file. */
static uf_checkpoint *open_counting(const char *folder) {
    static const char header[] = "{\"w\":{\"dtype\":\"F32\",\"shape\":[64,100],\"data_offsets\":[0,25600]}}";
    uf_bytes file = {0};
    assert_true(uf_append(&file, &(uint64_t){strlen(header)}, sizeof(uint64_t), NULL));
    assert_true(uf_append(&file, header, strlen(header), NULL));
    for (int i = 0; i < ROWS * COLUMNS; i++)
        assert_true(uf_append(&file, &(float){(float)i}, sizeof(float), NULL));
    free(scratch_write(folder, "model.safetensors", file.items, file.count));
    free(file.items);
    uf_checkpoint *checkpoint = uf_checkpoint_open(folder, NULL);
    assert_non_null(checkpoint);
    return checkpoint;
}

/* Returns the tensor if every row is right. */
static void *read_rows(void *tensor) {
    float row[COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++)
        if ((i % COLUMNS == 0 && !uf_tensor_read(tensor, i, COLUMNS, row, NULL)) ||
            row[i % COLUMNS] != (float)i)
            return NULL;
    return tensor;
}

static void threads_share_a_tensor(void **state) {
    uf_checkpoint *checkpoint = open_counting(*state);
    void *tensor = (void *)uf_checkpoint_find(checkpoint, "w"), *results[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_rows, tensor), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], &results[i]);
    for (int i = 0; i < THREADS; i++)
        assert_non_null(results[i]);
    uf_checkpoint_close(checkpoint);
}

static void reading_past_the_tensor_is_refused(void **state) {
    uf_checkpoint *checkpoint = open_counting(*state);
    const uf_tensor *tensor = uf_checkpoint_find(checkpoint, "w");
    float values[2];
    unflip_error err;
    assert_null(uf_checkpoint_find(checkpoint, "v"));
    assert_false(uf_tensor_read(tensor, tensor->count - 1, 2, values, &err));
    assert_false(uf_tensor_read(tensor, SIZE_MAX, 2, values, &err));
    assert_error_says(&err, "w: it has only 6400 elements");
    uf_checkpoint_close(checkpoint);
}

static void a_file_that_shrinks_while_open_is_an_error(void **state) {
    uf_checkpoint *checkpoint = open_counting(*state);
    const uf_tensor *tensor = uf_checkpoint_find(checkpoint, "w");
    float value;
    unflip_error err;
    assert_int_equal(truncate(tensor->path, 1000), 0);
    assert_false(uf_tensor_read(tensor, tensor->count - 1, 1, &value, &err));
    assert_error_says(&err, "model.safetensors: w: the file is cut off");
    uf_checkpoint_close(checkpoint);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_tensor),
        cmocka_unit_test(reading_past_the_tensor_is_refused),
        cmocka_unit_test(a_file_that_shrinks_while_open_is_an_error),
    };
    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
