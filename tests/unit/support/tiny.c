#include "support/tiny.h"

#include <math.h>
#include <png.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/memory.h"
#include "formats/json.h"

enum { WORDS = 70, SPECIALS = 5, POSITIONS = 80 };

typedef struct {
    uf_random random;
    json_t *header;
    uf_bytes data;
    int layers, heads, head_width, width, inner;
} writer;

/* One row is a vector: a bias about 0, or a gain about 1. */
static void tensor(writer *w, int rows, int columns, const char *name) {
    const size_t start = w->data.count;
    const bool gain = rows == 1 && (strstr(name, ".weight") || strstr(name, ".running_var"));
    for (int i = 0; i < rows * columns; i++) {
        const float value =
            (float)(gain + (uf_random_unit(&w->random) - 0.5) * (rows == 1 ? 0.4 : 4 / sqrt(columns)));
        assert_true(uf_append(&w->data, &value, sizeof value, NULL));
    }
    json_object_set_new(w->header, name,
                        json_pack("{ss so s[II]}", "dtype", "F32", "shape",
                                  rows == 1 ? json_pack("[i]", columns) : json_pack("[ii]", rows, columns),
                                  "data_offsets", (json_int_t)start, (json_int_t)w->data.count));
}

static void module(writer *w, int rows, int columns, bool bias, const char *prefix, int layer,
                   const char *name) {
    char full[160];
    const int used = snprintf(full, sizeof full, prefix, layer);
    snprintf(full + used, sizeof full - (size_t)used, "%s.weight", name);
    tensor(w, rows, columns, full);
    snprintf(full + used, sizeof full - (size_t)used, "%s.bias", name);
    if (bias)
        tensor(w, 1, rows == 1 ? columns : rows, full);
}

static json_t *write_bert(writer *w, bool gte) {
    const int d = w->width;
    module(w, WORDS, d, false, "embeddings.", 0, "word_embeddings");
    module(w, POSITIONS, d, false, "embeddings.", 0, "position_embeddings");
    if (gte) { /* drawn all the same, so that a seed gives the two kinds the same other values */
        json_object_del(w->header, "embeddings.position_embeddings.weight");
        w->data.count -= (size_t)POSITIONS * (size_t)d * sizeof(float);
    }
    module(w, 2, d, false, "embeddings.", 0, "token_type_embeddings");
    module(w, 1, d, true, "embeddings.", 0, "LayerNorm");
    module(w, d, d, true, "", 0, "pooler.dense");
    module(w, 3, d, true, "", 0, "classifier");
    const char *layer = "encoder.layer.%d.";
    for (int i = 0; i < w->layers; i++) {
        const char *const parts[] = {"attention.self.query", "attention.self.key", "attention.self.value"};
        for (int p = 0; p < (gte ? 1 : 3); p++)
            module(w, gte ? 3 * d : d, d, true, layer, i, gte ? "attention.qkv_proj" : parts[p]);
        module(w, d, d, true, layer, i, gte ? "attention.o_proj" : "attention.output.dense");
        module(w, 1, d, true, layer, i, gte ? "attn_ln" : "attention.output.LayerNorm");
        module(w, (gte ? 2 : 1) * w->inner, d, !gte, layer, i,
               gte ? "mlp.up_gate_proj" : "intermediate.dense");
        module(w, d, w->inner, true, layer, i, gte ? "mlp.down_proj" : "output.dense");
        module(w, 1, d, true, layer, i, gte ? "mlp_ln" : "output.LayerNorm");
    }
    return json_pack("{ss si si}", "model_type", gte ? "new" : "bert", "type_vocab_size", 2, "num_labels", 3);
}

