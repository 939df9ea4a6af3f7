/* Writing a pack, and looking after a stored one. */
#include <string.h>

#include "base/file.h"
#include "base/words.h"
#include "pack/pack.h"
#include "runtime/engine.h"
#include "unflip_pack.h"

static void describe(const uf_pack_image *image, unflip_pack_info *info) {
    if (!info)
        return;
    *info = (unflip_pack_info){.weight_bytes = image->weights_size};
    uf_sha256(image->parts, UF_PACK_PARTS, info->sha256);
    for (int part = 0; part < UF_PACK_PARTS; part++)
        info->bytes += image->parts[part].size;
}

static bool save(const uf_pack_image *image, const char *path, unflip_error *err) {
    uf_output output = {0};
    bool ok = uf_output_open(&output, path, err);
    for (int part = 0; ok && part < UF_PACK_PARTS; part++)
        fwrite(image->parts[part].start, 1, image->parts[part].size, output.file);
    ok = ok && uf_output_commit(&output, err);
    uf_output_discard(&output);
    return ok;
}

/* Whether the protection's name alone would make its plan again. */
static bool name_says_all(const unflip_model *model) {
    const uf_plan *plan = model->protection->plan;
    const int method = uf_choice("", model->protect, UF_METHOD_NAMES, NULL);
    bool says_all = method >= 0 && !uf_method_needs_bounds((uf_method)method);
    for (size_t i = 0; says_all && method == UF_REPAIR && i < plan->graph->ops.count; i++)
        says_all = plan->sites[i].method == UF_REPAIR;
    return says_all;
}

/* The weights are verified again afterwards, since a flip would otherwise be sealed into the pack as true. */
static bool make_image(unflip_model *model, uf_pool *pool, uf_pack_image *image, unflip_error *err) {
    const char *slash = strrchr(model->protect, '/');
    uf_lock_to_read(&model->weights_lock);
    const uf_graph *graph = &model->loaded->graph;
    const bool ok = (!model->strikes || uf_fail(err, UNFLIP_ERROR_USAGE,
                                                "faults are being injected into the model's weights")) &&
                    uf_pack_write(model->loaded, slash ? slash + 1 : model->protect,
                                  name_says_all(model) ? NULL : model->protection->plan, pool, image, err) &&
                    ((!memcmp(uf_pack_weights(image), graph->weights, image->weights_size) &&
                      uf_protection_whole(model->protection)) ||
                     uf_fail(err, UNFLIP_ERROR_FAULT, "the weights were damaged while they were packed"));
    uf_rwlock_unlock(&model->weights_lock);
    return ok;
}

bool unflip_pack(unflip_model *model, const char *path, unflip_pack_info *info, unflip_error *err) {
    uf_pack_image image = {0};
    uf_pool *pool = uf_pool_new(0, err);
    const bool ok = pool && unflip_model_scrub(model, SIZE_MAX, err) &&
                    make_image(model, pool, &image, err) && save(&image, path, err);
    if (ok)
        describe(&image, info);
    uf_pack_image_free(&image);
    uf_pool_free(pool);
    return ok;
}

static bool count_damage(const uf_pack *pack, uint64_t *bits, unflip_error *err) {
    uint64_t stored[1024];
    size_t offset = 0;
    for (const uf_memory_range *part = pack->image.parts; part < pack->image.parts + UF_PACK_PARTS;
         offset += part++->size)
        for (size_t at = 0; at < part->size; at += sizeof stored) {
            const size_t size = UF_MIN(sizeof stored, part->size - at);
            const uint64_t *right = (const uint64_t *)((const char *)part->start + at);
            if (!uf_pack_source_read(&pack->source, offset + at, size, stored, err))
                return uf_fail_at(err, "%s", pack->source.path);
            for (size_t i = 0; i < size / sizeof *stored; i++)
                *bits += stored[i] == right[i] ? 0 : (uint64_t)__builtin_popcountll(stored[i] ^ right[i]);
        }
    return true;
}

static bool opens(uf_pack *pack, uf_pool *pool, unflip_error *err) {
    const uf_kernels *kernels = uf_kernels_choose(NULL, err);
    uf_model *model = kernels ? uf_pack_model(pack, kernels, err) : NULL;
    uf_plan *plan = model ? uf_packed_plan(model, err) : NULL;
    const bool ok = plan != NULL;
    uf_plan_free(plan);
    uf_model_close(model);
    /* Parity that has the right CRCs may still be wrong, so it is made again. */
    return ok && uf_pack_image_seal(&pack->image, pool, err);
}

/* The pack as it should be. */
static uf_pack *inspect(const char *path, const char *sha256, unflip_pack_info *info, unflip_error *err) {
    uf_pack_source source = {0};
    uf_pool *pool = uf_pool_new(0, err);
    uf_pack *pack = NULL;
    if (pool && uf_pack_source_open(&source, path, err))
        pack = uf_pack_open(source, sha256, pool, err);
    else
        uf_pack_source_close(&source);
    const bool ok = pack && opens(pack, pool, err);
    uf_pool_free(pool);
    if (ok)
        describe(&pack->image, info);
    if (ok && count_damage(pack, &info->damaged_bits, err))
        return pack;
    uf_pack_close(pack);
    return NULL;
}

bool unflip_pack_verify(const char *path, const char *sha256, unflip_pack_info *info, unflip_error *err) {
    uf_pack *pack = inspect(path, sha256, info ? info : &(unflip_pack_info){0}, err);
    const bool ok = pack != NULL;
    uf_pack_close(pack);
    return ok;
}

bool unflip_pack_mend(const char *path, const char *output, const char *sha256, unflip_pack_info *info,
                      unflip_error *err) {
    unflip_pack_info found;
    uf_pack *pack = inspect(path, sha256, &found, err);
    const bool ok =
        pack && ((!output && !found.damaged_bits) || save(&pack->image, output ? output : path, err));
    if (ok && info)
        *info = found;
    uf_pack_close(pack);
    return ok;
}

bool unflip_pack_file(const unflip_model *model, const char *name, const void **bytes, size_t *size,
                      unflip_error *err) {
    const uf_pack *pack = model->loaded->pack;
    const uf_packed_file *file = pack ? uf_pack_find_file(pack, name) : NULL;
    *bytes = file ? file->bytes.start : NULL;
    *size = file ? file->bytes.size : 0;
    return !file || uf_pack_verify_extras(pack, err);
}
