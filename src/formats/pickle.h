/* Python's pickles, protocol 2, read into a tree. A call is recorded and never made. */
#ifndef UF_FORMATS_PICKLE_H
#define UF_FORMATS_PICKLE_H

#include "base/memory.h"

typedef enum {
    UF_PICKLE_NONE,
    UF_PICKLE_INTEGER, /* booleans too */
    UF_PICKLE_OPAQUE,  /* a float, or an integer beyond 64 bits */
    UF_PICKLE_TEXT,
    UF_PICKLE_GLOBAL, /* text: "module.name" */
    UF_PICKLE_TUPLE,
    UF_PICKLE_LIST,
    UF_PICKLE_DICT,      /* items: key, value, key, value... An OrderedDict is one too. */
    UF_PICKLE_CALL,      /* text: the global; items: the arguments */
    UF_PICKLE_PERSISTENT /* items: those of the id, a tuple */
} uf_pickle_kind;

/* Values may be shared, and may contain themselves. */
typedef struct uf_pickle_value {
    uf_pickle_kind kind;
    uint32_t count, capacity;
    int64_t integer;
    const char *text;
    struct uf_pickle_value **items;
} uf_pickle_value;

/* Reads pickles that follow one another in a file. The caller sets the first four fields; the rest are zero.
 */
typedef struct {
    int descriptor;
    uint64_t offset, end;
    bool (*allows)(const char *global);
    UF_ARRAY(const uf_pickle_value *) persistent; /* every such value so far */
    uf_arena values;
} uf_pickle_reader;

/* Advances the offset. The value lasts until the reader is freed. Errors do not name the file. */
const uf_pickle_value *uf_pickle_read(uf_pickle_reader *reader, unflip_error *err);
void uf_pickle_free(uf_pickle_reader *reader);

#endif
