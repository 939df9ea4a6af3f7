#include "text/tables.h"

#include "text/pipeline.h"

enum { LINK_TABLES = 8 };

typedef struct {
    uf_links *items[LINK_TABLES];
} link_tables;

static link_tables links_of(uf_tokenizer *t) {
    return (link_tables){{&t->model.vocabulary.ids, &t->model.bpe.merges, &t->model.unigram.spm_pieces,
                          &t->added.by_id, &t->added.by_text, &t->added.tries[0].trie,
                          &t->added.tries[1].trie, &t->added.tries[2].trie}};
}

void uf_tokenizer_seal(uf_tokenizer *tokenizer) {
    const link_tables tables = links_of(tokenizer);
    for (size_t i = 0; i < LINK_TABLES; i++) {
        uf_links *links = tables.items[i];
        for (size_t slot = 0; slot < links->capacity; slot++)
            links->slots[slot].parity ^= uf_link_parity(&links->slots[slot]) ^ UF_LINK_PARITY;
        links->sealed = true;
    }
}

static void list_steps(const uf_steps *steps, uf_tokenizer_memory memory) {
    for (const uf_step *step = steps->items; step < steps->items + steps->count; step++) {
        size_t compiled_size = 0;
        if (step->pattern.code)
            pcre2_pattern_info(step->pattern.code, PCRE2_INFO_SIZE, &compiled_size);
        uf_list_memory(memory.settings, step->pattern.code, compiled_size);
        UF_LIST_ARRAY(memory.settings, &step->pattern.source);
        uf_list_memory(memory.settings, step->content.items, step->content.count + 1);
        uf_list_memory(memory.scores, step->charsmap.units, step->charsmap.unit_count * sizeof(uint32_t));
        uf_list_memory(memory.scores, step->charsmap.replacements, step->charsmap.replacements_size + 1);
    }
}

void uf_tokenizer_list_memory(uf_tokenizer *t, uf_tokenizer_memory memory) {
    uf_list_memory(memory.settings, t, sizeof *t);
    UF_LIST_ARRAY(memory.settings, &t->added.tokens);
    uf_list_arena(memory.settings, &t->added.arena);
    list_steps(&t->normalizers, memory);
    list_steps(&t->pre_tokenizers, memory);
    list_steps(&t->decoders, memory);
    UF_LIST_ARRAY(memory.scores, &t->model.unigram.scores);
    UF_LIST_ARRAY(memory.texts, &t->model.vocabulary.texts);
    uf_list_arena(memory.texts, &t->model.vocabulary.arena);
    const link_tables tables = links_of(t);
    for (size_t i = 0; i < LINK_TABLES; i++)
        uf_list_memory(memory.links, tables.items[i]->slots, tables.items[i]->capacity * sizeof(uf_link));
}
