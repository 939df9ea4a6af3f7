#include "hub/http.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"

enum {
    MAX_REDIRECTS = 10,
    MAX_RETRIES = 4,
    FIRST_WAIT_MS = 250,
    MAX_WAIT_SECONDS = 600, /* the Hub counts requests in windows of five minutes */
    MAX_TIMEOUT_SECONDS = 12 * 3600,
    TICK_MS = 50,
    CONNECT_SECONDS = 10,
    STALL_SECONDS = 30,
    MAX_TOKEN_BYTES = 8192,
    MAX_PAGE_BYTES = 1 << 20
};

typedef struct {
    uf_http *http;
    uf_download *download;
    uf_reply reply;
    bool linked_etag, linked_size, receiving;
    bool stopped;       /* by a callback, which has set the error */
    bool transient;     /* the failure is worth a retry */
    bool sent_token;    /* on the last hop */
    long reset_seconds; /* until a rate limit that is used up is renewed, or 0 */
    size_t discarded;
    unflip_error *err;
} request;

static bool set_token(uf_http *http, const char *token, unflip_error *err) {
    static const char blanks[] = " \t\r\n";
    token += strspn(token, blanks);
    size_t length = strcspn(token, blanks);
    if (token[length + strspn(token + length, blanks)] || length > MAX_TOKEN_BYTES)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the Hugging Face token is not one word");
    if (!length)
        return true;
    char *header = uf_format(err, "Authorization: Bearer %.*s", (int)length, token);
    http->authorization = header ? curl_slist_append(NULL, header) : NULL;
    free(header);
    return http->authorization || uf_fail_memory(err);
}

static bool load_token(uf_http *http, unflip_error *err) {
    if (uf_hub_flag("HF_HUB_DISABLE_IMPLICIT_TOKEN", NULL))
        return true;
    const char *token = uf_hub_setting("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (token || !uf_is_file(http->token_path))
        return !token || set_token(http, token, err);
    uf_bytes text = {0};
    bool ok = uf_read_file(http->token_path, MAX_TOKEN_BYTES, &text, err) && set_token(http, text.items, err);
    free(text.items);
    return ok;
}

static void copy_word(char *to, size_t room, const char *text) {
    snprintf(to, room, "%.*s", (int)strcspn(text, "\" \r\n"), text);
}

static const char *header_value(const char *line, const char *name) {
    size_t length = strlen(name);
    return strncasecmp(line, name, length) ? NULL : line + length + strspn(line + length, " \t");
}

static void take_etag(request *r, const char *value) {
    value += strncmp(value, "W/", 2) ? 0 : 2;
    copy_word(r->reply.etag, sizeof r->reply.etag, value + (*value == '"'));
}

/* In `"api";r=0;t=55`, r requests remain and the window ends in t seconds. Several limits may be listed. */
static void take_rate_limit(request *r, const char *value) {
    for (; (value = strchr(value, ';')) != NULL; value++) {
        char seconds[10];
        if (sscanf(value, "; r = 0 ; t = %9[0-9]", seconds) == 1) /* one more, since t is rounded */
            r->reset_seconds = UF_MAX(r->reset_seconds, strtol(seconds, NULL, 10) + 1);
    }
}

/* The X-Linked headers describe a large file; the plain ones beside them describe only its pointer. */
static size_t on_header(char *bytes, size_t one, size_t size, void *context) {
    request *r = context;
    char line[256];
    const char *value;
    snprintf(line, sizeof line, "%.*s", (int)size, bytes);
    if ((value = header_value(line, "X-Repo-Commit:")) != NULL)
        copy_word(r->reply.commit, sizeof r->reply.commit, value);
    if ((value = header_value(line, "X-Error-Code:")) != NULL)
        copy_word(r->reply.error_code, sizeof r->reply.error_code, value);
    if ((value = header_value(line, "RateLimit:")) != NULL)
        take_rate_limit(r, value);
    if (header_value(line, "Link:") && memmem(bytes, size, "rel=\"next\"", strlen("rel=\"next\"")))
        r->reply.has_next_page = true;
    if ((value = header_value(line, "ETag:")) != NULL && !r->linked_etag)
        take_etag(r, value);
    if ((value = header_value(line, "X-Linked-Etag:")) != NULL) {
        take_etag(r, value);
        r->linked_etag = true;
    }
    if ((value = header_value(line, "X-Linked-Size:")) != NULL) {
        r->reply.size = strtoll(value, NULL, 10);
        r->linked_size = true;
    }
    return one * size;
}

static bool write_body(uf_download *download, const char *bytes, size_t size, unflip_error *err) {
    if (size > download->size - download->done)
        return uf_fail(err, UNFLIP_ERROR_IO, "the Hub sent more bytes than it announced");
    if (download->memory) {
        download->memory->count = download->done;
        download->done += size;
        return uf_append(download->memory, bytes, size, err);
    }
    while (size) {
        ssize_t written = pwrite(download->descriptor, bytes, size, (off_t)download->done);
        if (written < 0)
            return uf_fail_errno(err, "cannot write to the cache");
        bytes += written;
        size -= (size_t)written;
        download->done += (size_t)written;
    }
    return true;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context) {
    request *r = context;
    long status = 0;
    curl_easy_getinfo(r->http->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200 && status != 206) {
        r->discarded += size; /* the page of a redirect or an error, which could be endless */
        return r->discarded <= MAX_PAGE_BYTES ? one * size : 0;
    }
    if (status == 200 && !r->receiving)
        r->download->done = 0; /* the server ignored the range */
    r->receiving = true;
    r->stopped = !write_body(r->download, bytes, size, r->err);
    return r->stopped ? 0 : one * size;
}

static bool report(const uf_http *http, const uf_download *download, unflip_error *err) {
    if (download && download->memory) /* its size is unknown */
        return uf_report_progress(http->progress, download->name, 0, 0, err);
    return !download ||
           uf_report_progress(http->progress, download->name, download->done, download->size, err);
}

static int on_tick(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
    (void)a, (void)b, (void)c, (void)d;
    request *r = context;
    r->stopped = r->stopped || !report(r->http, r->download, r->err);
    return r->stopped;
}

static bool open_connection(uf_http *http, unflip_error *err) {
    if (!load_token(http, err))
        return false;
    CURL *curl = http->curl = curl_easy_init();
    const char *certificates = uf_hub_setting("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE");
    const char *certificate_folder = uf_hub_setting("SSL_CERT_DIR", NULL);
    if (!curl || curl_easy_setopt(curl, CURLOPT_USERAGENT, "unflip/" UNFLIP_VERSION) ||
        (certificates && curl_easy_setopt(curl, CURLOPT_CAINFO, certificates)) ||
        (certificate_folder && curl_easy_setopt(curl, CURLOPT_CAPATH, certificate_folder)))
        return uf_fail_memory(err);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)CURL_MAX_READ_SIZE);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    return true;
}

