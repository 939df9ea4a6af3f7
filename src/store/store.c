#include "store/store.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "stats/sample_design.h"

enum { APPLICATION_ID = 0x756E666C }; /* "unfl" */

/* A commit and a read wait for each other, and each takes a moment. A writer has more to lose by giving up.
 */
enum { READER_WAIT_MS = 10 * 1000, WRITER_WAIT_MS = 600 * 1000 };

struct uf_store {
    sqlite3 *db;
    char *name;
    bool empty;
    int version;
    size_t part;
    sqlite3_stmt *insert, *select;
    uf_bytes runs, observations, details; /* aligned copies of a piece's */
};

static const char SCHEMA[] =
    "CREATE TABLE documents (key TEXT PRIMARY KEY, json TEXT NOT NULL);"
    "CREATE TABLE pieces (cell INTEGER NOT NULL, trial INTEGER NOT NULL, rows INTEGER NOT NULL,"
    " weight_faults INTEGER NOT NULL, weight_bit INTEGER NOT NULL, reloaded INTEGER NOT NULL,"
    " runs BLOB NOT NULL, observations BLOB NOT NULL);"
    "CREATE INDEX pieces_by_trial ON pieces (cell, trial);";

#define PIECE_COLUMNS "cell, trial, rows, weight_faults, weight_bit, reloaded, runs, observations"

/* A piece without details has the checksum that it had before there were any. */
#define ADD_DETAILS "ALTER TABLE pieces ADD COLUMN details BLOB NOT NULL DEFAULT x'';"

static const char ADDED_SINCE_VERSION_1[] =
    ADD_DETAILS "CREATE TABLE cells (id INTEGER PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER);"
                "ALTER TABLE documents ADD COLUMN checksum INTEGER;"
                "ALTER TABLE pieces ADD COLUMN checksum INTEGER;"
                "UPDATE documents SET checksum = crc32(key, json);"
                "UPDATE pieces SET checksum = crc32(" PIECE_COLUMNS ")";

/* Counts the rows that fail their checksums, and 1 if the index lists other pieces than the table holds. */
static const char COUNT_DAMAGE[] =
    "SELECT (SELECT count(*) FROM documents WHERE checksum IS NOT crc32(key, json))"
    " + (SELECT count(*) FROM cells WHERE checksum IS NOT crc32(id, json))"
    " + (SELECT count(*) FROM pieces WHERE checksum IS NOT crc32(" PIECE_COLUMNS ", %s))"
    " + ((SELECT total(crc32(rowid, cell, trial)) FROM pieces NOT INDEXED) IS NOT"
    "    (SELECT total(crc32(rowid, cell, trial)) FROM pieces INDEXED BY pieces_by_trial WHERE cell >= 0))"
    " + ((SELECT total(crc32(rowid, key)) FROM documents NOT INDEXED) IS NOT"
    "    (SELECT total(crc32(rowid, key)) FROM documents WHERE key >= ''))";

/* The SQL function crc32: zlib's, of its arguments end to end. An integer is eight bytes, the lowest first.
 */
static void crc32_of_values(sqlite3_context *context, int count, sqlite3_value **values) {
    uint32_t crc = 0;
    for (int i = 0; i < count; i++) {
        const bool integer = sqlite3_value_type(values[i]) == SQLITE_INTEGER;
        const uint64_t number = integer ? htole64((uint64_t)sqlite3_value_int64(values[i])) : 0;
        const void *bytes = integer ? &number : sqlite3_value_blob(values[i]);
        if (bytes)
            crc =
                crc32_gzip_refl(crc, bytes, integer ? sizeof number : (size_t)sqlite3_value_bytes(values[i]));
    }
    sqlite3_result_int64(context, crc);
}

/* A later part's cells have its number above their 32 bits, and its documents have it before their keys. */
static int64_t cell_key(const uf_store *store, size_t cell) {
    return (int64_t)(store->part << 32) + (int64_t)UF_MIN(cell, (size_t)UINT32_MAX);
}

typedef struct {
    char text[96];
} document_key;

static document_key key_in_part(const uf_store *store, const char *name) {
    document_key key;
    if (store->part)
        snprintf(key.text, sizeof key.text, "%zu/%s", store->part, name);
    else
        snprintf(key.text, sizeof key.text, "%s", name);
    return key;
}

