#include "text/charsmap.h"

#include <endian.h>

enum { MAX_RULE_BYTES = 64, HAS_LEAF = 1 << 8, WHOLE_GRAPHEME_BYTES = 5 };
static const uint32_t IS_LEAF = 1U << 31;

static uint32_t offset_of(uint32_t unit) {
    return (unit >> 10) << (unit & 512 ? 8 : 0);
}

/* The unit that a byte leads to, moving the node on; 0 if there is none. */
static uint32_t follow(const uf_charsmap *map, uint32_t *node, uint8_t byte) {
    *node ^= byte;
    uint32_t unit = *node < map->unit_count ? map->units[*node] : IS_LEAF;
    *node ^= offset_of(unit);
    return byte && (unit & (IS_LEAF | 0xFF)) == byte ? unit : 0;
}

static uint32_t root(const uf_charsmap *map) {
    return map->unit_count ? offset_of(map->units[0]) : 0;
}

/* The size of the shortest or longest rule that starts the text, or 0, and its replacement. */
static size_t find_rule(const uf_charsmap *map, uf_span text, bool longest, uf_span *replacement) {
    size_t size = 0;
    uint32_t node = root(map), unit;
    for (size_t i = 0; i < UF_MIN(text.size, (size_t)MAX_RULE_BYTES) && (longest || !size);) {
        if (!(unit = follow(map, &node, (uint8_t)text.at[i++])))
            break;
        if (unit & HAS_LEAF && (i == text.size || !uf_is_continuation(text.at[i]))) {
            *replacement = uf_span_of(map->replacements + (map->units[node] & ~IS_LEAF));
            size = i;
        }
    }
    return size;
}

/* Checks all that find_rule relies on. */
static bool is_sound(const uf_charsmap *map, uf_span replacements) {
    if (uf_valid_prefix(replacements) < replacements.size)
        return false;
    for (size_t i = 0; i < map->unit_count; i++) {
        if ((map->units[i] & (IS_LEAF | HAS_LEAF)) != HAS_LEAF)
            continue;
        size_t leaf = i ^ offset_of(map->units[i]);
        size_t start = leaf < map->unit_count ? map->units[leaf] & ~IS_LEAF : SIZE_MAX;
        if (start >= replacements.size || uf_is_continuation(replacements.at[start]) ||
            !memchr(replacements.at + start, 0, UF_MIN(replacements.size - start, MAX_RULE_BYTES + 1U)))
            return false;
    }
    return true;
}

static uint32_t read_u32(const char *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return le32toh(value);
}

bool uf_charsmap_read(uf_charsmap *map, uf_span bytes, unflip_error *err) {
    if (!bytes.size)
        return true;
    size_t trie_size = bytes.size < 4 ? 0 : read_u32(bytes.at);
    if (!trie_size || trie_size % 4 || trie_size > bytes.size - 4)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the charsmap's trie does not fit its size");
    uf_span replacements = uf_subspan(bytes, 4 + trie_size, bytes.size);
    if (!(map->units = UF_NEW(uint32_t, trie_size / 4, err)) ||
        !(map->replacements = uf_copy_text(replacements.at, replacements.size, err)))
        return false;
    map->unit_count = trie_size / 4;
    map->replacements_size = replacements.size;
    for (size_t i = 0; i < map->unit_count; i++)
        map->units[i] = read_u32(bytes.at + 4 + 4 * i);
    if (!is_sound(map, replacements))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the charsmap has a rule without a valid replacement");
    for (size_t byte = 0; byte < UF_COUNT(map->starts_rule); byte++) {
        uint32_t node = root(map);
        map->starts_rule[byte] = follow(map, &node, (uint8_t)byte) & HAS_LEAF;
    }
    return true;
}

/* libcrypto has this, but only the hub may link it. */
static bool decode_base64(uf_span text, uf_bytes *bytes, unflip_error *err) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    while (text.size && text.at[text.size - 1] == '=')
        text.size--;
    uint32_t bits = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.at[i], sizeof digits - 1);
        if (!digit)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "the charsmap is not base64 at character %zu", i);
        bits = bits << 6 | (uint32_t)(digit - digits);
        if (i % 4 && !UF_PUSH(bytes, (char)(bits >> (6 - 2 * (i % 4))), err))
            return false;
    }
    return true;
}

bool uf_charsmap_read_base64(uf_charsmap *map, uf_span text, unflip_error *err) {
    uf_bytes bytes = {0};
    bool ok = decode_base64(text, &bytes, err) && uf_charsmap_read(map, uf_span_in(&bytes), err);
    free(bytes.items);
    return ok;
}

void uf_charsmap_free(uf_charsmap *map) {
    free(map->units);
    free(map->replacements);
}

static size_t grapheme_end(uf_span text, size_t at) {
    int32_t state = 0, last = uf_next_char(text, &at);
    for (size_t after = at; at < text.size; at = after) {
        int32_t next = uf_next_char(text, &after);
        if (utf8proc_grapheme_break_stateful(last, next, &state))
            break;
        last = next;
    }
    return at;
}

/* Like the reference, this lets a rule for the start of a short grapheme replace all of it. */
static bool put_grapheme(const uf_charsmap *map, uf_span grapheme, uf_bytes *out, unflip_error *err) {
    uf_span piece;
    if (grapheme.size <= WHOLE_GRAPHEME_BYTES && find_rule(map, grapheme, false, &piece))
        return uf_put(out, piece, err);
    for (size_t at = 0; at < grapheme.size; at += uf_char_size(grapheme.at[at])) {
        piece = uf_subspan(grapheme, at, at + uf_char_size(grapheme.at[at]));
        find_rule(map, piece, false, &piece);
        if (!uf_put(out, piece, err))
            return false;
    }
    return true;
}

/* Whether the byte is a whole grapheme that no rule changes. */
static bool is_plain(const uf_charsmap *map, uf_span text, size_t at) {
    char byte = text.at[at];
    return uf_is_ascii(byte) && byte != '\r' && !map->starts_rule[(uint8_t)byte] &&
           (at + 1 == text.size || uf_is_ascii(text.at[at + 1]));
}

bool uf_charsmap_apply(const uf_charsmap *map, uf_span text, uf_bytes *out, unflip_error *err) {
    for (size_t start = 0, end = 0; start < text.size; start = end) {
        while (end < text.size && is_plain(map, text, end))
            end++;
        bool plain = end > start;
        end = plain ? end : grapheme_end(text, start);
        uf_span piece = uf_subspan(text, start, end);
        if (!(plain ? uf_put(out, piece, err) : put_grapheme(map, piece, out, err)))
            return false;
    }
    return true;
}

bool uf_charsmap_apply_spm(const uf_charsmap *map, uf_span text, uf_bytes *out, unflip_error *err) {
    const uf_span mark = uf_span_of(UF_SPACE_MARK);
    if (!uf_put(out, mark, err))
        return false;
    for (bool after_space = true; text.size;) {
        uf_span piece = uf_subspan(text, 0, uf_char_size(*text.at));
        size_t size = find_rule(map, text, true, &piece);
        text = uf_subspan(text, size ? size : piece.size, text.size);
        for (size_t i = 0, kept = 0; i < piece.size; i++) {
            bool space = piece.at[i] == ' ';
            if (space && after_space && !kept)
                continue;
            if (!(space ? uf_put(out, mark, err) : UF_PUSH(out, piece.at[i], err)))
                return false;
            after_space = space;
            kept++;
        }
    }
    while (uf_ends_with(uf_span_in(out), mark))
        out->count -= mark.size;
    return true;
}
