/* The tokenizer's contract and its refusals. tests/reference compares its ids with transformers'. */
#include <string.h>

#include "support/scratch.h"
#include "text/tokenizer.h"

/* JSON in these tests has ' for ". */
#define WORDPIECE                                                                                            \
    "'model': {'type': 'WordPiece', 'unk_token': '?', 'max_input_chars_per_word': 9, 'vocab': {'?': 0, "     \
    "'a': 1, '##b': 2, '<': 3, '>': 4}}"
#define BPE(more) "'model': {'type': 'BPE', 'vocab': {'a': 0, 'aa': 1, '\\u0100': 2, '\\u00e2': 3}, " more "}"
#define SPLIT(regex)                                                                                         \
    "'pre_tokenizer': {'type': 'Split', 'behavior': 'Isolated', 'pattern': {'Regex': '" regex "'}}"
#define CHARSMAP(base64) "'normalizer': {'type': 'Precompiled', 'precompiled_charsmap': '" base64 "'}"
#define BERT(close) "'post_processor': {'type': 'BertProcessing', 'cls': ['<', 3], 'sep': ['>', " close "]}"
#define GROW "{'type': 'Replace', 'pattern': {'String': 'a'}, 'content': 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa'}"

static void write_object(const char *folder, const char *name, const char *members) {
    char *text = uf_format(NULL, "{%s}", members);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    free(scratch_write(folder, name, text, strlen(text)));
    free(text);
}

static uf_tokenizer *open_with(const char *folder, const char *file, const char *config, unflip_error *err) {
    write_object(folder, "tokenizer.json", file);
    write_object(folder, "tokenizer_config.json", config ? config : "");
    return uf_tokenizer_open(folder, err);
}

static void pairs_are_cut_and_described(void **state) {
    unflip_error err;
    uf_tokens tokens = {0};
    uf_tokenizer *tokenizer =
        open_with(*state, WORDPIECE ", 'pre_tokenizer': {'type': 'WhitespaceSplit'}, " BERT("4"),
                  "'model_input_names': ['token_type_ids'], 'model_max_length': 7", &err);
    assert_int_equal(uf_tokenizer_max_length(tokenizer), 7);
    assert_true(uf_tokenize(tokenizer, "ab ab a", "c", (uf_encoding){.limit = 7}, &tokens, &err));
    const int32_t expected[] = {3, 1, 2, 1, 4, 0, 4};
    assert_int_equal(tokens.ids.count, UF_COUNT(expected));
    assert_memory_equal(tokens.ids.items, expected, sizeof expected);
    assert_int_equal(tokens.second_start, 5);
    assert_int_equal(tokens.closing, 1);
    assert_true(tokens.truncated);

    assert_false(uf_tokenize(tokenizer, "a", "a", (uf_encoding){.limit = 2}, &tokens, &err));
    assert_error_says(&err, "no room for the 3 special");
    assert_false(
        uf_tokenize(tokenizer, "a a a a\xED\xA0\x80", NULL, (uf_encoding){.limit = 3}, &tokens, &err));
    assert_error_says(&err, "not valid UTF-8 at byte 7");
    uf_tokens_free(&tokens);
    uf_tokenizer_close(tokenizer);
}

static void any_ids_decode_to_valid_text(void **state) {
    unflip_error err;
    uf_tokenizer *tokenizer = open_with(*state, BPE("'merges': ['a a']") ", 'decoder': {'type': 'ByteLevel'}",
                                        "'model_max_length': 1000000000000000019884624838656", &err);
    assert_true(uf_tokenizer_max_length(tokenizer) == SIZE_MAX);
    const int32_t ids[] = {-1, 2, 4, 1, INT32_MAX, 3, INT32_MIN};
    for (size_t count = 0; count <= UF_COUNT(ids); count += UF_COUNT(ids)) {
        uf_tokens memory = {0};
        assert_string_equal(uf_detokenize(tokenizer, ids, count, &memory, &err),
                            count ? "\uFFFDaa\uFFFD" : "");
        uf_tokens_free(&memory);
    }
    uf_tokenizer_close(tokenizer);
}

