"""A context with continuations to score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unflip import _c
from unflip._chat import is_chat
from unflip._records import Flags, Floats, floats

MOST_CHOICES = 256


@dataclass(frozen=True, eq=False)
class Choice:
    index: int  # of the likeliest choice
    log_likelihoods: Floats  # of each choice, in nats
    greedy: Flags  # greedy search would write that choice


def has_choices(item: Any) -> bool:
    """Whether this is a text or a chat, with a list of texts."""
    if not (isinstance(item, tuple | list) and len(item) == 2):
        return False
    listed = isinstance(item[1], list | tuple | np.ndarray) and not is_chat(item[1])
    return listed and (isinstance(item[0], str) or is_chat(item[0]))


def choice_of(result: _c.Result) -> Choice | None:
    if result.bad or not result.finite:
        return None
    log_likelihoods, greedy = floats(result.vector, 2, result.width // 2)
    return Choice(result.label, log_likelihoods, greedy != 0)
