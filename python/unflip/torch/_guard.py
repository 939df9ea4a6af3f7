"""A plan's `ranger`, `clamp`, `drop` and `range` as hooks. docs/protection.md describes the methods."""

import functools
import json
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from unflip import _c
from unflip._data import Files
from unflip._errors import FaultError, UnsupportedError, UsageError
from unflip._model import Model
from unflip._options import (
    FileName,
)
from unflip._reports import Protection
from unflip.torch._modules import is_transposed, logits_of, modules, stacks, transformer, weights
from unflip.torch._watch import Watch

# Bounds are the very values that unflip saw, which PyTorch's rounding may pass by this share of their size.
SLACK = 1e-5


class _RowSums:
    """The check of clamp and drop: the norm of the errors in plain row sums, over an input's rows."""

    def __init__(self, weight: Any, bias: Any, threshold: float) -> None:
        self.sums, self.threshold = weight.double().sum(0), threshold
        self.bias = 0 if bias is None else bias.double().sum()

    def failed(self, x: Any, y: Any, real: Any) -> Any:
        errors = y.double().sum(-1) - (x.double() @ self.sums + self.bias)
        norms = errors.where(real, 0).norm(dim=1)
        return ~(norms <= self.threshold)[:, None, None]  # NaN raises it


class _Blocks:
    """The weighted checksum of each block of each row, against the tolerance for rounding."""

    def __init__(self, weight: Any, bias: Any | None, rule: _c.BlockCheck) -> None:
        self.multipliers = weight.new_tensor(rule.multipliers[: rule.columns], dtype=torch.float64)
        self.floor, self.bias_input = rule.floor, float(bias is not None)
        bias = weight.new_zeros(len(weight)) if bias is None else bias
        blocks = self._cut(torch.cat([weight, bias[:, None]], 1).T)  # [inputs and bias, blocks, columns]
        self.sums = blocks @ self.multipliers
        squares = blocks.square().sum((0, 2)).tolist()
        self.tolerance = blocks.new_tensor([_c.lib.block_tolerance(weight.shape[1], s) for s in squares])

    def _cut(self, rows: Any) -> Any:
        block = len(self.multipliers)
        return functional.pad(rows.double(), (0, -rows.shape[-1] % block)).unflatten(-1, (-1, block))

    def failed(self, x: Any, y: Any, real: Any) -> Any:
        x = functional.pad(x.double(), (0, 1), value=self.bias_input)
        errors = self._cut(y) @ self.multipliers - x @ self.sums
        limits = x.float().square().sum(-1, keepdim=True).sqrt() * self.tolerance + self.floor
        passed = (errors.abs() <= limits) & limits.isfinite()
        return ~passed.repeat_interleave(len(self.multipliers), -1)[..., : y.shape[-1]]


class _Site:
    def __init__(
        self, entry: Mapping[str, Any], weight: Any, bias: Any, rule: _c.BlockCheck, device: Any
    ) -> None:
        self.clamps = entry["method"] in ("clamp", "ranger")
        self.low, self.high = (
            torch.tensor(entry[key], dtype=torch.float32, device=device) for key in ("low", "high")
        )
        self.slack = SLACK * torch.maximum(self.low.abs(), self.high.abs())
        self.check: _RowSums | _Blocks | None = None  # without one, the bounds always hold
        if weight is not None and entry["method"] != "ranger":
            by_block = entry["method"] == "range"
            self.check = (
                _Blocks(weight, bias, rule) if by_block else _RowSums(weight, bias, entry["threshold"])
            )

    def apply(self, y: Any, x: Any, real: Any) -> int:
        """Returns how many inputs raised an alarm. `real` is [batch, rows]: which are not padding."""
        outside = ~((y >= self.low - self.slack) & (y <= self.high + self.slack))
        if y.dim() == 4:  # a softmax, whose masked keys must stay 0
            outside &= ~(x < torch.finfo(x.dtype).min / 2)
        if not self.clamps:
            outside &= y != 0
        alarms = self.check.failed(x, y, real) if self.check else outside
        held = y.clamp(self.low, self.high).where(~y.isnan(), 0) if self.clamps else 0
        y.copy_(torch.where(outside & alarms, held, y))
        rows = alarms.any(-1).any(1) if y.dim() == 4 else alarms.any(-1)
        return int((rows & real).any(1).sum())