static bool begins(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static bool is_allowed(const uf_http *http, const char *url) {
    return begins(url, "https://") || (begins(url, "http://") && begins(http->endpoint, "http://"));
}

/* Scheme, host and port must be the endpoint's, letter for letter. The URL has passed is_allowed. */
static bool is_on_hub(const uf_http *http, const char *url) {
    const char *host = strstr(http->endpoint, "://") + 3;
    size_t origin = (size_t)(host - http->endpoint) + strcspn(host, "/");
    return !strncmp(url, http->endpoint, origin) && url[origin] == '/';
}

static long stall_seconds(const char *variable) {
    const char *given = uf_hub_setting(variable, NULL);
    const long seconds = given ? strtol(given, NULL, 10) : 0;
    return seconds > 0 ? UF_MIN(seconds, MAX_TIMEOUT_SECONDS) : STALL_SECONDS;
}

static CURLcode perform(request *r, const char *url) {
    CURL *curl = r->http->curl;
    char range[32];
    uint64_t from = r->download ? r->download->done : 0;
    snprintf(range, sizeof range, "%llu-", (unsigned long long)from);
    if (curl_easy_setopt(curl, CURLOPT_URL, url) ||
        curl_easy_setopt(curl, CURLOPT_RANGE, from ? range : NULL))
        return CURLE_OUT_OF_MEMORY;
    r->sent_token = r->http->authorization && !r->http->token_refused && is_on_hub(r->http, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, r->sent_token ? r->http->authorization : NULL);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     stall_seconds(r->download ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT"));
    curl_easy_setopt(curl, r->download ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, r);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, r);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, r);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &r->reply.status);
    return code == CURLE_WRITE_ERROR && !r->stopped ? CURLE_OK : code;
}

static bool fail_transfer(request *r, CURLcode code) {
    if (code == CURLE_OUT_OF_MEMORY)
        return uf_fail_memory(r->err);
    r->transient = code != CURLE_COULDNT_RESOLVE_HOST && code != CURLE_PEER_FAILED_VERIFICATION &&
                   code != CURLE_SSL_CACERT_BADFILE && code != CURLE_URL_MALFORMAT;
    return uf_fail(r->err, UNFLIP_ERROR_IO, "the connection to the Hub failed: %s", curl_easy_strerror(code));
}