static bool failed(const uf_store *store, unflip_error *err) {
    switch (sqlite3_errcode(store->db)) {
    case SQLITE_NOMEM: return uf_fail_memory(err);
    case SQLITE_BUSY:
        return uf_fail(err, UNFLIP_ERROR_IO, "%s: another scan is using this file", store->name);
    case SQLITE_NOTADB: return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: not a campaign's file", store->name);
    default: {
        char cause[128];
        int number = sqlite3_system_errno(store->db);
        if (!number &&
            sqlite3_errcode(store->db) == SQLITE_IOERR) /* a failed commit leaves it with the file */
            sqlite3_file_control(store->db, "main", SQLITE_FCNTL_LAST_ERRNO, &number);
        return uf_fail(err, UNFLIP_ERROR_IO, "%s: %s%s%s", store->name, sqlite3_errmsg(store->db),
                       number ? ": " : "", number ? strerror_r(number, cause, sizeof cause) : "");
    }
    }
}

static bool execute(const uf_store *store, const char *sql, unflip_error *err) {
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK || failed(store, err);
}

static bool prepare(const uf_store *store, const char *sql, sqlite3_stmt **statement, unflip_error *err) {
    return *statement || sqlite3_prepare_v2(store->db, sql, -1, statement, NULL) == SQLITE_OK ||
           failed(store, err);
}

static bool ask_number(const uf_store *store, const char *sql, int64_t *number, unflip_error *err) {
    sqlite3_stmt *statement = NULL;
    bool ok =
        prepare(store, sql, &statement, err) && (sqlite3_step(statement) == SQLITE_ROW || failed(store, err));
    *number = ok ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return ok;
}

/* Behind "./", SQLite gives no name a meaning of its own, as it does ":memory:". */
static char *literal_name(const char *path, unflip_error *err) {
    return uf_format(err, "%s%s", path && *path != '/' ? "./" : "", path ? path : "");
}

static uf_store *open_file(const char *path, int flags, unflip_error *err) {
    uf_store *store = UF_NEW(uf_store, 1, err);
    char *file = store ? literal_name(path, err) : NULL;
    bool ok = file && (store->name = uf_format(err, "%s", path ? path : "the scan's temporary file")) &&
              (sqlite3_open_v2(file, &store->db, flags, NULL) == SQLITE_OK || failed(store, err));
    free(file);
    if (ok)
        return store;
    uf_store_close(store);
    return NULL;
}

/* The file may be a stranger's, so none of the SQL in it is run. */
static uf_store *connect(const char *path, int flags, unflip_error *err) {
    uf_store *store = open_file(path, flags, err);
    if (!store)
        return NULL;
    sqlite3_busy_timeout(store->db, READER_WAIT_MS);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    if ((sqlite3_create_function(store->db, "crc32", -1, SQLITE_UTF8, NULL, crc32_of_values, NULL, NULL) ==
             SQLITE_OK ||
         failed(store, err)) &&
        execute(store, "PRAGMA trusted_schema = OFF; PRAGMA cache_size = -16384", err))
        return store;
    uf_store_close(store);
    return NULL;
}

static const char *details_column(const uf_store *store) {
    return uf_store_version(store) < 3 ? "NULL" : "details";
}

/* Version 1 has no checksums. */
static bool check_contents(const uf_store *store, unflip_error *err) {
    char sql[sizeof COUNT_DAMAGE + sizeof "details"];
    int64_t damaged = 0;
    snprintf(sql, sizeof sql, COUNT_DAMAGE, details_column(store));
    return (store->version == 1 || ask_number(store, sql, &damaged, err)) &&
           (!damaged ||
            uf_fail(err, UNFLIP_ERROR_FORMAT,
                    "%s: the file is damaged: some of its records do not match their checksums; use a "
                    "copy, or run the campaign again into a new file",
                    store->name));
}

static bool check_format(uf_store *store, unflip_error *err) {
    int64_t id, version;
    if (!ask_number(store, "PRAGMA application_id", &id, err) ||
        !ask_number(store, "PRAGMA user_version", &version, err))
        return false;
    if (id != APPLICATION_ID)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: not a campaign's file", store->name);
    store->version = (int)version;
    if (version < UF_FIRST_STORE_VERSION || version > UF_STORE_VERSION)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "%s: its format is version %d, and this unflip reads up to %d", store->name,
                       store->version, UF_STORE_VERSION);
    return check_contents(store, err);
}

int uf_store_version(const uf_store *store) {
    return store->empty ? UF_STORE_VERSION : store->version;
}