class Guard(Watch):
    """A plan's hooks. `alarms` counts, for each site and step, the inputs that failed its check or had a
    value suppressed. remove(), or the end of a `with` block, takes the hooks off."""

    def __init__(self, model: Any, plan: Mapping[str, Mapping[str, Any]], rule: _c.BlockCheck) -> None:
        inner, tensors = transformer(model), weights(model)
        tensors |= {site: tensors[site].T for site, module in modules(model).items() if is_transposed(module)}
        self.alarms = 0
        self._masks = threading.local()
        self._guards = {
            site: _Site(
                entry,
                None if site.endswith(".softmax") else tensors.get(site),
                tensors.get(site + ".bias"),
                rule,
                inner.device,
            )
            for site, entry in plan.items()
        }
        super().__init__(model, self._guard, plan)
        if lacking := plan.keys() - self.sites:
            self.remove()
            raise UsageError(
                f"{min(lacking)}: the plan guards this site, which a {type(model).__name__} lacks"
            )
        for stack, (module, _) in stacks(inner).items():
            hook = functools.partial(self._note_mask, stack)
            self.handles.append(module.register_forward_pre_hook(hook, with_kwargs=True))
        if any(entry["method"] == "range" for entry in plan.values()):
            self.handles.append(inner.register_forward_hook(self._refuse_non_finite))

    def _note_mask(self, stack: str, module: Any, args: Any, kwargs: Mapping[str, Any]) -> None:
        setattr(self._masks, stack, args[1] if len(args) > 1 else kwargs.get("attention_mask"))
        if stack == "decoder":
            self._masks.source = kwargs.get("encoder_attention_mask")

    def _guard(self, site: str, tensor: Any, source: Any) -> None:
        owner = "source" if site.endswith(("cross.k", "cross.v")) else site.partition(".")[0]
        mask, rows = getattr(self._masks, owner, None), tensor.shape[-2]
        if mask is not None and torch.is_tensor(mask) and mask.dim() == 2 and mask.shape[1] >= rows:
            real = mask[:, -rows:].bool()
        else:
            real = torch.ones(len(tensor), rows, dtype=torch.bool, device=tensor.device)
        self.alarms += self._guards[site].apply(tensor, source, real)

    def _refuse_non_finite(self, module: Any, args: Any, output: Any) -> None:
        values = output[0] if (logits := logits_of(output)) is None else logits
        if not (finite := values.flatten(1).isfinite().all(1)).all():
            raise FaultError(f"row {finite.int().argmin()} of the batch: the output is not finite")


def plan_file(plan: Protection, files: Files) -> Path:
    if isinstance(plan, Mapping):
        (path := files.path("plan.json", "the plan")).write_text(json.dumps(dict(plan)))
        return path
    if not Path(plan).is_file():
        raise UsageError(f"{plan}: there is no such plan; `harden` makes one")
    return Path(plan).absolute()


def guard(model: Any, plan: Path, native: Model) -> Guard:
    """For a plan that `native`, the same checkpoint in unflip, has accepted."""
    document = json.loads(plan.read_bytes())
    sites = {site: entry | {"method": entry["method"].lower()} for site, entry in document["sites"].items()}
    if repaired := [site for site, entry in sites.items() if entry["method"] == "repair"]:
        raise UnsupportedError(f"{repaired[0]}: repair runs only in unflip; hooks can clamp, drop or range")
    guarded = {site: entry for site, entry in sites.items() if entry["method"] != "none"}
    return Guard(model, guarded, _c.lib.model_block_check(native._engine.handle()))


def protect(model: Any, plan: Protection, *, checkpoint: FileName | None = None) -> Guard:
    """Applies a plan from `harden` to a transformers model or a SentenceTransformer, whose weights must be
    whole and on their device. The plan is first checked against `checkpoint`, which by default is the one
    that the model was loaded from."""
    if not (checkpoint := checkpoint or transformer(model).name_or_path):
        raise UsageError("checkpoint: give the name or folder of the model that the plan was made for")
    with Files() as files:
        path = plan_file(plan, files)
        with Model(checkpoint, protect=path, progress=False) as native:
            return guard(model, path, native)
