"""A PyTorch module as an ONNX file whose sites and weights are the module's own."""

import contextlib
import copy
import inspect
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch

from unflip._arrays import Named, as_numpy, is_array
from unflip._errors import UnsupportedError, UsageError

Tensors: TypeAlias = dict[str, Any]
TOLERANCE = 1e-3  # of an output's largest value; rounding alone stays far below it

ADVICE = (
    "Things to try: replace Python branches and loops on a tensor's values (if, .item(), NumPy calls) by "
    "tensor operations such as torch.where; leave out steps whose output size depends on the values, such as "
    "non-maximum suppression; or export the module yourself with torch.onnx.export, and open the file with "
    "unflip.Model."
)


def tensors_in(output: Any, name: str = "output") -> Tensors:
    """The tensors of a module's result, named by their keys or places."""
    if torch.is_tensor(output):
        return {name: output}
    items = output._asdict() if hasattr(output, "_asdict") else output
    if isinstance(items, Mapping):
        named = [(str(key) if name == "output" else f"{name}.{key}", item) for key, item in items.items()]
    else:
        named = [
            (f"{name}_{i}", item) for i, item in enumerate(items if isinstance(items, list | tuple) else ())
        ]
    return {inner: tensor for key, item in named for inner, tensor in tensors_in(item, key).items()}


def _private_copy(module: Any) -> Any:
    """For inference in fp32 on the processor, with attention in steps that faults can strike."""
    # deepcopy refuses a computed tensor, such as the weight that weight_norm leaves.
    computed = (v for m in module.modules() for v in vars(m).values() if torch.is_tensor(v) and not v.is_leaf)
    try:
        own = copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in computed})
    except Exception as error:
        raise UnsupportedError(
            f"the module cannot be copied, which leaving it as it is takes: {error}"
        ) from error
    own = getattr(own, "_orig_mod", own)  # within torch.compile's wrapper
    own = own.module if isinstance(own, torch.nn.DataParallel) else own
    for part in own.modules():
        if hasattr(part, "set_attn_implementation"):  # transformers
            part.set_attn_implementation("eager")
            part.config.use_cache = False
        if getattr(part, "fused_attn", False) is True:  # timm
            part.fused_attn = False
    return own.to("cpu", torch.float32).eval().requires_grad_(False)


@contextlib.contextmanager
def _unfused() -> Iterator[None]:
    """nn.TransformerEncoderLayer otherwise runs as one kernel, without calling its modules."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, and prints partial graphs when it fails."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _as_tensor(name: str, value: Any) -> Any:
    if not is_array(value):
        raise TypeError(
            f"example: {name} is {type(value).__name__}; give a tensor, or a tuple or dictionary of them"
        )
    tensor = torch.as_tensor(value).detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).clone(
        memory_format=torch.contiguous_format
    )


def difference(ours: Any, theirs: Any) -> float:
    """The greatest error, as a share of the largest value. What is not finite must be so in both."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    finite = np.isfinite(theirs)
    if ours.shape != theirs.shape or not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return float("inf")
    error = np.abs(ours[finite] - theirs[finite]).max(initial=0)
    if not np.isfinite(error):
        return float("inf")
    return float(error / max(np.abs(theirs[finite]).max(initial=0), 1e-3))


