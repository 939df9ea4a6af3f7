#include "pack/image.h"

#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/pages.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a pack's numbers are copied as they lie");

enum {
    PAGE = 4096,    /* of which the code mends a whole one */
    SLICE = 2 << 20 /* read by one thread: a huge page */
};

static const char MAGIC[8] = "\x89unflip\n";
static const size_t MOST_BODY = SIZE_MAX / 4;

typedef struct {
    char magic[sizeof MAGIC];
    uint64_t version, size;
    uint8_t zeros[32];
    uint64_t hash; /* of what comes before */
} header;

typedef struct {
    char magic[sizeof MAGIC];
    uint64_t version, weights_size, description_size;
    uint8_t zeros[24];
    uint64_t digest;
} trailer;

_Static_assert(sizeof(header) == UF_PACK_ALIGNMENT && sizeof(trailer) == UF_PACK_ALIGNMENT, "no padding");

/* Sizes in bytes, all of which follow from the body's. */
typedef struct {
    size_t body, row, parity, table, whole;
    size_t body_chunks, chunks;
} layout;

/* The usual rows would give a small body too much parity. With rows of half a page, a lost page still costs a
 * codeword only the two bytes that it can mend. */
static size_t code_row(size_t body) {
    const size_t groups = UF_CEIL_DIV(body, (size_t)UF_CODE_DATA * UF_CODE_ROW);
    const size_t even = UF_ROUND_UP(UF_CEIL_DIV(body, groups * UF_CODE_DATA), UF_PACK_ALIGNMENT);
    return groups > 2 ? UF_CODE_ROW : UF_MAX(even, PAGE / 2);
}

static layout layout_around(size_t body) {
    layout l = {.body = body, .row = code_row(body), .body_chunks = UF_CEIL_DIV(body, UF_CHUNK)};
    l.parity = uf_code_parity_size(body, l.row);
    l.chunks = l.body_chunks + UF_CEIL_DIV(l.parity, UF_CHUNK);
    l.table = UF_ROUND_UP(l.chunks * sizeof(uint32_t), UF_PACK_ALIGNMENT);
    l.whole = sizeof(header) + UF_SEAL_COPIES * l.table + l.body + l.parity;
    return l;
}

static layout layout_of(const uf_pack_image *image) {
    return layout_around(image->parts[UF_PACK_BODY].size);
}

/* A larger body always makes a larger pack, so a search finds the one of this size, if there is one. */
static bool find_layout(size_t whole, layout *found) {
    size_t least = 1, most = UF_MIN(whole, MOST_BODY) / UF_PACK_ALIGNMENT;
    while (least < most) {
        const size_t middle = (least + most) / 2;
        if (layout_around(middle * UF_PACK_ALIGNMENT).whole < whole)
            least = middle + 1;
        else
            most = middle;
    }
    *found = layout_around(least * UF_PACK_ALIGNMENT);
    return found->whole == whole;
}

static uint8_t *parity_of(const uf_pack_image *image, const layout *l) {
    return (uint8_t *)image->parts[UF_PACK_BACK].start + l->table;
}

/* The copies lie apart, so that a lost page leaves one. */
static uint32_t *table_of(const uf_pack_image *image, const layout *l, int copy) {
    uint8_t *const starts[UF_SEAL_COPIES] = {(uint8_t *)image->parts[UF_PACK_FRONT].start + sizeof(header),
                                             image->parts[UF_PACK_BACK].start,
                                             parity_of(image, l) + l->parity};
    return (uint32_t *)starts[copy];
}

static trailer *trailer_of(const uf_pack_image *image) {
    return (trailer *)(uf_pack_weights(image) + image->parts[UF_PACK_BODY].size) - 1;
}

static header header_for(size_t size) {
    header h = {.version = UF_PACK_VERSION, .size = size};
    memcpy(h.magic, MAGIC, sizeof MAGIC);
    h.hash = XXH3_64bits(&h, offsetof(header, hash));
    return h;
}

