"""Causes: simple explanations of a difference. One holds only if undoing it removes 99% of the error."""

import math
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, permutations, product
from typing import Any, NamedTuple

import numpy as np

from isomorph.check.locating.steps import MeasuredStep
from isomorph.check.locating.traces import Trace
from isomorph.check.measures import MASKED, are_masked, inner_error, measure
from isomorph.check.weights import arrangements, numbers
from isomorph.report.check.records import Cause, Evidence, Suspect
from isomorph.runtimes.runner import (
    Feeds,
    Observable,
    Operation,
    Replaceable,
    RunError,
    Runner,
    StoredWeight,
    Widenable,
)
from isomorph.weights.lazy import Array

_LEFT = 0.01  # The share of the error that an explanation may leave.
# Two large samples of one distribution are near each other once sorted. A permutation leaves only rounding.
_ROUNDING = 1e-5
_RUNS = 4  # So many explanations of one kind are tried, where each takes a run.
_VALUES_TRIED = 16  # Of each model's values within a step.
_FEWEST_ROWS = 4  # A factor for each channel would fit one row by itself.
_MOST_SWAPPED = 16  # With more outputs that fail, their pairs are not searched.


class Explanation(NamedTuple):
    cause: Cause
    words: str


class _Run(NamedTuple):
    outputs: Mapping[str, Any]
    values: Mapping[str, Array]


def inside_step(a: Trace, b: Trace, step: MeasuredStep, outputs: Mapping[str, str]) -> Explanation | None:
    """A scale, an offset or a permutation in a value within the step, as where only one model multiplies.

    The model that computes that value is given the other's, which must mend the step or the `outputs`.
    """
    if not (isinstance(a.runner, Replaceable) and isinstance(b.runner, Replaceable)):
        return None
    traces, spans, lasts = (a, b), (step.a, step.b), (step.pair.left, step.pair.right)
    names = [[*span.values[-_VALUES_TRIED:], *span.inputs] for span in spans]
    values = [
        _values(trace.runner, trace.feeds, trace.shapes.keys() & names[side])
        for side, trace in enumerate(traces)
    ]

    def errors(ours: _Run, theirs: _Run) -> tuple[float, float]:
        pairs = [(ours.outputs.get(x, ()), theirs.outputs.get(y, ())) for x, y in outputs.items()]
        at_outputs = max(measure(x, y, padded=a.padding.in_inner_value(np.shape(x))).value for x, y in pairs)
        return at_outputs, inner_error(ours.values[lasts[0]], theirs.values[lasts[1]])

    def candidates() -> Iterator[tuple[str, str, Explanation]]:
        for (left, x), (right, y) in product(values[0].items(), values[1].items()):
            is_new = (left, right) != lasts and x.size == y.size and inner_error(x, y) > _ROUNDING
            if is_new and (found := explain(x, y.reshape(x.shape), None)) and found.cause != "partial":
                yield left, right, found

    if any(last not in each for last, each in zip(lasts, values, strict=True)):
        return None
    runs = [_Run(trace.outputs, each) for trace, each in zip(traces, values, strict=True)]
    for left, right, found in islice(candidates(), _RUNS):
        if left in step.a.values[:-1]:
            after = errors(_run(a, lasts[:1], {left: runs[1].values[right]}), runs[1])
        elif right in step.b.values[:-1]:
            after = errors(runs[0], _run(b, lasts[1:], {right: runs[0].values[left]}))
        else:
            continue
        if any(x <= _LEFT * y < math.inf and y for x, y in zip(after, errors(runs[0], runs[1]), strict=True)):
            return found._replace(words=f"at {left}, {found.words}")
    return None


def _values(runner: Observable, feeds: Feeds, wanted: Collection[str]) -> dict[str, Array]:
    """Some inner values, from a run that stops at the last. It lacks those after a failure."""
    found: dict[str, Array] = {}

    def visit(operation: Operation, name: str, array: Array, step: float) -> None:
        if name in wanted:
            found[name] = array
            if len(found) == len(wanted):
                raise RunError("the values have been seen", is_about_inputs=False)

    with suppress(RunError):
        runner.observe(feeds, visit)
    return found


