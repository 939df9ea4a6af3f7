"""A chat goes through the checkpoint's template as in transformers, and no input is misread."""

import json
import shutil

import numpy as np
import pandas as pd
import peft
import pytest
import tiny
import torch

import unflip as uf

pytestmark = pytest.mark.filterwarnings("ignore::unflip.ResultWarning")

TEMPLATE = """{{ bos_token }}
{% for message in messages %}
    {% if message.role == 'system' and not loop.first %}{{ raise_exception('system comes first') }}{% endif %}
    {% if message.role == 'note' %}{% continue %}{% endif %}
<{{ message.role }}> {% generation %}{{ message.content | trim }}{% endgeneration %}
    {% if message.tool_calls is defined %}{{ message.tool_calls | tojson }}{% endif %}
{{ eos_token }}
{% endfor %}
{% if add_generation_prompt and tools is none %}<assistant>{% endif %}"""
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": " Où <est> le café? "}]
CHATS = [
    CHAT,
    CHAT[1:],
    [*CHAT, {"role": "assistant", "content": "It is "}],
    [
        {"role": "note", "content": "x", "tool_calls": None},
        {"role": "assistant", "content": "", "tool_calls": [{"é": "<b>"}]},
        {"role": "user", "content": "So?", "tool_calls": None},
    ],
]


def with_template(folder, template=TEMPLATE, in_config=False):
    """Its tokenizer puts a token before each text, as the template does."""
    shutil.copytree(tiny.folder("llama"), folder)
    tokenizer = tiny.hf.AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder, save_jinja_files=not in_config)
    assert tokenizer("a").input_ids[0] == tokenizer.bos_token_id
    return uf.Model(folder, threads=1), tokenizer


@pytest.mark.parametrize("in_config", [False, True])
def test_a_chat_is_tokenized_and_answered_as_in_transformers(tmp_path, in_config):
    template = {"rag": "no", "default": TEMPLATE} if in_config else TEMPLATE
    model, tokenizer = with_template(tmp_path / "chat", template, in_config)
    reference, wanted = tiny.load("llama")[0], []
    for chat in CHATS:
        unfinished = chat[-1]["role"] == "assistant"
        ids = tokenizer.apply_chat_template(
            chat, add_generation_prompt=not unfinished, continue_final_message=unfinished, return_tensors="pt"
        ).input_ids
        rows = model.read_site(chat, "decoder.embed", max_new_tokens=1)
        with torch.no_grad():
            assert np.array_equal(rows, reference.get_input_embeddings()(ids)[0].numpy())
        written = reference.generate(ids, max_new_tokens=4, do_sample=False)[0, ids.shape[1] :]
        wanted.append(tokenizer.decode(written, skip_special_tokens=True))
    assert model.generate(CHAT, max_new_tokens=4) == wanted[0]
    for chats in CHATS, iter(CHATS), pd.Series([np.array(chat) for chat in CHATS]):
        assert model.generate(chats, max_new_tokens=4) == wanted
    assert model.generate([CHAT, "a"], max_new_tokens=4) == [wanted[0], model.generate("a", max_new_tokens=4)]
    ((_, scored),) = model.run(CHAT, "score").outputs
    assert scored == len(tokenizer.apply_chat_template(CHAT).input_ids) - 1


def test_an_adapter_takes_its_base_models_template(tmp_path):
    base, _ = with_template(tmp_path / "base")
    config = peft.LoraConfig(r=2, target_modules=["q_proj"])  # it starts by changing nothing
    peft.get_peft_model(tiny.load(base.folder)[0], config).save_pretrained(tmp_path / "adapter")
    adapted = uf.Model(tmp_path / "adapter", threads=1)
    assert adapted.run(CHAT, "score").outputs == base.run(CHAT, "score").outputs


def test_a_chat_that_cannot_be_rendered_is_refused(tmp_path):
    model, _ = with_template(tmp_path / "chat")
    with pytest.raises(uf.FormatError, match="input 1: .*system comes first"):
        model.generate([CHAT, CHAT[::-1]])
    with pytest.raises(TypeError, match="input 0: each message"):
        model.generate([CHAT[0], "Hello"])
    with pytest.raises(uf.UsageError, match="prefix"):
        model.generate(CHAT, prefix="so ")
    with pytest.raises(uf.UsageError, match="input 0: .*this is a pair"):
        model.generate([("user", "Hello")])
    with pytest.raises(uf.FormatError, match="unsafe"):
        with_template(tmp_path / "unsafe", "{{ messages.append(1) }}")[0].generate(CHAT)
    with pytest.raises(uf.FormatError, match="malformed"):
        with_template(tmp_path / "broken", "{% for %}")[0].generate(CHAT)
    with pytest.raises(uf.UsageError, match="no default chat template"):
        uf.Model(tiny.folder("t5")).generate(CHAT)


def test_a_chat_is_not_read_as_a_table(tmp_path):
    bert = uf.Model(tiny.folder("bert"), threads=1)
    for call in bert.encode, bert.eval:
        for chats in CHAT, [CHAT, CHAT], iter(CHAT):
            with pytest.raises(uf.UsageError, match="this is a chat"):
                call(chats)
    texts = bert.encode([message["content"] for message in CHAT])
    assert np.array_equal(bert.encode(CHAT, columns="content"), texts)
    assert np.array_equal(bert.encode(pd.DataFrame(CHAT)), texts)


def test_a_pair_may_be_named_as_for_a_pipeline():
    model = uf.Model(tiny.folder("bert-classifier"), threads=1)
    (wanted,), pair = model.classify([("one", "two")]), {"text": "one", "text_pair": "two"}
    assert np.array_equal(model.classify(pair).logits, wanted.logits)
    assert np.array_equal(model.classify([pair])[0].logits, wanted.logits)
    seen = []
    model.eval([pair], metric=lambda row, output: seen.append(output.logits) or 1)
    assert np.array_equal(seen[0], wanted.logits)


@pytest.mark.parametrize(
    "inputs, options",
    [({"a", "b"}, {}), ("a", {"prefix": ["x", "y"]}), ("a", {"beams": True}), ("a", {"prompt": 1})],
)
def test_a_value_of_another_kind_is_refused(inputs, options):
    with pytest.raises(TypeError):
        uf.Model(tiny.folder("bert"), threads=1).encode(inputs, **options)


def test_the_length_limit_is_told(unflip):
    model = uf.Model(tiny.folder("llama"), threads=1)
    with pytest.warns(uf.ResultWarning, match="1 of 1 outputs were cut off"):
        model.generate("a", max_new_tokens=2)
    assert model.run("a", max_new_tokens=2).reached_limit.tolist() == [True]
    done = unflip("generate", tiny.folder("llama"), "--max-new-tokens", 2, "--json", input="a\n")
    assert json.loads(done.stdout)["reached_limit"] and "1 of 1 outputs were cut off" in done.stderr