/* Each chunk of a file that was half overwritten by another pack has a right CRC in one of the tables. Only a
 * hash of them all shows that they do not belong together. */
static uint64_t digest_of(const uf_pack_image *image, const layout *l) {
    const size_t before = l->body_chunks - 1;
    return XXH3_64bits_withSeed(uf_pack_weights(image) + before * UF_CHUNK,
                                l->body - before * UF_CHUNK - sizeof(uint64_t),
                                XXH3_64bits(image->crcs, before * sizeof *image->crcs));
}

static void take_crcs(const uint8_t *bytes, size_t size, uint32_t *crcs) {
    for (size_t at = 0; at < size; at += UF_CHUNK)
        *crcs++ = uf_crc(UF_CRC_START, bytes + at, UF_MIN(UF_CHUNK, size - at));
}

/* `lent` is where the whole pack lies already, or NULL. */
static bool make_room(uf_pack_image *image, const layout *l, uint8_t *lent, unflip_error *err) {
    const size_t sizes[UF_PACK_PARTS] = {sizeof(header) + l->table, l->body, l->parity + 2 * l->table};
    image->lent = lent != NULL;
    for (size_t i = 0, at = 0; i < UF_PACK_PARTS; at += sizes[i++]) {
        image->parts[i] = (uf_memory_range){lent ? lent + at : uf_pages_new(sizes[i], err), sizes[i]};
        if (!image->parts[i].start)
            return false;
    }
    return (image->crcs = UF_NEW(uint32_t, l->table / sizeof(uint32_t), err)) != NULL;
}

static uf_code *code_over(const uf_pack_image *image, const layout *l, unflip_error *err) {
    return uf_code_over(uf_pack_weights(image), l->body, parity_of(image, l), l->row, err);
}

/* Makes the front and the back from the body, whose CRCs have been taken. */
static bool surround_body(uf_pack_image *image, const layout *l, uf_pool *pool, unflip_error *err) {
    uf_code *code = code_over(image, l, err);
    if (!code)
        return false;
    uf_code_encode(code, pool);
    uf_code_free(code);
    take_crcs(parity_of(image, l), l->parity, image->crcs + l->body_chunks);
    for (int copy = 0; copy < UF_SEAL_COPIES; copy++)
        memcpy(table_of(image, l, copy), image->crcs, l->table);
    *(header *)image->parts[UF_PACK_FRONT].start = header_for(l->whole);
    return true;
}

bool uf_pack_image_new(uf_pack_image *image, size_t weights_size, size_t description_size,
                       unflip_error *err) {
    const layout l =
        layout_around(UF_ROUND_UP(weights_size + description_size, UF_PACK_ALIGNMENT) + sizeof(trailer));
    image->weights_size = weights_size, image->description_size = description_size;
    return make_room(image, &l, NULL, err);
}

bool uf_pack_image_seal(uf_pack_image *image, uf_pool *pool, unflip_error *err) {
    const layout l = layout_of(image);
    trailer *end = trailer_of(image);
    *end = (trailer){.version = UF_PACK_VERSION,
                     .weights_size = image->weights_size,
                     .description_size = image->description_size};
    memcpy(end->magic, MAGIC, sizeof MAGIC);
    const size_t last = (l.body_chunks - 1) * UF_CHUNK;
    take_crcs(uf_pack_weights(image), last, image->crcs);
    image->digest = end->digest = digest_of(image, &l);
    take_crcs(uf_pack_weights(image) + last, l.body - last, image->crcs + l.body_chunks - 1);
    return surround_body(image, &l, pool, err);
}

static bool check_version(uint64_t version, unflip_error *err) {
    return version == UF_PACK_VERSION ||
           uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                   "it is a pack of format %llu, and this unflip reads format %d",
                   (unsigned long long)version, UF_PACK_VERSION);
}

