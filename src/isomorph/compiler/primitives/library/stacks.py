"""Lets a gradient rule for a stack of matrices skip each matrix whose result is not used, or "picked".

Such a matrix may be singular or hold a NaN. The rule sees a picked one in its place, and what the rule gives
for it is masked.
"""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

from typing import Any

import numpy as np

from isomorph.compiler.primitives.bindings import operation
from isomorph.compiler.primitives.broadcasting import conform, dense, mask
from isomorph.compiler.primitives.masking import picked_in
from isomorph.compiler.primitives.symbolic import ZERO


def _has_parts(value: Any) -> bool:
    """Whether it is a result such as that of `svd`. A plain tuple may be a stack, written as its matrices."""
    return hasattr(value, "_fields")


@operation()
def picked_matrices(d: Any, out: Any, a: Any) -> Any:
    """For each matrix of `a`, whether the gradient `d` of `out` has a part for it. One bool if all agree."""
    batch = np.shape(a)[:-2]
    picked = np.zeros(batch, bool)
    for part in map(dense, d if _has_parts(out) and d is not ZERO else [d]):
        if part is not ZERO:
            if (some := picked_in(part)) is None:
                return True
            picked |= some.any(tuple(range(len(batch), some.ndim)))
    return picked if picked.any() and not picked.all() else bool(picked.any())


@operation(lambda g, out, x, picked: only_matrices(g, x, picked))
def with_stand_ins(x: Any, picked: Any) -> Any:
    """A stack, or a tuple of stacks, with its first picked item in the place of each other one."""
    if picked is True:
        return x
    if _has_parts(x):
        return x._make(with_stand_ins.run(part, picked) for part in x)
    stack = np.array(x)
    stack[~picked] = stack[picked][0]
    return stack


@operation(lambda g, out, d, like, picked: only_matrices(g, like, picked))
def only_matrices(d: Any, like: Any, picked: Any) -> Any:
    """The gradient `d` of such stacks, with the symbolic zero for the items that are not picked."""
    if picked is True or d is ZERO:
        return d
    if _has_parts(like):
        return tuple(only_matrices.run(*pair, picked) for pair in zip(d, like, strict=True))
    spread = np.expand_dims(picked, tuple(range(picked.ndim, np.ndim(like))))
    return conform(mask.run(dense(d), spread, True), like)
