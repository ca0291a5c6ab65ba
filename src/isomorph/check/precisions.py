"""The precision of each output, so that one narrow output does not loosen the tolerance of the others.

This matters where one model shows only its outputs. Otherwise widening, or the error of each step, tells a
fault from rounding.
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
    narrowest,
    shows_inner_values,
)
from isomorph.structure.tensors.labels import dtype_name
from isomorph.weights.dtypes import is_float, spacing
from isomorph.weights.lazy import Array
from isomorph.weights.weight import Weight

# A model's own rounding may take up this share of an output's tolerance. If it takes more, the model rounds
# where a trace cannot see it, as within a loop.
_OWN_SHARE = 0.5


def output_precisions(
    sides: Sequence[Side], trials: Sequence[Trial], is_declared: bool
) -> dict[str, Precision]:
    """By the outputs' names in A. Empty unless exactly one model shows its inner values.

    `is_declared` says that the user has given the precision of what is not seen. Raises `RunError`.
    """
    seen, unseen = sorted(sides, key=lambda side: not shows_inner_values(side.runner))
    if not shows_inner_values(seen.runner) or shows_inner_values(unseen.runner):
        return {}
    found: dict[str, Precision] = {}
    for trial in trials:
        traced, outputs = _traced(seen, trial), trial.outputs(unseen)
        least = unseen.runner.precision
        # Another program's file takes its precision from its arrays, which the other model may account for.
        is_inferred = unseen.runner.recorded and not is_declared and least == _of_arrays([*outputs.values()])
        if is_inferred and least in traced.values():
            least = "float32"
        for names in trial.interface.outputs.items():
            own = traced.get(names[seen.number], seen.runner.precision)
            other = _of_arrays(outputs.get(names[unseen.number]))
            found[names[0]] = narrowest(own, other, least, found.get(names[0], least))
    return found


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
    if not is_float(name) or spacing(name) <= spacing("float32"):
        return "float32"
    return next((each for each in TOLERANCES if each == name), "quantised")
