"""The tokenizers against transformers' AutoTokenizer. UNFLIP_ALL_TEXTS=1 takes every evaluation text."""

import functools
import json
import os
import random
import shutil
import unicodedata
from pathlib import Path

import pytest
import sentencepiece
from huggingface_hub import snapshot_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters
from transformers import AutoTokenizer

PUBLISHED = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "distilbert/distilbert-base-uncased",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "google-t5/t5-small",
    "google/flan-t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]

AWKWARD = [
    *["", " ", "   ", "\t\n\r\n", " a  b   ", "a\r\nb\n\n c", "  1 22  333 4444", "a" * 100, "é" * 101],
    *["I'm sure they'RE not; we've DON'T 'ſ do not", "5€+3$ ½ ² Ⅷ ٣", "##ing ## #", "a . b , c ' d n't"],
    *["Škoda in Kyōto", "İstanbul ıI ΟΔΟΣ ẞ ǅ", "ﬁne ＡＢＣ ｶﾞ ㍿ ﷺ", "ab中文cd \uf900 \U0002b820 \U0002b920"],
    *[
        "한국어 \u1112\u1161\u11ab 가\u11a7",
        "क्षि क़ ไทย น้ำ",
        "مرحبا \u0600a \u200fשָׁלוֹם",
        "snow☃man ☃☃ \U0010ffff",
    ],
    *["e\u0301\u0323 a\u0323\u0301 \u0301", "a\U0001d16d\x01\U0001d165\u0301", "ª\u0301 \u00a0\u0301"],
    *["👩‍👩‍👧 🇫🇷🇩 👍🏽 ❤️ 1️⃣", "a\u200bb\u00adc\ufeffd\ufffde\ue000", "\x01\x0b\x0c\x1c\x7f\x85a\x85"],
    *["a\u00a0b\u2003c\u2028d\u3000e \u180e f", "▁ a▁b ▁▁c▁", "Ġ Ċ <0x41>", "." * 37, "=" * 70, "0" * 23],
    *["[SEP] [sep] a[MASK]b [UNK]", "<s> a </s>b <mask> c  <mask>d<pad><unk>", "<extra_id_0> <extra_id_99>"],
    *["<|im_start|>user\nhi<|im_end|>", ">>fr<< a", ">>a", "a</s>>>fr<<b", "<MASK> x <Mask>"],
    *["a <left> b", "a <right>  b", "alone malone alone_ alone.", "New Word, new word NEW WORD", "<é>"],
]

# Settled by Unicode 3.2, so that the versions of the two sides' tables do not matter.
STABLE = [
    c
    for c in map(chr, range(1, 0x20000))
    if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) not in ("Cn", "Cs", "Co")
]
MARKS = [c for c in STABLE if unicodedata.combining(c)]


def random_texts(count):
    draw = random.Random(1)
    parts = [word for text in AWKWARD for word in text.split(" ")]
    pools = [STABLE, STABLE[:600], STABLE[:9000], MARKS, parts, parts, "  \n", "etaoinETA'.1"]
    return ["".join(draw.choice(draw.choice(pools)) for _ in range(draw.randrange(24))) for _ in range(count)]


@functools.cache
def evaluation_texts(shared):
    texts = set()
    for path in (shared / "data").glob("*/*.jsonl"):
        for line in path.read_bytes().splitlines():
            row = json.loads(line)
            values = row.values() if isinstance(row, dict) else row
            texts.update(value for value in values if isinstance(value, str))
    for path in (shared / "data").glob("newstest-*/*"):
        texts.update(path.read_text("utf-8").split("\n"))
    return (
        sorted(texts) if os.environ.get("UNFLIP_ALL_TEXTS") else random.Random(2).sample(sorted(texts), 600)
    )


def download(name):
    files = ["tokenizer*.json", "config.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt"]
    return Path(snapshot_download(name, allow_patterns=files))


load = functools.cache(AutoTokenizer.from_pretrained)


def ask(drive, folder, requests):
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    return [json.loads(line) for line in drive("tokenize", folder, input=lines).stdout.split("\n")[:-1]]


def check_encoding(drive, folder, groups, reference=None, **options):
    """Each group is (texts, second texts or None, limit or None)."""
    reference = reference or load(folder)
    requests, expected = [], []
    for texts, seconds, limit in groups:
        whole = reference(texts, seconds, verbose=False)
        cut = reference(texts, seconds, truncation=True, max_length=limit) if limit else whole
        for i, ids in enumerate(cut["input_ids"]):
            requests.append({"text": texts[i], "second": seconds and seconds[i], "limit": limit, **options})
            types = cut["token_type_ids"][i] if "token_type_ids" in cut else []
            expected.append((ids, len(ids) - sum(types), len(whole["input_ids"][i]) > len(ids)))
    for request, want, got in zip(requests, expected, ask(drive, folder, requests), strict=True):
        assert (got["ids"], got["second_start"], got["truncated"]) == want, ascii(request)[:2000]
    return [ids for ids, _, _ in expected]


