/* Packs: the checkpoint's bits, damage and its mending, and descriptions that a stranger has forged. */
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "ops/ops.h"
#include "pack/pack.h"
#include "pack/rules.h"
#include "runtime/engine.h"
#include "support/resealed.h"
#include "support/tiny.h"
#include "unflip_pack.h"

enum { PAGE = 4096 };

typedef struct {
    tiny t;
    char *path;
    uf_bytes bytes;
    uint64_t digest; /* of the checkpoint's results */
    unflip_pack_info info;
} packed;

static uint64_t digest_of(const packed *p, unflip_model *model) {
    return tiny_digest(&p->t, model, 1, TINY_TEXTS, NULL);
}

static void make(packed *p, const char *folder, tiny_kind kind, const char *dtype) {
    unflip_error err;
    *p = (packed){.path = uf_format(NULL, "%s/model.unflip", folder)};
    tiny_write(&p->t, folder, kind, 5);
    unflip_model *model = tiny_open(&p->t, NULL, dtype);
    p->digest = digest_of(p, model);
    assert_ok(unflip_pack(model, p->path, &p->info, &err), err);
    assert_ok(uf_read_file(p->path, SIZE_MAX, &p->bytes, &err), err);
    unflip_model_close(model);
}

static void release(packed *p) {
    tiny_free(&p->t);
    free(p->path);
    free(p->bytes.items);
}

static void every_kind_gives_its_checkpoints_bits(void **state) {
    static const char *const types[] = {"f32", "int8", "bf16", "int4", "f16-pure"};
    for (tiny_kind kind = 0; kind < TINY_KINDS; kind++) {
        packed p;
        unflip_error err;
        make(&p, *state, kind, types[kind % UF_COUNT(types)]);
        void *own = memcpy(uf_alloc_aligned(p.bytes.count, 1, NULL), p.bytes.items, p.bytes.count);
        for (int way = 0; way < 3; way++) {
            const unflip_model_options options = {.sha256 = p.info.sha256, .in_place = way == 2};
            unflip_model *model = way ? unflip_model_open_memory(own, p.bytes.count, &options, &err)
                                      : unflip_model_open(p.path, &options, &err);
            assert_ok(model, err);
            assert_int_equal(digest_of(&p, model), p.digest);
            assert_int_equal(unflip_model_counts(model).alarms + unflip_model_counts(model).restores, 0);
            unflip_model_close(model);
        }
        assert_memory_equal(own, p.bytes.items, p.bytes.count);
        free(own);
        release(&p);
    }
}

/* An image with random weights, end to end. */
static uf_bytes random_image(size_t weights_size) {
    uf_pack_image image = {0};
    uf_bytes bytes = {0};
    uf_random random = uf_random_at(weights_size, 0, 0, 0, 0);
    assert_true(uf_pack_image_new(&image, weights_size, 100, NULL));
    for (size_t i = 0; i < weights_size / sizeof(uint32_t); i++)
        ((uint32_t *)uf_pack_weights(&image))[i] = (uint32_t)uf_random_below(&random, UINT32_MAX);
    assert_true(uf_pack_image_seal(&image, NULL, NULL));
    for (int part = 0; part < UF_PACK_PARTS; part++)
        assert_true(uf_append(&bytes, image.parts[part].start, image.parts[part].size, NULL));
    uf_pack_image_free(&image);
    return bytes;
}

static bool mend_in_place(void *bytes, size_t size, unflip_error *err) {
    uf_pack_image image = {0};
    const bool ok = uf_pack_image_load(
        &image, &(uf_pack_source){.bytes = bytes, .size = size, .in_place = true}, NULL, err);
    uf_pack_image_free(&image);
    return ok;
}

