#include "formats/pickle.h"

#include <inttypes.h>
#include <string.h>

#include "formats/checkpoint_file.h"

/* A tensor takes about 30 steps. The limit also bounds the stack, the memo and the tree. */
enum { MAX_STEPS = 2 << 20, MAX_TEXT = 4096, MAX_GLOBAL = 128 };

enum {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1
};

typedef uf_pickle_value value;

typedef struct {
    uf_pickle_reader *reader;
    UF_ARRAY(value *) stack, memo;
    UF_ARRAY(size_t) marks;
    size_t steps;
    uint64_t start, buffered_from, buffered_to;
    uint8_t buffer[2 * MAX_TEXT];
    unflip_error *err;
} machine;

static bool malformed(machine *m) {
    return uf_fail(m->err, UNFLIP_ERROR_FORMAT, "the pickle is malformed at byte %" PRIu64,
                   m->reader->offset);
}

static bool spend(machine *m, size_t steps) {
    m->steps += steps;
    return (m->steps <= MAX_STEPS && m->reader->offset - m->start <= UF_MAX_HEADER_BYTES) ||
           uf_fail(m->err, UNFLIP_ERROR_LIMIT, "the pickle is past the limit of %d steps or %d bytes",
                   MAX_STEPS, UF_MAX_HEADER_BYTES);
}

/* The next bytes, at most MAX_TEXT of them; they last until the next call. */
static const uint8_t *take(machine *m, size_t size) {
    uf_pickle_reader *reader = m->reader;
    if (size > reader->end - reader->offset) {
        uf_fail(m->err, UNFLIP_ERROR_FORMAT, "the file is cut off");
        return NULL;
    }
    if (reader->offset + size > m->buffered_to) {
        size_t fill = UF_MIN(sizeof m->buffer, reader->end - reader->offset);
        if (!uf_read_at(reader->descriptor, reader->offset, fill, m->buffer, m->err))
            return NULL;
        m->buffered_from = reader->offset;
        m->buffered_to = reader->offset + fill;
    }
    reader->offset += size;
    return m->buffer + (reader->offset - size - m->buffered_from);
}

static bool take_number(machine *m, size_t size, uint64_t *number) {
    const uint8_t *bytes = take(m, size);
    *number = 0;
    if (bytes)
        memcpy(number, bytes, size);
    return bytes;
}

static bool push(machine *m, value content) {
    value *made = uf_arena_alloc(&m->reader->values, sizeof *made, m->err);
    if (made)
        *made = content;
    return made && UF_PUSH(&m->stack, made, m->err);
}

static bool push_integer(machine *m, size_t size, bool is_signed) {
    uint64_t bits;
    if (size > sizeof bits)
        return take(m, size) && push(m, (value){.kind = UF_PICKLE_OPAQUE});
    if (!take_number(m, size, &bits))
        return false;
    if (is_signed && size && bits >> (8 * size - 1))
        bits |= UINT64_MAX << (8 * size - 1);
    return push(m, (value){.kind = UF_PICKLE_INTEGER, .integer = (int64_t)bits});
}

static bool push_text(machine *m, uf_pickle_kind kind, const void *bytes, size_t length) {
    const char *text = bytes ? uf_arena_text(&m->reader->values, bytes, length, m->err) : NULL;
    return text && (strlen(text) == length || malformed(m)) && push(m, (value){.kind = kind, .text = text});
}

static bool push_string(machine *m, size_t length_bytes) {
    uint64_t length;
    if (!take_number(m, length_bytes, &length))
        return false;
    if (length > MAX_TEXT)
        return uf_fail(m->err, UNFLIP_ERROR_LIMIT, "a string in the pickle is past the limit of %d bytes",
                       MAX_TEXT);
    return push_text(m, UF_PICKLE_TEXT, take(m, length), length);
}

