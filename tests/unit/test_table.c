#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "formats/table.h"
#include "support/scratch.h"

/* The `text` column, each cell followed by '|'; or the error. The name "-" sends the content down a pipe. */
static void assert_reads(const char *folder, const char *name, const char *quoting, const char *content,
                         bool ok, const char *expected) {
    const bool piped = !strcmp(name, "-");
    char *path = piped ? NULL : scratch_write(folder, name, content, strlen(content));
    if (piped) {
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        assert_int_equal(write(ends[1], content, strlen(content)), strlen(content));
        assert_int_equal(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
        close(ends[0]), close(ends[1]);
    }
    static const char *const usual[] = {"text", NULL};
    unflip_error err = {0};
    uf_table *table =
        uf_table_open(piped ? name : path, &(uf_columns){.usual = usual, .quoting = quoting}, &err);
    uf_bytes seen = {0};
    uf_cells row;
    bool read = table && uf_append(&seen, "", 0, &err);
    while (read && (read = uf_table_next(table, &row, &err)) && row.count)
        read = uf_append(&seen, row.cells[0], strlen(row.cells[0]), &err) && uf_append(&seen, "|", 1, &err);
    if (ok)
        assert_string_equal(read ? seen.items : err.message, expected);
    else
        assert_error_says(&err, expected);
    uf_table_close(table);
    free(seen.items);
    free(path);
}

#define READS(name, quoting, content, expected) assert_reads(*state, name, quoting, content, true, expected)
#define FAILS(name, quoting, content, expected) assert_reads(*state, name, quoting, content, false, expected)

static void other_rows_show_that_marks_are_text(void **state) {
    READS("a.tsv", NULL, "text\tn\n\"Go.\"\t1\nb\t2\nA \"c\" d\t3\n", "\"Go.\"|b|A \"c\" d|");
    READS("a.TSV", NULL, "text\tn\n\"No,\" I said\t1\n\"Go.\"\t2\n", "\"No,\" I said|\"Go.\"|");
    READS("a.tsv", NULL, "text\tn\n\"Go.\"\t1\nb\t5\" disk\n", "\"Go.\"|b|");
    READS("a.tsv", NULL, "text\n\"Go.\"\n\"open\n", "\"Go.\"|\"open|");
    READS("a.csv", NULL, "text,n\n\"Go.\",1\nA \"c\" d,2\n", "\"Go.\"|A \"c\" d|");
    READS("-", NULL, "text\tn\nA \"c\" d\t1\n\"Go.\"\t2\n", "A \"c\" d|\"Go.\"|");
}

static void other_rows_show_that_marks_enclose(void **state) {
    READS("a.tsv", NULL, "\"text\"\t\"n\"\n\"Go.\"\t1\n", "Go.|");
    READS("a.tsv", NULL, "text\tn\n\"Go.\"\t1\n\"A \"\"c\"\"\"\t2\n", "Go.|A \"c\"|");
    READS("a.tsv", NULL, "text\tn\n\"Go.\"\t1\n\"a\tb\"\t2\n", "Go.|a\tb|");
    READS("a.tsv", NULL, "text\tn\n\"Go.\"\t1\n\"a\nb\"\t2\n", "Go.|a\nb|");
    READS("a.tsv", NULL, "text\tn\n\"Go.\"\t\"1\"\n", "Go.|");
    READS("a.csv", NULL, "text,n\n\"Go.\",1\n", "Go.|");
    READS("a.csv", NULL, "text,n\n\"Go.\",1\n5\" disk,2\n\"a,b\",3\n", "Go.|5\" disk|a,b|");
    READS("a.csv", NULL, "text,n\r\"a\nb\",1\rc,2\r", "a\nb|c|");
}

static void the_option_settles_an_ambiguous_file(void **state) {
    const char *unclear = "text\tn\nb\t1\n\"Go.\"\t2\n";
    FAILS("a.tsv", NULL, unclear, "a.tsv:3: cannot tell");
    READS("a.tsv", "csv", unclear, "b|Go.|");
    READS("a.tsv", "none", unclear, "b|\"Go.\"|");
    READS("a.tsv", NULL, "text\tn\nb\t\"not read\"\n", "b|");
    FAILS("a.tsv", NULL, "text\tn\n\"Go.\"\t1\n5\" disk\t2\n\"a\tb\"\t3\n", "a.tsv:2: cannot tell");
    FAILS("-", NULL, "text,n\n\"Go.\",1\nA \"c\" d,2\n", "standard input:2: cannot tell");
    READS("a.csv", "none", "text,n\n\"open,1\nb,2\n", "\"open|b|");
    READS("a.tsv", "csv", "n\ttext\n1\t\"a\nb\tc\"\n", "a\nb\tc|");
    FAILS("a.csv", "csv", "text,n\n\"Go.\",5\" disk\n", "a.csv:2: a quotation mark");
    FAILS("a.csv", "all", "text\na\n", "is not auto, csv or none");
}

static void json_values_matter_only_where_they_are_read(void **state) {
    READS("a.JSONL", NULL,
          "{\"n\": NaN, \"text\": \"NaN\"}\r{\"text\": \"b\", \"n\": [-Infinity, \"\\u0000\"]}\r", "NaN|b|");
    FAILS("a.jsonl", NULL, "{\"text\": NaN}", "a.jsonl:1: \"text\" is null or not a finite number");
    FAILS("a.jsonl", NULL, "{\"text\": \"a\\u0000b\"}", "a.jsonl:1: \"text\" holds a NUL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_rows_show_that_marks_are_text),
        cmocka_unit_test(other_rows_show_that_marks_enclose),
        cmocka_unit_test(the_option_settles_an_ambiguous_file),
        cmocka_unit_test(json_values_matter_only_where_they_are_read),
    };
    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