/* The sizes lie on each side of where the code's rows change. */
static void any_page_and_scattered_flips_are_mended(void **state) {
    (void)state;
    static const size_t sizes[] = {64, 300 << 10, 302 << 10, 303 << 10, 1019 << 10, 1020 << 10, 2040 << 10};
    for (size_t s = 0; s < UF_COUNT(sizes); s++) {
        uf_bytes whole = random_image(sizes[s]);
        uint8_t *copy = uf_alloc_aligned(whole.count, 1, NULL);
        uf_random random = uf_random_at(s, 1, 0, 0, 0);
        assert_true(sizes[s] < PAGE || whole.count <= sizes[s] * 106 / 100);
        for (size_t first = 0; first<whole.count; first += first> 2 * PAGE && first + 32 * PAGE < whole.count
                                   ? 29 * PAGE
                                   : PAGE) {
            unflip_error err;
            memcpy(copy, whole.items, whole.count);
            memset(copy + first, first / PAGE % 2 ? 0xFF : 0, UF_MIN(PAGE, whole.count - first));
            for (size_t flips = 1 + whole.count / 20000; flips; flips--)
                copy[uf_random_below(&random, whole.count)] ^= (uint8_t)(1 << uf_random_below(&random, 8));
            if (!mend_in_place(copy, whole.count, &err))
                fail_msg("the page at %zu of %zu: %s", first, whole.count, err.message);
            assert_true(!memcmp(copy, whole.items, whole.count));
        }
        free(copy);
        free(whole.items);
    }
}

static void a_file_that_is_half_one_pack_and_half_another_is_refused(void **state) {
    (void)state;
    unflip_error err;
    uf_bytes old = random_image(4 * UF_CHUNK), new = random_image(4 * UF_CHUNK);
    uf_pack_image image = {0};
    assert_ok(uf_pack_image_load(
                  &image,
                  &(uf_pack_source){.bytes = (uint8_t *)new.items, .size = new.count, .in_place = true}, NULL,
                  &err),
              err);
    uf_pack_weights(&image)[0] ^= 1, uf_pack_weights(&image)[3 * UF_CHUNK] ^= 1;
    assert_ok(uf_pack_image_seal(&image, NULL, &err), err);
    memcpy(old.items, new.items, image.parts[UF_PACK_FRONT].size + 2 * UF_CHUNK);
    uf_pack_image_free(&image);
    assert_false(mend_in_place(old.items, old.count, &err));
    assert_error_says(&err, "not those of one pack");
    free(old.items);
    free(new.items);
}

static void the_stored_code_is_the_one_that_the_guard_would_make(void **state) {
    (void)state;
    uf_bytes bytes = random_image(3 * UF_CODE_DATA * UF_CODE_ROW + 6400);
    uf_pack_image image = {0};
    assert_true(uf_pack_image_load(
        &image, &(uf_pack_source){.bytes = (uint8_t *)bytes.items, .size = bytes.count}, NULL, NULL));
    const uf_stored_code stored = uf_pack_image_code(&image);
    uf_code *taken = uf_code_new(uf_pack_weights(&image), image.weights_size, NULL),
            *made = uf_code_new(uf_pack_weights(&image), image.weights_size, NULL);
    assert_int_equal(stored.row, UF_CODE_ROW);
    uf_code_encode_from(taken, &stored, NULL);
    uf_code_encode(made, NULL);
    assert_true(!memcmp(taken->parity.memory, made->parity.memory, made->parity.size));
    assert_memory_equal(taken->data.crcs, made->data.crcs,
                        made->data.chunks * UF_SEAL_COPIES * sizeof(uint32_t));
    uf_code_free(taken);
    uf_code_free(made);
    uf_pack_image_free(&image);
    free(bytes.items);
}

static void overwrite(const packed *p, size_t first, size_t count) {
    FILE *file = fopen(p->path, "r+be");
    assert_int_equal(fseek(file, (long)first, SEEK_SET), 0);
    while (count--)
        fputc(0x55, file);
    fclose(file);
}

static bool lose_weights_and_scrub(unflip_model *model, unflip_error *err) {
    memset(model->loaded->graph.weights, 0, model->loaded->graph.weights_size * sizeof(float));
    return unflip_model_scrub(model, SIZE_MAX, err);
}

