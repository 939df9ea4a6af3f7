/* A traced process forbids itself all of its heap, and allows each page again when it faults. */
#include "stress/footprint.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "stress/flipper.h"

enum { MOST_PAGES = 1 << 22, MOST_SPANS = 1 << 16 };

typedef struct {
    uintptr_t start, end;
} address_range;

/* It starts with the signal stack, through which the handler finds the rest. */
typedef struct {
    char signal_stack[UF_SIGNAL_STACK_BYTES];
    void (*run)(void *context);
    void *context;
    size_t page_size, span_count, page_count;
    bool finished;
    address_range spans[MOST_SPANS];
    uf_touched_page pages[MOST_PAGES];
} page_trace;

void *uf_shared_memory(size_t size, unflip_error *err) {
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED)
        return memory;
    uf_fail_memory(err);
    return NULL;
}

static void add_span(page_trace *trace, address_range span, const address_range *gaps, size_t gap_count) {
    if (span.start >= span.end || trace->span_count == MOST_SPANS)
        return;
    if (!gap_count) {
        trace->spans[trace->span_count++] = span;
        return;
    }
    const uintptr_t gap_start = gaps->start / trace->page_size * trace->page_size,
                    gap_end = UF_ROUND_UP(gaps->end, trace->page_size);
    add_span(trace, (address_range){span.start, UF_MIN(span.end, gap_start)}, gaps + 1, gap_count - 1);
    add_span(trace, (address_range){UF_MAX(span.start, gap_end), span.end}, gaps + 1, gap_count - 1);
}

static address_range own_stack(void) {
    pthread_attr_t attributes;
    void *start = NULL;
    size_t size = 0;
    if (!pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
    }
    return (address_range){(uintptr_t)start, (uintptr_t)start + size};
}

/* The C library and the kernel write to these even while a fault is handled. */
static address_range own_thread_variables(void) {
    enum { MARGIN = 4096 };
    const uintptr_t thread = (uintptr_t)pthread_self(), variable = (uintptr_t)&errno;
    return (address_range){UF_MIN(thread, variable) - MARGIN, UF_MAX(thread, variable) + MARGIN};
}

/* The heap is the private, writable memory that maps no file. */
static bool find_heap(page_trace *trace, uf_memory_span left_out, unflip_error *err) {
    static const char path[] = "/proc/self/maps";
    const address_range gaps[] = {own_stack(),
                                  own_thread_variables(),
                                  {(uintptr_t)left_out.start, (uintptr_t)left_out.start + left_out.size}};
    FILE *maps = fopen(path, "re");
    if (!maps)
        return uf_fail_errno(err, path);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        char *rest;
        address_range span = {.start = strtoull(line, &rest, 16)};
        span.end = strtoull(rest + 1, &rest, 16);
        if (!strncmp(rest, " rw-p ", 6) && !strchr(rest, '/') && !strstr(rest, "[stack]"))
            add_span(trace, span, gaps, UF_COUNT(gaps));
    }
    free(line);
    fclose(maps);
    return true;
}

// NOLINTBEGIN(performance-no-int-to-ptr)
static void allow_page(int signal, siginfo_t *info, void *saved) {
    (void)signal;
    page_trace *trace = ((const ucontext_t *)saved)->uc_stack.ss_sp;
    char *page = (char *)((uintptr_t)info->si_addr / trace->page_size * trace->page_size);
    if (trace->page_count == MOST_PAGES || mprotect(page, trace->page_size, PROT_READ | PROT_WRITE))
        _exit(1);
    trace->pages[trace->page_count++] =
        (uf_touched_page){.start = page, .first_user = uf_saved_instruction(saved)};
}

static void run_traced(void *context, int socket) {
    (void)socket;
    page_trace *trace = context;
    const stack_t stack = {.ss_sp = trace->signal_stack, .ss_size = sizeof trace->signal_stack};
    const struct sigaction action = {.sa_sigaction = allow_page, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    if (sigaltstack(&stack, NULL) || sigaction(SIGSEGV, &action, NULL))
        return;
    for (const address_range *span = trace->spans; span < trace->spans + trace->span_count; span++)
        mprotect((void *)span->start, span->end - span->start, PROT_NONE);
    trace->run(trace->context);
    trace->finished = true;
    _exit(0);
}
// NOLINTEND(performance-no-int-to-ptr)

bool uf_trace_pages(uf_footprint_map *map, void (*run)(void *), void *context, uf_memory_span left_out,
                    unflip_error *err) {
    page_trace *trace = uf_shared_memory(sizeof *trace, err);
    if (!trace)
        return false;
    trace->run = run, trace->context = context;
    trace->page_size = map->page_size = (size_t)sysconf(_SC_PAGESIZE);
    uf_child child = {0};
    bool ok = find_heap(trace, left_out, err) && uf_child_start(&child, run_traced, trace, err);
    if (ok)
        uf_child_wait(&child, INFINITY);
    uf_child_stop(&child);
    ok = ok &&
         ((trace->finished && trace->page_count) ||
          uf_fail(
              err, UNFLIP_ERROR_UNSUPPORTED,
              "the memory that an inference uses could not be traced; the system's vm.max_map_count may be "
              "too low")) &&
         UF_RESERVE(&map->pages, trace->page_count, err);
    if (ok)
        memcpy(map->pages.items, trace->pages, (map->pages.count = trace->page_count) * sizeof *trace->pages);
    munmap(trace, sizeof *trace);
    return ok;
}

static size_t words_a_page(const uf_footprint_map *map) {
    return map->page_size / sizeof(uint32_t);
}

const uf_touched_page *uf_page_of_word(const uf_footprint_map *map, size_t word) {
    return &map->pages.items[word / words_a_page(map)];
}

uint32_t *uf_word_address(const uf_footprint_map *map, size_t word) {
    return (uint32_t *)uf_page_of_word(map, word)->start + word % words_a_page(map);
}

bool uf_snapshot_pages(uf_footprint_map *map, unflip_error *err) {
    const size_t words = map->pages.count * words_a_page(map);
    if (!UF_RESERVE(&map->snapshot, words, err) || !UF_RESERVE(&map->changed_words, words, err))
        return false;
    for (size_t page = 0; page < map->pages.count; page++)
        memmove(map->snapshot.items + page * words_a_page(map), map->pages.items[page].start, map->page_size);
    return true;
}

void uf_find_changed_words(uf_footprint_map *map) {
    map->changed_words.count = 0;
    for (size_t page = 0, word = 0; page < map->pages.count; page++) {
        const uint32_t *now = (const uint32_t *)map->pages.items[page].start;
        const size_t before = map->changed_words.count;
        for (size_t i = 0; i < words_a_page(map); i++, word++)
            if (now[i] != map->snapshot.items[word])
                map->changed_words.items[map->changed_words.count++] = word;
        map->pages.items[page].changed = map->changed_words.count > before;
    }
}

size_t uf_unchanged_word_count(const uf_footprint_map *map) {
    return map->pages.count * words_a_page(map) - map->changed_words.count;
}

/* Before the i-th changed word lie `word - i` unchanged ones. */
size_t uf_unchanged_word(const uf_footprint_map *map, size_t rank) {
    size_t low = 0, high = map->changed_words.count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (map->changed_words.items[middle] - middle <= rank)
            low = middle + 1;
        else
            high = middle;
    }
    return rank + low;
}

void uf_unshare_changed_pages(const uf_footprint_map *map) {
    for (const uf_touched_page *page = map->pages.items; page < map->pages.items + map->pages.count; page++)
        if (page->changed)
            *(volatile char *)page->start = *page->start;
}
