#include "base/pages.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static char *map(size_t size, unflip_error *err) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED)
        return memory;
    uf_fail_memory(err);
    return NULL;
}

void uf_prefer_huge_pages(void *memory, size_t size) {
    madvise(memory, size, MADV_HUGEPAGE);
}

void *uf_pages_new(size_t size, unflip_error *err) {
    size = UF_ROUND_UP(size + UF_PAGES_SLACK, page_size());
    char *start = map(size + UF_HUGE_PAGE, err);
    if (!start)
        return NULL;
    size_t skipped = -(uintptr_t)start % UF_HUGE_PAGE;
    if (skipped)
        munmap(start, skipped);
    munmap(start + skipped + size, UF_HUGE_PAGE - skipped);
    uf_prefer_huge_pages(start + skipped, size);
    return start + skipped;
}

void uf_pages_free(void *memory, size_t size) {
    if (memory)
        munmap(memory, size + UF_PAGES_SLACK);
}

void uf_pages_clear(void *memory, size_t size) {
    madvise(memory, size, MADV_DONTNEED);
}

bool uf_pages_can_retire(void) {
    return true;
}

void *uf_pages_retire(void *pages, size_t size, unflip_error *err) {
    size = UF_ROUND_UP(size, page_size());
    char *fresh = map(2 * size, err);
    if (!fresh)
        return NULL;
    char *retired = fresh + size;
    memcpy(fresh, pages, size);
    /* DONTUNMAP leaves no gap in which another thread could be given the address. */
    if (mremap(pages, size, size, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, retired) == MAP_FAILED) {
        uf_fail_errno(err, "moving damaged weights");
        munmap(fresh, 2 * size);
        return NULL;
    }
    memcpy(pages, fresh, size);
    munmap(fresh, size);
    return retired;
}

void uf_pages_release(void *retired, size_t size) {
    if (retired)
        munmap(retired, size);
}