static void the_pack_is_the_last_resort_even_if_it_is_damaged(void **state) {
    packed p;
    unflip_error err;
    make(&p, *state, TINY_BERT, "f32");
    unflip_model *model = unflip_model_open(p.path, NULL, &err);
    for (uint64_t reloads = 1; reloads <= 2; reloads++) {
        assert_ok(lose_weights_and_scrub(model, &err), err);
        assert_int_equal(unflip_model_counts(model).reloads, reloads);
        assert_int_equal(digest_of(&p, model), p.digest);
        overwrite(&p, PAGE, PAGE);
    }
    overwrite(&p, PAGE, 8 * PAGE);
    assert_false(lose_weights_and_scrub(model, &err));
    assert_int_equal(err.code, UNFLIP_ERROR_FAULT);
    assert_error_says(&err, "model.unflip: it is damaged beyond repair");
    unflip_model_close(model);
    release(&p);
}

static void every_kind_of_op_has_rules(void **state) {
    (void)state;
#define KIND(name) &uf_op_##name,
    static const uf_op_descriptor *const kinds[] = {UF_OPS(KIND)};
    for (size_t i = 0; i < UF_COUNT(kinds); i++) {
        uf_graph graph = {0};
        unflip_error err;
        assert_false(uf_add_checked_op(&graph, uf_op_new(kinds[i]), (uf_shape){0}, &err));
        assert_int_equal(err.code, UNFLIP_ERROR_FORMAT);
    }
}

/* One field is moved a little, or far. Numbers are little-endian, so a change to a byte changes its field. */
static void forge(uint8_t *description, size_t size, uf_random *random) {
    static const uint8_t steps[] = {1, 1, 1, 255, 255, 2, 16, 128};
    size_t at = 0;
    /* Letters and the zeros after a small number are most of the bytes, and the least telling. */
    for (int tries = 0;
         tries < 12 && (!at || description[at] >= '.' || (!description[at] && uf_random_below(random, 4)));
         tries++)
        at = uf_random_below(random, size);
    description[at] = (uint8_t)(description[at] + steps[uf_random_below(random, UF_COUNT(steps))]);
}

static void try_forgeries(const char *path, size_t count) {
    unflip_error err;
    uf_pack_source source;
    assert_ok(uf_pack_source_open(&source, path, &err), err);
    uf_pack *pack = uf_pack_open(source, NULL, NULL, &err);
    assert_ok(pack, err);
    const size_t size = pack->image.description_size;
    uint8_t *description = UF_NEW(uint8_t, size, NULL);
    size_t opened = 0;
    assert_ok(open_and_run_description(uf_pack_description(&pack->image), size, &err), err);
    for (size_t i = 0; i < count; i++) {
        uf_random random = uf_random_at(i, size, 0, 0, 0);
        memcpy(description, uf_pack_description(&pack->image), size);
        forge(description, size, &random);
        if (open_and_run_description(description, size, &err))
            opened++;
        else
            assert_error_says(&err, "the pack in memory: ");
    }
    assert_true(opened > 0 && opened < count);
    free(description);
    uf_pack_close(pack);
}

/* UNFLIP_CASES tries more, and UNFLIP_PACK another pack. The sanitized build is the one that sees most. */
static void forged_descriptions_are_refused_or_run_safely(void **state) {
    (void)state;
    static const char *const stored[] = {UF_STORED "/encoder-1.unflip", UF_STORED "/translator-1.unflip",
                                         UF_STORED "/decoder-1.unflip", UF_STORED "/imported-1.unflip"};
    const char *cases = getenv("UNFLIP_CASES"), *other = getenv("UNFLIP_PACK");
    for (size_t i = 0; i < (other ? 1 : UF_COUNT(stored)); i++)
        try_forgeries(other ? other : stored[i], 70 * (cases ? strtoul(cases, NULL, 10) : 3));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_kind_gives_its_checkpoints_bits),
        cmocka_unit_test(any_page_and_scattered_flips_are_mended),
        cmocka_unit_test(a_file_that_is_half_one_pack_and_half_another_is_refused),
        cmocka_unit_test(the_stored_code_is_the_one_that_the_guard_would_make),
        scratch_test(the_pack_is_the_last_resort_even_if_it_is_damaged),
        cmocka_unit_test(every_kind_of_op_has_rules),
        cmocka_unit_test(forged_descriptions_are_refused_or_run_safely),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
