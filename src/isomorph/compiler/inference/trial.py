"""The transfer function of NumPy's larger functions: run one on samples of the same shapes and types."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from isomorph.compiler.inference import facts
from isomorph.compiler.inference.conversion import fact_of
from isomorph.compiler.inference.facts import Array, Case, Fact, Items, Mismatch, Scalar
from isomorph.compiler.inference.numbers import Run, Undecided

_MOST_ELEMENTS = 4096**2  # Of a result. Beyond that, a trial would cost too much.


def tried(run: Run, data: Sequence[int], cases: Sequence[Case]) -> Fact:
    """The fact of a result whose form depends on the operands at the positions `data` only by theirs."""
    options = [case for at, case in enumerate(cases) if at not in data]
    if not all(map(facts.is_known, options)):
        raise Undecided
    elements = sum(_elements(case) for at, case in enumerate(cases) if at in data)
    # Squared, since a product of two operands, or a square matrix, may come of them.
    if (
        max(elements, 1) * math.prod(_growth(facts.value_of(case)) for case in options)
    ) ** 2 > _MOST_ELEMENTS:
        raise Undecided
    is_exact = all(map(facts.is_known, cases))
    try:
        result = run(*[facts.value_of(case) if facts.is_known(case) else _sample(case) for case in cases])
    except (np.linalg.LinAlgError, ArithmeticError, LookupError, MemoryError):
        raise Undecided from None  # The sample may be at fault.
    except (TypeError, ValueError, AttributeError) as error:
        raise Mismatch(str(error)) from None
    fact = fact_of(result)
    return fact if is_exact else facts.broaden(fact)


def _elements(case: Case | None) -> int:
    if isinstance(case, Array) and case.shape is not None and all(isinstance(d, int) for d in case.shape):
        return math.prod(d for d in case.shape if isinstance(d, int))
    if isinstance(case, Items) and case.cls in (tuple, list):
        return sum(_elements(part.only) for part in case.parts)
    if isinstance(case, Scalar) and (case.cls in facts.NUMBERS or case == facts.NONE.only):
        return 1
    raise Undecided


def _growth(option: Any) -> float:
    """A bound on the factor by which an option may enlarge a result."""
    if isinstance(option, tuple | list):
        return math.prod(map(_growth, option))
    if isinstance(option, range):
        return max(abs(option.start), abs(option.stop), 1) * _growth(len(option[:_MOST_ELEMENTS]))
    if not isinstance(option, int | float | np.ndarray | np.number):
        return 1
    if isinstance(option, int):
        return min(max(abs(option), 1), _MOST_ELEMENTS)
    size = float(np.abs(option).sum(dtype=float))
    # A small step makes a long range.
    return (
        min(max(size, 1 / size if size else 1, np.size(option)), _MOST_ELEMENTS) if math.isfinite(size) else 1
    )


def _sample(case: Case | None) -> Any:
    if isinstance(case, Items):
        return case.cls(
            facts.value_of(p.only) if facts.is_known(p.only) else _sample(p.only) for p in case.parts
        )
    if isinstance(case, Scalar):
        return case.cls(1)
    assert isinstance(case, Array)
    shape: Any = case.shape
    # Matrices are regular and positive definite, so that they have inverses and factors.
    sample = np.ones(shape, case.dtype) + (np.eye(*shape[-2:], dtype=case.dtype) if len(shape) > 1 else False)
    return sample if case.is_scalar else np.asarray(sample)
