"""unflip_guard.h, unflip_fault_model.h and unflip_plugin.h, for ctypes. A test compares the two."""

from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_float, c_int, c_uint32, c_uint64
from ctypes import c_char_p as text
from ctypes import c_size_t as size
from ctypes import c_void_p as address

from unflip._c import Error, Shape, _fields

ABI = 1
PASS, ALARM, RECOMPUTE, REFUSE, STOP = range(5)
FAULT_KINDS = ("flip", "stuck0", "stuck1", "value")


class View(Structure):
    _fields_ = _fields(
        (text, "site role"),
        (size, "number"),
        (c_int, "layer"),
        (text, "type"),
        (Shape, "shape"),
        (address, "values"),
        (size, "count first_token"),
        (c_int, "attempt"),
    )


Check = CFUNCTYPE(c_int, address, POINTER(View), POINTER(Error))


class Guard(Structure):
    _fields_ = _fields((text, "name version sites"), (Check, "check"), (address, "context"))


class Fault(Structure):
    _fields_ = _fields(
        (size, "rank"), (size * 6, "index"), (c_int, "kind"), (c_uint32, "bits"), (c_float, "value")
    )


class Draw(Structure):
    _fields_ = _fields(
        (text, "site role"),
        (c_int, "layer"),
        (text, "type"),
        (c_int, "type_bits"),
        (Shape, "shape"),
        (c_bool, "weights"),
        (c_uint64, "trial input"),
        (address, "below unit"),
        (c_uint64, "seed"),
        (CFUNCTYPE(c_bool, address, POINTER(Fault)), "add"),
    )


DrawFaults = CFUNCTYPE(c_bool, address, POINTER(Draw), POINTER(Error))


class FaultModel(Structure):
    _fields_ = _fields((text, "name version sites"), (DrawFaults, "draw"), (address, "context"))


class Plugin(Structure):
    _fields_ = _fields(
        (c_int, "abi"),
        (POINTER(Guard), "guards"),
        (size, "guard_count"),
        (POINTER(FaultModel), "fault_model"),
    )