static bool push_global(machine *m) {
    char name[MAX_GLOBAL];
    size_t length = 0;
    for (int lines = 0; lines < 2; length++) {
        uint64_t c;
        if (!take_number(m, 1, &c) || (length == sizeof name && !malformed(m)))
            return false;
        lines += c == '\n';
        name[length] = (char)(c == '\n' ? '.' : c);
    }
    name[--length] = '\0';
    if (!m->reader->allows(name))
        return uf_fail(m->err, UNFLIP_ERROR_UNSUPPORTED,
                       "the pickle names %s, which is no part of plain weights; nothing was executed", name);
    return push_text(m, UF_PICKLE_GLOBAL, name, length);
}

/* The last `count` values, which must all lie above the newest mark. */
static value **top(machine *m, size_t count) {
    size_t floor = m->marks.count ? m->marks.items[m->marks.count - 1] : 0;
    if (m->stack.count - floor >= count)
        return m->stack.items + (m->stack.count - count);
    malformed(m);
    return NULL;
}

static bool pop_mark(machine *m, size_t *count) {
    if (!m->marks.count)
        return malformed(m);
    *count = m->stack.count - m->marks.items[--m->marks.count];
    return true;
}

static bool add_items(machine *m, value *container, value *const *items, size_t count) {
    if (container->count + count > container->capacity) {
        size_t capacity = 2 * (size_t)container->count + count;
        value **larger = uf_arena_alloc(&m->reader->values, capacity * sizeof *larger, m->err);
        if (!larger)
            return false;
        for (size_t i = 0; i < container->count; i++)
            larger[i] = container->items[i];
        container->items = larger;
        container->capacity = (uint32_t)capacity;
    }
    for (size_t i = 0; i < count; i++)
        container->items[container->count++] = items[i];
    return true;
}

static bool make_tuple(machine *m, size_t count) {
    value tuple = {.kind = UF_PICKLE_TUPLE}, **items = top(m, count);
    if (!items || !add_items(m, &tuple, items, count))
        return false;
    m->stack.count -= count;
    return push(m, tuple);
}

static bool extend(machine *m, uf_pickle_kind kind, size_t count) {
    value **values = top(m, count + 1);
    if (!values)
        return false;
    if (values[0]->kind != kind || (kind == UF_PICKLE_DICT && count % 2))
        return malformed(m);
    m->stack.count -= count;
    return add_items(m, values[0], values + 1, count);
}

/* Python 3 fills an OrderedDict afterwards; Python 2 passed it a list of pairs. */
static bool push_ordered_dict(machine *m, const value *arguments) {
    value dict = {.kind = UF_PICKLE_DICT};
    const value *pairs = arguments->count ? arguments->items[0] : arguments;
    for (size_t i = 0; i < pairs->count; i++)
        if ((pairs->items[i]->count != 2 && !malformed(m)) || !spend(m, 2) ||
            !add_items(m, &dict, pairs->items[i]->items, 2))
            return false;
    return push(m, dict);
}

static bool reduce(machine *m) {
    value **values = top(m, 2);
    if (!values)
        return false;
    const value *global = values[0], *arguments = values[1];
    if (global->kind != UF_PICKLE_GLOBAL || arguments->kind != UF_PICKLE_TUPLE)
        return malformed(m);
    m->stack.count -= 2;
    if (!strcmp(global->text, "collections.OrderedDict"))
        return push_ordered_dict(m, arguments);
    value call = *arguments;
    call.kind = UF_PICKLE_CALL;
    call.text = global->text;
    return push(m, call);
}

/* The only state that plain weights carry is a dict's `_metadata`, which says nothing of their values. */
static bool drop_state(machine *m) {
    value **values = top(m, 2);
    if (!values || (values[0]->kind != UF_PICKLE_DICT && !malformed(m)))
        return false;
    m->stack.count--;
    return true;
}

static bool make_persistent(machine *m) {
    value **id = top(m, 1);
    if (!id || ((*id)->kind != UF_PICKLE_TUPLE && !malformed(m)))
        return false;
    value persistent = **id;
    persistent.kind = UF_PICKLE_PERSISTENT;
    m->stack.count--;
    return push(m, persistent) && UF_PUSH(&m->reader->persistent, m->stack.items[m->stack.count - 1], m->err);
}