static void write_t5_stack(writer *w, const char *layer, bool decoder) {
    const char *const blocks[] = {"0.SelfAttention.", "1.EncDecAttention."};
    module(w, 32, w->heads, false, layer, 0, "0.SelfAttention.relative_attention_bias");
    for (int i = 0; i < w->layers; i++) {
        char name[48];
        for (int p = 0; p < 4 * (1 + decoder); p++) {
            snprintf(name, sizeof name, "%s%c", blocks[p / 4], "qkvo"[p % 4]);
            module(w, w->width, w->width, false, layer, i, name);
        }
        for (int b = 0; b < 2 + decoder; b++) {
            snprintf(name, sizeof name, "%d.layer_norm", b);
            module(w, 1, w->width, false, layer, i, name);
        }
        module(w, w->inner, w->width, false, layer, i,
               decoder ? "2.DenseReluDense.wi" : "1.DenseReluDense.wi");
        module(w, w->width, w->inner, false, layer, i,
               decoder ? "2.DenseReluDense.wo" : "1.DenseReluDense.wo");
    }
    module(w, 1, w->width, false, "", 0, decoder ? "decoder.final_layer_norm" : "encoder.final_layer_norm");
}

static json_t *write_t5(writer *w) {
    module(w, WORDS, w->width, false, "", 0, "shared");
    write_t5_stack(w, "encoder.block.%d.layer.", false);
    write_t5_stack(w, "decoder.block.%d.layer.", true);
    return json_pack("{ss si si si si si si si}", "model_type", "t5", "d_model", w->width, "d_ff", w->inner,
                     "d_kv", w->head_width, "num_heads", w->heads, "num_layers", w->layers,
                     "decoder_start_token_id", 0, "num_beams", 1 + 2 * (w->inner % 2));
}

static json_t *write_llama(writer *w) {
    const char *layer = "layers.%d.";
    const int d = w->width;
    module(w, WORDS, d, false, "", 0, "embed_tokens");
    module(w, WORDS, d, false, "", 0, "lm_head");
    module(w, 1, d, false, "", 0, "norm");
    for (int i = 0; i < w->layers; i++) {
        module(w, d, d, false, layer, i, "self_attn.q_proj");
        module(w, w->head_width, d, false, layer, i, "self_attn.k_proj");
        module(w, w->head_width, d, false, layer, i, "self_attn.v_proj");
        module(w, d, d, false, layer, i, "self_attn.o_proj");
        module(w, w->inner, d, false, layer, i, "mlp.up_proj");
        module(w, w->inner, d, false, layer, i, "mlp.gate_proj");
        module(w, d, w->inner, false, layer, i, "mlp.down_proj");
        module(w, 1, d, false, layer, i, "input_layernorm");
        module(w, 1, d, false, layer, i, "post_attention_layernorm");
    }
    return json_pack("{ss si si}", "model_type", "llama", "num_key_value_heads", 1, "num_beams",
                     1 + w->inner % 2);
}

/* A convolution and its BatchNorm. `prefix` has a %d for the layer. */
static void convolution(writer *w, int out, int weights_each, const char *prefix, int layer, const char *name,
                        const char *norm) {
    static const char *const STATISTICS[] = {"running_mean", "running_var"};
    module(w, out, weights_each, false, prefix, layer, name);
    module(w, 1, out, true, prefix, layer, norm);
    for (size_t i = 0; i < UF_COUNT(STATISTICS); i++) {
        char full[160];
        const int used = snprintf(full, sizeof full, prefix, layer);
        snprintf(full + used, sizeof full - (size_t)used, "%s.%s", norm, STATISTICS[i]);
        tensor(w, 1, out, full);
    }
}

#define RESNET_UNIT(name) name ".convolution", name ".normalization"

