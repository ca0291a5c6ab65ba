"""Local error: how much each step of B adds, when it is given A's values for its inputs.

At low precision the error that flows through a step says little, since every earlier rounding adds to it.
"""

import math
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from isomorph.check.locating.pairing import Pair
from isomorph.check.locating.traces import Trace
from isomorph.check.measures import are_masked, has_masks, inner_error, measure
from isomorph.runtimes.runner import Operation, Replaceable
from isomorph.structure.traversal import reachable
from isomorph.weights.lazy import Array

# For each side, the relative error of each weight that is still rounded.
Noise = Sequence[Mapping[str, float]]

# The local error that a step may have by its type: some tens of roundings, and for float32 a margin for sums
# that cancel.
_ALLOWED = {"float16": 2e-2, "bfloat16": 1.5e-1, "float8": 3e-1}
_FULL_PRECISION = 1e-4
# It may also have this multiple of the rounding of its weights and levels. If it rounds levels, there is a
# floor for their clipping.
_ROUNDING_MARGIN, _QUANTISED_FLOOR = 5, 5e-2
# A step that is so many times worse off with A's values than with B's own was given a wrong one.
_WORSE_OFF = 3
_KEPT = 4  # Of B's own values in a replay. Most often the suspects are among them, which spares a run.
_ROUNDS = 3  # Of dropping such pairs. Each takes a run.


class Span(NamedTuple):
    """The nodes of one model that make a paired value out of earlier paired values."""

    values: list[str]  # In the order of the run.
    inputs: list[str]


class MeasuredStep(NamedTuple):
    """What each model does between paired values, and the error that this adds."""

    pair: Pair
    a: Span
    b: Span
    input_error: float  # The largest error of its inputs in the free run.
    error: float  # Given A's inputs, if B is `Replaceable`. Infinite where it is not finite.
    allowed: float  # What its precision explains.


def measure_steps(
    a: Trace, b: Trace, pairs: dict[str, Pair], noise: Noise, has_graphs: bool, is_replayed: bool
) -> tuple[list[MeasuredStep], dict[str, Array]]:
    """A step for each pair that proves to be right, and B's own values at the worst of them."""
    steps: list[MeasuredStep] = []
    local, made = {name: each.error for name, each in pairs.items()}, dict[str, Array]()
    order = [{name: i for i, name in enumerate(trace.producers)} for trace in (a, b)]
    for _ in range(_ROUNDS):
        if is_replayed:
            local, made = replay(a, b, pairs, None)
        lefts = {pair.left: pair for pair in pairs.values()}
        steps = []
        for right in [name for name in pairs if name in local]:
            pair = pairs[right]
            spans = _span(a, pair.left, lefts, order[0]), _span(b, right, pairs, order[1])
            inputs = [pairs[name] for name in spans[1].inputs]
            inputs += [lefts[name] for name in spans[0].inputs if b.runner.lacks_operations]
            if a.runner.lacks_operations and b.runner.lacks_operations:  # Then only their order is left.
                inputs = [step.pair for step in steps]
            input_error = max((each.error for each in inputs), default=0.0)
            steps.append(
                MeasuredStep(pair, *spans, input_error, local[right], _allowed((a, b), spans, noise))
            )
        wrong = {
            max(step.b.inputs, key=lambda name: pairs[name].error)
            for step in steps
            if step.b.inputs
            and step.error > max(_WORSE_OFF * step.pair.error, step.allowed)
            and step.input_error > step.allowed
        }
        if not wrong:
            break
        pairs = {right: pair for right, pair in pairs.items() if right not in wrong}
    # Without the graphs, wrong pairs may outlast the rounds.
    return [step for step in steps if has_graphs or step.pair.right in pairs], {} if wrong else made


