"""The public headers, for ctypes. A test compares every structure with the compiler's."""

import ctypes
import os
import sys
import weakref
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char, c_double, c_float, c_int, c_uint64
from ctypes import c_char_p as text
from ctypes import c_size_t as size
from ctypes import c_void_p as address
from typing import Any, Literal, TypeAlias, get_args

VERSION = "0.1.0"
Mode: TypeAlias = Literal["embed", "classify", "write", "score"]
MODES: tuple[Mode, ...] = get_args(Mode)
HEADS = (None, "class", "labels", "values", "tokens", "answer", "boxes", "arrays")
ARRAY_TYPES = ("float32", "int64")
OPTION_TYPES = ("switch", "text", "list", "whole", "number")


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Error(Structure):
    _fields_ = _fields((c_int, "code"), (c_char * 1024, "message"))


class Progress(Structure):
    _fields_ = _fields((address, "report context"))


class Shape(Structure):
    _fields_ = _fields((size, "rank"), (size * 6, "sizes"))


class Array(Structure):
    _fields_ = _fields((text, "name"), (c_int, "type"), (Shape, "shape"), (address, "data"))


class Port(Structure):
    _fields_ = _fields((text, "name dtype"), (Shape, "shape"), (c_bool, "optional probabilities"))


class Input(Structure):
    _fields_ = _fields(
        (text, "text second_text prompt image_path pixels"),
        (c_int, "width height"),
        (c_bool, "bare one_line"),
        (POINTER(Array), "arrays"),
        (size, "array_count"),
        (POINTER(text), "choices"),
        (size, "choice_count"),
    )


class Prediction(Structure):
    _fields_ = _fields(
        (c_int, "label"),
        (c_double, "probability"),
        (size, "token start end"),
        (c_bool, "in_second_text"),
        (c_float * 4, "box"),
    )


class Result(Structure):
    _fields_ = _fields(
        (address, "vector"),
        (size, "width"),
        (c_int, "label"),
        (c_bool, "reached_limit rejected"),
        (text, "text"),
        (c_double, "loss"),
        (size, "tokens"),
        (c_float, "margin"),
        (c_bool, "finite truncated alarm bad"),
        (c_double, "probability"),
        (POINTER(Prediction), "predictions"),
        (size, "prediction_count"),
        (POINTER(Array), "outputs"),
        (size, "output_count"),
    )


class ModelInfo(Structure):
    _fields_ = _fields(
        (text, "architecture isa dtype protect"),
        (c_bool, "takes_images"),
        (c_bool * len(MODES), "can"),
        (c_int, "usual_mode"),
        (size, "embedding_width max_tokens weight_count site_count weight_bytes guard_bytes"),
        (POINTER(text), "labels"),
        (size, "label_count"),
        (c_int, "head"),
        (text, "similarity"),
        (c_bool, "takes_texts"),
        (POINTER(Port), "inputs"),
        (size, "input_count"),
        (POINTER(Port), "outputs"),
        (size, "output_count"),
    )


class Site(Structure):
    _fields_ = _fields(
        (text, "name role stack type"),
        (c_int, "layer heads"),
        (size, "width"),
        (c_bool, "single"),
        (size, "weight_rows weight_columns"),
        (text, "weight_type"),
        (size, "bias"),
        (c_bool, "tied"),
        (c_double, "values operations"),
        (text, "op"),
        (Shape, "shape weight_shape"),
        (size, "statistics copy_bytes"),
    )


class Tensor(Structure):
    _fields_ = _fields((size, "heads rows columns"), (address, "values"), (Shape, "shape"))


class Counts(Structure):
    _fields_ = _fields(
        (c_uint64, "alarms repairs reruns restores reloads failures core_failures"), (c_int, "failed_core")
    )


class Injected(Structure):
    _fields_ = _fields((c_uint64, "landed missed"))


class PackInfo(Structure):
    _fields_ = _fields((c_char * 65, "sha256"), (c_uint64, "bytes weight_bytes damaged_bits"))


class Stage(Structure):
    _fields_ = _fields((c_char * 512, "what"), (c_uint64, "done total"))


class Inputs(Structure):
    _fields_ = _fields((POINTER(Input), "items"), (size, "count"), (c_bool, "stacked"))


Observe = CFUNCTYPE(c_bool, address, size, POINTER(Result), size, POINTER(c_float))
Score = CFUNCTYPE(c_bool, address, POINTER(size), POINTER(c_float), size, POINTER(c_double))


class Metric(Structure):
    _fields_ = _fields(
        (text, "name version"),
        (c_int, "mode"),
        (size, "width"),
        (Observe, "observe"),
        (Score, "score"),
        (address, "context"),
    )


class Harm(Structure):
    _fields_ = _fields((c_double, "distance"), (c_bool, "harmful"))


class BlockCheck(Structure):
    _fields_ = _fields((size, "columns"), (POINTER(c_float), "multipliers"), (c_float, "floor"))


class Option(Structure):
    _fields_ = _fields(
        (text, "name flag value help group commands field"), (c_int, "type"), (c_bool, "command_only")
    )


# Structures of options are filled in by the library, so here they are only addresses.
_error, _campaign = POINTER(Error), address