/* Two stages, the first with two blocks. */
static json_t *write_resnet(writer *w, bool bottleneck) {
    const int stem = w->head_width, widths[] = {w->width, w->inner};
    convolution(w, stem, 3 * 7 * 7, "", 0, RESNET_UNIT("embedder.embedder"));
    for (int block = 0, in = stem; block < 3; in = widths[block++ / 2]) {
        const char *prefix = block < 2 ? "encoder.stages.0.layers.%d." : "encoder.stages.1.layers.%d.";
        const int out = widths[block / 2], inner = bottleneck ? out / 4 : out, layer = block % 2;
        convolution(w, inner, bottleneck ? in : 9 * in, prefix, layer, RESNET_UNIT("layer.0"));
        convolution(w, inner, 9 * inner, prefix, layer, RESNET_UNIT("layer.1"));
        if (bottleneck)
            convolution(w, out, inner, prefix, layer, RESNET_UNIT("layer.2"));
        if (!layer)
            convolution(w, out, in, prefix, layer, RESNET_UNIT("shortcut"));
    }
    module(w, 3, w->inner, true, "", 0, "classifier.1");
    return json_pack("{ss ss si s[ii] s[ii]}", "model_type", "resnet", "layer_type",
                     bottleneck ? "bottleneck" : "basic", "embedding_size", stem, "depths", 2, 1,
                     "hidden_sizes", widths[0], widths[1]);
}

/* timm's, with a deep stem, grouped convolutions and a pooled shortcut. A group has 1 to 4 channels. */
static json_t *write_resnext(writer *w, int base_width, int side) {
    enum { STEM = 8 };
    const int groups = 3 + w->head_width / 2;
    convolution(w, STEM, 9 * 3, "", 0, "conv1.0", "conv1.1");
    convolution(w, STEM, 9 * STEM, "", 0, "conv1.3", "conv1.4");
    convolution(w, 2 * STEM, 9 * STEM, "", 0, "conv1.6", "bn1");
    for (int stage = 1, in = 2 * STEM; stage <= 2; in = 4 * STEM * stage++) {
        const int in_group = STEM * stage * base_width / 64, inner = in_group * groups,
                  out = 4 * STEM * stage;
        convolution(w, inner, in, "layer%d.0.", stage, "conv1", "bn1");
        convolution(w, inner, 9 * in_group, "layer%d.0.", stage, "conv2", "bn2");
        convolution(w, out, inner, "layer%d.0.", stage, "conv3", "bn3");
        convolution(w, out, in, "layer%d.0.", stage, "downsample.1", "downsample.2");
    }
    return json_pack("{ss si s{s[ii] s[ii] si si si} s{s[iii] ss sf si si}}", "architecture",
                     "resnext50d_32x4d", "num_classes", 0, "model_args", "layers", 1, 1, "channels", STEM,
                     2 * STEM, "cardinality", groups, "base_width", base_width, "stem_width", STEM,
                     "pretrained_cfg", "input_size", 3, side, side, "interpolation", "bicubic", "crop_pct",
                     0.9, "mean", 0, "std", 1);
}

/* Two stages of two layers. The image is padded to whole patches, and both maps to whole windows. */
static json_t *write_swin(writer *w, int window) {
    enum { PATCH = 4 };
    const char *const parts[] = {"attention.self.query", "attention.self.key", "attention.self.value",
                                 "attention.output.dense"};
    const int first = w->heads * (w->head_width / 2);
    module(w, first, 3 * PATCH * PATCH, true, "embeddings.", 0, "patch_embeddings.projection");
    module(w, 1, first, true, "embeddings.", 0, "norm");
    for (int i = 0; i < 4; i++) {
        const int stage = i / 2, d = first << stage;
        char layer[48], table[112];
        snprintf(layer, sizeof layer, "encoder.layers.%d.blocks.%d.", stage, i % 2);
        for (size_t p = 0; p < UF_COUNT(parts); p++)
            module(w, d, d, true, layer, 0, parts[p]);
        snprintf(table, sizeof table, "%sattention.self.relative_position_bias_table", layer);
        tensor(w, (2 * window - 1) * (2 * window - 1), w->heads << stage, table);
        module(w, 1, d, true, layer, 0, "layernorm_before");
        module(w, 1, d, true, layer, 0, "layernorm_after");
        module(w, d, d, true, layer, 0, "intermediate.dense");
        module(w, d, d, true, layer, 0, "output.dense");
    }
    module(w, 1, 4 * first, true, "encoder.layers.0.downsample.", 0, "norm");
    module(w, 2 * first, 4 * first, false, "encoder.layers.0.downsample.", 0, "reduction");
    module(w, 1, 2 * first, true, "", 0, "layernorm");
    module(w, 3, 2 * first, true, "", 0, "classifier");
    return json_pack("{ss si si si si s[ii] s[ii]}", "model_type", "swin", "embed_dim", first, "patch_size",
                     PATCH, "window_size", window, "mlp_ratio", 1, "depths", 2, 2, "num_heads", w->heads,
                     2 * w->heads);
}