def check_decoding(drive, folder, lists):
    for ids, got in zip(lists, ask(drive, folder, [{"ids": ids} for ids in lists]), strict=True):
        assert got["text"] == load(folder).decode(ids, skip_special_tokens=True).replace("\0", "\ufffd"), ids


def check(drive, folder):
    texts = AWKWARD + random_texts(400)
    few, others = texts[:120], texts[120:0:-1]
    groups = [(texts, None, None), (few, None, 9), (few, others, None), (few, others, 20), (few, others, 21)]
    lists = check_encoding(drive, folder, [*groups, (few, few, 12), (few, few, 13)])[: len(texts)]
    draw, size = random.Random(3), len(load(folder))
    for top in [min(size, 400), size] * 100:
        lists.append([draw.randrange(top) for _ in range(draw.randrange(12))])
    check_decoding(drive, folder, lists)


def check_evaluation_texts(drive, folder, shared):
    texts = evaluation_texts(shared)
    lists = check_encoding(drive, folder, [(texts, None, None), (texts[::8], None, 128)])
    check_decoding(drive, folder, lists[::8])


@pytest.mark.parametrize("name", PUBLISHED)
def test_published(drive, name):
    check(drive, download(name))


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_on_evaluation_texts(drive, shared, name):
    check_evaluation_texts(drive, download(name), shared)


def test_published_marian(drive, shared):
    folder = shared / "model-configs/opus-mt-en-fr"
    check(drive, folder)
    check_evaluation_texts(drive, folder, shared)


def write_json(path, value):
    path.write_text(json.dumps(value))


@pytest.mark.parametrize(
    "config",
    [{}, {"do_lower_case": False, "strip_accents": True}, {"additional_special_tokens": ["new word"]}],
)
def test_bert_with_only_a_word_list(drive, tmp_path, config):
    for name in ["vocab.txt", "config.json"]:
        shutil.copy(download("google-bert/bert-base-cased") / name, tmp_path)
    write_json(tmp_path / "tokenizer_config.json", config)
    write_json(tmp_path / "added_tokens.json", {"alone_": 28997, "new word": 28996})
    check(drive, tmp_path)


def test_extra_lowercasing(drive):
    """sentence-transformers puts a Lowercase before the tokenizer's normalizer."""
    folder = download("google-bert/bert-base-cased")
    reference = AutoTokenizer.from_pretrained(folder)
    backend = reference.backend_tokenizer
    backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), backend.normalizer])
    check_encoding(drive, folder, [(AWKWARD + random_texts(200), None, None)], reference, lowercase=True)


CORPUS = AWKWARD[:14] + Path(__file__).read_text("utf-8").encode("ascii", "ignore").decode().split("\n")
SPECIALS = ["<unk>", "<s>", "</s>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEMPLATE = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)])


def train(model, normalizer=None, splitter=None, decoder=None, processor=TEMPLATE, spelled=()):
    """`spelled` are byte tokens, which join the vocabulary but not the added tokens."""
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.decoder, tokenizer.post_processor = decoder, processor
    options = {"vocab_size": 700, "special_tokens": SPECIALS + list(spelled), "show_progress": False}
    if isinstance(decoder, decoders.ByteLevel):
        options["initial_alphabet"] = splitters.ByteLevel.alphabet()
    trainer = {
        models.BPE: trainers.BpeTrainer,
        models.WordPiece: trainers.WordPieceTrainer,
        models.Unigram: functools.partial(trainers.UnigramTrainer, unk_token="<unk>"),
    }[type(model)]
    tokenizer.train_from_iterator(CORPUS, trainer(**options))
    description = json.loads(tokenizer.to_str())
    del description["added_tokens"][len(SPECIALS) :]
    if spelled:
        description["model"]["byte_fallback"] = True
    if description["model"].get("ignore_merges"):  # which matters only for tokens that merging cannot reach
        del description["model"]["merges"][200:]
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens([AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)])
    tokenizer.add_special_tokens([AddedToken("<Mask>", normalized=True)])
    tokenizer.add_tokens(
        [AddedToken("alone", single_word=True), "New Word", AddedToken("<é>", normalized=False)]
    )
    return tokenizer


def llama2():
    marks = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    return train(
        models.BPE(unk_token="<unk>", fuse_unk=True), marks, None, decoders.Sequence(steps), spelled=BYTES
    )


def llama3():
    steps = [splitters.Split(Regex(LLAMA3_WORDS), "isolated"), splitters.ByteLevel(False, use_regex=False)]
    processor = processors.Sequence([processors.ByteLevel(), TEMPLATE])
    return train(
        models.BPE(ignore_merges=True), None, splitters.Sequence(steps), decoders.ByteLevel(), processor
    )


def digits():
    steps = splitters.Sequence([splitters.Digits(True), splitters.ByteLevel(True)])
    return train(models.BPE(), normalizers.NFKC(), steps, decoders.ByteLevel(), None)


def some_bytes():
    splitter, decoder = (
        splitters.Metaspace(prepend_scheme="first"),
        decoders.Metaspace(prepend_scheme="first"),
    )
    return train(models.BPE(unk_token="<unk>"), None, splitter, decoder, spelled=BYTES[:0xD0])


