"""A chat's messages as one text, through the checkpoint's template."""

import datetime
import functools
import io
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from unflip import _c
from unflip._errors import FormatError, UnsupportedError, UsageError, call

Reader = Callable[[str], bytes | None]  # of a file of settings, by its name

# Added to an unfinished last message, to find where the template put its end.
END_MARK = "UNFLIP_END_OF_LAST_MESSAGE"
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")  # names for one thing; the first is standard

# What a tokenizer's class supplies where its files are silent.
CLASS_TOKENS = {
    "LlamaTokenizer": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
    "GPT2Tokenizer": dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|endoftext|>"),
}


class Rendered(str):
    """A text that holds its own special tokens, so that the tokenizer adds none."""


def is_message(value: object) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("role"), str) and "content" in value


def is_chat(value: object) -> bool:
    listed = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return listed and is_message(next(iter(value), None))  # type: ignore[call-overload]


def _read_json(read: Reader, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(read(name) or b"{}"))
    except (TypeError, ValueError) as error:  # only a pack's: the library has checked a checkpoint's
        raise FormatError(f"{name}: {error}") from None


def _special_tokens(read: Reader, config: dict[str, Any]) -> dict[str, str]:
    named = CLASS_TOKENS.get(str(config.get("tokenizer_class")).removesuffix("Fast"), {}) | config
    if "added_tokens_decoder" not in config:  # transformers reads the older file only then
        named |= _read_json(read, "special_tokens_map.json")
    texts = {
        name: token.get("content") if isinstance(token, dict) else token for name, token in named.items()
    }
    return {name: text for name, text in texts.items() if name.endswith("_token") and isinstance(text, str)}


def _source(folder: Path, read: Reader, config: dict[str, Any]) -> str:
    if (text := read("chat_template.jinja")) is not None:
        return io.TextIOWrapper(io.BytesIO(text), encoding="utf-8").read()  # with universal newlines
    source = config.get("chat_template")
    if isinstance(source, list):  # several, by name
        source = {entry.get("name"): entry.get("template") for entry in source if isinstance(entry, dict)}
    if isinstance(source, dict):
        source = source.get("default")
    if not isinstance(source, str):
        raise UsageError(f"{folder}: the checkpoint has no default chat template; give it plain text")
    return source


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter would escape HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _sandbox() -> Any:
    """A template comes from the Hub, so it gets Jinja's sandbox, with the additions that templates expect."""
    try:
        import jinja2.ext
        import jinja2.sandbox
    except ImportError as error:
        raise ImportError("a chat needs Jinja2: pip install 'unflip[chat]'") from error

    class GenerationTag(jinja2.ext.Extension):  # type: ignore[misc]
        """{% generation %} marks the assistant's text for training, and changes nothing here."""

        tags = {"generation"}

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
    )
    sandbox.filters["tojson"] = _to_json
    sandbox.globals["raise_exception"] = _refuse
    sandbox.globals["strftime_now"] = lambda pattern: datetime.datetime.now().strftime(pattern)
    return sandbox


def _plain_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a message cannot hold a {type(value).__name__}")


def _plain_message(message: Any) -> dict[str, Any]:
    """A copy of JSON's types alone, so that the template reaches none of the caller's objects."""
    if not (isinstance(message, Mapping) and "role" in message):
        raise TypeError("each message of a chat is a dictionary with a role")
    plain = json.loads(json.dumps(message, default=_plain_value))
    plain = {key: value for key, value in plain.items() if value is not None}
    if reasoning := [plain[key] for key in REASONING_KEYS if key in plain]:
        return {"thinking": reasoning[0], **plain, "reasoning_content": reasoning[0]}
    return plain


def _mark_end(message: dict[str, Any]) -> None:
    content = message.get("content")
    parts = [part for part in content if "text" in part] if isinstance(content, list) else []
    holder, key = (parts[-1], "text") if parts else (message, "content")
    if not isinstance(holder.get(key), str):
        raise ValueError("the last message is the assistant's, and has no text to continue")
    holder[key] += END_MARK + " "


def _cut_at_mark(text: str) -> str:
    before, mark, after = text.rpartition(END_MARK)
    if not mark:
        raise ValueError("it leaves out the last message, which therefore cannot be continued")
    return before if after.startswith(" ") else before.rstrip()  # the template trims each message


class ChatTemplate:
    """Read and compiled on first use: from the folder, or with `read_packed` if that is a pack."""

    def __init__(self, folder: Path, read_packed: Reader = lambda name: None) -> None:
        self._folder, self._read_packed = folder, read_packed

    def _reader(self) -> tuple[Path, Reader]:
        if self._folder.is_file():
            return self._folder, self._read_packed
        folder = Path(_c.take_text(call(_c.lib.tokenizer_folder, os.fsencode(self._folder))))
        return folder, lambda name: (folder / name).read_bytes() if (folder / name).exists() else None

    @functools.cached_property
    def _config(self) -> dict[str, Any]:
        return _read_json(self._reader()[1], "tokenizer_config.json")

    @functools.cached_property
    def special_tokens(self) -> dict[str, str]:
        return _special_tokens(self._reader()[1], self._config)

    @property
    def source(self) -> str:
        return _source(*self._reader(), self._config)

    @functools.cached_property
    def _template(self) -> Any:
        folder, config, sandbox = self._reader()[0], self._config, _sandbox()
        if config.get("sanitize_control_tokens"):
            raise UnsupportedError('tokenizer_config.json: "sanitize_control_tokens" is not implemented')
        source, tokens = self.source, self.special_tokens
        try:
            return sandbox.from_string(source, globals=tokens)
        except Exception as error:
            raise FormatError(f"{folder}: the chat template is malformed: {error}") from None

    def render(self, chat: Sequence[Any], reply: bool, place: str) -> Rendered:
        """With `reply`, the text ends where the assistant writes next: at the start of a new message, or at
        the end of the last one if that is the assistant's own."""
        template = self._template
        try:
            messages = [_plain_message(message) for message in chat]
        except TypeError as error:
            raise TypeError(f"{place}: {error}") from None
        continues = reply and messages[-1]["role"] == "assistant"
        try:
            if continues:
                _mark_end(messages[-1])
            text: str = template.render(
                messages=messages, tools=None, documents=None, add_generation_prompt=reply and not continues
            )
            return Rendered(_cut_at_mark(text) if continues else text)
        except Exception as error:  # a template is a program, and may raise anything
            raise FormatError(f"{place}: the checkpoint's chat template refuses this chat: {error}") from None
