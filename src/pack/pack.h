/* A pack: one file with all that is needed to run a model protected. docs/packs.md has the format. */
#ifndef UF_PACK_PACK_H
#define UF_PACK_PACK_H

#include "pack/description.h"
#include "pack/image.h"

#define UF_PACKED_PROTECTION "packed" /* what `protect` calls a pack's own */
#define UF_PACKED_GRAPH "graph.onnx"  /* among its files */

typedef struct {
    const char *name;
    uf_blob bytes;
} uf_packed_file;

/* How a graph is made for an input of another shape. */
typedef enum { UF_NO_VARIANTS, UF_RESIZED_VARIANTS, UF_IMPORTED_VARIANTS } uf_variant_method;

/* What a pack holds beside its model. */
typedef struct {
    const char *protect; /* a method's name, or the name of a plan's file */
    uf_blob plan;        /* empty where the method says it all */
    uf_variant_method variants;
    const uint64_t *signatures; /* of each param's source, for writing */
    size_t head_ops;            /* the last ops, which follow those that were imported */
    UF_ARRAY(uf_packed_file) files;
} uf_pack_extras;

typedef struct uf_pack {
    uf_pack_source source;
    uf_pack_image image;
    size_t weights_offset; /* in the source */
    uint32_t last_crc;     /* of the weights' last chunk, which is not the body's */
    uf_pack_extras extras;
    uf_blob extra_bytes; /* where their blobs lie. They are seldom read, and are verified then */
    uint64_t extra_hash;
    uf_arena texts;
} uf_pack;

/* Takes the source, even on failure. `sha256` may be NULL. */
uf_pack *uf_pack_open(uf_pack_source source, const char *sha256, uf_pool *pool, unflip_error *err);
void uf_pack_close(uf_pack *pack); /* after its model; NULL is allowed */

/* Call it once. The model's weights lie in the pack. */
uf_model *uf_pack_model(uf_pack *pack, const uf_kernels *kernels, unflip_error *err);

/* The code over the weights, until uf_pack_drop_code frees it. False after that, and for NULL. */
bool uf_pack_code(const uf_pack *pack, uf_stored_code *code);
void uf_pack_drop_code(uf_pack *pack);

/* Fails if the plan's or the files' bytes were damaged in memory. */
bool uf_pack_verify_extras(const uf_pack *pack, unflip_error *err);
uf_plan *uf_pack_read_plan(const uf_pack *pack, const uf_graph *graph, unflip_error *err);
const uf_packed_file *uf_pack_find_file(const uf_pack *pack, const char *name); /* or NULL */

void uf_pack_list_memory(const uf_pack *pack, uf_memory_list *list);

/* The whole description, for a stream that writes or reads. */
void uf_pack_contents(uf_stream *s, uf_model *model, uf_pack_extras *extras);

/* restore.c: a model's `restore_weights`. It allocates only if the stored pack is damaged too. */
bool uf_pack_restore_weights(const uf_pack *pack, float *weights, unflip_error *err);

/* variants.c: lets the model build graphs for other shapes, as its pack says. */
bool uf_pack_allow_variants(uf_model *model, unflip_error *err);

/* write.c: the sealed image of a model. `plan` is NULL if `protect` says it all. Free it even if this fails.
 */
bool uf_pack_write(const uf_model *model, const char *protect, const uf_plan *plan, uf_pool *pool,
                   uf_pack_image *image, unflip_error *err);

#endif
