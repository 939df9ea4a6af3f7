#include "tasks/answer_match.h"

/* These two are Python's str.isspace and str.isalnum. */
static bool is_space(int32_t c) {
    return uf_is_space(c) || (c >= 0x1C && c <= 0x1F);
}

static bool is_alphanumeric(int32_t c) {
    const utf8proc_category_t category = utf8proc_category(c);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
           (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
}

/* Python lowercases a sigma that ends a word in another way, so both forms become one. */
static bool put_letters(uf_span answer, uf_bytes *letters, unflip_error *err) {
    enum { FINAL_SIGMA = 0x3C2, SIGMA = 0x3C3 };
    bool ok = uf_append(letters, "", 0, err);
    for (size_t at = 0; ok && at < answer.size;) {
        const int32_t c = uf_next_char(answer, &at);
        ok = (c < 0x80 && uf_is_punctuation(c)) ||
             uf_put_lowercase(letters, c == FINAL_SIGMA ? SIGMA : c, err);
    }
    return ok;
}

static bool is_article(uf_span word) {
    return (word.size == 1 && *word.at == 'a') || (word.size == 2 && !memcmp(word.at, "an", 2)) ||
           (word.size == 3 && !memcmp(word.at, "the", 3));
}

/* A run of letters and digits, or else one character. */
static uf_span next_piece(uf_span text, size_t *at, int32_t *first) {
    const size_t start = *at;
    *first = uf_next_char(text, at);
    for (size_t next = *at;
         is_alphanumeric(*first) && next < text.size && is_alphanumeric(uf_next_char(text, &next));)
        *at = next;
    return uf_subspan(text, start, *at);
}

bool uf_normalize_answer(uf_span answer, uf_bytes *words, unflip_error *err) {
    uf_bytes letters = {0};
    words->count = 0;
    bool ok = uf_append(words, "", 0, err) && put_letters(answer, &letters, err), apart = false;
    for (size_t at = 0; ok && at < letters.count;) {
        int32_t first;
        const uf_span piece = next_piece(uf_span_in(&letters), &at, &first);
        const bool dropped = is_space(first) || is_article(piece);
        ok = dropped || (uf_append(words, " ", apart && words->count, err) && uf_put(words, piece, err));
        apart = dropped;
    }
    free(letters.items);
    return ok;
}

static size_t count_words(const char *text) {
    size_t count = *text != '\0';
    for (; *text; text++)
        count += *text == ' ';
    return count;
}

/* Blanks out the first such word, so that it is matched only once. */
static bool take_word(char *words, const char *word, size_t length) {
    for (char *at = words; *(at += strspn(at, " ")); at += strcspn(at, " "))
        if (strcspn(at, " ") == length && !memcmp(at, word, length)) {
            memset(at, ' ', length);
            return true;
        }
    return false;
}

bool uf_answer_f1(const char *given, const char *wanted, double *f1, unflip_error *err) {
    char *left = uf_copy_text(wanted, strlen(wanted), err);
    if (!left)
        return false;
    size_t shared = 0;
    for (const char *at = given; *(at += strspn(at, " ")); at += strcspn(at, " "))
        shared += take_word(left, at, strcspn(at, " "));
    const size_t words = count_words(given) + count_words(wanted);
    *f1 = words ? 2 * (double)shared / (double)words : 1;
    free(left);
    return true;
}
