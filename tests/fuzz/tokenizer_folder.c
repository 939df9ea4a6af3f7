/* The input is up to four parts between NULs: tokenizer.json, tokenizer_config.json, a text and a second. */
#include <stdio.h>
#include <unistd.h>

#include "text/tokenizer.h"
#include "text/unicode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void exercise(const char *folder, const char *text, const char *second, size_t size) {
    unflip_error err;
    uf_tokens tokens = {0};
    uf_encoding encoding = {.limit = size % 64, .lowercase = size % 3 == 0};
    uf_tokenizer *tokenizer = uf_tokenizer_open(folder, &err);
    if (tokenizer && uf_tokenize(tokenizer, text, *second ? second : NULL, encoding, &tokens, &err)) {
        size_t skipped = tokens.ids.count / 2; /* so as to start inside a character at times */
        char *back = uf_detokenize(tokenizer, tokens.ids.items + skipped, tokens.ids.count - skipped, &err);
        if (tokens.ids.count > encoding.limit || (back && back[uf_valid_prefix(uf_span_of(back))]))
            abort();
        free(back);
    }
    uf_tokens_free(&tokens);
    uf_tokenizer_close(tokenizer);
}

static char *write_part(const char *folder, const char *name, const char *part) {
    char *path = uf_format(NULL, "%s/%s", folder, name);
    FILE *file = path ? fopen(path, "w") : NULL;
    if (!file || fputs(*part ? part : "{}", file) < 0 || fclose(file))
        abort();
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char folder[] = P_tmpdir "/unflip-fuzz-XXXXXX";
    char *parts[4] = {calloc(size + UF_COUNT(parts), 1)};
    if (!parts[0] || !mkdtemp(folder))
        abort();
    memcpy(parts[0], data, size);
    for (size_t i = 1; i < UF_COUNT(parts); i++)
        parts[i] = parts[i - 1] + strlen(parts[i - 1]) + 1;
    char *paths[] = {write_part(folder, "tokenizer.json", parts[0]),
                     write_part(folder, "tokenizer_config.json", parts[1])};
    exercise(folder, parts[2], parts[3], size);
    for (size_t i = 0; i < UF_COUNT(paths); i++) {
        unlink(paths[i]);
        free(paths[i]);
    }
    rmdir(folder);
    free(parts[0]);
    return 0;
}