/* A damaged header says nothing, and the pack must then fill its source. */
static bool read_layout(const uf_pack_source *source, layout *l, unflip_error *err) {
    header h = {0};
    if (source->size >= sizeof h && !uf_pack_source_read(source, 0, sizeof h, &h, err))
        return false;
    const bool whole =
        !memcmp(h.magic, MAGIC, sizeof MAGIC) && h.hash == XXH3_64bits(&h, offsetof(header, hash));
    if (whole && !check_version(h.version, err))
        return false;
    if (whole && (h.size > source->size || (source->path && h.size < source->size)))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "it has %zu bytes, and its header says %llu: it is %s",
                       source->size, (unsigned long long)h.size,
                       h.size > source->size ? "cut short" : "followed by other bytes");
    return find_layout(whole ? h.size : source->size, l) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "this is not a pack, or it is cut short");
}

bool uf_is_pack(const char *path) {
    uf_pack_source source = {0};
    char start[sizeof MAGIC] = {0}, end[sizeof MAGIC] = {0};
    layout l;
    if (!uf_is_file(path))
        return false;
    if (uf_pack_source_open(&source, path, NULL) &&
        uf_pack_source_read(&source, 0, sizeof start, start, NULL) && find_layout(source.size, &l))
        uf_pack_source_read(&source, sizeof(header) + l.table + l.body - sizeof(trailer), sizeof end, end,
                            NULL);
    uf_pack_source_close(&source);
    return uf_has_suffix(path, ".unflip") || !memcmp(start, MAGIC, sizeof MAGIC) ||
           !memcmp(end, MAGIC, sizeof MAGIC);
}

typedef struct {
    uf_pack_image *image;
    const uf_pack_source *source;
} reading;

/* A chunk's CRC is taken while it is in the cache. */
static bool read_slice(void *context, size_t slice, size_t worker, unflip_error *err) {
    (void)worker;
    const reading *r = context;
    const size_t end = UF_MIN((slice + 1) * SLICE, r->image->parts[UF_PACK_BODY].size);
    for (size_t at = slice * SLICE; at < end; at += UF_CHUNK) {
        uint8_t *chunk = uf_pack_weights(r->image) + at;
        const size_t size = UF_MIN(UF_CHUNK, end - at);
        if (!uf_pack_source_read(r->source, r->image->parts[UF_PACK_FRONT].size + at, size, chunk, err))
            return false;
        take_crcs(chunk, size, r->image->crcs + at / UF_CHUNK);
    }
    return true;
}

static bool read_parts(uf_pack_image *image, const layout *l, const uf_pack_source *source, uf_pool *pool,
                       unflip_error *err) {
    const uf_memory_range front = image->parts[UF_PACK_FRONT], back = image->parts[UF_PACK_BACK];
    if (!uf_pack_source_read(source, 0, front.size, front.start, err) ||
        !uf_parallel_try(pool, UF_CEIL_DIV(l->body, SLICE), read_slice, &(reading){image, source}, err) ||
        !uf_pack_source_read(source, l->whole - back.size, back.size, back.start, err))
        return false;
    take_crcs(parity_of(image, l), l->parity, image->crcs + l->body_chunks);
    return true;
}

static bool is_intact(const uf_pack_image *image, const layout *l) {
    const header expected = header_for(l->whole);
    bool intact = !memcmp(image->parts[UF_PACK_FRONT].start, &expected, sizeof expected);
    for (int copy = 0; copy < UF_SEAL_COPIES; copy++)
        intact &= !memcmp(table_of(image, l, copy), image->crcs, l->table);
    return intact;
}

