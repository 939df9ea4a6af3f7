"""Sites' values in transformers, laid out as unflip gives them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from unflip._records import Floats
from unflip.torch._modules import LEADING_TOKENS, transformer, visible_keys, weights
from unflip.torch._watch import first_column, watch_tokens


def record(model: Any, run: Callable[[], object]) -> dict[str, Floats]:
    """Each site's values while run() puts one input through the model, as [heads, rows, columns]. There is
    one head except in scores and softmax. Masked keys, and rows that were not computed, are 0."""
    pieces: dict[str, list[tuple[int, Floats]]] = defaultdict(list)

    def keep(site: str, tensor: Any, first: int, distinct_beams: bool) -> None:
        pieces[site].append((first, tensor[0].cpu().numpy().copy()))

    with watch_tokens(model, keep):
        run()
    sites, inner = {}, transformer(model)
    for site, parts in pieces.items():
        first, last = parts[-1]
        whole = np.zeros(
            (
                len(last) if last.ndim == 3 else 1,
                first + last.shape[-2],
                first_column(site, last.shape, first) + last.shape[-1],
            ),
            np.float32,
        )
        for first, part in parts:
            left = first_column(site, part.shape, first)
            whole[:, first : first + part.shape[-2], left : left + part.shape[-1]] = part
        if site.endswith("attn.scores"):
            whole[:, ~visible_keys(inner.config, site, *whole.shape[1:]).numpy()] = 0
        sites[site] = whole
    if (leading := LEADING_TOKENS.get(inner.config.model_type)) and sites:
        # unflip projects a patch of zeros in the class token's place.
        sites["encoder.embed"][0, :leading] = weights(inner)["encoder.embed.bias"].cpu().numpy()
    return sites
