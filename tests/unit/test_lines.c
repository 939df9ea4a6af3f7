#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "formats/lines.h"
#include "support/scratch.h"

/* The file's lines, each followed by '|'; or the error. */
static void assert_reads(const char *folder, const char *bytes, size_t size, bool ok, const char *expected) {
    char *path = scratch_write(folder, "a.txt", bytes, size);
    unflip_error err;
    uf_lines *lines = uf_lines_open(path, &err);
    uf_bytes seen = {0};
    uf_line line;
    bool read = uf_append(&seen, "", 0, &err);
    while (read && (read = uf_lines_next(lines, &line, &err)) && line.text)
        read = uf_append(&seen, line.text, line.length, &err) && uf_append(&seen, "|", 1, &err);
    assert_int_equal(read, ok);
    if (ok)
        assert_string_equal(seen.items, expected);
    else
        assert_error_says(&err, expected);
    uf_lines_close(lines);
    free(seen.items);
    free(path);
}

#define READS(bytes, expected) assert_reads(*state, bytes, sizeof(bytes) - 1, true, expected)
#define FAILS(bytes, expected) assert_reads(*state, bytes, sizeof(bytes) - 1, false, expected)

static void keeps_every_line(void **state) {
    READS("", "");
    READS("\n", "|");
    READS("a\n\nb", "a||b|");
    READS("\xEF\xBB\xBFx\r\n\r\ny\rz\r\n", "x||y\rz|");
    READS("\xFF\xFEx\0\r\0\n\0\xE9\0", "x|\xC3\xA9|");
    READS("\xFE\xFF\0x\0\n\xD8\x3D\xDE\x00", "x|\xF0\x9F\x98\x80|");
}

static void reads_lines_that_end_in_cr(void **state) {
    READS("a\r\rb\r", "a||b|");
    READS("a\rb", "a|b|");
    READS("a\rb\rc\rd\r\ne\n", "a|b|c|d|e|");
    READS("\xFF\xFEx\0\r\0y\0\r\0", "x|y|");
    READS("a\rb\nc\n", "a\rb|c|");
    READS("a\r\r\nb\r\r\n", "a|b|");
    uf_bytes file = {0}, expected = {0};
    for (int i = 0; i < 50000; i++) /* several reads */
        assert_true(uf_append(&file, "ab\r", 3, NULL) && uf_append(&expected, "ab|", 3, NULL));
    assert_reads(*state, file.items, file.count, true, expected.items);
    free(file.items);
    free(expected.items);
}

static void names_the_bad_line(void **state) {
    FAILS("a\ncaf\xE9\n", "a.txt:2: not valid UTF-8");
    FAILS("a\0\n\0", "a.txt:1: a NUL");
    FAILS("\xFF\xFEx\0\n\0\x3D\xD8x\0", "a.txt:2: not valid UTF-16");
    FAILS("\xFF\xFEx\0\n\0y", "a.txt:2: not valid UTF-16");
    FAILS("a\rb\r\xE9\r", "a.txt:3: not valid UTF-8");
}

static void refuses_a_line_past_the_limit(void **state) {
    char *bytes = malloc(UF_MAX_LINE_BYTES + 1);
    assert_non_null(bytes);
    memset(bytes, 'a', UF_MAX_LINE_BYTES + 1);
    assert_reads(*state, bytes, UF_MAX_LINE_BYTES + 1, false, "a.txt:1: the line is longer");
    free(bytes);
}

static void half_a_line_is_not_ready(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
    uf_lines *lines = uf_lines_open("-", NULL);
    assert_int_equal(write(ends[1], "ab", 2), 2);
    assert_false(uf_lines_ready(lines));
    assert_int_equal(write(ends[1], "c\n", 2), 2);
    assert_true(uf_lines_ready(lines));
    uf_line line;
    assert_true(uf_lines_next(lines, &line, NULL));
    assert_string_equal(line.text, "abc");
    assert_false(uf_lines_ready(lines));
    close(ends[1]);
    assert_true(uf_lines_ready(lines));
    uf_lines_close(lines);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_every_line),         cmocka_unit_test(reads_lines_that_end_in_cr),
        cmocka_unit_test(names_the_bad_line),       cmocka_unit_test(refuses_a_line_past_the_limit),
        cmocka_unit_test(half_a_line_is_not_ready),
    };
    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
