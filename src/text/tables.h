/* The memory of an open tokenizer, for a guard. */
#ifndef UF_TEXT_TABLES_H
#define UF_TEXT_TABLES_H

#include "text/tokenizer.h"

typedef struct {
    uf_memory_list *settings; /* small. It also changes when a look-up meets a damaged link */
    uf_memory_list *scores;   /* larger tables that tokenizing reads */
    uf_memory_list *texts;    /* those that only turning ids into text reads */
    uf_memory_list *links;    /* tries and merges, which verify themselves as they are read */
} uf_tokenizer_memory;

/* Once, after opening and before any thread uses it: from now on its links verify themselves. */
void uf_tokenizer_seal(uf_tokenizer *tokenizer);

void uf_tokenizer_list_memory(uf_tokenizer *tokenizer, uf_tokenizer_memory memory);

#endif