void uf_store_use_part(uf_store *store, size_t part) {
    store->part = part;
}

bool uf_store_count_parts(uf_store *store, size_t *count, unflip_error *err) {
    const size_t in_use = store->part;
    bool ok = true;
    *count = 1;
    for (store->part = 0; ok && store->part < UF_MOST_STORE_PARTS; store->part++) {
        json_t *settings = uf_store_get(store, "settings", err);
        int64_t announced;
        if (json_is_object(settings))
            *count = UF_MAX(*count, store->part + 1);
        if (uf_json_whole(json_object_get(settings, "parts"), 1, UF_MOST_STORE_PARTS, &announced))
            *count = UF_MAX(*count, (size_t)announced);
        ok = settings != NULL;
        json_decref(settings);
    }
    store->part = in_use;
    return ok;
}

const char *uf_differing_setting(json_t *known, const json_t *settings) {
    const char *key;
    json_t *value;
    json_object_foreach (known, key, value) {
        if (!json_equal(value, json_object_get(settings, key)))
            return key;
    }
    return NULL;
}

bool uf_store_refuse(uf_store *store, const char *key, unflip_error *err) {
    json_t *command = uf_store_get(store, "command", err);
    const char *line = json_string_value(command);
    if (command)
        uf_fail(err, UNFLIP_ERROR_FORMAT,
                "%s: it holds a campaign that differs in \"%s\"; give `store` another file%s%s", store->name,
                key, line ? ", or resume with: " : "", line ? line : "");
    json_decref(command);
    return false;
}

static bool check_settings(uf_store *store, const json_t *settings, unflip_error *err) {
    json_t *stored = uf_store_get(store, "settings", err);
    const char *key = uf_differing_setting(stored, settings);
    bool ok = stored != NULL;
    if (store->part && json_is_null(stored))
        ok = uf_store_put(store, "settings", settings, err);
    else if (ok && !json_object_size(stored))
        ok = uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: its settings are missing", store->name);
    else if (key && !strcmp(key, "isa"))
        ok = uf_fail(err, UNFLIP_ERROR_FORMAT,
                     "%s: its runs were made with %s arithmetic, and bf16 rounds differently with %s; resume "
                     "it where it began, or give `store` another file",
                     store->name, uf_json_text(stored, key, "?"), uf_json_text(settings, key, "?"));
    else if (key)
        ok = uf_store_refuse(store, key, err);
    json_decref(stored);
    return ok;
}

/* A writer is always inside an immediate transaction, which keeps other writers out and lets readers in. */
static bool take_write_lock(const uf_store *store, unflip_error *err) {
    sqlite3_busy_timeout(store->db, 0);
    const bool ok = execute(store, "BEGIN IMMEDIATE", err);
    sqlite3_busy_timeout(store->db, WRITER_WAIT_MS);
    return ok;
}

uf_store *uf_store_lock(const char *path, unflip_error *err) {
    uf_store *store = connect(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, err);
    struct stat status = {0};
    /* By its size, since SQLite would also take over a file of one byte, or another program's database that
     * has no tables yet. Taking the lock has undone whatever a killed scan left half written. */
    if (store && take_write_lock(store, err) && (!path || !stat(path, &status) || uf_fail_errno(err, path)) &&
        ((store->empty = !path || (S_ISREG(status.st_mode) && !status.st_size)) || check_format(store, err)))
        return store;
    uf_store_close(store);
    return NULL;
}

/* Runs the SQL that brings the tables up to date. */
static bool take_new_format(uf_store *store, const char *changes, unflip_error *err) {
    char marks[96];
    snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID,
             UF_STORE_VERSION);
    store->version = UF_STORE_VERSION;
    store->empty = false;
    sqlite3_finalize(store->insert); /* these name the old columns */
    sqlite3_finalize(store->select);
    store->insert = store->select = NULL;
    return execute(store, marks, err) && execute(store, changes, err);
}

bool uf_store_upgrade(uf_store *store, const json_t *settings, unflip_error *err) {
    return take_new_format(store, ADDED_SINCE_VERSION_1, err) &&
           execute(store, "DELETE FROM documents WHERE key = 'results'", err) &&
           uf_store_put(store, "settings", settings, err);
}

bool uf_store_begin(uf_store *store, const json_t *settings, unflip_error *err) {
    if (store->empty)
        return execute(store, SCHEMA, err) && uf_store_upgrade(store, settings, err);
    return check_settings(store, settings, err) &&
           (store->version != 2 || take_new_format(store, ADD_DETAILS, err));
}

