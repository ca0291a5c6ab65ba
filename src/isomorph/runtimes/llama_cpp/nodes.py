"""`Node`: a tensor of ggml's graph, as Python sees it while the graph runs."""

import ctypes
from ctypes import c_bool, c_char, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from isomorph.runtimes.llama_cpp.library import ggml
from isomorph.runtimes.runner import RunError
from isomorph.weights.lazy import Array

_COMPUTE = 16  # Of a tensor's flags.
_DTYPES = {0: "float32", 1: "float16", 26: "int32", 27: "int64"}


class _Traits(ctypes.Structure):
    """The start of ggml's `ggml_type_traits`."""

    _fields_ = (
        ("name", c_char_p),
        ("block_elements", c_int64),
        ("interleave", c_int64),
        ("block_bytes", c_size_t),
        ("is_quantised", c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64)),
    )


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((name, ggml))


_traits = _function("ggml_get_type_traits", ctypes.POINTER(_Traits), c_int)
_name = _function("ggml_get_name", c_void_p, c_void_p)
_operator = _function("ggml_op_desc", c_char_p, c_void_p)
_size = _function("ggml_nbytes", c_size_t, c_void_p)


class Node(ctypes.Structure):
    """The start of ggml's `ggml_tensor`, for which llama-cpp-python has no binding."""

    flags: int
    _fields_ = (
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op", c_int),
        ("parameters", c_int32 * 16),
        ("flags", c_int32),
        ("src", c_void_p * 10),
        ("view_src", c_void_p),
        ("view_offset", c_size_t),
        ("data", c_void_p),
        ("raw_name", c_char * 64),
    )

    @classmethod
    def at(cls, address: int) -> "Node":
        if _name(address) != address + cls.raw_name.offset:  # The last field moves if any other does.
            raise RunError("this release of llama.cpp lays its tensors out in another way", False)
        return cls.from_address(address)

    @property
    def address(self) -> int:
        return ctypes.addressof(self)

    @property
    def name(self) -> str:
        return str(self.raw_name.decode(errors="replace"))

    @property
    def is_computed(self) -> bool:
        """A graph also holds the branches that it does not take."""
        return bool(self.flags & _COMPUTE)

    @is_computed.setter
    def is_computed(self, value: bool) -> None:
        self.flags = self.flags & ~_COMPUTE | (_COMPUTE if value else 0)

    @property
    def operator(self) -> str:
        return str(_operator(self.address).decode())

    @property
    def operands(self) -> list["Node"]:
        return [Node.from_address(each) for each in self.src if each]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of four axes, in NumPy's order."""
        return tuple(self.ne)[::-1]

    def view(self) -> Array | None:
        """Its own memory. None for a type that NumPy lacks."""
        if self.type not in _DTYPES or not self.data or 0 in self.shape:
            return None
        memory = (c_char * _size(self.address)).from_address(self.data)
        return np.ndarray(self.shape, _DTYPES[self.type], memory, strides=tuple(self.nb)[::-1])

    def rows(self, start: int, stop: int) -> Array:
        """Some rows of a stored tensor of any type, counted through all its matrices, in float32."""
        if self.type == 0:
            memory = (c_char * ((stop - start) * self.nb[1])).from_address(self.data + start * self.nb[1])
            return np.frombuffer(memory, np.float32).reshape(-1, self.ne[0])
        rows = np.empty((stop - start, self.ne[0]), np.float32)
        _traits(self.type).contents.to_float(self.data + start * self.nb[1], rows.ctypes.data, rows.size)
        return rows