class Source:
    """A copy of the user's module, with the names of its inputs and outputs."""

    def __init__(self, module: Any, example: Any) -> None:
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"expected a torch.nn.Module, not {type(module).__name__}")
        if isinstance(module, torch.jit.ScriptModule):
            raise UnsupportedError(
                "TorchScript has no modules to hook; give the module that it was made from"
            )
        self.name, self.module = type(module).__name__, _private_copy(module)
        parameters = inspect.signature(self.module.forward).parameters
        self._by_keyword = isinstance(example, Mapping)
        if isinstance(example, Mapping):
            given = {name: example[name] for name in (*parameters, *example) if name in example}
        else:
            values = example if isinstance(example, tuple | list) else [example]
            names = [
                n for n, p in parameters.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
            ]
            given = {names[i] if i < len(names) else f"input_{i}": value for i, value in enumerate(values)}
        self.example = {name: _as_tensor(name, value) for name, value in given.items()}
        try:
            self.expected = self(self.example)
        except Exception as error:
            raise UsageError(f"{self.name} fails on the example: {error}") from error
        if not self.expected:
            raise UnsupportedError(
                f"{self.name} returns no tensor; it must return one, or a tuple or dictionary of them"
            )

    def _arguments(self, inputs: Mapping[str, Any]) -> tuple[tuple[Any, ...], Tensors]:
        """Copies, since a module may write into its input."""
        tensors = {
            name: torch.as_tensor(inputs[name]).to(like.dtype).clone() for name, like in self.example.items()
        }
        return ((), tensors) if self._by_keyword else (tuple(tensors.values()), {})

    def __call__(self, inputs: Mapping[str, Any]) -> Named:
        arguments, keywords = self._arguments(inputs)
        with _unfused():
            outputs = tensors_in(self.module(*arguments, **keywords))
        return {name + "_out" * (name in self.example): as_numpy(tensor) for name, tensor in outputs.items()}

    def batch_of_one(self) -> Tensors | None:
        """The example's first input, if its first axis counts inputs that do not affect each other."""
        sizes = {tuple(tensor.shape[:1]) for tensor in self.example.values()}
        if len(sizes) > 1 or any(tensor.dim() < 1 for tensor in self.example.values()):
            return None
        count = len(next(iter(self.example.values())))
        for place in sorted({count - 1, 0}, reverse=True):
            one = {name: tensor[place : place + 1] for name, tensor in self.example.items()}
            try:
                outputs = self(one) if count > 1 else {}
            except Exception:
                return None
            for name, output in outputs.items():
                whole = self.expected[name]
                if whole.shape[:1] != (count,) or whole[place].size != output.size:
                    return None
                if difference(output.ravel(), whole[place].ravel()) > TOLERANCE:
                    return None
        return one

    def export(self, inputs: Tensors, path: Path, free_length: bool) -> None:
        """The exporter's optimizer would fold each BatchNorm into its convolution, so it is not run."""
        arguments, keywords = self._arguments(inputs)
        free = [{1: torch.export.Dim.AUTO} if free_length and is_tokens(t) else None for t in inputs.values()]
        shapes = dict(zip(inputs, free, strict=True)) if self._by_keyword else tuple(free)
        flattening = self.module.register_forward_hook(lambda _, __, out: tuple(tensors_in(out).values()))
        try:
            with flattening, _unfused(), _quietly():
                program = torch.onnx.export(
                    self.module,
                    arguments,
                    kwargs=keywords,
                    input_names=list(inputs),
                    output_names=list(self.expected),
                    dynamic_shapes=shapes if free_length else None,
                    dynamo=True,
                    optimize=False,
                    verbose=False,
                )
        except ModuleNotFoundError as error:
            raise ImportError(f"{error}; Model.from_torch needs the extra unflip[torch]") from error
        except Exception as error:
            raise UnsupportedError(
                f"PyTorch could not export {self.name}: {_root_cause(error)}\n{ADVICE}"
            ) from error
        _keep_nans(program.model.graph)
        program.save(path, external_data=True)


def is_tokens(tensor: Any) -> bool:
    """Ids or a mask, as [1, tokens]."""
    return bool(
        not tensor.is_floating_point() and tensor.dim() == 2 and len(tensor) == 1 and tensor.shape[1] > 2
    )


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')}"


def _keep_nans(graph: Any) -> None:
    """The exporter writes zeros over the NaNs of fused attention's softmax. PyTorch lets them through."""
    for node in list(graph):
        if node.op_type != "Where" or "scaled_dot_product_attention" not in node.metadata_props.get(
            "pkg.torch.onnx.fx_node", ""
        ):
            continue
        test = node.inputs[0].producer()
        if test and test.op_type == "IsNaN" and test.inputs[0] is node.inputs[2]:
            node.outputs[0].replace_all_uses_with(node.inputs[2])
            graph.remove([node, test], safe=True)
