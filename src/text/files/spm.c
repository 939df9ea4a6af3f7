/* SentencePiece's model files: protobuf, with the field numbers of sentencepiece_model.proto. */
#include <math.h>

#include "formats/json.h"
#include "text/files/reading.h"

enum { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5 };
#define TAG(number, wire) ((number) << 3 | (wire))

enum {
    PIECE = TAG(1, BYTES),
    TRAINER = TAG(2, BYTES),
    NORMALIZER = TAG(3, BYTES),
    DENORMALIZER = TAG(5, BYTES)
};
enum { PIECE_TEXT = TAG(1, BYTES), PIECE_SCORE = TAG(2, FIXED32), PIECE_TYPE = TAG(3, VARINT) };
enum { NORMAL = 1, UNKNOWN = 2, CONTROL = 3, UNUSED = 5 };
enum { CHARSMAP = TAG(2, BYTES) };

/* Options of which we implement one value, the default. */
static const struct {
    uint64_t message, tag, value;
    const char *name;
} fixed_options[] = {
    {TRAINER, TAG(3, VARINT), 1, "model_type"},
    {TRAINER, TAG(24, VARINT), 0, "treat_whitespace_as_suffix"},
    {TRAINER, TAG(35, VARINT), 0, "byte_fallback"},
    {NORMALIZER, TAG(3, VARINT), 1, "add_dummy_prefix"},
    {NORMALIZER, TAG(4, VARINT), 1, "remove_extra_whitespaces"},
    {NORMALIZER, TAG(5, VARINT), 1, "escape_whitespaces"},
};

typedef struct {
    uint64_t tag, value;
    uf_span bytes;
} field;

static bool take_varint(uf_span *message, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; shift < 64 && message->size; shift += 7) {
        uint8_t byte = (uint8_t)*message->at;
        *message = uf_subspan(*message, 1, message->size);
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool take_field(uf_span *message, field *out, unflip_error *err) {
    *out = (field){0};
    bool ok = take_varint(message, &out->tag);
    uint64_t wire = out->tag & 7, size = wire == FIXED64 ? 8 : wire == FIXED32 ? 4 : 0;
    if (ok && !size)
        ok = (wire == VARINT || wire == BYTES) && take_varint(message, wire == BYTES ? &size : &out->value);
    if (!ok || size > message->size)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "not a SentencePiece model, or one cut short");
    out->bytes = uf_subspan(*message, 0, size);
    *message = uf_subspan(*message, size, message->size);
    return true;
}

typedef struct {
    uf_span text;
    uint64_t type;
    float score;
} spm_piece;

static bool read_piece(uf_span message, spm_piece *piece, unflip_error *err) {
    *piece = (spm_piece){.type = NORMAL};
    for (field f; message.size;) {
        if (!take_field(&message, &f, err))
            return false;
        piece->text = f.tag == PIECE_TEXT ? f.bytes : piece->text;
        piece->type = f.tag == PIECE_TYPE ? f.value : piece->type;
        if (f.tag == PIECE_SCORE)
            memcpy(&piece->score, f.bytes.at, sizeof piece->score);
    }
    if (!piece->text.size || uf_valid_prefix(piece->text) < piece->text.size)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "a piece is empty or not valid UTF-8");
    return isfinite(piece->score) || uf_fail(err, UNFLIP_ERROR_FORMAT, "a piece's score is not finite");
}

static bool read_spec(field spec, uf_span *charsmap, unflip_error *err) {
    for (field f; spec.bytes.size;) {
        if (!take_field(&spec.bytes, &f, err))
            return false;
        for (size_t i = 0; i < UF_COUNT(fixed_options); i++)
            if (fixed_options[i].message == spec.tag && fixed_options[i].tag == f.tag &&
                fixed_options[i].value != f.value)
                return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "%s = %llu is not supported",
                               fixed_options[i].name, (unsigned long long)f.value);
        if (spec.tag == DENORMALIZER && f.tag == CHARSMAP && f.bytes.size)
            return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "denormalizer_spec is not supported");
        if (spec.tag == NORMALIZER && f.tag == CHARSMAP)
            *charsmap = f.bytes;
    }
    return true;
}

typedef bool piece_taker(void *context, spm_piece piece, unflip_error *err);

static bool read_file(uf_span bytes, piece_taker *take, void *context, uf_span *charsmap, unflip_error *err) {
    /* A file cut between two fields is still protobuf, but the normalizer comes last. */
    bool has_normalizer = false, has_pieces = false;
    for (field f; bytes.size; has_normalizer = has_normalizer || f.tag == NORMALIZER) {
        spm_piece piece;
        if (!take_field(&bytes, &f, err) ||
            (f.tag == PIECE && !(read_piece(f.bytes, &piece, err) && take(context, piece, err))))
            return false;
        has_pieces = has_pieces || (f.tag == PIECE && piece.type == NORMAL);
        if ((f.tag == TRAINER || f.tag == NORMALIZER || f.tag == DENORMALIZER) &&
            !read_spec(f, charsmap, err))
            return false;
    }
    return (has_normalizer && has_pieces) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "the SentencePiece model lacks its pieces or its normalizer");
}

static bool add_to_model(void *context, spm_piece piece, unflip_error *err) {
    uf_subword_model *model = context;
    if (piece.type == UNKNOWN || piece.type == CONTROL || piece.type == UNUSED)
        return true;
    if (piece.type != NORMAL)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "user-defined and byte pieces ('%.*s') are not supported", (int)piece.text.size,
                       piece.text.at);
    return uf_trie_insert(&model->unigram.spm_pieces, piece.text, (int32_t)model->unigram.scores.count,
                          err) &&
           uf_unigram_add_score(model, piece.score, err);
}

bool uf_spm_read(uf_tokenizer *tokenizer, uf_span bytes, unflip_error *err) {
    uf_subword_model *model = &tokenizer->model;
    uf_span charsmap = {0};
    if (!read_file(bytes, add_to_model, model, &charsmap, err))
        return false;
    model->encode = uf_unigram_encode;
    model->unigram.from_spm = true;
    uf_step *step = &tokenizer->normalizers.items[tokenizer->normalizers.count++];
    step->type = &uf_spm_normalizer;
    return uf_charsmap_read(&step->charsmap, charsmap, err);
}

/* Control pieces are also special tokens. */
static bool add_to_description(void *file, spm_piece piece, unflip_error *err) {
    json_t *pieces = json_object_get(json_object_get(file, "model"), "vocab");
    return (!json_array_append_new(pieces,
                                   json_pack("[s%f]", piece.text.at, piece.text.size, (double)piece.score)) &&
            (piece.type != CONTROL ||
             !json_array_append_new(json_object_get(file, "added_tokens"),
                                    json_pack("{ss% sb sb}", "content", piece.text.at, piece.text.size,
                                              "special", true, "normalized", false)))) ||
           uf_fail_memory(err);
}

json_t *uf_spm_describe(uf_span bytes, unflip_error *err) {
    uf_span charsmap = {0};
    json_t *file = uf_json_checked(json_pack("{s:{s[]} s[]}", "model", "vocab", "added_tokens"), err);
    if (!file || !read_file(bytes, add_to_description, file, &charsmap, err)) {
        json_decref(file);
        return NULL;
    }
    if (charsmap.size)
        uf_json_set(&file, "normalizer",
                    json_pack("{ss so}", "type", "Precompiled", "charsmap_bytes",
                              json_stringn_nocheck(charsmap.at, charsmap.size)));
    return uf_json_checked(file, err);
}