uf_store *uf_store_open(const char *path, const json_t *settings, unflip_error *err) {
    uf_store *store = uf_store_lock(path, err);
    if (store && uf_store_begin(store, settings, err))
        return store;
    uf_store_close(store);
    return NULL;
}

uf_store *uf_store_read(const char *path, unflip_error *err) {
    /* Writable where the file allows it, so that SQLite can roll back what a killed scan left half done. */
    uf_store *store = connect(path, SQLITE_OPEN_READWRITE, err);
    if (store && check_format(store, err))
        return store;
    uf_store_close(store);
    return NULL;
}

void uf_store_close(uf_store *store) {
    if (!store)
        return;
    sqlite3_finalize(store->insert);
    sqlite3_finalize(store->select);
    sqlite3_close(store->db);
    free(store->runs.items);
    free(store->observations.items);
    free(store->details.items);
    free(store->name);
    free(store);
}

/* Without a lock, which a running scan holds; but through SQLite, since closing a descriptor of our own would
 * release the lock of a scan in this process. */
bool uf_is_store(const char *path) {
    enum { ID_OFFSET = 68 }; /* in SQLite's header */
    char header[ID_OFFSET + 4];
    unflip_error err = {0};
    uf_store *store = uf_is_file(path) ? open_file(path, SQLITE_OPEN_READONLY, &err) : NULL;
    if (err.code == UNFLIP_ERROR_MEMORY)
        return true;
    sqlite3_file *file = NULL;
    const bool whole = store && !sqlite3_file_control(store->db, "main", SQLITE_FCNTL_FILE_POINTER, &file) &&
                       file->pMethods && !file->pMethods->xRead(file, header, sizeof header, 0);
    uf_store_close(store);
    return whole && !memcmp(header, "SQLite format 3", 16) && !memcmp(header + ID_OFFSET, "unfl", 4);
}

bool uf_store_commit(uf_store *store, unflip_error *err) {
    return execute(store, "COMMIT; BEGIN IMMEDIATE", err);
}

static bool finish(const uf_store *store, sqlite3_stmt *statement, int status, unflip_error *err) {
    bool ok = status == SQLITE_DONE || failed(store, err);
    sqlite3_reset(statement);
    return ok;
}

bool uf_store_add(uf_store *store, const uf_run_piece *piece, unflip_error *err) {
    const uf_piece_header *h = &piece->header;
    const int64_t numbers[] = {cell_key(store, h->cell), h->trial,      h->rows,
                               h->weight_faults,         h->weight_bit, h->reloaded};
    const char *sql = store->version == 1 /* while it is migrated */
                          ? "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
                          : "INSERT INTO pieces (" PIECE_COLUMNS ", details, checksum)"
                            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, crc32(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9))";
    if (!prepare(store, sql, &store->insert, err))
        return false;
    for (size_t i = 0; i < UF_COUNT(numbers); i++)
        sqlite3_bind_int64(store->insert, (int)i + 1, numbers[i]);
    sqlite3_bind_blob64(store->insert, 7, piece->runs, h->runs * sizeof(uf_run), SQLITE_STATIC);
    sqlite3_bind_blob64(store->insert, 8, piece->observations, (size_t)h->rows * h->observed * sizeof(float),
                        SQLITE_STATIC);
    if (store->version > 1)
        sqlite3_bind_blob64(store->insert, 9, h->detail_bytes ? piece->details : "", h->detail_bytes,
                            SQLITE_STATIC);
    return finish(store, store->insert, sqlite3_step(store->insert), err);
}

bool uf_store_drop_runs(uf_store *store, size_t first, size_t end, unflip_error *err) {
    char sql[128];
    snprintf(sql, sizeof sql, "DELETE FROM pieces WHERE cell >= %" PRId64 " AND cell < %" PRId64,
             cell_key(store, first), cell_key(store, end));
    return execute(store, sql, err);
}

bool uf_store_count_runs(uf_store *store, uint64_t *count, unflip_error *err) {
    int64_t bytes;
    char sql[128];
    snprintf(sql, sizeof sql, "SELECT total(length(runs)) FROM pieces WHERE cell >> 32 = %zu", store->part);
    const bool ok = ask_number(store, sql, &bytes, err);
    *count = (uint64_t)bytes / sizeof(uf_run);
    return ok;
}

