"""NumPy arrays, scalars and dtypes."""

import sys
from functools import partial
from typing import Any

import numpy as np

from isomorph.structure._engine import Layout
from isomorph.structure.classes.standard import IDENTITY, opaque
from isomorph.structure.errors import UnsupportedTypeError
from isomorph.structure.tensors.building import (
    X87_BYTES,
    Array,
    DType,
    is_x87,
    rebuild_array,
    rebuild_dtype,
    rebuild_masked,
    rebuild_scalar,
)
from isomorph.structure.tensors.content import Content, Index, Objects

_USER_DEFINED = 2  # dtype.isbuiltin
_NARROW_INTS = {"int1": 1, "uint1": 1, "int2": 2, "uint2": 2, "int4": 4, "uint4": 4}


def _dtype_code(dtype: DType) -> str:
    """Names a dtype without its byte order, in the same way on every machine."""
    scalar = dtype.type
    if dtype.kind == "T":
        return "T"
    if issubclass(scalar, np.void):
        return f"V{dtype.itemsize}"
    if scalar.__module__ != "numpy":
        if dtype.newbyteorder("=").isbuiltin != _USER_DEFINED and np.dtype(scalar).isbuiltin != _USER_DEFINED:
            raise UnsupportedTypeError(f"cannot tell what the elements of dtype {dtype} are made of")
        return f"{scalar.__module__}.{scalar.__name__}"
    if dtype.kind == "O":
        return "O"
    return f"{dtype.kind}x87" if is_x87(dtype) else dtype.str[1:]


def _is_big_endian(dtype: DType) -> bool:
    return dtype.byteorder == ">" or (dtype.byteorder == "=" and sys.byteorder == "big")


def _dtype_options(dtype: DType) -> dict[str, object] | None:
    options = {name: getattr(dtype, name) for name in ("na_object", "coerce") if hasattr(dtype, name)}
    if dtype.metadata:
        options["metadata"] = dict(dtype.metadata)
    return options or None


def _read_dtype(dtype: DType) -> tuple[object, ...]:
    fields = (
        None if dtype.fields is None else tuple((name, *dtype.fields[name]) for name in dtype.names or ())
    )
    return _dtype_code(dtype), _is_big_endian(dtype), fields, dtype.subdtype, _dtype_options(dtype)


def element_bytes(array: Array, index: Index = (...,)) -> Array:
    """The little-endian bytes of `array[index]`, with padding cleared."""
    dtype = array.dtype
    block = np.ascontiguousarray(array[index]).reshape(-1)
    if _is_big_endian(dtype):
        block = block.byteswap()
    raw = block.view(np.uint8)
    if is_x87(dtype):
        width = dtype.itemsize // (2 if dtype.kind == "c" else 1)
        return np.ascontiguousarray(raw.reshape(-1, width)[:, :X87_BYTES]).reshape(-1)
    if bits := _NARROW_INTS.get(dtype.type.__name__):
        return raw & np.uint8((1 << bits) - 1)
    return raw


def _record_signature(dtype: DType) -> tuple[object, ...]:
    """The name of each field, or its title and name if it has both."""
    if not issubclass(dtype.type, np.void):
        raise UnsupportedTypeError(
            f"the fields of dtype {dtype} overlay a scalar; view it as one or the other"
        )
    fields: Any = dtype.fields
    return tuple((fields[name][2], name) if len(fields[name]) > 2 else name for name in dtype.names or ())


def read_array(array: Array) -> tuple[object, ...]:
    array = np.asarray(array)
    dtype = array.dtype
    if dtype.names is not None:
        # One array for each field, which leaves offsets and padding out.
        signature = _record_signature(dtype)
        return signature, _dtype_options(dtype), array.shape, tuple(array[name] for name in dtype.names)
    code = _dtype_code(dtype)
    content: object
    if code in ("O", "T"):
        content = Objects(array)
    else:
        content = Content(
            array.shape, dtype.itemsize, partial(element_bytes, array), array.flags.writeable, array
        )
    return code, _dtype_options(dtype), array.shape, content


def _read_masked(array: Any) -> tuple[object, ...]:
    mask = np.ma.getmask(array)
    if mask is np.ma.nomask:
        mask = np.broadcast_to(np.zeros((), np.ma.make_mask_descr(array.dtype)), array.shape)
    return array.data, np.asarray(mask)


def _element_type(dtype: DType) -> object:
    """All of a dtype but its byte order and padding, which the values of its fields do not show."""
    if dtype.subdtype is not None:
        return _element_type(dtype.base), dtype.shape
    if dtype.names is None:
        return _dtype_code(dtype), _dtype_options(dtype)
    return (
        _record_signature(dtype),
        _dtype_options(dtype),
        tuple(_element_type(dtype[n]) for n in dtype.names),
    )


def _read_scalar(scalar: Any) -> tuple[object, ...]:
    dtype = scalar.dtype
    if dtype.names is not None:
        parts = [scalar[name] for name in dtype.names]
        return _element_type(dtype), tuple(
            tuple(p.flat) if dtype[i].shape else p for i, p in enumerate(parts)
        )
    code = _dtype_code(dtype)
    if dtype.kind == "c":
        return code, (scalar.real, scalar.imag)
    if "complex" in code:  # Of ml_dtypes: a NaN in one part must not hide the other part.
        return code, complex(scalar)
    if dtype.kind not in "mM" and scalar != scalar:
        return code, None
    if dtype.kind in "SU":
        return code, bytes(scalar) if dtype.kind == "S" else str.__str__(scalar)
    return code, element_bytes(np.asarray(scalar)).tobytes() if dtype.itemsize else b""


_ARRAY = opaque("numpy.ndarray", "dtype options shape content", rebuild_array, read_array, frozen=False)
_MASKED = opaque("numpy.ma.MaskedArray", "data mask", rebuild_masked, _read_masked, frozen=False)
_MASKED_CONSTANT = opaque("numpy.ma.masked", "", lambda _: np.ma.masked, lambda _: ())
_SCALAR = opaque("numpy.generic", "dtype value", rebuild_scalar, _read_scalar)
_RECORD = opaque("numpy.void", "dtype value", rebuild_scalar, _read_scalar, frozen=False)
_DTYPE = opaque("numpy.dtype", "code big_endian fields subarray options", rebuild_dtype, _read_dtype)


def numpy_layout(cls: type) -> Layout | None:
    """None for a subclass that we do not know: it may carry state, such as a unit."""
    if cls is np.ndarray or cls is np.memmap:
        return _ARRAY
    if cls is np.ufunc:
        return IDENTITY
    if issubclass(cls, np.dtype):
        return _DTYPE
    if cls is np.void:
        return _RECORD
    if issubclass(cls, np.generic):
        return _SCALAR if not issubclass(cls, np.void) and np.dtype(cls).type is cls else None
    if cls is type(np.ma.masked):
        return _MASKED_CONSTANT
    return _MASKED if cls is np.ma.MaskedArray else None