static bool memoise(machine *m, size_t index_bytes) {
    uint64_t index;
    value **last = top(m, 1);
    if (!last || !take_number(m, index_bytes, &index) || (index >= MAX_STEPS && !malformed(m)))
        return false;
    while (m->memo.count <= index)
        if (!UF_PUSH(&m->memo, NULL, m->err))
            return false;
    m->memo.items[index] = *last;
    return true;
}

static bool recall(machine *m, size_t index_bytes) {
    uint64_t index;
    return take_number(m, index_bytes, &index) &&
           (index < m->memo.count && m->memo.items[index] ? UF_PUSH(&m->stack, m->memo.items[index], m->err)
                                                          : malformed(m));
}

static bool step(machine *m, int opcode) {
    uint64_t number;
    size_t count;
    switch (opcode) {
    case PROTO:
        return take_number(m, 1, &number) &&
               (number <= 3 ||
                uf_fail(m->err, UNFLIP_ERROR_UNSUPPORTED,
                        "pickle protocol %d is not supported; torch.save writes 2", (int)number));
    case MARK: return UF_PUSH(&m->marks, m->stack.count, m->err);
    case NONE: return push(m, (value){.kind = UF_PICKLE_NONE});
    case NEWTRUE:
    case NEWFALSE: return push(m, (value){.kind = UF_PICKLE_INTEGER, .integer = opcode == NEWTRUE});
    case BININT: return push_integer(m, 4, true);
    case BININT1: return push_integer(m, 1, false);
    case BININT2: return push_integer(m, 2, false);
    case LONG1: return take_number(m, 1, &number) && push_integer(m, number, true);
    case BINFLOAT: return take(m, sizeof(double)) && push(m, (value){.kind = UF_PICKLE_OPAQUE});
    case SHORT_BINSTRING: return push_string(m, 1);
    case BINUNICODE: return push_string(m, 4);
    case GLOBAL: return push_global(m);
    case EMPTY_TUPLE: return make_tuple(m, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: return make_tuple(m, (size_t)opcode - TUPLE1 + 1);
    case TUPLE: return pop_mark(m, &count) && make_tuple(m, count);
    case EMPTY_LIST: return push(m, (value){.kind = UF_PICKLE_LIST});
    case APPEND: return extend(m, UF_PICKLE_LIST, 1);
    case APPENDS: return pop_mark(m, &count) && extend(m, UF_PICKLE_LIST, count);
    case EMPTY_DICT: return push(m, (value){.kind = UF_PICKLE_DICT});
    case SETITEM: return extend(m, UF_PICKLE_DICT, 2);
    case SETITEMS: return pop_mark(m, &count) && extend(m, UF_PICKLE_DICT, count);
    case REDUCE: return reduce(m);
    case BUILD: return drop_state(m);
    case BINPERSID: return make_persistent(m);
    case BINPUT: return memoise(m, 1);
    case LONG_BINPUT: return memoise(m, 4);
    case BINGET: return recall(m, 1);
    case LONG_BINGET: return recall(m, 4);
    default:
        return uf_fail(m->err, UNFLIP_ERROR_FORMAT, "pickle opcode 0x%02x at byte %" PRIu64 " is not allowed",
                       (unsigned)opcode, m->reader->offset - 1);
    }
}

static bool run(machine *m) {
    for (uint64_t opcode; take_number(m, 1, &opcode);) {
        if (opcode == STOP)
            return (m->stack.count == 1 && !m->marks.count) || malformed(m);
        if (!spend(m, 1) || !step(m, (int)opcode))
            break;
    }
    return false;
}

const uf_pickle_value *uf_pickle_read(uf_pickle_reader *reader, unflip_error *err) {
    machine m = {.reader = reader, .start = reader->offset, .err = err};
    const value *result = UF_RESERVE(&m.stack, 1, err) && run(&m) ? m.stack.items[0] : NULL;
    free(m.stack.items);
    free(m.memo.items);
    free(m.marks.items);
    return result;
}

void uf_pickle_free(uf_pickle_reader *reader) {
    free(reader->persistent.items);
    uf_arena_free(&reader->values);
}
