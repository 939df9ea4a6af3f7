/* Requests to the Hub: redirects, retries, and a token that no other host and no message ever sees. */
#ifndef UF_HUB_HTTP_H
#define UF_HUB_HTTP_H

#include <curl/curl.h>

#include "base/memory.h"
#include "formats/hub_cache.h"

/* Starts as zeros, but for `endpoint`, `token_path` and `progress`. Connects on first use. */
typedef struct {
    const char *endpoint, *token_path;
    const unflip_progress *progress;
    bool has_fallback;  /* the cache would do, so do not retry until the Hub has answered once */
    bool answered;      /* with 200 */
    bool token_refused; /* the Hub answered 401 to the token, which is no longer sent */
    CURL *curl;
    struct curl_slist *authorization;
} uf_http;

/* What the Hub says of a file. The texts are empty where it says nothing, and are not validated. */
typedef struct {
    long status;
    char commit[80], etag[80], error_code[32];
    int64_t size; /* or -1 */
    bool has_next_page;
} uf_reply;

/* `path` follows the endpoint. Succeeds on 200, 401, 403 and 404, which the caller explains. */
bool uf_http_head(uf_http *http, const char *path, uf_reply *reply, unflip_error *err);

typedef struct {
    const char *name; /* for progress */
    int descriptor;
    uf_bytes *memory; /* if not NULL, the bytes go here, and `size` is only a limit */
    uint64_t done, size;
} uf_download;

/* Writes bytes [done, size) of the file. */
bool uf_http_get(uf_http *http, const char *path, uf_download *download, uf_reply *reply, unflip_error *err);

/* Sleeps, while letting the listener cancel. */
bool uf_http_wait(const uf_http *http, const uf_download *download, long milliseconds, unflip_error *err);

void uf_http_close(uf_http *http);

#endif
