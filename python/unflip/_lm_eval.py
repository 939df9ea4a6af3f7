"""A Model as a language model of lm-evaluation-harness, with its faults and its protection."""

import functools
import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from unflip import _running
from unflip._chat import CLASS_TOKENS, Rendered
from unflip._choice import MOST_CHOICES
from unflip._engine import Engine
from unflip._errors import FaultError, FormatError, LimitError, UnsupportedError, warn, warn_of
from unflip._options import DECODING, injects
from unflip._records import Run

USUAL_NEW_TOKENS = 256  # the harness's own default
LENGTH_NAMES = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
DRAWING = ("temperature", "top_k", "top_p", "min_p")


def _decoding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A task's generation_kwargs, as our options. Unless it asks for draws, the search is greedy."""
    given = {name: value for name, value in settings.items() if name != "until" and value is not None}
    lengths = [given.pop(name) for name in LENGTH_NAMES if name in given]
    given.setdefault("beams", given.pop("num_beams", 1))
    if unknown := given.keys() - set(DECODING):
        raise UnsupportedError(f"generation_kwargs: {min(unknown)} is not implemented")
    if not given.setdefault("do_sample", given.get("temperature", 0) > 0):
        given |= dict.fromkeys(["do_sample", *DRAWING])
    if "max_length" not in given:
        given["max_new_tokens"] = lengths[0] if lengths else USUAL_NEW_TOKENS
    return given


def _cut_at_stops(text: str, stops: str | Sequence[str] | None) -> str:
    for stop in filter(None, [stops] if isinstance(stops, str) else stops or ()):
        text = text.split(stop)[0]
    return text


class HarnessModel:
    """What the harness asks of its class LM."""

    _engine: Engine
    name: str
    rank, world_size = 0, 1

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The harness tests isinstance(model, LM), which reads this first. Registering here, and not on
        import, works in whichever order the packages were imported, and never loads the harness."""
        if base := getattr(sys.modules.get("lm_eval.api.model"), "LM", None):
            base.register(type(self))
        return type(self)

    def _harness_run(self, inputs: list[Any], mode: Any, options: Mapping[str, Any]) -> Run:
        run = _running.run(self._engine, inputs, mode, {"limit": None, "columns": None, **options})
        lost = run.bad | ~run.finite
        if lost.any() and not injects(self._engine.defaults):
            raise FaultError(
                f"input {lost.argmax()}: the result is bad or not finite, and no fault was injected"
            )
        if lost.any():
            warn(f"{lost.sum()} of {len(lost)} results are bad or not finite, and are scored as the worst")
        warn_of(len(lost), int(run.truncated.sum()), run.missed)
        return run

    @functools.cached_property
    def _empty_context(self) -> str:
        """Before a text that has no context stands the token that begins texts, or else that ends them."""
        try:
            _running.run(self._engine, [("", ["a"])], "score", {"faults": None, "log_faults": None})
        except FormatError:  # the tokenizer adds none itself
            tokens = self._engine.chat_template.special_tokens
            unnamed = CLASS_TOKENS["GPT2Tokenizer"] if self._engine.info.architecture == "gpt2" else {}
            if token := tokens.get("bos_token") or tokens.get("eos_token") or unnamed.get("bos_token"):
                return Rendered(token)
            raise
        return ""

    def _with_one_start(self, context: str) -> str:
        start = self._engine.chat_template.special_tokens.get("bos_token")
        return Rendered(context) if start and context.startswith(start) else context

    def _likelihoods(self, pairs: Sequence[Sequence[str]]) -> list[tuple[float, bool]]:
        """The continuations of one context are one input, and share its computation and its faults."""
        by_context: dict[str, list[int]] = {}
        for number, (context, _) in enumerate(pairs):
            by_context.setdefault(context, []).append(number)
        groups = [
            (self._with_one_start(context) if context else self._empty_context, numbers[i : i + size])
            for context, numbers in by_context.items()
            for size in [MOST_CHOICES if context else 1]
            for i in range(0, len(numbers), size)
        ]
        inputs = [(context, [pairs[number][1] for number in numbers]) for context, numbers in groups]
        answers = [(-math.inf, False)] * len(pairs)
        for (_, numbers), choice in zip(groups, self._harness_run(inputs, "score", {}).outputs, strict=True):
            for i, number in enumerate(numbers if choice else ()):
                answers[number] = float(choice.log_likelihoods[i]), bool(choice.greedy[i])
        return answers

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        return self._likelihoods([request.args for request in requests])

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        texts = [request.args[0] for request in requests]
        scores = iter(self._likelihoods([("", text) for text in texts if text]))
        return [next(scores)[0] if text else 0.0 for text in texts]

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        by_settings: dict[str, list[int]] = {}
        for number, request in enumerate(requests):
            by_settings.setdefault(json.dumps(request.args[1], sort_keys=True), []).append(number)
        texts = [""] * len(requests)
        for numbers in by_settings.values():
            settings = requests[numbers[0]].args[1]
            prompts = [self._with_one_start(requests[number].args[0]) for number in numbers]
            run = self._harness_run(prompts, "write", _decoding(settings))
            if run.truncated.any():
                raise LimitError(f"request {numbers[run.truncated.argmax()]}: the prompt is too long")
            for number, text in zip(numbers, run.outputs, strict=True):
                texts[number] = _cut_at_stops(text or "", settings.get("until"))
        return texts

    def apply_chat_template(self, chat_history: Sequence[Any], add_generation_prompt: bool = True) -> str:
        """A chat as one text. It ends where the assistant writes next, or goes on with its last message."""
        reply = add_generation_prompt or chat_history[-1]["role"] == "assistant"
        return self._engine.chat_template.render(chat_history, reply, "the chat")

    def chat_template(self, chat_template: bool | str = True) -> str | None:
        if isinstance(chat_template, str) and chat_template != "default":
            raise UnsupportedError(
                f"only the default chat template is implemented, and not {chat_template!r}"
            )
        return self._engine.chat_template.source if chat_template else None

    @property
    def tokenizer_name(self) -> str:
        return self.name.replace("/", "__")

    def get_model_info(self) -> dict[str, Any]:
        options = {name: str(value) for name, value in self._engine.defaults.items()}
        info = self._engine.info
        return {"model": self.name, "model_args": options | {"dtype": info.dtype, "protect": info.protect}}

    def set_cache_hook(self, cache_hook: object) -> None:
        """The harness's cache keeps whole batches by itself."""
