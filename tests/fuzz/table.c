/* The line, CSV and JSON readers. The first byte picks the columns; the content picks the format. */
#include "formats/table.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const usual[] = {"a|source,b|target,c", "source,target", "a", NULL};
    static const char *const given[] = {NULL, "a,b", "2,1", "1"};
    if (!size)
        return 0;
    const char *path = fuzz_file((uf_span){(const char *)data + 1, size - 1});
    unflip_error err = {0};
    uf_table *table = uf_table_open(path, &(uf_columns){given[data[0] % 4], usual, data[0] & 4}, &err);
    bool ok = table != NULL;
    uf_cells row;
    double number;
    while (ok && uf_table_ready(table) && (ok = uf_table_next(table, &row, &err)) && row.count)
        for (size_t i = 0; i < row.count; i++)
            uf_cell_number(row.cells[i], &number);
    if (!ok)
        fuzz_check_refusal(&err, err.code == UNFLIP_ERROR_USAGE ? NULL : path);
    uf_table_close(table);
    return 0;
}