/* Through a connection of its own, since SQLite copies no database from within a transaction. */
bool uf_store_copy(const uf_store *store, const char *path, unflip_error *err) {
    uf_store *reader = uf_store_read(store->name, err);
    char *file = reader ? literal_name(path, err) : NULL;
    sqlite3_stmt *statement = NULL;
    bool ok = file && prepare(reader, "VACUUM INTO ?", &statement, err);
    if (ok) {
        sqlite3_bind_text(statement, 1, file, -1, SQLITE_STATIC);
        ok = finish(reader, statement, sqlite3_step(statement), err);
    }
    sqlite3_finalize(statement);
    free(file);
    uf_store_close(reader);
    return ok;
}

/* Version 1 had no such flag. It did not record which weights were read, so any struck weight counts. */
static void flag_unmet_runs(uf_run *runs, const uf_piece_header *header) {
    for (uf_run *run = runs; run < runs + header->runs; run++)
        run->flags |= run->faults || run->guard_faults || header->weight_faults ? 0 : UF_RUN_UNMET;
}

static bool copy_blob(sqlite3_stmt *statement, int column, uf_bytes *bytes, unflip_error *err) {
    const void *blob = sqlite3_column_blob(statement, column);
    bytes->count = 0;
    if (!blob && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM)
        return uf_fail_memory(err);
    return uf_append(bytes, blob, blob ? (size_t)sqlite3_column_bytes(statement, column) : 0, err);
}

/* Readers index by a run's stratum and input, and check only that the first input of each row exists. */
static bool are_sound(const uf_run *runs, size_t count, size_t row_inputs) {
    for (size_t i = 0; i < count; i++) {
        const size_t place = i % row_inputs, first = runs[i - place].input;
        if (runs[i].stratum >= UF_SAMPLE_CLASSES || first % row_inputs || runs[i].input != first + place)
            return false;
    }
    return true;
}

static bool read_piece(uf_store *store, uf_run_piece *piece, unflip_error *err) {
    uint32_t numbers[6];
    for (int i = 0; i < 6; i++)
        numbers[i] = (uint32_t)sqlite3_column_int64(store->select, i);
    if (!copy_blob(store->select, 6, &store->runs, err) ||
        !copy_blob(store->select, 7, &store->observations, err) ||
        !copy_blob(store->select, 8, &store->details, err))
        return false;
    const size_t rows = numbers[2], runs = store->runs.count / sizeof(uf_run);
    if (!rows || !runs || store->runs.count % (rows * sizeof(uf_run)) ||
        store->observations.count % (rows * sizeof(float)) ||
        !are_sound((const uf_run *)store->runs.items, runs, runs / rows))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the runs of cell %u are damaged", numbers[0]);
    *piece =
        (uf_run_piece){.header = {.cell = numbers[0],
                                  .trial = numbers[1],
                                  .rows = numbers[2],
                                  .runs = (uint32_t)runs,
                                  .observed = (uint32_t)(store->observations.count / rows / sizeof(float)),
                                  .weight_faults = numbers[3],
                                  .weight_bit = numbers[4],
                                  .reloaded = numbers[5],
                                  .detail_bytes = (uint32_t)store->details.count},
                       .runs = (const uf_run *)store->runs.items,
                       .observations = (const float *)store->observations.items,
                       .details = store->details.items};
    if (uf_store_version(store) == 1)
        flag_unmet_runs((uf_run *)store->runs.items, &piece->header);
    return true;
}

bool uf_store_visit(uf_store *store, size_t cell, size_t first, size_t end,
                    bool (*visit)(void *, const uf_run_piece *, unflip_error *), void *context,
                    unflip_error *err) {
    char sql[256] = "";
    if (!store->select)
        snprintf(sql, sizeof sql,
                 "SELECT " PIECE_COLUMNS ", %s FROM pieces WHERE cell = ? AND trial >= ? AND trial < ?"
                 " ORDER BY trial",
                 details_column(store));
    if (!prepare(store, sql, &store->select, err))
        return false;
    const size_t numbers[] = {(size_t)cell_key(store, cell), first, end};
    for (size_t i = 0; i < UF_COUNT(numbers); i++)
        sqlite3_bind_int64(store->select, (int)i + 1, (sqlite3_int64)UF_MIN(numbers[i], (size_t)INT64_MAX));
    int status;
    for (uf_run_piece piece; (status = sqlite3_step(store->select)) == SQLITE_ROW;)
        if (!read_piece(store, &piece, err) || !visit(context, &piece, err)) {
            sqlite3_reset(store->select);
            return err && err->code == UNFLIP_ERROR_FORMAT && uf_fail_at(err, "%s", store->name);
        }
    return finish(store, store->select, status, err);
}

