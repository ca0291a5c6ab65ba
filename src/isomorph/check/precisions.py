"""The precision of each output, so that one narrow output does not loosen the tolerance of the others.

This matters where one model shows only its outputs, and for integers. For other floats, widening or the error
of each step tells a fault from rounding.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from isomorph.check.measures import Standard, leaves, measure
from isomorph.check.trials import Side, Trial
from isomorph.runtimes.runner import (
    TOLERANCES,
    Operation,
    Precision,
    Widenable,
    is_float,
    narrowest,
    shows_inner_values,
)
from isomorph.structure.tensors.labels import dtype_name
from isomorph.weights.dtypes import spacing
from isomorph.weights.lazy import Array
from isomorph.weights.weight import Weight

# A model's own rounding may take up this share of an output's tolerance. If it takes more, the model rounds
# where a trace cannot see it, as within a loop.
_OWN_SHARE = 0.5


def output_precisions(
    sides: Sequence[Side], trials: Sequence[Trial], is_declared: bool
) -> dict[str, Precision]:
    """By the outputs' names in A, for those where it matters.

    `is_declared` says that the user has given the precision of what is not seen. Raises `RunError`.
    """
    first, second = sorted(sides, key=lambda side: not shows_inner_values(side.runner))
    are_both_seen, found = shows_inner_values(second.runner), dict[str, Precision]()
    for trial in trials if shows_inner_values(first.runner) else ():
        pairs = trial.interface.outputs.items()
        if are_both_seen:
            outputs = trial.outputs(sides[0])
            pairs = {x: y for x, y in pairs if not all(map(is_float, leaves(outputs.get(x))))}.items()
        if not pairs:
            continue
        ours = _traced(first, trial)
        theirs = _traced(second, trial) if are_both_seen else _assumed(second, trial, ours, is_declared)
        for names in pairs:
            own = ours.get(names[first.number], first.runner.precision)
            other = theirs.get(names[second.number], second.runner.precision)
            found[names[0]] = narrowest(own, other, found.get(names[0], own))
    # With both models seen, a label that some rounding feeds keeps the usual limit.
    return {name: each for name, each in found.items() if each == "float32" or not are_both_seen}


def _assumed(
    side: Side, trial: Trial, other: Mapping[str, Precision], is_declared: bool
) -> Mapping[str, Precision]:
    """For a model that shows only its outputs. `other` is what a trace of the other model has found."""
    least, found = (
        side.runner.precision,
        {name: _of_arrays(each) for name, each in trial.outputs(side).items()},
    )
    # Another program's file takes its precision from its arrays, which the other model may account for.
    if side.runner.recorded and not is_declared and least in found.values() and least in other.values():
        return found
    return {name: narrowest(each, least) for name, each in found.items()}


def _traced(side: Side, trial: Trial) -> Mapping[str, Precision]:
    """For each output, the narrowest type of all that goes into it. Empty if that cannot be told."""
    runner, feeds = side.runner, trial.feeds_for(side)
    assert shows_inner_values(runner)
    if runner.precision == "float32" or runner.lacks_operations or len(trial.names(side)) < 2:
        return {}
    weights = runner.weights() if isinstance(runner, Widenable) else ()
    found = {each.name: _of_weight(each.weight) for each in weights}
    unused = {name for name, precision in found.items() if precision != "float32"}
    found |= {name: _of_arrays(array) for name, array in feeds.items()}

    def follow(operation: Operation, name: str, array: Array, step: float) -> None:
        unused.difference_update(operation.operands)
        taken = [found.get(each, "float32") for each in operation.operands if not operation.only_sizes]
        found[name] = "quantised" if operation.is_quantised else narrowest(_of_arrays(array), *taken)

    names = runner.observe(feeds, follow)
    found = {name: found.get(name, runner.precision) for name in names}
    if unused or runner.precision not in found.values():  # Then some rounding is not accounted for.
        return {}
    if isinstance(runner, Widenable) and len(set(found.values())) > 1:
        wide = trial.run(Side(side.number, runner.widened({}), is_widened=True))
        for name, output in trial.outputs(side).items():
            own = found.get(name, runner.precision)
            if measure(wide.get(name), output, Standard(_OWN_SHARE * TOLERANCES[own], own)).fails:
                found[name] = runner.precision
    return found


def _of_arrays(output: Any) -> Precision:
    return narrowest("float32", *(_of_dtype(dtype_name(each.dtype)) for each in leaves(output)))


def _of_weight(weight: Weight) -> Precision:
    return "quantised" if weight.step or weight.tensor is None else _of_dtype(weight.dtype)


def _of_dtype(name: str) -> Precision:
    if spacing(name) <= spacing("float32"):
        return "float32"
    return next((each for each in TOLERANCES if each == name), "quantised")
