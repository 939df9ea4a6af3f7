#include "tasks/beir.h"

#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "formats/table.h"
#include "tasks/paths.h"
#include "tasks/spaces.h"

static bool holds(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", *folder ? folder : ".", name) < PATH_MAX && uf_is_file(path);
}

bool uf_is_beir_folder(const char *path) {
    return holds(path, "corpus.jsonl") && holds(path, "queries.jsonl");
}

bool uf_beir_locate(uf_arena *arena, const char *path, const char **folder, const char **judgements,
                    unflip_error *err) {
    bool is_split = uf_has_suffix(path, ".tsv");
    *folder = uf_is_file(path) ? uf_beside(arena, path, "", err) : path;
    if (*folder && is_split && !uf_is_beir_folder(*folder))
        *folder = uf_join(arena, *folder, "..", err);
    if (!*folder)
        return false;
    if (!uf_is_beir_folder(*folder))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "%s: retrieval needs a folder with corpus.jsonl, queries.jsonl and qrels/test.tsv",
                       path);
    *judgements = is_split ? path : uf_join(arena, *folder, "qrels/test.tsv", err);
    return *judgements != NULL;
}

/* A document is its title, a space and its text, trimmed. */
static const char *document_text(uf_arena *arena, const uf_row *row, unflip_error *err) {
    const char *title = row->cells[2];
    char *text = uf_arena_alloc(arena, strlen(title) + strlen(row->cells[1]) + 2, err);
    if (!text)
        return NULL;
    stpcpy(stpcpy(stpcpy(text, title), " "), row->cells[1]);
    text[uf_without_trailing_spaces(text)] = '\0';
    return text + uf_leading_spaces(text);
}

static bool add(const uf_row *row, bool document, const char *prompt, uf_examples *examples,
                unflip_error *err) {
    if (examples->count == UF_MAX_ROWS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "%s: more rows than the limit of %d", examples->name,
                       UF_MAX_ROWS);
    uf_example example = {.input.prompt = prompt, .line = row->line};
    example.input.text = document
                             ? document_text(&examples->arena, row, err)
                             : uf_arena_text(&examples->arena, row->cells[1], strlen(row->cells[1]), err);
    return example.input.text && uf_set_label(&examples->arena, row->cells[0], &example, err) &&
           UF_PUSH(examples, example, err);
}

bool uf_beir_read(const char *folder, bool documents, const char *prompt, uf_examples *examples,
                  unflip_error *err) {
    static const char *const usual[] = {"_id,text", NULL};
    const uf_columns columns = {.usual = usual, .optional = documents ? "title" : NULL};
    examples->name = uf_join(&examples->arena, folder, documents ? "corpus.jsonl" : "queries.jsonl", err);
    uf_table *table = examples->name ? uf_table_open(examples->name, &columns, err) : NULL;
    uf_row row;
    bool ok = table != NULL;
    while (ok && (ok = uf_table_next(table, &row, err)) && row.count)
        ok = add(&row, documents, prompt, examples, err);
    uf_table_close(table);
    return ok;
}