static void bad_files_are_refused_by_name(void **state) {
    static const struct {
        const char *file, *config, *says;
    } cases[] = {
        {"", NULL, "no tokenizer.json"},
        {"'model': {'type': 'WordLevel'}", NULL, "tokenizer.json: model: type 'WordLevel' is not supported"},
        {"'model': {'type': 'BPE', 'vocab': {'a': -1}}", NULL, "the id of 'a'"},
        {"'model': {'type': 'BPE', 'vocab': {'a': 4000000000}}", NULL, "the id of 'a'"},
        {"'model': {'type': 'Unigram', 'vocab': [['a', 0]], 'unk_id': 1}", NULL, "'unk_id'"},
        {"'model': {'type': 'Unigram', 'vocab': [['a']], 'unk_id': 0}", NULL, "piece 0"},
        {BPE("'merges': ['a a', 'aa a']"), NULL, "merge 1"},
        {BPE("'merges': [], 'dropout': 0.1"), NULL, "'dropout'"},
        {BPE("'merges': [], 'end_of_word_suffix': '</w>'"), NULL, "'end_of_word_suffix'"},
        {BPE("'merges': [], 'unk_token': 'b'"), NULL, "'b' is not in the vocabulary"},
        {WORDPIECE ", 'normalizer': {'type': 'Nmt'}", NULL, "normalizer: type 'Nmt'"},
        {WORDPIECE ", 'pre_tokenizer': {'type': 'Metaspace', 'replacement': ''}", NULL, "one character"},
        {WORDPIECE ", 'decoder': {'type': 'CTC'}", NULL, "decoder: type 'CTC'"},
        {WORDPIECE ", 'added_tokens': [{'id': 5}]", NULL, "no text"},
        {WORDPIECE ", 'truncation': {'direction': 'Left'}", NULL, "'truncation_side'"},
        {WORDPIECE ", 'post_processor': {'type': 'TemplateProcessing'}", NULL, "each text once"},
        {WORDPIECE ", " BERT("5"), NULL, "id 5 is not in the vocabulary"},
        {WORDPIECE ", " CHARSMAP("!"), NULL, "not base64"},
        {WORDPIECE ", " CHARSMAP("/AAAAAAAAAA="), NULL, "does not fit"},
        {WORDPIECE ", " CHARSMAP("BAAAAAAFAAAA"), NULL, "without a valid replacement"},
        {WORDPIECE ", " SPLIT("(a"), NULL, "bad regular expression"},
        {WORDPIECE ", " SPLIT("a*"), NULL, "empty text"},
        {WORDPIECE ", " SPLIT("\\\\h"), NULL, "syntax '\\h'"},
        {WORDPIECE ", " SPLIT("[a[b]]"), NULL, "syntax '[b]]'"},
        {WORDPIECE, "'tokenizer_class': 'AlbertTokenizer'", "'AlbertTokenizer' is not supported"},
        {WORDPIECE, "'tokenizer_class': 'MarianTokenizer'", "source.spm"},
        {WORDPIECE, "'split_special_tokens': true", "'split_special_tokens'"},
    };
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        unflip_error err;
        assert_null(open_with(*state, cases[i].file, cases[i].config, &err));
        assert_error_says(&err, cases[i].says);
    }
}

static void runaway_steps_are_stopped(void **state) {
    static const char *const cases[][2] = {
        {WORDPIECE ", " SPLIT("(a|aa)+[bc]"), "backtracks too much"}, /* exponential */
        {WORDPIECE ", " SPLIT("a++[bc]|a"), "backtracks too much"},   /* quadratic */
        {WORDPIECE ", 'normalizer': {'type': 'Sequence', 'normalizers': [" GROW ", " GROW "]}",
         "times as long"},
    };
    char text[10000] = {0};
    memset(text, 'a', sizeof text - 1);
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        unflip_error err;
        uf_tokens tokens = {0};
        uf_tokenizer *tokenizer = open_with(*state, cases[i][0], NULL, &err);
        assert_false(uf_tokenize(tokenizer, text, NULL, (uf_encoding){.limit = SIZE_MAX}, &tokens, &err));
        assert_error_says(&err, cases[i][1]);
        uf_tokens_free(&tokens);
        uf_tokenizer_close(tokenizer);
    }
}

static void only_a_whole_spm_opens(void **state) {
    char spm[] = "\x0A\x08\x0A\x01x\x15\0\0\x80\xBF" /* the piece "x", with score -1 */
                 "\x12\x02\x18\x01"                  /* unigram */
                 "\x1A\x02\x18\x01";                 /* add_dummy_prefix */
    unflip_error err;
    write_object(*state, "config.json", "'model_type': 'marian'");
    write_object(*state, "vocab.json", "'</s>': 0, '<unk>': 1, 'x': 2");
    for (size_t size = 0; size < sizeof spm; size++) {
        free(scratch_write(*state, "source.spm", spm, size));
        uf_tokenizer *tokenizer = uf_tokenizer_open(*state, &err);
        assert_int_equal(tokenizer != NULL, size == sizeof spm - 1);
        uf_tokenizer_close(tokenizer);
    }
    spm[13] = 2;
    free(scratch_write(*state, "source.spm", spm, sizeof spm - 1));
    assert_null(uf_tokenizer_open(*state, &err));
    assert_error_says(&err, "source.spm: model_type = 2");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_setup, scratch_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(pairs_are_cut_and_described),   TEST(any_ids_decode_to_valid_text),
        TEST(bad_files_are_refused_by_name), TEST(runaway_steps_are_stopped),
        TEST(only_a_whole_spm_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
