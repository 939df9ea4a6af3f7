"""Hooks that show each site's tensor as a model computes it, and let it be changed in place."""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, Self, TypeAlias

import torch
from torch.nn import functional

from unflip._errors import UsageError
from unflip.torch._modules import LEADING_TOKENS, ROTARY, layout, transformer

# The site; its tensor, [batch, rows, columns] or [batch, heads, queries, keys]; and what it was made from.
Visit: TypeAlias = Callable[[str, Any, Any], None]

SOFTMAXES = functional.softmax, torch.softmax, torch.Tensor.softmax


def _visit_copy(visit: Callable[[Any], None], shown: Any) -> Any:
    """For a site that transformers holds in another form. Returns where the visit changed `shown`."""
    before = shown.clone()
    visit(shown)
    return shown.view(torch.int32) != before.view(torch.int32)


class InsideAttention(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """The sites that are no module's output. In eager attention the first two sums of tensors end the
    rotations of the queries and the keys, the first product is the scores, and there is one softmax."""

    def __init__(self, block: str, rotary: bool, visit: Visit) -> None:
        super().__init__()
        self.block, self.visit = block, visit
        self.rotations = ["q_rotary", "k_rotary"] if rotary else []
        self.scored = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function is torch.Tensor.add and self.rotations and torch.is_tensor(args[1]):
            rows = result.transpose(1, 2).flatten(2)
            self.visit(self.block + self.rotations.pop(0), rows, None)
            return rows.unflatten(2, (result.shape[1], -1)).transpose(1, 2)
        if function in (torch.matmul, torch.Tensor.matmul) and not self.scored:
            self.scored = True
            self.visit(self.block + "scores", result, None)
        elif function in SOFTMAXES:
            self.visit(self.block + "softmax", result, args[0])
        return result


class Watch:
    """Visits the wanted sites, or all, until it is removed. With `early` it comes before other watches."""

    def __init__(
        self, model: Any, visit: Visit, wanted: Collection[str] | None = None, early: bool = False
    ) -> None:
        self._inner, self._visit, self._early = transformer(model), visit, early
        self._calls = threading.local()
        sites, rotary = layout(model), self._inner.config.model_type in ROTARY
        self._parts = sites.parts
        roles = ["scores", "softmax", *["q_rotary", "k_rotary"] * rotary]
        known = {
            *sites.outputs,
            *sites.inputs,
            *(block + role for block in sites.attention for role in roles),
        }
        self.sites = known if wanted is None else known.intersection(wanted)
        blocks = [b for b in sites.attention if not self.sites.isdisjoint(b + role for role in roles)]
        if blocks and self._inner.config._attn_implementation != "eager":
            raise UsageError(
                f"{blocks[0][:-1]}: fused attention hides this site; "
                'load the model with attn_implementation="eager"'
            )
        if self._inner.dtype != torch.float32:
            raise UsageError(f"the model is in {self._inner.dtype}; load it with dtype=torch.float32")
        self.handles: list[Any] = []
        for block in blocks:
            self._before(sites.attention[block], self._enter, block, rotary)
            self.handles.append(sites.attention[block].register_forward_hook(self._leave, always_call=True))
        for site in self.sites.intersection(sites.inputs):
            self._before(sites.inputs[site], self._given, site)
        for site in self.sites.intersection(sites.outputs):
            hook = functools.partial(self._returned, site)
            self.handles.append(sites.outputs[site].register_forward_hook(hook, prepend=early))

    def _before(self, module: Any, hook: Callable[..., None], *given: Any) -> None:
        self.handles.append(
            module.register_forward_pre_hook(functools.partial(hook, *given), prepend=self._early)
        )

    def _see(self, site: str, tensor: Any, source: Any) -> None:
        if site not in self.sites:
            return
        if tensor.dim() == 2:  # a row for each input, but Marian's positions have no batch
            tensor = tensor[None] if site.endswith(".position") else tensor[:, None]
            source = source[:, None] if torch.is_tensor(source) and source.dim() == 2 else None
        with torch.no_grad(), torch._C.DisableTorchFunction():  # a visit's own sums are not the model's
            self._visit(site, tensor.detach(), source)

    def _enter(self, block: str, rotary: bool, module: Any, args: Any) -> None:
        self._calls.mode = InsideAttention(block, rotary, self._see).__enter__()

    def _leave(self, module: Any, args: Any, output: Any) -> None:
        if mode := vars(self._calls).pop("mode", None):
            mode.__exit__(None, None, None)

    def _given(self, site: str, module: Any, args: Any) -> None:
        self._see(site, args[0], None)

    def _returned(self, site: str, module: Any, args: Any, output: Any) -> None:
        if isinstance(module, torch.nn.Conv2d):  # ViT's patches
            patches = functional.unfold(args[0], module.kernel_size, stride=module.stride)
            self._see(site, output.flatten(2).transpose(1, 2), patches.transpose(1, 2))
        elif site == "head" and (bias := getattr(self._inner, "final_logits_bias", None)) is not None:
            logits = output.detach() + bias  # Marian adds it after the module
            changed = _visit_copy(lambda shown: self._see(site, shown, args[0]), logits)
            output.detach()[changed] = (logits - bias)[changed]
        elif site in self._parts:
            part, count = self._parts[site]
            self._see(site, output.detach().chunk(count, -1)[part], args[0])
        elif site.endswith((".q_norm", ".k_norm")):
            self._see(site, output.flatten(2), None)
        elif torch.is_tensor(output):
            self._see(site, output, args[0] if args else None)
        else:
            self._see(site, output["sentence_embedding"], None)

    def remove(self) -> None:
        while self.handles:
            self.handles.pop().remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def first_column(site: str, shape: Sequence[int], first_row: int) -> int:
    """The column at which a site's tensor starts. A sliding cache drops the keys behind its window."""
    attends = site.startswith("decoder") and site.endswith(("attn.scores", "attn.softmax"))
    return first_row + shape[-2] - shape[-1] if attends else 0


def watch_tokens(
    model: Any,
    visit: Callable[[str, Any, int, bool], None],
    wanted: Collection[str] | None = None,
    early: bool = False,
) -> Watch:
    """For one input, through all its steps of decoding. `visit` gets the site, its tensor, the token of the
    tensor's first row, and whether the batch holds distinct beams, and not copies of one."""
    inner = transformer(model)
    rows: Counter[str] = Counter()

    def count(site: str, tensor: Any, source: Any) -> None:
        distinct_beams = site in rows
        # ViT's class token has no patch, and a decoder's head may leave out the prompt's rows.
        rows[site] += tensor.shape[-2] + (site == "encoder.embed") * LEADING_TOKENS.get(
            inner.config.model_type, 0
        )
        end = rows["decoder.embed"] if site == "head" and inner.can_generate() else rows[site]
        visit(site, tensor, end - tensor.shape[-2], distinct_beams)

    return Watch(model, count, None if wanted is None else {*wanted, "decoder.embed"}, early)