# The result, and then the arguments. A string that is the caller's to free comes as an address.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "model_open": (address, text, address, _error),
    "model_close": (None, address),
    "model_describe": (ModelInfo, address),
    "model_prompt": (text, address, text),
    "model_site": (Site, address, size, c_double),
    "model_counts": (Counts, address),
    "model_block_check": (BlockCheck, address),
    "block_tolerance": (c_float, size, c_float),
    "model_scrub": (c_bool, address, size, _error),
    "model_start_scrubbing": (c_bool, address, size, _error),
    "model_stop_scrubbing": (None, address),
    "session_protected": (address, address, c_int, _campaign, _error),
    "session_free": (None, address),
    "run": (c_bool, address, c_int, POINTER(Input), size, POINTER(Result), _error),
    "read_site": (c_bool, address, c_int, POINTER(Input), text, POINTER(Tensor), _error),
    "read_faulty_site": (c_bool, address, c_int, POINTER(Input), address, text, POINTER(Tensor), _error),
    "read_weights": (c_bool, address, text, POINTER(Tensor), _error),
    "trace": (address, address, c_int, POINTER(Input), size, _campaign, _error),
    "inject": (c_bool, address, c_int, address, _error),
    "inject_end": (c_bool, address, POINTER(Injected), _error),
    "option_at": (POINTER(Option), size),
    "options_new": (address, _error),
    "options_free": (None, address),
    "options_set": (c_bool, address, text, text, _error),
    "options_add_plugin": (c_bool, address, address, _error),
    "plugin_open": (address, text, _error),
    "options_model": (address, address),
    "options_faults": (address, address),
    "options_campaign": (address, address, POINTER(Progress), POINTER(Progress), POINTER(Metric)),
    "options_report": (address, address, POINTER(text), size, POINTER(text), size, POINTER(Progress)),
    "free": (None, address),
    "watch_new": (address, _error),
    "watch_free": (None, address),
    "watch_progress": (Progress, address),
    "watch_take": (Stage, address),
    "watch_stop": (None, address),
    "download": (address, text, POINTER(Progress), _error),
    "pack": (c_bool, address, text, POINTER(PackInfo), _error),
    "pack_verify": (c_bool, text, text, POINTER(PackInfo), _error),
    "pack_mend": (c_bool, text, text, text, POINTER(PackInfo), _error),
    "pack_file": (c_bool, address, text, POINTER(address), POINTER(size), _error),
    "tokenizer_folder": (address, text, _error),
    "inputs_read_for": (POINTER(Inputs), address, _campaign, _error),
    "inputs_from_arrays": (POINTER(Inputs), address, POINTER(Array), size, _error),
    "inputs_free": (None, POINTER(Inputs)),
    "scan_dtypes": (address, POINTER(address), size, _campaign, _error),
    "judge_output": (
        c_bool,
        address,
        c_int,
        _campaign,
        POINTER(Input),
        *[POINTER(Result)] * 2,
        POINTER(Harm),
        _error,
    ),
    "stress": (address, address, _campaign, _error),
    "harden": (address, address, _campaign, c_double, _error),
    "calibrate": (c_bool, address, c_int, _campaign, _error),
    "check_outputs": (c_bool, _campaign, text, POINTER(text), size, _error),
    "save": (c_bool, text, text, _error),
    "report": (address, address, POINTER(c_bool), _error),
}


def _find_library() -> str:
    # An editable install has two folders: the sources, and what was built.
    beside = (os.path.join(folder, "libunflip.so") for folder in sys.modules["unflip"].__path__)
    path = next(filter(os.path.exists, beside), os.environ.get("UNFLIP_LIBRARY"))
    if not path:
        raise ImportError("unflip is not built: install it with pip, or set UNFLIP_LIBRARY to libunflip.so")
    return path


class _Library:
    """The calls, without their prefix. Each one releases the GIL."""

    def __init__(self) -> None:
        self._file = ctypes.CDLL(_find_library())

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._file, f"unflip_{name}")
        function.restype, *function.argtypes = PROTOTYPES[name]
        setattr(self, name, function)
        return function


lib = _Library()


def take_text(owned: int) -> str:
    try:
        return os.fsdecode(ctypes.string_at(owned))
    finally:
        lib.free(owned)


def texts(items: list[bytes]) -> Any:
    return (text * len(items))(*items)


class Borrowed:
    """A pointer into memory that `owners` keep alive."""

    def __init__(self, pointer: Any, *owners: object) -> None:
        self._as_parameter_, self._owners = pointer, owners


class Owned:
    """A pointer that is freed with its last reference. It keeps `needs` alive until then."""

    def __init__(self, pointer: Any, free: Callable[[Any], None], *needs: "Owned") -> None:
        self._as_parameter_ = pointer
        self.free = weakref.finalize(self, _free, pointer, free, os.getpid(), needs)
        self.free.atexit = False  # a daemon thread may still be using it


def _free(pointer: Any, free: Callable[[Any], None], maker: int, needs: tuple[Owned, ...]) -> None:
    if os.getpid() == maker:  # after a fork, a session would wait for threads that are gone
        free(pointer)
