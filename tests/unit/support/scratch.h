/* What every unit test needs: cmocka, and a scratch folder that is removed afterwards. */
#ifndef UF_TEST_SCRATCH_H
#define UF_TEST_SCRATCH_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

/* cmocka fixtures; *state is the folder's path. */
int scratch_setup(void **state);
int scratch_teardown(void **state);
#define scratch_test(name) cmocka_unit_test_setup_teardown(name, scratch_setup, scratch_teardown)

/* Writes folder/name and returns its path, which the caller frees. */
char *scratch_write(const char *folder, const char *name, const void *bytes, size_t size);

/* Fails the test unless the error's message contains the words. */
void assert_error_says(const unflip_error *err, const char *words);

#endif
