#ifndef UF_CLI_JSON_MEMORY_H
#define UF_CLI_JSON_MEMORY_H

/* Call first, so that want of memory inside jansson is always an error. */
void uf_guard_json_memory(void);

#endif
