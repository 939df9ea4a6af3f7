/* Parses the values of options: lists, choices, numbers and ranges. An error starts with `option` as it is
 * given, which in the library is a field's name in backticks. */
#ifndef UF_BASE_WORDS_H
#define UF_BASE_WORDS_H

#include "base/memory.h"

enum { UF_WORD_SIZE = 1024 };

/* for (uf_words words = {"a, b"}; uf_next_word(&words);) gives "a" and "b" in words.word. */
typedef struct {
    const char *rest;
    char word[UF_WORD_SIZE];
} uf_words;

bool uf_next_word(uf_words *words);

/* The word's place among `choices`, which end with NULL, in either letter case; or -1 and an error. */
int uf_choice(const char *option, const char *word, const char *const *choices, unflip_error *err);

/* With a decimal point, whatever the locale. */
bool uf_number(const char *option, const char *word, double least, double most, double *out,
               unflip_error *err);
bool uf_whole_number(const char *option, const char *word, uint64_t least, uint64_t most, uint64_t *out,
                     unflip_error *err);

/* "3" or "3-5", below `limit`. */
bool uf_range(const char *option, const char *word, size_t limit, size_t *first, size_t *last,
              unflip_error *err);

/* Finds the candidate that is the fewest edits from a word. */
typedef struct {
    const char *word, *best;
    size_t distance;
} uf_nearest;

void uf_nearest_offer(uf_nearest *nearest, const char *candidate);

#endif
