/* The line, CSV and JSON readers. The first byte picks the columns; the content picks the format. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "formats/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const usual[] = {"a|source,b|target,c", "source,target", "a", NULL};
    static const char *const given[] = {NULL, "a,b", "2,1", "1"};
    if (!size)
        return 0;
    int file = memfd_create("table", 0);
    if (write(file, data + 1, size - 1) != (ssize_t)size - 1)
        abort();
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    unflip_error err = {0};
    uf_table *table = uf_table_open(path, &(uf_columns){given[data[0] % 4], usual, data[0] & 4}, &err);
    bool ok = table != NULL;
    uf_row row;
    double number;
    while (ok && uf_table_ready(table) && (ok = uf_table_next(table, &row, &err)) && row.count)
        for (size_t i = 0; i < row.count; i++)
            uf_cell_number(row.cells[i], &number);
    if (!ok && (!err.code || err.code == UNFLIP_ERROR_MEMORY))
        abort();
    uf_table_close(table);
    close(file);
    return 0;
}