static void write_json(const char *folder, const char *name, json_t *json) {
    char *text = json_dumps(json, 0);
    free(scratch_write(folder, name, text, strlen(text)));
    free(text);
    json_decref(json);
}

static void write_weights(const char *folder, writer *w) {
    char *header = json_dumps(w->header, 0);
    const uint64_t size = strlen(header);
    uf_bytes file = {0};
    assert_true(uf_append(&file, &size, sizeof size, NULL) && uf_append(&file, header, size, NULL) &&
                uf_append(&file, w->data.items, w->data.count, NULL));
    free(scratch_write(folder, "model.safetensors", file.items, file.count));
    free(header), free(file.items), free(w->data.items);
    json_decref(w->header);
}

/* The last text is long enough for attention to use checksums. */
static void write_texts(tiny *t, uf_random *random) {
    char words[1024] = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n";
    for (int i = SPECIALS; i < WORDS; i++)
        snprintf(words + strlen(words), 16, "w%d\n", i);
    free(scratch_write(t->folder, "vocab.txt", words, strlen(words)));
    uf_bytes lines = {0};
    for (int i = 0; i < TINY_TEXTS; i++) {
        char *text = t->texts[i];
        for (uint64_t count = i == TINY_TEXTS - 1 ? 52 : 1 + uf_random_below(random, 17); count; count--)
            snprintf(text + strlen(text), 16, "w%d ",
                     SPECIALS + (int)uf_random_below(random, WORDS - SPECIALS));
        t->inputs[i].text = text;
        assert_true(uf_append(&lines, text, strlen(text), NULL) && uf_append(&lines, "\n", 1, NULL));
    }
    t->data = scratch_write(t->folder, "texts.txt", lines.items, lines.count);
    free(lines.items);
}

static void write_images(tiny *t, uf_random *random) {
    enum { SIDE = 12, BYTES = 3 * SIDE * SIDE };
    uf_bytes lines = {0};
    for (int i = 0; i < TINY_TEXTS; i++) {
        char *path = t->texts[i];
        uint8_t pixels[BYTES];
        for (size_t p = 0; p < BYTES; p++)
            pixels[p] = (uint8_t)uf_random_bits(random);
        snprintf(path, sizeof t->texts[i], "%s/%d.png", t->folder, i);
        png_image image = {
            .version = PNG_IMAGE_VERSION, .width = SIDE, .height = SIDE, .format = PNG_FORMAT_RGB};
        assert_true(png_image_write_to_file(&image, path, false, pixels, 0, NULL));
        t->inputs[i].image_path = path;
        assert_true(uf_append(&lines, path, strlen(path), NULL) && uf_append(&lines, "\n", 1, NULL));
    }
    t->data = scratch_write(t->folder, "images.txt", lines.items, lines.count);
    free(lines.items);
}

/* A third of transformers' kinds are classifiers, and the rest embed. */
static void write_image_model(tiny *t, writer *w, tiny_kind kind, uint64_t seed) {
    json_t *config = kind == TINY_SWIN ? write_swin(w, 2 + (int)(seed % 2))
                     : kind == TINY_RESNEXT
                         ? write_resnext(w, 8 + 4 * (int)(seed % 3), 19 + 5 * (int)(seed % 2))
                         : write_resnet(w, seed % 2 == 0);
    json_object_update_new(config, json_pack("{si s[s]}", "num_labels", 3, "architectures",
                                             seed % 3 == 2 ? "ModelForImageClassification" : "Model"));
    write_json(t->folder, "config.json", config);
    write_json(t->folder, "preprocessor_config.json",
               json_pack("{ss s[ii]}", "image_processor_type", "ViTImageProcessor", "size",
                         18 + (int)(seed % 3), 26));
    write_weights(t->folder, w);
    write_images(t, &w->random);
}

