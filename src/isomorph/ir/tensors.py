"""Tensor constants.

No array library is imported here. If a value is an array, its library is in `sys.modules` already.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from isomorph.ir import types
from isomorph.ir.base import Piece, Value, quoted
from isomorph.ir.checks import as_tuple, put, wrong
from isomorph.ir.shapes import as_size, shape_text
from isomorph.ir.types.scalars import as_element
from isomorph.structure.naming import is_instance_of
from isomorph.structure.tensors.mapped import check_unchanged

if TYPE_CHECKING:
    from isomorph.ir.abstract import Abstract

_ELEMENTS_SHOWN = 8


def is_array(item: object) -> bool:
    return (
        is_instance_of(item, "numpy", "ndarray")
        or is_instance_of(item, "numpy", "generic")
        or is_instance_of(item, "torch", "Tensor")
        or is_instance_of(item, "jax", "Array")
    )


def _frozen(array: Any) -> Any:
    """Check `array`, and return it, or a copy if the caller could still write to it."""
    what = "the value of a TensorValue"
    if not is_array(array):
        raise wrong(what, "a NumPy, PyTorch or JAX array", array)
    if is_instance_of(array, "jax", "Array"):
        return array
    if is_instance_of(array, "torch", "Tensor"):
        torch = sys.modules["torch"]
        if type(array) not in (torch.Tensor, torch.nn.Parameter) or array.layout != torch.strided:
            raise wrong(what, "a plain dense tensor", array)
        if array.numel() and not array.is_meta:
            from isomorph.structure.tensors.pytorch import element_bytes

            # Refuses a tensor that has no content. Cloning one whose storage was freed would crash.
            element_bytes(array, (slice(1),) * array.ndim)
        return array.detach().clone()
    numpy = sys.modules["numpy"]
    # A subclass may carry state, such as a mask or a unit, that no tensor type describes.
    if isinstance(array, numpy.ndarray) and type(array) not in (numpy.ndarray, numpy.memmap):
        raise wrong(what, "a plain array", array)
    if array.dtype.kind == "O":
        for element in array.flat:
            if not isinstance(element, str | bytes):
                raise wrong("each element of an object array", "a str or bytes", element)
    if isinstance(array, numpy.generic) or array.flags.writeable:
        array = numpy.array(array)
        array.flags.writeable = False
    return array


class TensorValue(Value, name="isomorph.ir.TensorValue"):
    """A NumPy, PyTorch or JAX array.

    A read-only array is held as it is, so mapped weights are never copied: do not change its memory by
    another route. A writable one is copied.
    """

    value: Any

    if TYPE_CHECKING:

        def __init__(self, array: Any) -> None: ...

    else:

        def __new__(cls, array):
            return super().__new__(cls, array)

    def __post_init__(self) -> None:
        put(self, "value", _frozen(self.value))
        types.from_dtype(self.value.dtype)

    @property
    def element(self) -> types.Type:
        return types.from_dtype(self.value.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    @property
    def type(self) -> types.Type:
        return types.Tensor(self.element)

    def to_abstract(self) -> Abstract:
        from isomorph.ir.abstract import AbstractTensor

        return AbstractTensor(self.element, self.shape, self)

    # These read the elements without the engine, which would have checked a mapped file itself.
    def __reduce__(self) -> tuple[Any, ...]:
        check_unchanged(self.value)
        return super().__reduce__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        check_unchanged(self.value)
        return super().__deepcopy__(memo)

    def _pieces(self, dump: bool) -> Sequence[Piece]:
        check_unchanged(self.value)
        if is_instance_of(self.value, "numpy", "ndarray"):
            first = list(self.value.flat[:_ELEMENTS_SHOWN])
        else:
            first = self.value.reshape(-1)[:_ELEMENTS_SHOWN].tolist()
        shown = [quoted(str(x)) if isinstance(x, str) else str(x) for x in first]
        if math.prod(self.shape) > _ELEMENTS_SHOWN:
            shown.append("...")
        return [self.element, shape_text(self.shape), "{", ", ".join(shown), "}"]


class ElidedTensor(Value, name="isomorph.ir.ElidedTensor"):
    """A weight whose contents were skipped."""

    element: types.Type
    shape: tuple[int, ...]

    if TYPE_CHECKING:

        def __init__(self, element: types.Type, shape: Iterable[int]) -> None: ...

    def __post_init__(self) -> None:
        as_element(self.element, "the element type of an ElidedTensor")
        put(self, "shape", tuple(map(as_size, as_tuple(self.shape, "the shape of an ElidedTensor"))))

    @property
    def type(self) -> types.Type:
        return types.Tensor(self.element)

    def to_abstract(self) -> Abstract:
        from isomorph.ir.abstract import AbstractTensor

        return AbstractTensor(self.element, self.shape)

    def _pieces(self, dump: bool) -> Sequence[Piece]:
        return [self.element, shape_text(self.shape), "{elided}"]