def _run(trace: Trace, wanted: Container[str], given: Mapping[str, Array]) -> _Run:
    """Run a traced model again, with the `given` values in place of its own."""
    values = {}

    def visit(operation: Operation, name: str, array: Array, step: float) -> Array | None:
        if name in wanted and name in trace.shapes:
            values[name] = array
        return given[name].reshape(array.shape).astype(array.dtype) if name in given else None

    assert isinstance(trace.runner, Replaceable)
    return _Run(trace.runner.replace(trace.feeds, visit), values)


@np.errstate(all="ignore")
def explain(ours: Array, theirs: Array, batch: int | None, padded: Array | None = None) -> Explanation | None:
    """For two values of one shape. `batch` is the length of the inputs' first axis.

    The `padded` elements were not compared, so they are not known to be right.
    """
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    counts = ~are_masked(a, b)
    a, b = np.where(counts, a, 0), np.where(counts, b, 0)
    if not 0 < (error := np.linalg.norm(a - b)) < np.inf or a.size < 2:
        return None
    sizes = np.abs(a), np.abs(b)
    if (one_masks := (np.maximum(*sizes) > MASKED) & (np.minimum(*sizes) < _LEFT * MASKED)).any():
        return _partial(one_masks.astype(np.float64), batch, padded)  # A mask would swamp any fit.
    # What does not count holds A's own elements, and would spoil a fit.
    moved = a != b
    x, y = (a[moved], b[moved]) if 2 * moved.sum() > np.count_nonzero(a) else (a, b)
    factor, offset = (x * y).sum() / (x * x).sum(), (y - x).mean()
    if factor and np.linalg.norm(y - factor * x) <= _LEFT * min(error, np.linalg.norm(y)):
        return Explanation("scale", f"B's is A's times {factor:.4g}")
    if np.linalg.norm(y - x - offset) <= _LEFT * error:
        return Explanation("offset", f"B's is A's {'plus' if offset > 0 else 'minus'} {abs(offset):.4g}")
    if np.linalg.norm(np.sort(a, None) - np.sort(b, None)) <= min(
        _LEFT * error, _ROUNDING * np.linalg.norm(a)
    ):
        how = next(
            (words for words, each in _orders(a) if np.linalg.norm((each - b)[moved]) <= _LEFT * error), ""
        )
        return Explanation(
            "permuted", ": ".join(filter(None, ("B's holds A's elements in another order", how)))
        )
    if not (b if padded is None else b[~padded]).any():
        return Explanation("scale", "B's is all zero")
    return _partial(np.square(a - b), batch, padded) or _by_channel(a, b, float(error))


def _by_channel(a: Array, b: Array, error: float) -> Explanation | None:
    """Only a weight scales each channel alike at every position, as that of a norm does."""
    for axis in {a.ndim - 1, 1 if a.ndim == 4 else a.ndim - 1}:
        x, y = (np.moveaxis(each, axis, -1).reshape(-1, a.shape[axis]) for each in (a, b))
        if (moved := (x != y).any(1)).sum() >= _FEWEST_ROWS:
            x, y = x[moved], y[moved]
            factors = np.nan_to_num((x * y).sum(0) / (x * x).sum(0))
            # Equal rows, such as a bias alone gives, would fit any factors.
            if np.linalg.norm(y - factors * x) < _LEFT * min(error, float(np.linalg.norm(y - y.mean(0)))):
                return Explanation(
                    "weight", "B's is A's times a factor for each channel, so a weight differs"
                )
    return None


def _orders(a: Array) -> Iterator[tuple[str, Array]]:
    if a.shape[-1] % 2 == 0:
        for words, split in (("halves", (2, -1)), ("even and odd elements", (-1, 2))):
            parts = a.reshape(*a.shape[:-1], *split).swapaxes(-1, -2).reshape(a.shape)
            yield f"the {words} of the last axis are {'interleaved' if split[0] == 2 else 'set apart'}", parts
    for axis in range(a.ndim):
        yield f"axis {axis} is reversed", np.flip(a, axis)
    if a.ndim > 1 and a.shape[-1] == a.shape[-2]:
        yield "the last two axes are swapped", a.swapaxes(-1, -2)