static bool check_status(request *r) {
    long status = r->reply.status;
    bool arrived = status == 200 || status == 206, denied = status == 401 || status == 403 || status == 404;
    if (arrived && r->download && !r->download->memory && r->download->done < r->download->size)
        return fail_transfer(r, CURLE_PARTIAL_FILE);
    r->transient = status == 408 || status == 429 || status >= 500;
    if (!arrived && (r->download || !denied))
        return uf_fail(r->err, UNFLIP_ERROR_IO, "the Hub answered HTTP %ld%s", status,
                       status == 401 && r->http->token_refused ? ", and refused the token: renew HF_TOKEN"
                                                               : "");
    curl_off_t length = -1;
    curl_easy_getinfo(r->http->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (!r->linked_size)
        r->reply.size = length;
    return true;
}

/* Redirects are followed here and not by libcurl, so that each hop decides anew about the token. */
static bool follow(request *r, const char *url, int hops_left) {
    if (!is_allowed(r->http, url))
        return uf_fail(r->err, UNFLIP_ERROR_IO, "HF_ENDPOINT or a redirect is not an https:// address");
    CURLcode code = perform(r, url);
    if (r->stopped || code)
        return !r->stopped && fail_transfer(r, code);
    if (r->reply.status == 401 &&
        r->sent_token) { /* a public model needs no token, but a stale one is refused */
        r->http->token_refused = true;
        *r = (request){.http = r->http, .download = r->download, .err = r->err};
        return follow(r, url, hops_left);
    }
    const char *location = NULL;
    curl_easy_getinfo(r->http->curl, CURLINFO_REDIRECT_URL, &location);
    if (!location)
        return check_status(r);
    if (!r->download && r->linked_etag && r->linked_size) {
        r->reply.status = 200; /* nothing more to learn from the host that stores the file */
        return true;
    }
    if (!hops_left)
        return uf_fail(r->err, UNFLIP_ERROR_IO, "the Hub redirects more than %d times", MAX_REDIRECTS);
    char *next = uf_format(r->err, "%s", location);
    bool ok = next && follow(r, next, hops_left - 1);
    free(next);
    return ok;
}

bool uf_http_wait(const uf_http *http, const uf_download *download, long milliseconds, unflip_error *err) {
    for (; milliseconds > 0; milliseconds -= TICK_MS) {
        if (!report(http, download, err))
            return false;
        nanosleep(&(struct timespec){.tv_nsec = TICK_MS * 1000000L}, NULL);
    }
    return true;
}

static bool back_off(const request *r, int retries) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(r->http->curl, CURLINFO_RETRY_AFTER, &seconds);
    if (r->reply.status == 429 && r->reset_seconds)
        seconds = r->reset_seconds;
    if (seconds > MAX_WAIT_SECONDS)
        return uf_fail(r->err, UNFLIP_ERROR_IO, "the Hub answered HTTP %ld: try again in %lld minutes",
                       r->reply.status, (long long)seconds / 60);
    const uf_download waiting = {.name = "waiting for the Hub"};
    return uf_http_wait(r->http, r->download ? r->download : &waiting,
                        UF_MAX(FIRST_WAIT_MS << retries, UF_MAX(seconds, 0) * 1000), r->err);
}

/* An attempt that got further than any before it does not count against the retries. */
static bool send_with_retries(uf_http *http, const char *url, uf_download *download, uf_reply *reply,
                              unflip_error *err) {
    uint64_t furthest = download ? download->done : 0;
    for (int retries = 0;; retries++) {
        request r = {.http = http, .download = download, .err = err};
        if (follow(&r, url, MAX_REDIRECTS)) {
            *reply = r.reply;
            return true;
        }
        if (download && download->done > furthest) {
            furthest = download->done;
            retries = 0;
        }
        if (!r.transient || retries == MAX_RETRIES || (http->has_fallback && !http->answered) ||
            !back_off(&r, retries))
            return false;
    }
}

static bool send_request(uf_http *http, const char *path, uf_download *download, uf_reply *reply,
                         unflip_error *err) {
    char *url = uf_format(err, "%s/%s", http->endpoint, path);
    bool ok = url && (http->curl || open_connection(http, err)) &&
              send_with_retries(http, url, download, reply, err);
    free(url);
    http->answered = http->answered || (ok && reply->status == 200);
    return ok;
}

bool uf_http_head(uf_http *http, const char *path, uf_reply *reply, unflip_error *err) {
    return send_request(http, path, NULL, reply, err);
}

bool uf_http_get(uf_http *http, const char *path, uf_download *download, uf_reply *reply, unflip_error *err) {
    return send_request(http, path, download, reply, err) && report(http, download, err);
}

void uf_http_close(uf_http *http) {
    curl_easy_cleanup(http->curl);
    curl_slist_free_all(http->authorization);
}