static void write_text_model(tiny *t, writer *w, tiny_kind kind) {
    json_t *config = kind == TINY_T5      ? write_t5(w)
                     : kind == TINY_LLAMA ? write_llama(w)
                                          : write_bert(w, kind == TINY_GTE);
    json_object_update_new(config,
                           json_pack("{si si si si si si si si s[s]}", "vocab_size", WORDS, "hidden_size",
                                     w->width, "intermediate_size", w->inner, "num_attention_heads", w->heads,
                                     "num_hidden_layers", w->layers, "max_position_embeddings", POSITIONS,
                                     "eos_token_id", 7, "max_new_tokens", 6, "architectures",
                                     kind == TINY_CLASSIFIER ? "BertForSequenceClassification" : "Model"));
    write_json(t->folder, "config.json", config);
    write_json(t->folder, "tokenizer_config.json", json_pack("{ss}", "tokenizer_class", "BertTokenizer"));
    write_weights(t->folder, w);
    write_texts(t, &w->random);
}

void tiny_write(tiny *t, const char *parent, tiny_kind kind, uint64_t seed) {
    static const int shapes[][2] = {{2, 16}, {3, 10}, {2, 64}, {4, 18}, {3, 32}};
    writer w = {uf_random_at(seed, kind, 0, 0, 0), json_object(), .layers = 2, .heads = shapes[seed % 5][0],
                .head_width = shapes[seed % 5][1]};
    w.width = w.heads * w.head_width;
    w.inner = 40 + (int)uf_random_below(&w.random, 50) * 2 + (int)(seed % 2) + 800 * (seed == TINY_WIDE_SEED);
    *t = (tiny){uf_format(NULL, "%s/model-%d-%d", parent, (int)kind, (int)seed)};
    assert_int_equal(mkdir(t->folder, 0700), 0);
    if (kind >= TINY_RESNET)
        write_image_model(t, &w, kind, seed);
    else
        write_text_model(t, &w, kind);
}

void tiny_free(tiny *t) {
    free(t->folder);
    free(t->data);
}

unflip_model *tiny_open(const tiny *t, const char *protect, const char *dtype) {
    unflip_error err;
    unflip_model *model =
        unflip_model_open(t->folder, &(unflip_model_options){protect, .dtype = dtype, .threads = 1}, &err);
    assert_ok(model, err);
    return model;
}

uint64_t tiny_digest(const tiny *t, unflip_model *model, int threads, size_t batch,
                     const unflip_faults *faults) {
    const unflip_mode mode = unflip_model_describe(model).usual_mode;
    unflip_error err;
    unflip_result results[TINY_TEXTS];
    unflip_injected injected;
    unflip_session *session = unflip_session_new(model, &(unflip_session_options){threads}, &err);
    assert_ok(session && (!faults || unflip_inject(session, mode, faults, &err)), err);
    uint64_t hash = 0;
    for (size_t first = 0; first < TINY_TEXTS; first += batch) {
        const size_t count = UF_MIN(batch, TINY_TEXTS - first);
        assert_ok(unflip_run(session, mode, t->inputs + first, count, results, &err) ||
                      (faults && err.code == UNFLIP_ERROR_FAULT),
                  err);
        for (const unflip_result *r = results; r < results + count; r++) {
            hash = XXH3_64bits_withSeed(&r->margin, sizeof r->margin, hash + r->bad);
            hash = r->text ? XXH3_64bits_withSeed(r->text, strlen(r->text), hash)
                           : XXH3_64bits_withSeed(r->vector, r->width * sizeof(float), hash);
        }
    }
    assert_ok(unflip_inject_end(session, &injected, &err), err);
    unflip_session_free(session);
    return hash;
}
