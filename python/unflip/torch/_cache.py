"""Strikes the keys and values in transformers' cache, between two steps of `generate`."""

import re
from collections.abc import Sequence
from typing import Any

import transformers

from unflip._errors import UnsupportedError
from unflip.torch._bits import Fault, Struck, apply, fits

CACHED_SITE = re.compile(r"decoder\.(?P<layer>\d+)\.(?P<block>attn|cross)\.(?P<part>[kv])(_rotary|_norm)?")


class CacheStriker:
    """A hook for before the model's `forward`, whose calls are the steps."""

    def __init__(self, faults: Sequence[Fault], struck: list[Struck]) -> None:
        self.faults, self.struck, self.step, self.prompt = faults, struck, -1, 0

    def __call__(self, module: Any, args: Any, keywords: dict[str, Any]) -> None:
        self.step += 1
        cache = next((given for given in keywords.values() if isinstance(given, transformers.Cache)), None)
        if self.step == 1 and cache is not None:
            self.prompt = int(cache.get_seq_length())
        for fault in self.faults:
            if fault["step"] == self.step:
                self._strike(cache, fault)

    def _strike(self, cache: Any, fault: Fault) -> None:
        if cache is None or not (site := CACHED_SITE.fullmatch(fault["site"])):
            raise UnsupportedError(f"{fault['site']}: transformers has no such cache to strike")
        crosses, (token, channel) = site["block"] == "cross", fault["index"]
        layers = getattr(cache, "cross_attention_cache" if crosses else "self_attention_cache", cache).layers
        layer = layers[int(site["layer"])]
        tensor = layer.keys if site["part"] == "k" else layer.values  # [beam, head, token, channel]
        if len(tensor) > 1 and not crosses and token >= self.prompt:
            raise UnsupportedError("unflip's beams share cached tokens, where transformers' hold copies")
        dropped = 0 if crosses else self.prompt + self.step - 1 - tensor.shape[2]  # by a sliding window
        head, column = divmod(channel, tensor.shape[3])
        if fits(tensor[0], index := [head, token - dropped, column]):
            self.struck.append(apply(tensor, [slice(None), *index], fault))
