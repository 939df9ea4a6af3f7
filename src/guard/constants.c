#include "guard/constants.h"

#include <stdatomic.h>
#include <string.h>

#include "base/pages.h"
#include "guard/code.h"

enum { COPIES = 3 };

/* At most a chunk of one range. It has no padding, since its copies are compared and voted on as bytes. */
typedef struct {
    uint8_t *start;
    uint32_t size, crc;
    uint64_t group;
} piece;

struct uf_constants {
    piece (*pieces)[COPIES];
    size_t count, size;
    /* Its data is the pieces end to end. They are copied there only to be encoded or mended, and at other
     * times it takes no memory. */
    uf_code *code;
    uint8_t *gathered;
    atomic_size_t scrubbed; /* pieces; after the last comes the parity */
};

static uint32_t crc_of(const piece *p) {
    return uf_crc(UF_CRC_START, p->start, p->size);
}

static bool piece_intact(const piece copies[COPIES], unsigned groups) {
    return !memcmp(copies, copies + 1, (COPIES - 1) * sizeof *copies) &&
           (!(copies->group & groups) || crc_of(copies) == copies->crc);
}

static void cut_into_pieces(uf_constants *c, uf_memory_range range, size_t group) {
    for (size_t at = 0; at < range.size; at += UF_CHUNK, c->count++) {
        piece p = {.start = (uint8_t *)range.start + at,
                   .size = (uint32_t)UF_MIN(UF_CHUNK, range.size - at),
                   .group = 1U << group};
        p.crc = crc_of(&p);
        for (int i = 0; i < COPIES; i++)
            c->pieces[c->count][i] = p;
    }
    c->size += range.size;
}

static void gather(const uf_constants *c) {
    for (size_t i = 0, at = 0; i < c->count; at += c->pieces[i++]->size)
        memcpy(c->gathered + at, c->pieces[i]->start, c->pieces[i]->size);
}

static bool prepare(uf_constants *c, const uf_memory_list *groups, size_t count, unflip_error *err) {
    size_t pieces = 0;
    for (size_t g = 0; g < count; g++) {
        if (groups[g].failed)
            return uf_fail_memory(err);
        for (size_t i = 0; i < groups[g].ranges.count; i++)
            pieces += UF_CEIL_DIV(groups[g].ranges.items[i].size, UF_CHUNK);
    }
    if (!(c->pieces = uf_alloc(pieces, sizeof *c->pieces, err)))
        return false;
    for (size_t g = 0; g < count; g++)
        for (size_t i = 0; i < groups[g].ranges.count; i++)
            cut_into_pieces(c, groups[g].ranges.items[i], g);
    if (!(c->gathered = uf_pages_new(c->size, err)) || !(c->code = uf_code_new(c->gathered, c->size, err)))
        return false;
    gather(c);
    uf_code_encode(c->code, NULL);
    uf_pages_clear(c->gathered, c->size);
    return true;
}

uf_constants *uf_constants_new(uf_memory_list *groups, size_t count, unflip_error *err) {
    uf_constants *c = UF_NEW(uf_constants, 1, err);
    const bool ok = c && prepare(c, groups, count, err);
    for (size_t g = 0; g < count; g++)
        free(groups[g].ranges.items);
    if (ok)
        return c;
    uf_constants_free(c);
    return NULL;
}

void uf_constants_free(uf_constants *c) {
    if (!c)
        return;
    uf_code_free(c->code);
    uf_pages_free(c->gathered, c->size);
    free(c->pieces);
    free(c);
}

bool uf_constants_intact(const uf_constants *c, unsigned groups) {
    for (size_t i = 0; c && i < c->count; i++)
        if (!piece_intact(c->pieces[i], groups))
            return false;
    return true;
}

static bool parity_intact(const uf_constants *c) {
    for (size_t chunk = 0; chunk < c->code->parity.chunks; chunk++)
        if (!uf_seal_perfect(&c->code->parity, chunk))
            return false;
    return true;
}

bool uf_constants_scrub(uf_constants *c, size_t bytes) {
    if (!c || bytes >= c->size)
        return !c || (uf_constants_intact(c, UF_ALL_CONSTANTS) && parity_intact(c));
    for (size_t done = 0; done < bytes;) {
        const size_t i = c->scrubbed++ % (c->count + 1);
        if (i < c->count ? !piece_intact(c->pieces[i], UF_ALL_CONSTANTS) : !parity_intact(c))
            return false;
        done += i < c->count ? c->pieces[i]->size : c->code->parity.size;
    }
    return true;
}

static void vote(piece copies[COPIES]) {
    uint8_t *a = (uint8_t *)copies, *b = a + sizeof *copies, *c = b + sizeof *copies;
    for (size_t i = 0; i < sizeof *copies; i++)
        a[i] = b[i] = c[i] = (a[i] & b[i]) | (c[i] & (a[i] | b[i]));
}

/* Whole pieces are not written, since a thread may read those without a lock. */
static void scatter(const uf_constants *c) {
    for (size_t i = 0, at = 0; i < c->count; at += c->pieces[i++]->size)
        if (memcmp(c->pieces[i]->start, c->gathered + at, c->pieces[i]->size) != 0)
            memcpy(c->pieces[i]->start, c->gathered + at, c->pieces[i]->size);
}

bool uf_constants_mend(uf_constants *c) {
    if (!c)
        return true;
    for (size_t i = 0; i < c->count; i++)
        vote(c->pieces[i]);
    gather(c);
    const size_t damaged =
        uf_seal_inspect(&c->code->data, true, NULL) + uf_seal_inspect(&c->code->parity, true, NULL);
    const bool mended = !damaged || uf_code_mend(c->code, NULL) == UF_MENDED;
    if (mended)
        scatter(c);
    uf_pages_clear(c->gathered, c->size);
    return mended;
}

size_t uf_constants_size(const uf_constants *c) {
    return c ? c->size : 0;
}

size_t uf_constants_overhead(const uf_constants *c) {
    return c ? c->count * sizeof *c->pieces + c->code->parity.size : 0;
}