def _partial(squares: Array, batch: int | None, padded: Array | None) -> Explanation | None:
    """Whether the error lies in one run of positions along an axis, or in one row of the batch."""
    is_batched = squares.ndim > 1 and len(squares) == batch
    for axis in [*range(1, squares.ndim), 0]:
        others = tuple({*range(squares.ndim)} - {axis})
        shares = squares.sum(others) / squares.sum()
        counts = np.ones(len(shares), bool) if padded is None else ~np.asarray(padded.all(others))
        start = int(np.argmax(shares.cumsum() > _LEFT**2))
        if axis == 0 and is_batched and counts.sum() > 1 and 1 - shares.max() <= _LEFT**2:
            return Explanation("partial", f"only row {shares.argmax()} of the batch differs, counting from 0")
        stop = len(shares) - int(np.argmax(shares[::-1].cumsum() > _LEFT**2))
        # One position is often right by itself, such as the first, which has nothing to attend to.
        inside = shares[start:stop][counts[start:stop]]
        if counts.sum() - len(inside) > 1 and (inside > 1 - inside.sum()).all():
            end = f"to {stop - 1}" if counts[stop:].any() else "and later"
            which = f"position {start} differs" if stop - start == 1 else f"positions {start} {end} differ"
            return Explanation("partial", f"only {which}, along axis {axis}")
    return None


def swapped_outputs(
    ours: Mapping[str, Any], theirs: Mapping[str, Any], failing: Mapping[str, str]
) -> list[Evidence]:
    """`failing` gives B's name for each output of A that differs."""

    def is_swapped(own: str, other: str) -> bool:
        before, after = (measure(ours.get(own), theirs.get(failing[each])).value for each in (own, other))
        return own in ours and after <= _LEFT * min(before, 1)

    for x, y in permutations(failing if len(failing) <= _MOST_SWAPPED else (), 2):
        if is_swapped(x, y) and is_swapped(y, x):
            suspect = Suspect(x, failing[x], None, measure(ours[x], theirs[failing[x]]).error, "permuted")
            return [Evidence.titled(suspect, f"outputs {x} and {y} are swapped")]
    return []


class WeightTrial(NamedTuple):
    """Tries a step of A with B's weights. It serves where no diff says which weights have changed."""

    a: Runner
    feeds: Feeds
    taken: Mapping[str, Array]  # What A has taken already.
    weights: Sequence[Sequence[StoredWeight]]

    def explain(
        self, ours: Sequence[str], theirs: Sequence[str], name: str, a: Array, b: Array
    ) -> Explanation | None:
        lefts = [
            each
            for each in self.weights[0]
            if each.is_plain and each.name in ours and math.prod(each.weight.shape) > 1
        ]
        swaps = (
            (left, array)
            for left in lefts
            for right in self.weights[1]
            if right.name in theirs
            for array in arrangements(right.weight, left.weight.shape)
            if left.weight.tensor
            and not np.array_equal(array, self.taken.get(left.name, numbers(left.weight, array.shape)))
        )
        for left, array in islice(swaps, _RUNS):
            made = self._value(name, {**self.taken, left.name: array})
            # What does not count holds A's own elements.
            if (
                made is not None
                and inner_error(b, np.where(a == b, b, made)) <= _LEFT * inner_error(a, b) < np.inf
            ):
                return Explanation("weight", f"weight {left.name} has changed")
        return None

    def _value(self, wanted: str, taken: Mapping[str, Array]) -> Array | None:
        with suppress(RunError):
            if isinstance(self.a, Widenable) and isinstance(runner := self.a.widened(taken), Observable):
                return _values(runner, self.feeds, [wanted]).get(wanted)
        return None
