/* A run's details are a byte of flags and then the parts that those announce:
 *
 *   fault   the site's number in the piece, or NEW_SITE and then its type, its rank and its name;
 *           each part of the index in LEB128; the old bits; and the one bit that changed, or the new bits
 *   output  a text, or a float
 *   score   a float
 *
 * Texts end with a zero byte, and numbers of four bytes are little-endian. */
#include "store/details.h"

#include <math.h>
#include <string.h>

enum {
    NEW_FAULT = 1,
    SAME_FAULT = 2, /* as the run before, as when a trial strikes weights */
    ONE_BIT = 4,
    TEXT_OUTPUT = 8,
    NUMBER_OUTPUT = 16,
    NO_MARKS = 32,
    FULL_MARKS = 64,
    OTHER_SCORE = NO_MARKS | FULL_MARKS,
    GRADED = 128
};
enum { NEW_SITE = UF_MOST_PIECE_SITES };

static void remember_site(uf_details_history *history, const uf_stored_fault *fault) {
    if (history->site_count == UF_MOST_PIECE_SITES)
        return;
    history->sites[history->site_count].name = fault->site;
    history->sites[history->site_count].type = fault->type;
    history->sites[history->site_count++].rank = fault->rank;
}

/* Writing */

static bool put_byte(uf_bytes *bytes, unsigned value, unflip_error *err) {
    return uf_append(bytes, &(uint8_t){(uint8_t)value}, 1, err);
}

static bool put_text(uf_bytes *bytes, const char *text, unflip_error *err) {
    return uf_append(bytes, text, strlen(text) + 1, err);
}

static bool put_whole_number(uf_bytes *bytes, size_t value, unflip_error *err) {
    for (; value >= 0x80; value >>= 7)
        if (!put_byte(bytes, (value & 0x7F) | 0x80, err))
            return false;
    return put_byte(bytes, (unsigned)value, err);
}

static bool put_site(uf_bytes *bytes, uf_details_history *history, const uf_stored_fault *fault,
                     unflip_error *err) {
    for (size_t i = 0; i < history->site_count; i++)
        if (history->sites[i].name == fault->site)
            return put_byte(bytes, (unsigned)i, err);
    remember_site(history, fault);
    return put_byte(bytes, NEW_SITE, err) && put_byte(bytes, fault->type, err) &&
           put_byte(bytes, (unsigned)fault->rank, err) && put_text(bytes, fault->site, err);
}

static bool put_fault(uf_bytes *bytes, uf_details_history *history, const uf_stored_fault *fault,
                      unsigned flags, unflip_error *err) {
    bool ok = put_site(bytes, history, fault, err);
    for (int i = 0; ok && i < fault->rank; i++)
        ok = put_whole_number(bytes, fault->index[i], err);
    history->last = *fault;
    return ok && uf_append(bytes, &fault->before, sizeof fault->before, err) &&
           (flags & ONE_BIT ? put_byte(bytes, (unsigned)__builtin_ctz(fault->before ^ fault->after), err)
                            : uf_append(bytes, &fault->after, sizeof fault->after, err));
}

static bool is_same_fault(const uf_stored_fault *a, const uf_stored_fault *b) {
    return a->site == b->site && a->before == b->before && a->after == b->after &&
           !memcmp(a->index, b->index, (size_t)a->rank * sizeof *a->index);
}

static unsigned flags_of(const uf_details_history *history, const uf_run_details *d) {
    unsigned flags = d->graded ? GRADED : 0;
    if (d->fault.site && is_same_fault(&d->fault, &history->last))
        flags |= SAME_FAULT;
    else if (d->fault.site)
        flags |= NEW_FAULT | (__builtin_popcount(d->fault.before ^ d->fault.after) == 1 ? ONE_BIT : 0);
    if (d->own_output)
        flags |= isnan(d->output.number) ? TEXT_OUTPUT : NUMBER_OUTPUT;
    if (d->own_score)
        flags |= d->score == 0 ? NO_MARKS : d->score == 100 ? FULL_MARKS : OTHER_SCORE;
    return flags;
}

