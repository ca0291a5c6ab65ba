"""NumPy's rules for shapes, where a dimension may be unknown. Only a certain failure is an error."""

from __future__ import annotations

import math
from collections.abc import Sequence

from isomorph.compiler.inference.facts import Dimension, Mismatch, Shape
from isomorph.ir.shapes import shape_text


def _sizes(dimensions: Sequence[Dimension]) -> list[int]:
    return [d for d in dimensions if isinstance(d, int)]


def _listed(shapes: Sequence[Shape]) -> str:
    return " and ".join(map(shape_text, shapes))


def size(shape: Sequence[Dimension]) -> int | None:
    sizes = _sizes(shape)
    return math.prod(sizes) if len(sizes) == len(shape) or 0 in sizes else None


def differ(a: Dimension, b: Dimension) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def may_hold_one(shape: Shape | None) -> bool:
    return all(d == 1 for d in _sizes(shape or ()))


def broadcast(shapes: Sequence[Shape]) -> Shape:
    result: list[Dimension] = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        found = list({shape[axis] for shape in shapes if len(shape) >= -axis} - {1})
        sizes = _sizes(found)
        if len(sizes) > 1:
            raise Mismatch(f"the shapes {_listed(shapes)} do not broadcast")
        # Of two different symbols, either may be 1.
        result.append(sizes[0] if sizes else 1 if not found else found[0] if len(found) == 1 else None)
    return tuple(result)


def _contract(a: Shape, b: Shape) -> None:
    inner = b[-2] if len(b) > 1 else b[0]
    if differ(a[-1], inner):
        raise Mismatch(f"the shapes {_listed([a, b])} cannot be multiplied: {a[-1]} is not {inner}")


def matmul(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise Mismatch("a matrix product takes arrays with at least one axis")
    _contract(a, b)
    return (*broadcast([a[:-2], b[:-2]]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def dot(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        return a or b
    _contract(a, b)
    return (*a[:-1], *b[:-2], *(b[-1:] if len(b) > 1 else ()))


def axes_of(axes: Sequence[int], shape: Shape) -> list[int]:
    """The same axes, counted from the front."""
    for axis in axes:
        if not -len(shape) <= axis < len(shape):
            raise Mismatch(f"the shape {shape_text(shape)} has no axis {axis}")
    result = [axis % len(shape) for axis in axes]
    if len(set(result)) < len(result):
        raise Mismatch(f"an axis is repeated in {tuple(axes)}")
    return result


def reduce(shape: Shape, axes: Sequence[int], keep: bool) -> Shape:
    return tuple(1 if i in axes else d for i, d in enumerate(shape) if keep or i not in axes)


def reshape(shape: Shape | None, wanted: Sequence[int | None]) -> Shape:
    total = None if shape is None else size(shape)
    fixed = [d for d in wanted if d is None or d >= 0]
    rest, free = size(fixed), len(wanted) - len(fixed)
    fits = free < 2 and not (free and rest == 0)
    if fits and total is not None and rest is not None:
        fits = total % rest == 0 if free else total == rest
    if not fits:
        raise Mismatch(f"the shape {shape_text(shape)} cannot become {shape_text(tuple(wanted))}")
    filled = total // rest if total is not None and rest else None
    return tuple(filled if d is not None and d < 0 else d for d in wanted)


def agree(shapes: Sequence[Shape], but: int | None = None) -> Shape:
    """The shape that all must have, apart from along one axis."""
    problem = f"the shapes {_listed(list(dict.fromkeys(shapes)))} do not match"
    if len(set(map(len, shapes))) > 1:
        raise Mismatch(problem)
    result: list[Dimension] = []
    for axis, found in enumerate(zip(*shapes, strict=True)):
        sizes = _sizes(found)
        if axis == but:
            result.append(sum(sizes) if len(sizes) == len(found) else None)
        elif len(set(sizes)) > 1:
            raise Mismatch(problem)
        else:
            result.append(sizes[0] if sizes else found[0])
    return tuple(result)