def effect(a: Trace, pair: Pair, made: Array) -> float | None:
    """The error of A's outputs if this one value is as B `made` it, where that can be run."""
    if not isinstance(a.runner, Replaceable):
        return None
    outputs = a.runner.replace(
        a.feeds, lambda node, name, array, step: _fitted(made, array) if name == pair.left else None
    )
    return max(measure(a.outputs.get(name), outputs[name]).value for name in outputs)


def replay(
    a: Trace, b: Trace, pairs: Mapping[str, Pair], wanted: Container[str] | None
) -> tuple[dict[str, float], dict[str, Array]]:
    """Run B with A's value in each paired place. Gives the error at each, and B's own `wanted` values.

    Those have A's shape, and A's elements where they do not count: at padding, and beyond a calibrated range.
    If `wanted` is None, they are the few with the most error.
    """
    local: dict[str, float] = {}
    made: dict[str, Array] = {}

    def visit(node: Operation, name: str, array: Array, step: float) -> Array | None:
        if name not in pairs or array.shape != b.shapes[name]:
            return None
        theirs = a.array(left := pairs[name].left)
        ours = array.reshape(theirs.shape)
        for low, high in filter(None, (node.bounds, a.producers[left].bounds)):
            ours = np.where(np.clip(ours, low, high) == np.clip(theirs, low, high), theirs, ours)
        if (padded := a.padding.in_inner_value(theirs.shape)) is not None:
            ours = np.where(padded & np.isfinite(ours), theirs, ours)
        local[name] = inner_error(theirs, ours)
        if wanted is None or name in wanted:
            made[name] = ours
            if wanted is None and len(made) > _KEPT:
                del made[min(made, key=local.__getitem__)]
        # B keeps its own padding, since a masked value may have paired with the one before the mask.
        return _fitted(
            theirs if padded is None else np.where(padded, array.reshape(theirs.shape), theirs), array
        )

    (b.runner.replace if isinstance(b.runner, Replaceable) else b.runner.observe)(b.feeds, visit)
    return local, made


def _fitted(new: Array, old: Array) -> Array:
    """The new value in the shape and type of the old. The old masks stay, since the new may not fit."""
    new = new.reshape(old.shape)
    with np.errstate(all="ignore"):
        fitted = new.astype(old.dtype, copy=False)
        return np.where(are_masked(new, old), old, fitted) if has_masks(old) else fitted


def _span(trace: Trace, last: str, paired: Container[str], order: Mapping[str, int]) -> Span:
    def sources(name: str) -> list[str]:
        if name != last and name in paired:
            return []
        # A size that is read off a value does not carry its error.
        return [
            each
            for each in trace.producers[name].operands
            if each in trace.producers and each not in trace.sizes
        ]

    found = sorted(reachable([last], sources), key=order.__getitem__)
    return Span(
        [name for name in found if name == last or name not in paired],
        [name for name in found if name != last and name in paired],
    )


def _allowed(traces: tuple[Trace, Trace], spans: tuple[Span, Span], noise: Noise) -> float:
    allowed, squares = _FULL_PRECISION, 0.0
    for trace, span, weights in zip(traces, spans, noise, strict=True):
        for name in (*span.inputs, *span.values):
            allowed = max(allowed, _ALLOWED.get(trace.dtypes.get(name, "").partition("_")[0], 0))
            squares += trace.noise.get(name, 0) ** 2
        if any(trace.producers[name].is_quantised or name in trace.noise for name in span.values):
            allowed = max(allowed, _QUANTISED_FLOOR)
        squares += sum(weights.get(name, 0) ** 2 for name in constants_of(trace, span))
    return max(allowed, _ROUNDING_MARGIN * math.sqrt(squares))


def constants_of(trace: Trace, span: Span) -> list[str]:
    """The names of the constants that a span takes, and of those that they are computed from."""
    taken = [
        each for name in span.values for each in trace.producers[name].operands if each not in trace.producers
    ]
    return list(
        reachable(taken, lambda name: trace.constants[name].operands if name in trace.constants else ())
    )
