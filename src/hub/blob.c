#include "hub/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "formats/checkpoint_file.h"

enum { LOCK_POLL_MS = 100, QUICK_DIGITS = 16 };

static uint64_t size_of(const char *path) {
    struct stat info;
    return stat(path, &info) ? 0 : (uint64_t)info.st_size;
}

static bool hash_file(EVP_MD_CTX *context, const uf_blob *blob, int descriptor, unsigned char *digest,
                      unflip_error *err) {
    char buffer[1 << 16];
    bool git = strlen(blob->hash) == UF_SHA1_DIGITS;
    size_t header = git ? (size_t)snprintf(buffer, sizeof buffer, "blob %" PRIu64, blob->size) + 1 : 0;
    bool ok = context && EVP_DigestInit_ex(context, git ? EVP_sha1() : EVP_sha256(), NULL) &&
              EVP_DigestUpdate(context, buffer, header);
    for (uint64_t done = 0; ok && done < blob->size; done += sizeof buffer) {
        size_t size = UF_MIN(blob->size - done, sizeof buffer);
        if (!uf_read_at(descriptor, done, size, buffer, err))
            return false;
        ok = EVP_DigestUpdate(context, buffer, size);
    }
    return (ok && EVP_DigestFinal_ex(context, digest, NULL)) || uf_fail_memory(err);
}

static bool compare_hash(const uf_blob *blob, int descriptor, bool *equal, unflip_error *err) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    char digits[UF_SHA256_DIGITS + 1] = "";
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = hash_file(context, blob, descriptor, digest, err);
    EVP_MD_CTX_free(context);
    for (size_t i = 0; ok && i < strlen(blob->hash) / 2; i++)
        snprintf(digits + 2 * i, 3, "%02x", digest[i]);
    *equal = !strcmp(digits, blob->hash);
    return ok;
}

static bool quick_hash(const uf_blob *blob, int descriptor, char digits[QUICK_DIGITS + 1],
                       unflip_error *err) {
    char buffer[1 << 16];
    uint64_t hash = blob->size;
    for (uint64_t done = 0; done < blob->size; done += sizeof buffer) {
        const size_t size = UF_MIN(blob->size - done, sizeof buffer);
        if (!uf_read_at(descriptor, done, size, buffer, err))
            return false;
        hash = XXH3_64bits_withSeed(buffer, size, hash);
    }
    snprintf(digits, QUICK_DIGITS + 1, "%016" PRIx64, hash);
    return true;
}

static bool note_says(const uf_blob *blob, const char *digits) {
    uf_bytes note = {0};
    const bool same = uf_read_regular_file(blob->note, QUICK_DIGITS, &note, NULL) && note.items &&
                      !strcmp(note.items, digits);
    free(note.items);
    return same;
}

/* SHA takes longer than loading the model, so it is computed once. From then on a quick hash of the same
 * bytes stands for it. A file's size and time would not do: they stay as they are when the disk decays. */
bool uf_blob_verify(const uf_blob *blob, bool *intact, unflip_error *err) {
    const int descriptor = open(blob->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return uf_fail_errno(err, blob->path);
    char digits[QUICK_DIGITS + 1];
    bool ok = quick_hash(blob, descriptor, digits, err);
    *intact = ok && note_says(blob, digits);
    if (ok && !*intact && (ok = compare_hash(blob, descriptor, intact, err)) && *intact)
        uf_write_cache_note(blob->note, digits);
    close(descriptor);
    return ok;
}

static bool is_complete(const uf_blob *blob) {
    bool intact;
    return uf_is_file(blob->path) && size_of(blob->path) == blob->size &&
           uf_blob_verify(blob, &intact, NULL) && intact;
}

/* What an earlier run left may be damaged, so a resumed download with the wrong hash starts once more. */
static bool fetch_and_verify(uf_http *http, const uf_blob *blob, int descriptor, uint64_t kept,
                             unflip_error *err) {
    uf_download download = {.name = blob->name, .descriptor = descriptor, .done = kept, .size = blob->size};
    uf_reply reply;
    bool intact;
    if ((kept < blob->size && !uf_http_get(http, blob->remote, &download, &reply, err)) ||
        !compare_hash(blob, descriptor, &intact, err))
        return false;
    if (intact || kept)
        return intact || fetch_and_verify(http, blob, descriptor, 0, err);
    unlink(blob->partial);
    return uf_fail(err, UNFLIP_ERROR_IO, "the download does not have the hash that the Hub announced");
}

static bool download(uf_http *http, const uf_blob *blob, unflip_error *err) {
    int descriptor = open(blob->partial, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor < 0)
        return uf_fail_errno(err, blob->partial);
    bool ok = fetch_and_verify(http, blob, descriptor, UF_MIN(size_of(blob->partial), blob->size), err);
    if (ok && (ftruncate(descriptor, (off_t)blob->size) || fsync(descriptor)))
        ok = uf_fail_errno(err, blob->path);
    if (ok && rename(blob->partial, blob->path)) /* without locks, another writer may have been first */
        ok = uf_fail_errno(err, blob->path) || is_complete(blob);
    close(descriptor);
    return ok && (is_complete(blob) || /* which leaves its note */
                  uf_fail(err, UNFLIP_ERROR_IO, "%s: it does not read back as it was written", blob->path));
}

/* Some cluster file systems have no locks. Writers then put the same bytes in the same places. */
static bool take_lock(const uf_http *http, const uf_blob *blob, int lock, unflip_error *err) {
    while (flock(lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        uf_download theirs = {
            .name = blob->name, .done = UF_MIN(size_of(blob->partial), blob->size), .size = blob->size};
        if (!uf_http_wait(http, &theirs, LOCK_POLL_MS, err))
            return false;
    }
    return true;
}

bool uf_blob_fetch(uf_http *http, const uf_blob *blob, unflip_error *err) {
    if (is_complete(blob))
        return true;
    int lock = open(blob->lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0664);
    if (lock < 0)
        return uf_fail_errno(err, blob->lock);
    bool ok = take_lock(http, blob, lock, err) && (is_complete(blob) || download(http, blob, err));
    close(lock);
    return ok;
}

void uf_write_cache_note(char *path, const char *text) {
    uf_output output;
    if (uf_make_parents(path, NULL) && uf_output_open(&output, path, NULL)) {
        fputs(text, output.file);
        uf_output_commit(&output, NULL);
    }
}
