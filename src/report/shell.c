#include "report/shell.h"

#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@";

/* The bytes of the first character, or 0 if it could not be seen and copied as it is. */
static size_t visible_length(const char *text) {
    utf8proc_int32_t code;
    const utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
    return length > 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CN &&
                   utf8proc_category(code) <= UTF8PROC_CATEGORY_ZS
               ? (size_t)length
               : 0;
}

/* What cannot be seen goes in POSIX's $'\ooo', which is wrong but harmless in a shell too old for it. */
bool uf_append_word(uf_bytes *line, const char *word, unflip_error *err) {
    const size_t quotes = !*word || *word == '=' || word[strspn(word, PLAIN)];
    bool ok = uf_append(line, " ", line->count > 0, err) && uf_append(line, "'", quotes, err);
    for (size_t length; ok && *word; word += UF_MAX(length, 1)) {
        char code[16];
        snprintf(code, sizeof code, "'$'\\%03o''", (unsigned char)*word);
        length = visible_length(word);
        ok = *word == '\'' ? uf_append(line, "'\\''", 4, err)
             : length      ? uf_append(line, word, length, err)
                           : uf_append(line, code, strlen(code), err);
    }
    return ok && uf_append(line, "'", quotes, err);
}

/* Undoes uf_append_word, and Python's shlex.quote, in place. Returns where the next word starts, or NULL. */
static char *unquote(char *word) {
    char *to = word, *from = word, quote = 0;
    for (; *from && (quote || *from != ' '); from++) {
        if (!quote && !strncmp(from, "$'\\", 3) && strspn(from + 3, "01234567") == 3 && from[6] == '\'')
            *to++ = (char)strtol(from + 3, &from, 8);
        else if (quote ? *from == quote : *from == '\'' || *from == '"')
            quote = (char)(quote ? 0 : *from);
        else if (!quote && *from == '\\' && from[1])
            *to++ = *++from;
        else
            *to++ = *from;
    }
    char *next = *from ? from + 1 : NULL;
    *to = '\0';
    return next;
}

/* `insert` goes after the subcommand, where no other option can take it for a value. With it, the options
 * that name outputs are left out. */
static json_t *requote(const char *stored, const char *insert, const char *ending) {
    char *copy = strdup(stored);
    uf_bytes line = {0};
    bool ok = copy != NULL, after_flag = false;
    size_t count = 0, skip = 0;
    for (char *word = copy, *next; ok && word; word = next) {
        next = unquote(word);
        if (*insert && !after_flag && !skip)
            skip = !strcmp(word, "-o") || !strcmp(word, "--output") || !strcmp(word, "--log-faults") ? 2
                   : !strcmp(word, "--json") || !strcmp(word, "--quiet")                             ? 1
                                                                                                     : 0;
        if (skip) {
            skip--;
            continue;
        }
        after_flag = *word == '-' && !strchr(word, '=');
        ok = uf_append_word(&line, word, NULL) &&
             (++count != 2 || uf_append(&line, insert, strlen(insert), NULL));
    }
    json_t *json = ok && uf_append(&line, ending, strlen(ending), NULL) ? json_string(line.items) : NULL;
    free(copy);
    free(line.items);
    return json;
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

json_t *uf_safe_command(const char *line) {
    return starts_with(line, "unflip ") ? requote(line, "", "") : json_null();
}

json_t *uf_replay_command(const char *line, double cell, double trial, double input, double tolerance,
                          const char *dtype) {
    char insert[128], judged[48] = "";
    uf_bytes ending = {0};
    if (!starts_with(line, "unflip scan ") && !starts_with(line, "unflip eval "))
        return json_null();
    snprintf(insert, sizeof insert, " --replay %.15g,%.15g,%.15g", cell, trial, input);
    if (tolerance > 0)
        snprintf(judged, sizeof judged, " --tolerance %.15g", tolerance);
    const bool ok = uf_append(&ending, judged, strlen(judged), NULL) &&
                    (!dtype || (uf_append(&ending, " --dtype", strlen(" --dtype"), NULL) &&
                                uf_append_word(&ending, dtype, NULL)));
    json_t *json = ok ? requote(line, insert, ending.items) : NULL;
    free(ending.items);
    return json;
}
