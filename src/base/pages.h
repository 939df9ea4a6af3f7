/* Large, long-lived memory straight from the system. */
#ifndef UF_BASE_PAGES_H
#define UF_BASE_PAGES_H

#include "base/error.h"

enum { UF_PAGES_SLACK = 8192 }; /* zeros after the end, which may be read */
enum { UF_HUGE_PAGE = 2 << 20 };

void uf_prefer_huge_pages(void *memory, size_t size); /* a hint */

/* Zeroed, and on huge pages where the system has them. Only what is touched takes memory. */
void *uf_pages_new(size_t size, unflip_error *err);
void uf_pages_free(void *memory, size_t size); /* NULL is allowed */

/* The same from the heap, for where there are no pages to be had. It is released with free(). */
void *uf_pages_from_heap(size_t size, unflip_error *err);

/* Gives the physical memory back to the system. The addresses stay, and read as zeros. */
void uf_pages_clear(void *memory, size_t size);

/* Moves the contents of whole pages to other physical memory, at the same address. Returns the old pages,
 * which stay out of use until they are given to uf_pages_release. Not every system can. */
bool uf_pages_can_retire(void);
void *uf_pages_retire(void *pages, size_t size, unflip_error *err);
void uf_pages_release(void *retired, size_t size); /* NULL is allowed */

#endif
