"""Model: the package's main class."""

import contextlib
import ctypes
import functools
import importlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from unflip import _c, _campaign, _packs, _plugins, _running, _tracing
from unflip._c import Mode
from unflip._choice import has_choices
from unflip._data import Files
from unflip._engine import Engine
from unflip._errors import Cancelled, FaultError, UnsupportedError, UsageError, call, warn, warn_of
from unflip._guard import Guard
from unflip._inputs import is_single
from unflip._lm_eval import HarnessModel
from unflip._metric import Callbacks
from unflip._options import (
    RUN_KEYWORDS,
    STRESS_KEYWORDS,
    STUDY_KEYWORDS,
    Data,
    FileName,
    Names,
    is_path,
    positive,
    spell,
    whole,
)
from unflip._records import Counts, Floats, Info, Prediction, Run, Site, record
from unflip._reports import Plan, Results, StressResults, Trace
from unflip._waiting import Display, Watch

EVERYTHING = 2**63 - 1  # bytes; a scrub goes round once at most


class Model(HarnessModel):
    """A Hugging Face checkpoint, by its Hub name or its folder, an ONNX file or a pack. Threads may share it.

    The keywords are the command's flags, and those given here are the defaults of every call. Unless
    `protect` is given, runs are protected by "repair", or as their pack says, and campaigns by "none"."""

    def __init__(
        self,
        name: FileName,
        *,
        dtype: str | None = None,
        device: str | None = None,
        threads: int | None = None,
        sha256: str | None = None,
        **defaults: Any,
    ) -> None:
        self.name: str = os.fsdecode(name)
        machine = {"dtype": dtype, "device": device, "threads": threads, "sha256": sha256}
        self._engine = Engine(self.name, machine, defaults)
        self.folder: Path = self._engine.folder
        self.info: Info = self._engine.info
        self._source: Any = None  # from_torch's copy of the module

    @classmethod
    def from_torch(cls, module: Any, example: Any, *, save: FileName | None = None, **options: Any) -> Self:
        """A PyTorch module, as it runs in eval mode. `example` is its input: a tensor, a tuple of them, or a
        dictionary of keywords. The module is left as it is. `save` keeps the export, as an ONNX file.

        Raises UnsupportedError if the module cannot be exported, or if the export differs from it."""
        model: Self = importlib.import_module("unflip.torch._importing").from_torch(
            cls, module, example, save, options
        )
        return model

    def close(self) -> None:
        """Frees the weights, once the calls in progress have ended."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        info = self.info
        return f"<unflip.Model {self.name}: {info.architecture}, {info.dtype}, protect={info.protect!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        reopen = functools.partial(type(self), **self._engine.machine, **self._engine.defaults)
        return reopen, (self.folder,), {"name": self.name}

    def run(self, inputs: Data, mode: Mode | None = None, **options: Any) -> Run:
        """Like `encode` and the others, but with each result's flags. A bad result raises no error."""
        return _running.run(self._engine, inputs, mode or self.info.usual_mode, options)

    def forward(self, inputs: Any, **options: Any) -> Any:
        """The model's output as an array, or a dictionary of them where it has several. `inputs` is an array
        or a tensor, a dictionary or a tuple of them, or a .npz file. The first axis counts inputs."""
        mode: Mode = "score" if self.info.usual_mode == "write" else self.info.usual_mode
        if mode not in self.info.can:
            raise UnsupportedError("a translator has no single forward pass; use translate")
        return self._outputs(mode, inputs, options, as_arrays=True)

    def _outputs(self, mode: Mode, inputs: Data, options: dict[str, Any], as_arrays: bool = False) -> Any:
        if options.get("log_faults") is True:
            raise UsageError("log_faults: give a path here, or take the faults from Model.run")
        outputs = self._trusted_outputs(_running.run(self._engine, inputs, mode, options, as_arrays))
        single = not as_arrays and is_single(inputs, self.info, self._engine.options(options, RUN_KEYWORDS))
        return outputs[0] if single else outputs

    def _trusted_outputs(self, run: Run) -> Any:
        """Raises if a result is bad, and warns of lesser trouble."""
        count = len(run.bad)
        if bad := np.count_nonzero(run.bad):
            error = FaultError(
                f"input {run.bad.argmax()}: a fault was found and could not be repaired "
                f"({bad} of {count} results are bad)"
            )
            error.run = run
            raise error
        warn_of(count, int(np.count_nonzero(run.truncated)), run.missed)
        if cut := np.count_nonzero(run.reached_limit):
            warn(f"{cut} of {count} outputs were cut off by the length limit; max_new_tokens sets it")
        if lost := count - np.count_nonzero(run.finite):
            warn(f"{lost} of {count} results are not finite")
        return run.outputs

    def encode(self, inputs: Data, **options: Any) -> Floats:
        """Embeddings of texts or images, a row each. One text or image gives one vector."""
        vectors: Floats
        short = None if options else _running.embed_short(self._engine, inputs)
        if short is not None:
            rows = self._trusted_outputs(short) if isinstance(short, Run) else short
            vectors = rows[0] if isinstance(inputs, str) else rows
        elif "task_metadata" in options:
            vectors = _mteb().encode(self._engine, inputs, options)
        else:
            vectors = self._outputs("embed", inputs, options)
        return vectors

    @overload
    def classify(self, inputs: str, **options: Any) -> Prediction: ...
    @overload
    def classify(self, inputs: Data, **options: Any) -> list[Prediction]: ...
    @overload
    def classify(self, inputs: Any, **options: Any) -> Any: ...
    def classify(self, inputs: Any, **options: Any) -> Any:
        """What the model's head says of each text, pair of texts or image: see Prediction."""
        if self.info.head == "arrays":
            raise UsageError("this graph has no task, and so no labels; forward gives its outputs")
        return self._outputs("classify", inputs, options)

    @overload
    def generate(self, inputs: str, **options: Any) -> str | None: ...
    @overload
    def generate(self, inputs: Data, **options: Any) -> list[str | None]: ...
    def generate(self, inputs: Data, **options: Any) -> Any:
        """Each text's continuation or translation, or the reply to a chat; None where the logits were not
        finite. A chat is a list of messages, each a dictionary with a "role" and a "content"."""
        return self._outputs("write", inputs, options)

    translate = generate

    def choose(self, inputs: Any, **options: Any) -> Any:
        """For each pair of a context and its choices, as ("Two and two make", [" four", " five"]), how likely
        each choice is: see Choice. The context may be a chat. None where the logits were not finite."""
        inputs = inputs if has_choices(inputs) else list(inputs)
        if not (has_choices(inputs) or all(map(has_choices, inputs))):
            raise TypeError("expected a pair of a context and a list of choices, or a list of such pairs")
        return self._outputs("score", inputs, options)

    def read_site(self, input: Any, site: str, mode: Mode | None = None, **options: Any) -> Floats:
        """A site's values for one input, in the shape that `sites` gives. It takes the keywords of
        faults, and with those nothing is protected unless `protect` says so."""
        return _tracing.read_site(self._engine, input, site, mode or self.info.usual_mode, options)

    def read_weights(self, name: str) -> Floats:
        """A site's weights, or its "NAME.bias", with the axes that a fault list indexes."""
        return _tracing.read_weights(self._engine, name)

    def trace(self, input: Any, faults: Any = True, mode: Mode | None = None, **options: Any) -> Trace:
        """How far the faults moved each site's values, for one input. `faults` is one fault or a list of
        them, a fault list's path, or a dictionary of the keywords that draw them. Nothing is protected unless
        `protect` says so."""
        return _tracing.trace(self._engine, self.name, input, faults, mode or self.info.usual_mode, options)

    def sites(self, tokens: float = 32) -> list[Site]:
        """In the order of computing, with the values and operations of an input of so many tokens."""
        model, tokens = self._engine.handle(), positive("tokens", tokens)
        return [record(Site, _c.lib.model_site(model, i, tokens)) for i in range(self.info.site_count)]

    @property
    def counts(self) -> Counts:
        return record(Counts, _c.lib.model_counts(self._engine.handle()))

    def pack(self, path: FileName) -> _packs.PackInfo:
        """Writes the model, in its type and with its protection, as one file that Model opens again."""
        return self._engine.in_turn(
            functools.partial(_packs.write, self._engine.handle(), path), Watch(), None
        )

    def scrub(self, size: int | None = None) -> None:
        """Verifies the next `size` bytes of the weights and the guard's data, or all. Restores any damage."""
        size = EVERYTHING if size is None else whole("size", size, 1, EVERYTHING)
        scrub = functools.partial(call, _c.lib.model_scrub, self._engine.handle(), size)
        self._engine.in_turn(scrub, Watch(), None)

    def eval(
        self,
        data: Data,
        *,
        margin: float | None = None,
        dry_run: bool = False,
        store: FileName | None = None,
        **options: Any,
    ) -> Results:
        """The score on a task, with the faults that the options ask for or without any."""
        return self._scan("eval", options, data=data, margin=margin, dry_run=dry_run, store=store)

    def scan(
        self,
        data: Data,
        *,
        by: Names | None = None,
        margin: float | None = None,
        dry_run: bool = False,
        store: FileName | None = None,
        **options: Any,
    ) -> Results:
        """`eval` over a grid of cells: by role and layer, unless `by` says otherwise. A `store` keeps every
        run, and the same call resumes it. `dtype` may list other types to open the model in, as an axis."""
        return self._scan("scan", options, data=data, by=by, margin=margin, dry_run=dry_run, store=store)

    def _scan(self, verb: str, given: Mapping[str, Any], **explicit: Any) -> Results:
        given = dict(given)
        dtypes = spell("dtype", given.pop("dtype", None) or self.info.dtype).replace(" ", "").split(",")
        options = self._engine.options(given, STUDY_KEYWORDS[verb]) | {
            n: v for n, v in explicit.items() if v is not None
        }
        if verb == "scan" and _plugins.is_drawn(options.setdefault("faults", True)):
            options.setdefault("by", "role,layer")
        if dtypes != [self.info.dtype]:
            options["dtype"] = ",".join(dtypes)
        with contextlib.ExitStack() as opened:
            handles = [self._in_dtype(dtype, opened)._engine.handle() for dtype in dtypes]
            models = (ctypes.c_void_p * len(handles))(*(handle._as_parameter_ for handle in handles))
            text, faults = self._study(
                verb, options, lambda _, *rest: _c.lib.scan_dtypes(models, len(models), *rest)
            )
        results = Results(text, None if explicit["dry_run"] else explicit["store"], faults)
        missed = sum(cell["missed"] for cell in results.get("cells", ()))
        warn_of(results["inputs"], results["truncated"], missed)
        return results

    def _in_dtype(self, dtype: str, opened: contextlib.ExitStack) -> "Model":
        if dtype == self.info.dtype:
            return self
        machine: dict[str, Any] = self._engine.machine | {"dtype": dtype}
        return opened.enter_context(Model(self.folder, **machine, protect="none", progress=False))

    def harden(
        self,
        data: Data,
        *,
        method: str | Guard | None = None,
        budget: float | None = None,
        **options: Any,
    ) -> Plan:
        """Places `method` role by role, within `budget` percent more operations. The default is "drop"."""
        if "protect" in options or "log_faults" in options:
            raise TypeError("harden takes method= in place of protect=, and keeps no log of faults")
        merged = self._engine.options(options | {"method": method}, STUDY_KEYWORDS["harden"]) | {"data": data}
        merged = {name: value for name, value in merged.items() if name not in ("protect", "log_faults")}
        if budget is not None:
            merged["budget"] = positive("budget", budget)
        text = self._study("harden", merged, _c.lib.harden, merged.get("budget", 0))[0]
        return _plugins.GuardPlan(text, method) if isinstance(method, Guard) else Plan(text)

    def stress(
        self, data: Data, *, into: Names | None = None, runs: int | None = None, **options: Any
    ) -> StressResults:
        """Flips one bit of a register or of live memory in each run, and counts how the runs end."""
        merged = self._engine.options(options | {"data": data, "into": into, "runs": runs}, STRESS_KEYWORDS)
        _plugins.refuse_to_fork(merged, "stress")
        taken = {name: value for name, value in merged.items() if name in STRESS_KEYWORDS}
        return StressResults(self._study("stress", taken, _c.lib.stress)[0])

    def _study(
        self, verb: str, options: dict[str, Any], function: Callable[..., int], *more: Any
    ) -> tuple[str, list[dict[str, Any]] | None]:
        engine = self._engine
        data: Any = options.get("data")
        model, watch = engine.handle(), Watch()
        metric = Callbacks(options.pop("metric"), self.info, engine.sharing) if "metric" in options else None
        options = engine.machine | options
        with Files() as files, Display(options.get("progress")) as display:
            _campaign.add_guards(options, self.info, files)
            files.add_data("data", options, self.info, engine.chat_template)
            names = {"model_name": self.name}
            if data is not options.get("data"):
                names["data_name"] = os.fsdecode(data) if is_path(data) else f"<{type(data).__name__}>"
            in_memory = metric or files.folder or self.name.startswith("<")
            if not in_memory and not _campaign.has_faults_in_memory(options):
                names["command"] = _campaign.command_line(verb, self.name, options)
            settings = _campaign.settings_of(options | names, files)
            campaign = settings.campaign(watch.progress, metric=metric.structure() if metric else None)
            _campaign.check_outputs(campaign, data)

            def study() -> str:
                return _c.take_text(call(function, model, campaign, *more))

            try:
                text = engine.in_turn(study, watch, display, alone=True)
            except Cancelled as stop:
                raise (metric and metric.error) or stop from None
            return files.rename(text), _campaign.read_log(options, files)

    # What mteb asks of an encoder, besides `encode`.

    @functools.cached_property
    def mteb_model_meta(self) -> Any:
        return _mteb().meta(self._engine, self.name)

    def similarity(self, embeddings1: Any, embeddings2: Any) -> Any:
        return _mteb().Similarity(self.mteb_model_meta).similarity(embeddings1, embeddings2)

    def similarity_pairwise(self, embeddings1: Any, embeddings2: Any) -> Any:
        return _mteb().Similarity(self.mteb_model_meta).similarity_pairwise(embeddings1, embeddings2)


def _mteb() -> Any:
    """On first use, since it imports mteb and PyTorch."""
    return importlib.import_module("unflip._mteb")