bool uf_append_details(uf_bytes *bytes, uf_details_history *history, const uf_run_details *d,
                       unflip_error *err) {
    const unsigned flags = flags_of(history, d);
    return put_byte(bytes, flags, err) &&
           (!(flags & NEW_FAULT) || put_fault(bytes, history, &d->fault, flags, err)) &&
           (!(flags & TEXT_OUTPUT) || put_text(bytes, d->output.text, err)) &&
           (!(flags & NUMBER_OUTPUT) || uf_append(bytes, &d->output.number, sizeof(float), err)) &&
           ((flags & OTHER_SCORE) != OTHER_SCORE || uf_append(bytes, &d->score, sizeof(float), err));
}

/* Reading. Past the end everything reads as zero, and `damaged` is checked once. */

typedef struct {
    const char *at, *end;
    bool damaged;
} reader;

static void take(reader *r, void *into, size_t size) {
    r->damaged |= (size_t)(r->end - r->at) < size;
    if (r->damaged) {
        memset(into, 0, size);
        return;
    }
    memcpy(into, r->at, size);
    r->at += size;
}

static unsigned take_byte_below(reader *r, size_t limit) {
    uint8_t byte;
    take(r, &byte, 1);
    r->damaged |= byte >= limit;
    return r->damaged ? 0 : byte;
}

static unsigned take_byte(reader *r) {
    return take_byte_below(r, UINT8_MAX + 1);
}

static const char *take_text(reader *r) {
    const char *text = r->at, *zero = memchr(r->at, 0, (size_t)(r->end - r->at));
    r->damaged |= !zero;
    r->at = zero ? zero + 1 : r->end;
    return zero ? text : "";
}

static size_t take_whole_number(reader *r) {
    size_t value = 0;
    for (unsigned shift = 0; shift < 8 * sizeof value; shift += 7) {
        const size_t byte = take_byte(r);
        value |= (byte & 0x7F) << shift;
        if (byte < 0x80)
            return value;
    }
    r->damaged = true;
    return 0;
}

static uf_stored_fault take_site(reader *r, uf_details_history *history) {
    const unsigned number = take_byte(r);
    uf_stored_fault fault = {0};
    if (number == NEW_SITE) {
        fault.type = (uf_type)take_byte_below(r, UF_TYPES);
        fault.rank = (int)take_byte_below(r, UF_MAX_RANK + 1);
        fault.site = take_text(r);
        remember_site(history, &fault);
    } else if (number < history->site_count) {
        fault.site = history->sites[number].name;
        fault.type = history->sites[number].type, fault.rank = history->sites[number].rank;
    } else {
        r->damaged = true;
    }
    return fault;
}

static uf_stored_fault take_fault(reader *r, uf_details_history *history, unsigned flags) {
    uf_stored_fault fault = take_site(r, history);
    for (int i = 0; i < fault.rank; i++)
        fault.index[i] = take_whole_number(r);
    take(r, &fault.before, sizeof fault.before);
    if (flags & ONE_BIT)
        fault.after = fault.before ^ 1U << take_byte_below(r, 8 * sizeof fault.before);
    else
        take(r, &fault.after, sizeof fault.after);
    return fault;
}

bool uf_read_details(const char **at, const char *end, uf_details_history *history, uf_run_details *d) {
    reader r = {.at = *at, .end = end};
    const unsigned flags = take_byte(&r);
    *d = (uf_run_details){.own_output = flags & (TEXT_OUTPUT | NUMBER_OUTPUT),
                          .own_score = flags & OTHER_SCORE,
                          .graded = flags & GRADED,
                          .output = {.text = "", .number = NAN},
                          .score = flags & FULL_MARKS ? 100 : 0};
    if (flags & NEW_FAULT)
        history->last = take_fault(&r, history, flags);
    if (flags & (NEW_FAULT | SAME_FAULT))
        d->fault = history->last;
    if (flags & TEXT_OUTPUT)
        d->output.text = take_text(&r);
    if (flags & NUMBER_OUTPUT)
        take(&r, &d->output.number, sizeof(float));
    if ((flags & OTHER_SCORE) == OTHER_SCORE)
        take(&r, &d->score, sizeof(float));
    *at = r.at;
    return !r.damaged;
}
