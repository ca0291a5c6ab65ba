"""Functions that only copy elements, such as `stack`, `roll` and `pad`.

They share one gradient rule. The function runs again on the serial numbers of an operand's elements, and
its result then says where each element came from.
"""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from isomorph.compiler.operations import OPERATIONS, Operation
from isomorph.compiler.primitives.bindings import operation
from isomorph.compiler.primitives.broadcasting import SEQUENCES, conform, floating, keep_if
from isomorph.compiler.primitives.library.table import ENTRIES, entry
from isomorph.compiler.primitives.masking import masked, picked_in, plain
from isomorph.compiler.primitives.symbolic import ZERO
from isomorph.compiler.primitives.updates import truncates, writable_copy

_COPYING_PADS = ("constant", "edge", "reflect", "symmetric", "wrap")


# These two recurse only on sequences that NumPy has taken for the axes of an array.
def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, SEQUENCES):
        return function(value)
    parts = [_mapped(function, part) for part in value]
    return parts if isinstance(value, list) else tuple(parts)


def _paired(d: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """The arrays and numbers in `value`, each after its part of the gradient `d`."""
    if isinstance(value, SEQUENCES):
        for index, part in enumerate(value):
            yield from _paired(d[index], part)
    else:
        yield conform(d, value), value


def _trace(name: str, position: int, operands: Sequence[Any]) -> tuple[Any, Any, int]:
    """An operand with its elements numbered from 1, the result for that, and one more than the last number.

    In the result, 0 marks an element that came from elsewhere.
    """
    if name == "np.pad" and operands[2] not in _COPYING_PADS:
        raise TypeError(f"np.pad has no gradient in the mode {operands[2]!r}")
    end = 1

    def numbered(leaf: Any) -> Any:
        nonlocal end
        start, end = end, end + int(np.size(leaf))
        return np.arange(start, end).reshape(np.shape(leaf))

    def blank(leaf: Any) -> Any:
        return np.zeros(np.shape(leaf), int) if np.ndim(leaf) else 0

    given = list(operands)
    for at in ENTRIES[name].data:
        given[at] = _mapped(numbered if at == position else blank, operands[at])
    return given[position], OPERATIONS[name].run(*given), end


@operation(lambda g, out, d, name, position, operands: send_on(g, name, position, operands))
def send_back(d: Any, name: str, position: int, operands: Any) -> Any:
    """The gradient of one of the operands, given the gradient `d` of the result of the primitive `name`."""
    if d is ZERO:
        return ZERO
    source, result, end = _trace(name, position, operands)
    totals, picked = np.zeros(end), np.zeros(end, bool)
    dtype = None
    for part, origins in _paired(d, result):
        if part is not ZERO:
            totals += np.bincount(np.ravel(origins), np.ravel(plain(part)), end)
            picked[origins if picked_in(part) is None else origins[part.picked]] = True
            dtype = floating(part) if dtype is None else np.result_type(dtype, floating(part))
    totals, is_whole = totals.astype(dtype or float, copy=False), picked[1:].all()
    return _mapped(lambda own: masked(totals[own], None if is_whole else picked[own]), source)


@operation(lambda h, out, g, name, position, operands: send_back(h, name, position, operands))
def send_on(g: Any, name: str, position: int, operands: Any) -> Any:
    """The transpose of `send_back`: the result, with `g` for that operand and zeros for all else."""
    if g is ZERO:
        return ZERO
    source, result, end = _trace(name, position, operands)
    elements = np.zeros(end)
    for part, own in _paired(g, source):
        if part is not ZERO:
            elements[own] = part
    return _mapped(lambda origins: masked(elements[origins], np.asarray(origins != 0)), result)


def _rule(d: Any, out: Any, name: Any, position: Any, operands: Any) -> Any:
    return keep_if(send_back(d, name, position, operands), not truncates(out, operands[position]))


def _copying(name: str, parameters: str, data: Sequence[int] = (0,), **details: Any) -> Operation:
    rules = tuple(_rule if at in data else None for at in range(max(data) + 1))
    return entry(name, parameters, data, gradients=rules, packs_operands=True, **details)


def _each(names: str, parameters: str, data: Sequence[int] = (0,), **details: Any) -> None:
    for name in names.split():
        _copying(name, parameters, data, **details)


_copying("stack", "arrays, axis=0")
_each("vstack hstack dstack column_stack", "tup")
_copying("joined_rows", "parts", run=lambda parts: np.r_[parts], functions=[])
_copying("joined_columns", "parts", run=lambda parts: np.c_[parts], functions=[])
_copying("block", "arrays")
_copying("append", "arr, values, axis=None", (0, 1))
_copying("insert", "arr, obj, values, axis=None", (0, 2))
_copying("delete", "arr, obj, axis=None")
_copying("tile", "A, reps")
_copying("repeat", "a, repeats, axis=None")
_copying("resize", "a, new_shape")
_copying("roll", "a, shift, axis=None")
_copying("pad", "array, pad_width, mode='constant', *, constant_values=0", (0, 3))
_each("tril triu", "m, k=0")
_copying("diagflat", "v, k=0")
_copying("take", "a, indices, axis=None, *, mode='raise'")
_copying("take_along_axis", "arr, indices, axis")
_copying("compress", "condition, a, axis=None", (1,))
_copying("select", "condlist, choicelist, default=0", (1, 2))
_copying("meshgrid", "*xi, indexing='xy', sparse=False")
_copying("copy", "a")
_copying("array_of_rank", "object, *, ndmin=0", functions=[np.array])
for _name in ("fftshift", "ifftshift"):
    _copying(_name, "x, axes=None", functions=[getattr(np.fft, _name)])

_each("split array_split", "ary, indices_or_sections, axis=0", may_view=True)
_each("hsplit vsplit", "ary, indices_or_sections", may_view=True)
_each("ravel atleast_1d atleast_2d atleast_3d ascontiguousarray", "a", may_view=True)
_each("fliplr flipud", "m", may_view=True)
_copying("squeeze", "a, axis=None", may_view=True)
_copying("expand_dims", "a, axis", may_view=True)
_copying("flip", "m, axis=None", may_view=True)
_copying("rot90", "m, k=1, axes=(0, 1)", may_view=True)
_copying("swapaxes", "a, axis1, axis2", may_view=True)
_copying("moveaxis", "a, source, destination", may_view=True)
_copying("broadcast_to", "array, shape", may_view=True)
_copying("diag", "v, k=0", may_view=True)
_copying("diagonal", "a, offset=0, axis1=0, axis2=1", may_view=True)
_copying(
    "sliding_window_view",
    "x, window_shape, axis=None",
    functions=[np.lib.stride_tricks.sliding_window_view],
    may_view=True,
)

flatten = _copying("flatten", "a", run=lambda a: a.flatten(), functions=[np.ndarray.flatten])


def _on_copy(change: Callable[..., None]) -> Callable[..., Any]:
    def changed(array: Any, *operands: Any) -> Any:
        array = writable_copy(array)
        change(array, *operands)
        return array

    return changed


# What these functions would leave in the array that they change.
filled = _copying("filled", "a, value", (0, 1), run=_on_copy(np.ndarray.fill), functions=[])
with_diagonal = _copying("with_diagonal", "a, val", (0, 1), run=_on_copy(np.fill_diagonal), functions=[])
with_along_axis = _copying(
    "with_along_axis", "arr, indices, values, axis", (0, 2), run=_on_copy(np.put_along_axis), functions=[]
)