def unigram():
    steps = [normalizers.NFKD(), normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")]
    processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    parts = normalizers.Sequence(steps), splitters.Metaspace(), decoders.Metaspace(), processor
    return train(models.Unigram(), *parts, spelled=BYTES[:0xE8])


def wordpiece():
    steps = normalizers.Sequence([normalizers.NFD(), normalizers.Lowercase()])
    words = splitters.Sequence([splitters.WhitespaceSplit(), splitters.Digits()])
    processor = processors.BertProcessing(("</s>", 2), ("<s>", 1))
    return train(models.WordPiece(unk_token="<unk>"), steps, words, decoders.WordPiece(), processor)


AS_FILED = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "model_input_names": ["input_ids", "token_type_ids"],
}


def check_trained(drive, folder, tokenizer, config, model_type="llama"):
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", config)
    write_json(folder / "config.json", {"model_type": model_type})
    check(drive, folder)


@pytest.mark.parametrize("make", [llama2, llama3, digits, some_bytes, unigram, wordpiece])
def test_steps_as_filed(drive, tmp_path, make):
    check_trained(drive, tmp_path, make(), AS_FILED)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_split_behaviors(drive, tmp_path, behavior, invert):
    splitter = splitters.Split(Regex(r"[\se]"), behavior, invert)
    check_trained(drive, tmp_path, train(models.WordPiece(unk_token="<unk>"), None, splitter), AS_FILED)


@pytest.mark.parametrize(
    ("make", "model_type", "config"),
    [
        (llama2, "llama", {"tokenizer_class": "LlamaTokenizer"}),
        (llama2, "llama", {"tokenizer_class": "LlamaTokenizerFast", "legacy": True, "pad_token": "<pad>"}),
        (llama2, "llama", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
        (llama2, "llama", {}),
        (llama2, "mistral", {"tokenizer_class": "LlamaTokenizer"}),
        (llama3, "llama", {"tokenizer_class": "LlamaTokenizer", "clean_up_tokenization_spaces": True}),
        (llama3, "qwen2", {"tokenizer_class": "Qwen2Tokenizer", "additional_special_tokens": ["<mask>"]}),
        (llama3, "gpt2", {"pad_token": "New Word", "additional_special_tokens": ["alone"]}),
        (llama3, "llama", {"pad_token": "New Word", "additional_special_tokens": ["alone"]}),
        (llama3, "bart", {"tokenizer_class": "BartTokenizer"}),
        (unigram, "t5", {"extra_ids": 3}),
        (llama3, "roberta", {"add_prefix_space": True}),
        (llama3, "gpt2", {"added_tokens_decoder": {"700": {"content": "<mask>", "lstrip": True}}}),
        (wordpiece, "distilbert", {"tokenizer_class": "DistilBertTokenizer", "unk_token": "<unk>"}),
        (wordpiece, "bert", {"tokenizer_class": "ElectraTokenizer", "unk_token": "<unk>"}),
    ],
)
def test_classes_override_the_file(drive, tmp_path, make, model_type, config):
    check_trained(drive, tmp_path, make(), config, model_type)


def test_the_file_outranks_added_tokens_json(drive, tmp_path):
    tokenizer = llama3()
    write_json(tmp_path / "added_tokens.json", {"<left>": tokenizer.token_to_id("<left>")})
    check_trained(drive, tmp_path, tokenizer, {}, "gpt2")


def test_trained_marian(drive, tmp_path):
    with open(tmp_path / "source.spm", "wb") as file:
        options = {"vocab_size": 400, "num_threads": 1, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(CORPUS), model_writer=file, **options)
    shutil.copy(tmp_path / "source.spm", tmp_path / "target.spm")
    model = sentencepiece.SentencePieceProcessor(str(tmp_path / "source.spm"))
    pieces = ["</s>", "<unk>", ">>fr<<", "☃☃", *map(model.id_to_piece, range(390, 2, -1)), "<pad>"]
    write_json(tmp_path / "vocab.json", {piece: i for i, piece in enumerate(pieces)})
    write_json(tmp_path / "config.json", {"model_type": "marian"})
    check(drive, tmp_path)
    ties = " ".join("0" * (i % 29) + "☃" for i in range(5000))  # long enough for the sums to lose precision
    check_encoding(drive, tmp_path, [([ties], None, None)])


@pytest.mark.parametrize("name", [PUBLISHED[0], "google-t5/t5-small", "FacebookAI/roberta-base"])
def test_a_megabyte_word(drive, name):
    """Quadratic work on any of these would not end."""
    size = 1 << 20
    texts = ["a" * size, "a" + "\u0301\u0323" * (size // 4), " " * size + "a"]
    answers = ask(drive, download(name), [{"text": text, "limit": 64} for text in texts])
    shorter = [text[: len(text) // 256] + text[-1] * (text[0] == " ") for text in texts]
    expected = load(download(name))(shorter, truncation=True, max_length=64)["input_ids"]
    assert [answer["ids"] for answer in answers] == expected
