/* drive_tokenize FOLDER: answers each JSON line of the input with one of output.
 *
 *     {"text": T, "second": T, "limit": N, "lowercase": B}  gives  {"ids": [...], "second_start": N, ...}
 *     {"ids": [...]}                                        gives  {"text": T} */
#include <stdio.h>

#include "formats/json.h"
#include "text/tokenizer.h"

static json_t *encode(const uf_tokenizer *tokenizer, const json_t *request, uf_tokens *tokens,
                      unflip_error *err) {
    const json_t *limit = json_object_get(request, "limit");
    uf_encoding encoding = {.limit = json_is_integer(limit) ? (size_t)json_integer_value(limit) : SIZE_MAX,
                            .lowercase = json_is_true(json_object_get(request, "lowercase"))};
    if (!uf_tokenize(tokenizer, uf_json_text(request, "text", ""), uf_json_text(request, "second", NULL),
                     encoding, tokens, err))
        return NULL;
    json_t *ids = json_array();
    for (size_t i = 0; i < tokens->ids.count; i++)
        json_array_append_new(ids, json_integer(tokens->ids.items[i]));
    return json_pack("{so sI sI sb}", "ids", ids, "second_start", (json_int_t)tokens->second_start, "closing",
                     (json_int_t)tokens->closing, "truncated", tokens->truncated);
}

static json_t *decode(const uf_tokenizer *tokenizer, const json_t *list, unflip_error *err) {
    int32_t *ids = UF_NEW(int32_t, json_array_size(list), err);
    for (size_t i = 0; ids && i < json_array_size(list); i++)
        ids[i] = (int32_t)json_integer_value(json_array_get(list, i));
    uf_tokens memory = {0};
    const char *text = ids ? uf_detokenize(tokenizer, ids, json_array_size(list), &memory, err) : NULL;
    json_t *answer = text ? json_pack("{ss}", "text", text) : NULL;
    uf_tokens_free(&memory);
    free(ids);
    return answer;
}

int main(int argc, char **argv) {
    unflip_error err = {.message = "usage: drive_tokenize FOLDER < REQUESTS"};
    uf_tokenizer *tokenizer = argc == 2 ? uf_tokenizer_open(argv[1], &err) : NULL;
    uf_tokens tokens = {0};
    char *line = NULL;
    size_t capacity = 0;
    bool ok = tokenizer;
    while (ok && getline(&line, &capacity, stdin) > 0) {
        json_t *request = json_loads(line, 0, NULL), *ids = json_object_get(request, "ids");
        json_t *answer = ids ? decode(tokenizer, ids, &err) : encode(tokenizer, request, &tokens, &err);
        ok = request && answer && !json_dumpf(answer, stdout, JSON_COMPACT) && puts("") >= 0;
        json_decref(answer);
        json_decref(request);
    }
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    free(line);
    uf_tokens_free(&tokens);
    uf_tokenizer_close(tokenizer);
    return !ok;
}
