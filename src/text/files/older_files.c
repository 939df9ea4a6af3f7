/* Vocabularies from before tokenizer.json. Each is rewritten as that file would hold it, as transformers
 * does. */
#include "base/file.h"
#include "formats/json.h"
#include "formats/stand_in.h"
#include "text/files/reading.h"

enum { MAX_FILE_BYTES = 64 << 20, BYTE_TOKENS = 256, MAX_SPECIAL_TOKENS = 256 };

bool uf_read_vocabulary_file(const char *folder, const char *name, uf_bytes *bytes, unflip_error *err) {
    char *path = uf_format(err, "%s/%s", folder, name);
    const bool ok = path && uf_read_regular_file(path, MAX_FILE_BYTES, bytes, err) &&
                    (uf_refuse_stand_in(bytes->items, bytes->count, err) || uf_fail_at(err, "%s", path));
    free(path);
    return ok;
}

static json_t *read_spm(const char *folder, const char *name, unflip_error *err) {
    uf_bytes bytes = {0};
    json_t *file = NULL;
    if (uf_read_vocabulary_file(folder, name, &bytes, err) &&
        !(file = uf_spm_describe(uf_span_in(&bytes), err)))
        uf_prefix_error(err, "%s/%s", folder, name);
    free(bytes.items);
    return file;
}

static json_t *pieces_of(const json_t *file) {
    return json_object_get(json_object_get(file, "model"), "vocab");
}

static json_t *whole_or_none(json_t *file, bool ok, unflip_error *err) {
    if (ok || !file)
        return file;
    json_decref(file);
    return uf_json_checked(NULL, err);
}

/* The sentinels follow the pieces, from the last to <extra_id_0>. */
json_t *uf_convert_t5_files(const char *folder, const json_t *config, unflip_error *err) {
    int64_t sentinels = 100;
    uf_json_whole(json_object_get(config, "extra_ids"), 0, UINT16_MAX, &sentinels);
    json_t *file = read_spm(folder, "spiece.model", err);
    bool ok = file;
    for (int i = (int)sentinels - 1; ok && i >= 0; i--)
        ok =
            !json_array_append_new(pieces_of(file), json_pack("[of]", json_sprintf("<extra_id_%d>", i), 0.0));
    return whole_or_none(file, ok, err);
}

/* fairseq's four special tokens take the place of SentencePiece's three, and <mask> comes last. */
json_t *uf_convert_xlm_roberta_files(const char *folder, const json_t *config, unflip_error *err) {
    static const char *const FIRST[] = {"<s>", "<pad>", "</s>", "<unk>"};
    (void)config;
    json_t *file = read_spm(folder, "sentencepiece.bpe.model", err), *pieces = pieces_of(file);
    bool ok = file && !json_array_insert_new(pieces, 0, json_null());
    for (size_t i = 0; ok && i < UF_COUNT(FIRST); i++)
        ok = !json_array_set_new(pieces, i, json_pack("[sf]", FIRST[i], 0.0));
    return whole_or_none(file, ok && !json_array_append_new(pieces, json_pack("[sf]", "<mask>", 0.0)), err);
}

static bool add_merges(json_t *merges, uf_span text, unflip_error *err) {
    if (uf_valid_prefix(text) < text.size)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "not valid UTF-8");
    for (size_t start = 0, end; start < text.size; start = end + 1) {
        const char *newline = memchr(text.at + start, '\n', text.size - start);
        end = newline ? (size_t)(newline - text.at) : text.size;
        const uf_span line = uf_subspan(text, start, end - (end > start && text.at[end - 1] == '\r'));
        if (!uf_starts_with(line, uf_span_of("#version")) &&
            json_array_append_new(merges, json_stringn(line.at, line.size)))
            return uf_fail_memory(err);
    }
    return true;
}

/* Every token is a byte, a special token or the result of a merge, so a list that was cut short shows. */
static bool check_merge_count(const json_t *vocabulary, const json_t *merges, unflip_error *err) {
    return json_object_size(vocabulary) <= json_array_size(merges) + BYTE_TOKENS + MAX_SPECIAL_TOKENS ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "%zu merges are too few for the %zu tokens of vocab.json",
                   json_array_size(merges), json_object_size(vocabulary));
}

json_t *uf_convert_gpt2_files(const char *folder, const json_t *config, unflip_error *err) {
    (void)config;
    uf_bytes bytes = {0};
    json_t *vocabulary = uf_json_load(folder, "vocab.json", err);
    json_t *merges = vocabulary ? uf_json_checked(json_array(), err) : NULL;
    const bool ok =
        merges && uf_read_vocabulary_file(folder, "merges.txt", &bytes, err) &&
        ((add_merges(merges, uf_span_in(&bytes), err) && check_merge_count(vocabulary, merges, err)) ||
         uf_fail_at(err, "%s/merges.txt", folder));
    json_t *file =
        ok ? uf_json_checked(json_pack("{s:{sO sO}}", "model", "vocab", vocabulary, "merges", merges), err)
           : NULL;
    json_decref(vocabulary);
    json_decref(merges);
    free(bytes.items);
    return file;
}
