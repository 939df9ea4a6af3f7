#include "base/words.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

bool uf_next_word(uf_words *words) {
    if (!words->rest)
        return false;
    const char *start = words->rest + strspn(words->rest, " "), *end = start + strcspn(start, ",");
    words->rest = *end ? end + 1 : NULL;
    while (end > start && end[-1] == ' ')
        end--;
    snprintf(words->word, sizeof words->word, "%.*s", (int)(end - start), start);
    return true;
}

int uf_choice(const char *option, const char *word, const char *const *choices, unflip_error *err) {
    char list[256] = "";
    for (int i = 0; choices[i]; i++) {
        if (!strcasecmp(word, choices[i]))
            return i;
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s",
                 !i               ? ""
                 : choices[i + 1] ? ", "
                                  : " or ",
                 choices[i]);
    }
    uf_fail(err, UNFLIP_ERROR_USAGE, "%s: \"%s\" is not %s", option, word, list);
    return -1;
}

bool uf_number(const char *option, const char *word, double least, double most, double *out,
               unflip_error *err) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return uf_fail_memory(err);
    char *end;
    *out = strtod_l(word, &end, plain);
    freelocale(plain);
    return (end != word && !*end && *out >= least && *out <= most) ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "%s: \"%s\" is not a number from %g to %g", option, word, least,
                   most);
}

bool uf_whole_number(const char *option, const char *word, uint64_t least, uint64_t most, uint64_t *out,
                     unflip_error *err) {
    char *end;
    errno = 0;
    *out = strtoull(word, &end, 10);
    return (isdigit((unsigned char)*word) && !*end && !errno && *out >= least && *out <= most) ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "%s: \"%s\" is not a whole number from %" PRIu64 " to %" PRIu64,
                   option, word, least, most);
}

bool uf_range(const char *option, const char *word, size_t limit, size_t *first, size_t *last,
              unflip_error *err) {
    char *end;
    *first = *last = strtoull(word, &end, 10);
    if (*end == '-' && isdigit((unsigned char)end[1]))
        *last = strtoull(end + 1, &end, 10);
    if (!isdigit((unsigned char)*word) || *end || *first > *last)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: \"%s\" is not a number or a range such as 3-5", option,
                       word);
    return *last < limit ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "%s: %s is out of range: there are %zu, counted from 0", option,
                   word, limit);
}

void uf_nearest_offer(uf_nearest *nearest, const char *candidate) {
    enum { LONGEST = 64 };
    const size_t length = strnlen(nearest->word, LONGEST);
    size_t edits[LONGEST + 1];
    for (size_t j = 0; j <= length; j++)
        edits[j] = j;
    for (const char *c = candidate; *c; c++) {
        size_t diagonal = edits[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)nearest->word[j - 1]) != *c);
            diagonal = edits[j];
            edits[j] = UF_MIN(replaced, UF_MIN(edits[j], edits[j - 1]) + 1);
        }
    }
    /* A candidate that begins the word, as attn.v begins attn.value, is nearer than its edits say. */
    size_t distance =
        2 * edits[length] - (strncasecmp(nearest->word, candidate, strlen(candidate)) ? 0 : edits[length]);
    if (!nearest->best || distance < nearest->distance)
        *nearest = (uf_nearest){.word = nearest->word, .best = candidate, .distance = distance};
}