/* `sql` takes a key and then a document. */
static bool write_json(uf_store *store, const char *sql, const char *key, const json_t *value,
                       unflip_error *err) {
    sqlite3_stmt *statement = NULL;
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    bool ok = (text || uf_fail_memory(err)) && prepare(store, sql, &statement, err);
    if (ok) {
        sqlite3_bind_text(statement, 1, key, -1, SQLITE_STATIC);
        sqlite3_bind_text(statement, 2, text, -1, SQLITE_STATIC);
        ok = finish(store, statement, sqlite3_step(statement), err);
    }
    sqlite3_finalize(statement);
    free(text);
    return ok;
}

bool uf_store_put(uf_store *store, const char *key, const json_t *value, unflip_error *err) {
    return write_json(store, "REPLACE INTO documents VALUES (?1, ?2, crc32(?1, ?2))",
                      key_in_part(store, key).text, value, err);
}

bool uf_store_put_cell(uf_store *store, size_t id, const json_t *cell, unflip_error *err) {
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, cell_key(store, id));
    return write_json(store, "REPLACE INTO cells VALUES (?1, ?2, crc32(CAST(?1 AS INTEGER), ?2))", key, cell,
                      err);
}

bool uf_store_finish(uf_store *store, const json_t *results, unflip_error *err) {
    char sql[256];
    snprintf(sql, sizeof sql,
             "DELETE FROM cells WHERE id >> 32 = %zu; DELETE FROM documents WHERE key = '%s'", store->part,
             key_in_part(store, "heading").text);
    return execute(store, sql, err) && uf_store_put(store, "results", results, err) &&
           uf_store_commit(store, err);
}

/* The document in the statement's next row, or JSON's null after the last. */
static json_t *next_json(uf_store *store, sqlite3_stmt *statement, const char *what, unflip_error *err) {
    const int status = sqlite3_step(statement);
    const char *text = status == SQLITE_ROW ? (const char *)sqlite3_column_text(statement, 0) : NULL;
    json_t *value = status == SQLITE_DONE ? json_null() : NULL;
    if (text && !(value = uf_json_parse(text, strlen(text), JSON_DECODE_ANY, NULL, err)))
        uf_fail_at(err, "%s: its \"%s\" cannot be read", store->name, what);
    else if (!value)
        failed(store, err);
    return value;
}

json_t *uf_store_get(uf_store *store, const char *key, unflip_error *err) {
    sqlite3_stmt *statement = NULL;
    if (!prepare(store, "SELECT json FROM documents WHERE key = ?", &statement, err))
        return NULL;
    const document_key stored = key_in_part(store, key);
    sqlite3_bind_text(statement, 1, stored.text, -1, SQLITE_STATIC);
    json_t *value = next_json(store, statement, key, err);
    sqlite3_finalize(statement);
    return value;
}

static bool add_finished_cells(uf_store *store, json_t **heading, unflip_error *err) {
    sqlite3_stmt *statement = NULL;
    if (!prepare(store, "SELECT json FROM cells WHERE id >> 32 = ? ORDER BY id", &statement, err))
        return false;
    sqlite3_bind_int64(statement, 1, (int64_t)store->part);
    json_t *cells = json_array(), *cell;
    while ((cell = next_json(store, statement, "cells", err)) && !json_is_null(cell))
        uf_json_append(&cells, cell);
    sqlite3_finalize(statement);
    uf_json_set(heading, "cells", cells);
    return cell && uf_json_checked(*heading, err);
}

json_t *uf_store_results(uf_store *store, unflip_error *err) {
    if (!execute(store, "SAVEPOINT reading",
                 err)) /* so that the scan cannot end between two of these reads */
        return NULL;
    json_t *results = uf_store_get(store, "results", err);
    bool ok = results != NULL;
    if (json_is_null(results))
        ok = (results = uf_store_get(store, "heading", err)) &&
             (!json_is_object(results) || add_finished_cells(store, &results, err));
    if (execute(store, "RELEASE reading", ok ? err : NULL) && ok)
        return results;
    json_decref(results);
    return NULL;
}