static bool mend_body(uf_pack_image *image, const layout *l, uf_pool *pool, unflip_error *err) {
    uf_code *code = code_over(image, l, err);
    if (!code)
        return false;
    for (size_t chunk = 0; chunk < l->chunks; chunk++) {
        uint32_t *copies = chunk < l->body_chunks
                               ? code->data.crcs + chunk * UF_SEAL_COPIES
                               : code->parity.crcs + (chunk - l->body_chunks) * UF_SEAL_COPIES;
        for (int copy = 0; copy < UF_SEAL_COPIES; copy++)
            copies[copy] = table_of(image, l, copy)[chunk];
    }
    /* The first view's parity follows the body, so one lost page may hold some of each. */
    code->first_view = 1;
    if (uf_seal_inspect(&code->data, true, pool))
        uf_code_mend(code, pool);
    const size_t lost = uf_seal_inspect(&code->data, false, pool);
    const bool *first = memchr(code->data.damaged, true, l->body_chunks);
    if (lost)
        uf_set_error(err, UNFLIP_ERROR_FORMAT,
                     "it is damaged beyond repair, in %zu of its %zu blocks; the first starts at byte %zu",
                     lost, l->body_chunks,
                     sizeof(header) + l->table + (size_t)(first - code->data.damaged) * UF_CHUNK);
    uf_code_free(code);
    take_crcs(uf_pack_weights(image), l->body, image->crcs);
    return !lost;
}

static bool read_trailer(uf_pack_image *image, const layout *l, unflip_error *err) {
    const trailer *end = trailer_of(image);
    const size_t room = l->body - sizeof *end;
    if (memcmp(end->magic, MAGIC, sizeof MAGIC) != 0 || end->digest != digest_of(image, l))
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "it is damaged beyond repair: its parts are not those of one pack");
    if (!check_version(end->version, err))
        return false;
    if (end->weights_size % UF_PACK_ALIGNMENT || end->weights_size > room ||
        end->description_size > room - end->weights_size)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the sizes in its trailer do not fit it");
    image->weights_size = end->weights_size, image->description_size = end->description_size;
    image->digest = end->digest;
    return true;
}

bool uf_pack_image_load(uf_pack_image *image, const uf_pack_source *source, uf_pool *pool,
                        unflip_error *err) {
    layout l;
    if (!read_layout(source, &l, err) ||
        !make_room(image, &l, source->in_place ? (uint8_t *)source->bytes : NULL, err) ||
        !read_parts(image, &l, source, pool, err))
        return false;
    image->was_damaged = !is_intact(image, &l);
    if (!image->was_damaged)
        return read_trailer(image, &l, err);
    return mend_body(image, &l, pool, err) && read_trailer(image, &l, err) &&
           surround_body(image, &l, pool, err);
}

uf_stored_code uf_pack_image_code(const uf_pack_image *image) {
    const layout l = layout_of(image);
    return (uf_stored_code){
        .size = l.body, .row = l.row, .parity = parity_of(image, &l), .crcs = image->crcs};
}

static void free_part(uf_pack_image *image, int part) {
    uf_pages_free(image->lent ? NULL : image->parts[part].start, image->parts[part].size);
    image->parts[part].start = NULL;
}

void uf_pack_image_trim(uf_pack_image *image) {
    free_part(image, UF_PACK_BACK);
    free_part(image, UF_PACK_FRONT);
}

void uf_pack_image_free(uf_pack_image *image) {
    uf_pack_image_trim(image);
    free_part(image, UF_PACK_BODY);
    free(image->crcs);
    image->crcs = NULL;
}

bool uf_pack_image_check_pin(const uf_pack_image *image, const char *pinned, unflip_error *err) {
    char digits[UF_SHA256_LENGTH + 1];
    if (!pinned)
        return true;
    if (strlen(pinned) != UF_SHA256_LENGTH || pinned[strspn(pinned, "0123456789abcdefABCDEF")])
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`sha256` must be %d hexadecimal digits", UF_SHA256_LENGTH);
    uf_sha256(image->parts, UF_PACK_PARTS, digits);
    return !strcasecmp(digits, pinned) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "its SHA-256 is %s, and not the one that `sha256` asks for",
                   digits);
}
