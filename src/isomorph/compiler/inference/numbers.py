"""Transfer functions for numbers and arrays.

Types come from running the primitive on sample values, so they are NumPy's own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from types import NoneType
from typing import Any

import numpy as np

from isomorph.compiler.inference import facts, shapes
from isomorph.compiler.inference.conversion import describe, plain_fact
from isomorph.compiler.inference.facts import Array, Case, Fact, Items, Many, Mismatch, Scalar, Shape
from isomorph.ir.shapes import shape_text

Run = Callable[..., Any]

# Enough to meet every type that depends on a value: `2 ** -1` is a float, and `(-0.5) ** 0.5` is complex.
_SAMPLES: dict[type, tuple[Any, ...]] = {
    bool: (True, False),
    int: (1, 2, -1),
    float: (0.5, 2.0, -0.5),
    complex: (0.5j,),
    str: ("1",),
    NoneType: (None,),
}


class Undecided(Exception):
    """Too little is known of the arguments to say anything of the result."""


def unsuitable(*cases: Case) -> Mismatch:
    return Mismatch("cannot take " + " and ".join(describe([case]) for case in cases))


def _samples(case: Case, exact: bool) -> Sequence[Any]:
    if isinstance(case, Array):
        one = np.ones((1,) * (1 if case.shape is None else len(case.shape)), case.dtype)
        return [one[()] if case.is_scalar else one]
    if not isinstance(case, Scalar) or case.cls not in _SAMPLES:
        raise Undecided
    if exact and case.token is not None and case.cls in facts.NUMBERS:
        return [max(-3, min(3, case.value)) if case.cls is int else case.value]
    return _SAMPLES[case.cls]


def sampled(run: Run, cases: Sequence[Case], shape: Shape | None) -> Fact:
    """The types that `run` gives for such arguments, with `shape` for those that are arrays."""
    # A value that fails, as in `1 / 0`, is no type error; others of its type are tried.
    for exact in (True, False):
        results, refusals = [], 0
        for arguments in product(*(_samples(case, exact) for case in cases)):
            try:
                results.append(run(*arguments))
            except TypeError:
                refusals += 1
            except (ArithmeticError, ValueError):
                continue
        if results:
            return facts.join(_typed(result, shape) for result in results)
    raise unsuitable(*cases) if refusals else Undecided


def _typed(result: Any, shape: Shape | None) -> Fact:
    case = plain_fact(result).only
    if isinstance(case, Array):
        return facts.array(case.dtype, shape, unwrap=case.is_scalar)
    return Fact(Scalar(case.cls)) if isinstance(case, Scalar) else facts.ANY


def as_numeric(case: Case) -> Case:
    """A Python number stays one, since NumPy promotes it differently."""
    return case if facts.is_numeric(case) else as_array(case)


def as_array(case: Case | None) -> Array:
    """What `np.asarray` makes of it."""
    if isinstance(case, Array):
        return case
    if isinstance(case, Scalar) and case.cls in facts.NUMBERS:
        if case.cls is int and case.token is not None and not -(2**63) <= case.value < 2**63:
            raise Undecided
        return Array(np.dtype(case.cls), (), True)
    if isinstance(case, Items) and case.cls in (tuple, list):
        parts = [as_array(part.only) for part in case.parts]
        if not parts:
            return Array(np.dtype(float), (0,))
        inner = shapes.agree([ranked(part) for part in parts])
        return Array(_promoted(parts), (len(parts), *inner))
    if isinstance(case, facts.Closure):
        raise unsuitable(case)
    raise Undecided


def _promoted(arrays: Sequence[Array]) -> np.dtype[Any]:
    dtypes = {array.dtype for array in arrays}
    # Promotion of three or more is not associative.
    if len(dtypes) > 2 and not dtypes & {np.dtype(float), np.dtype(complex)}:
        raise Undecided
    return np.result_type(*dtypes)


def ranked(case: Case) -> Shape:
    """The shape of an array whose rank is known. Otherwise it raises `Undecided`."""
    shape = as_array(case).shape
    if shape is None:
        raise Undecided
    return shape


def _broadcast(cases: Sequence[Case]) -> Shape | None:
    found = [case.shape for case in cases if isinstance(case, Array)]
    shape = shapes.broadcast([each for each in found if each is not None])
    return None if None in found else shape


def elementwise(run: Run, *cases: Case) -> Fact:
    operands = [case if facts.class_of(case) in (str, NoneType) else as_numeric(case) for case in cases]
    if any(facts.class_of(case) is int and facts.is_known(case) for case in cases) and len(cases) == 1:
        as_array(cases[0])  # NumPy gives another type to an int that is too big.
    return sampled(run, operands, _broadcast(operands))


def on_scalars(run: Run, *cases: Case) -> Fact:
    """`float`, `int` and the functions of `math`."""
    for case in cases:
        is_several = isinstance(case, Array) and not shapes.may_hold_one(case.shape)
        if is_several or not isinstance(case, Array | Scalar):
            raise unsuitable(*cases)
    return sampled(run, [Array(c.dtype, (), True) if isinstance(c, Array) else c for c in cases], ())


def truth(case: Case) -> bool | None:
    """The truth value, or None if it is unknown."""
    if isinstance(case, Array) and not shapes.may_hold_one(case.shape):
        raise Mismatch(f"an array of shape {shape_text(case.shape)} is neither true nor false")
    if isinstance(case, Items):
        return bool(case.parts)
    if isinstance(case, facts.Closure):
        return True
    return bool(facts.value_of(case)) if facts.is_known(case) else None


def integer(case: Case | None) -> int | None:
    """The value of an index or a size, if it is known."""
    if case is None or isinstance(case, facts.Unknown):
        return None
    is_integer = isinstance(case, Array) and case.dtype.kind in "iu" and not case.shape
    if not is_integer and facts.class_of(case) not in (int, bool):
        raise Mismatch(f"needs an integer, not {describe([case])}")
    return int(facts.value_of(case)) if facts.is_known(case) else None


def integers(case: Case) -> list[int | None]:
    """A shape or some axes, given as one integer or as several."""
    if isinstance(case, Items) and case.cls in (tuple, list):
        return [integer(part.only) for part in case.parts]
    if (
        isinstance(case, Many)
        or facts.class_of(case) is range
        or (isinstance(case, Array) and case.shape != ())
    ):
        raise Undecided
    return [integer(case)]


def _is_none(case: Case) -> bool:
    return facts.class_of(case) is NoneType


def matmul(run: Run, a: Case, b: Case) -> Fact:
    a, b = as_array(a), as_array(b)
    return sampled(run, [a, b], shapes.matmul(ranked(a), ranked(b)))


def dot(run: Run, a: Case, b: Case) -> Fact:
    if any(isinstance(case, Items) and 0 in ranked(case) for case in (a, b)):
        raise Undecided  # Here an empty list takes the type of the other operand.
    return sampled(run, [as_numeric(a), as_numeric(b)], shapes.dot(ranked(a), ranked(b)))


def reduction(run: Run, x: Case, axis: Case, keepdims: Case) -> Fact:
    array, keep = as_array(x), truth(keepdims)
    typed = sampled(lambda sample: run(sample, None, False), [array], ()).only
    assert isinstance(typed, Array)
    if _is_none(axis) and keep is False:
        return Fact(typed)
    if keep is None or not array.shape:
        return facts.array(typed.dtype, None)
    axes = list(range(len(array.shape))) if _is_none(axis) else integers(axis)
    known = shapes.axes_of([each for each in axes if each is not None], array.shape)
    if len(known) < len(axes):
        return facts.array(typed.dtype, (None,) * (len(array.shape) - (0 if keep else len(axes))))
    return facts.array(typed.dtype, shapes.reduce(array.shape, known, keep))


def _arranged(array: Array, shape: Shape) -> Fact:
    """`array` in another shape. Without axes, NumPy gives a scalar or an array, by what it was given."""
    result = facts.array(array.dtype, shape, unwrap=False)
    return facts.join([result, facts.array(array.dtype, shape)]) if array.is_scalar else result


def reshape(run: Run, x: Case, shape: Case) -> Fact:
    array = as_array(x)
    result = shapes.reshape(array.shape, integers(shape))
    return facts.array(array.dtype, None) if array.shape is None and not result else _arranged(array, result)


def transpose(run: Run, x: Case, axes: Case) -> Fact:
    array = as_array(x)
    if array.shape is None:
        return facts.array(array.dtype, None)
    if _is_none(axes):
        return _arranged(array, array.shape[::-1])
    order = integers(axes)
    if len(order) != len(array.shape):
        raise Mismatch(f"the shape {shape_text(array.shape)} needs {len(array.shape)} axes, not {len(order)}")
    known = iter(shapes.axes_of([axis for axis in order if axis is not None], array.shape))
    return _arranged(array, tuple(None if axis is None else array.shape[next(known)] for axis in order))


def concatenate(run: Run, xs: Case, axis: Case) -> Fact:
    if not isinstance(xs, Items | Many) or _is_none(axis):
        raise Undecided
    arrays = [as_array(part.only) for part in facts.parts_of(xs)]
    if not arrays:
        raise Mismatch("needs at least one array")
    each, along = [ranked(array) for array in arrays], integer(axis)
    if along is None:
        return facts.array(_promoted(arrays), (None,) * len(each[0]))
    [along] = shapes.axes_of([along], each[0])
    shape = list(shapes.agree(each, but=along))
    if isinstance(xs, Many):
        shape[along] = None
    return facts.array(_promoted(arrays), tuple(shape))


def filled(run: Run, shape: Case) -> Fact:
    """`np.zeros` and `np.ones`."""
    sizes = integers(shape)
    if any(size is not None and size < 0 for size in sizes):
        raise Mismatch("a dimension cannot be negative")
    return facts.array(float, tuple(sizes), unwrap=False)


def alike(run: Run, x: Case) -> Fact:
    """A new array with the type and shape of its argument."""
    array = as_array(x)
    return facts.array(array.dtype, array.shape, unwrap=False)


def augment(run: Run, new: Case, old: Case) -> Fact:
    if not isinstance(old, Array) or old.is_scalar:
        return Fact(new)
    if old.shape is None or not isinstance(new, Array):
        raise Undecided
    if not np.can_cast(new.dtype, old.dtype, "same_kind"):
        raise Mismatch(f"an array of {old.dtype} cannot be updated in place with {new.dtype}")
    if new.shape is not None:
        shapes.agree([old.shape, new.shape])
    return facts.array(old.dtype, old.shape, unwrap=False)


def shape(run: Run, x: Case) -> Fact:
    dimensions = as_array(x).shape
    if dimensions is None:
        return Fact(Many(tuple, facts.INT))
    return facts.container(tuple, map(count, dimensions))


def ndim(run: Run, x: Case) -> Fact:
    dimensions = as_array(x).shape
    return count(None if dimensions is None else len(dimensions))


def size(run: Run, x: Case) -> Fact:
    dimensions = as_array(x).shape
    return count(None if dimensions is None else shapes.size(dimensions))


def dtype(run: Run, x: Case) -> Fact:
    if not isinstance(x, Array):
        raise unsuitable(x)
    return plain_fact(x.dtype)


def count(number: facts.Dimension) -> Fact:
    return plain_fact(number) if isinstance(number, int) else facts.INT
