"""Doubts: reasons why a fault might not have shown in the outputs. With one, agreement decides nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from isomorph.check.faults import Examiner
from isomorph.check.inputs.ports import NAMES_SHOWN
from isomorph.check.measures import MASKED, Standard, leaves, measure
from isomorph.check.trials import Measures, Side, Trial
from isomorph.programs.errors import cannot_decide
from isomorph.report.outline import first_few, percent
from isomorph.report.records import Tier
from isomorph.runtimes.calls import is_aside
from isomorph.runtimes.runner import TOLERANCES, Observable, Operation, RunError, is_float
from isomorph.weights.lazy import Array
from isomorph.weights.relation import have_same_numbers

_CONSTANT = 1e-6  # Outputs that vary less than this vary only by float32's rounding.
_MOST_EXCUSED = 1e-2
_PLAIN = Standard(is_plain=True)


def require_numbers(a: Side, trials: Sequence[Trial]) -> None:
    """Agreement says nothing unless A's outputs are numbers."""
    if not trials[0].outputs(a):
        raise cannot_decide(f"{a.runner.name} has no outputs")
    runs = [each.outputs(a) for each in trials]
    for output in dict.fromkeys(name for run in runs for name in run if not is_aside(name)):
        floats = [x for run in runs for x in leaves(run.get(output)) if is_float(x) and x.size]
        if floats and not any(np.isfinite(x.flat[0]) or np.isfinite(x).any() for x in floats):
            raise cannot_decide(
                f"{output} of {a.runner.name} is NaN or infinite throughout; give real inputs with --inputs"
            )


def require_repeatable(a: Side, trial: Trial, tolerance: float) -> None:
    """Agreement says nothing unless A's outputs follow from its inputs alone."""
    first, again = trial.outputs(a), trial.run(a)
    for output in first:
        found = measure(first[output], again.get(output), _PLAIN)
        if found.value > (min(tolerance, TOLERANCES["float32"]) or _CONSTANT):
            random = first_few(a.runner.random_operators, NAMES_SHOWN)
            cause = f", since it has {random}" if random else ""
            raise cannot_decide(
                f"{a.runner.name} disagrees with itself: {output} differs between two runs on one "
                f"input{cause}; --inputs that turn its noise off would help"
            )


class Spread:
    """How far A's outputs vary between the inputs, until that is `enough`."""

    def __init__(self, a: Side, ordinary: Sequence[Trial], enough: float) -> None:
        self._a, self._first, self._enough = a, ordinary[0], max(enough, TOLERANCES["float32"])
        self._largest: dict[str, float] = {}  # For each output.
        for trial in ordinary[1:]:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        if measure(list(self._first.feeds.values()), list(trial.feeds.values()), _PLAIN).value:
            ours, theirs = self._first.outputs(self._a), trial.outputs(self._a)
            for name in {**ours, **theirs}:
                if (largest := self._largest.get(name, 0.0)) <= self._enough:
                    self._largest[name] = max(largest, _variation(ours.get(name), theirs.get(name)))

    def constant_outputs(self) -> list[str]:
        return [name for name, spread in self._largest.items() if spread <= _CONSTANT]

    def doubts(self, tolerance: float) -> Iterator[str]:
        spread, name = max(self._largest.values(), default=None), self._a.runner.name
        if spread is None:  # One set of inputs can show only that all the elements are one number.
            arrays = [leaf for output in self._first.outputs(self._a).values() for leaf in leaves(output)]
            spread = (
                np.inf if any(x.size == 1 or (x.size and (x != x.flat[0]).any()) for x in arrays) else 0.0
            )
        if spread > max(tolerance, _CONSTANT) or not self._reads_values():
            return
        if spread <= _CONSTANT:
            yield (
                f"the outputs of {name} are constant, so agreement shows nothing; "
                "try real weights, or real inputs with --inputs"
            )
        else:
            yield (
                f"A's outputs vary by only {percent(spread)} between the inputs, within the tolerance; "
                "give real inputs with --inputs, or a smaller --tolerance"
            )

    def _reads_values(self) -> bool:
        """If A's outputs follow from sizes and constants alone, no other values would show more."""
        feeds = self._first.feeds_for(self._a)
        moving = set(feeds)

        def follow(operation: Operation, name: str, array: Array, step: float) -> None:
            if not operation.only_sizes and not moving.isdisjoint(operation.operands):
                moving.add(name)

        if feeds and isinstance(runner := self._a.runner, Observable) and not runner.forks:
            with suppress(RunError):
                return not moving.isdisjoint(runner.observe(feeds, follow))
        return bool(feeds)


def _variation(ours: object, theirs: object) -> float:
    found = measure(ours, theirs, _PLAIN)
    if not found.flaw or found.is_not_finite:
        return found.value
    # Between other sizes, only the range of the numbers can be compared.
    ends = [[_ends(leaf) for leaf in leaves(each) if leaf.size] for each in (ours, theirs)]
    return measure(ends[0], ends[1], _PLAIN).value


def _ends(array: Array) -> Array:
    return np.sort(array, None)[[0, -1]] if array.dtype.kind in "OU" else np.array([array.min(), array.max()])


def ill_conditioning(examiner: Examiner, measures: Measures) -> Iterator[str]:
    """Notes each error that only A's conditioning has excused. A large one could hide a fault."""
    standard = examiner.standard
    for name, each in standard.unrounded(measures).items():
        if each.value > max(standard.of(name).tolerance, standard.allowed):
            words = (
                f"A is so ill-conditioned that rounding explains an error of {percent(each.value)} in {name}"
            )
            examiner.note(words)
            if each.value > _MOST_EXCUSED:
                yield f"{words}; give real inputs with --inputs"


def hidden_differences(examiner: Examiner, trial: Trial, constant: Sequence[str]) -> Iterator[str]:
    """An output that never varies, as when nothing is detected, shows nothing of the steps before it."""
    with suppress(RunError):
        if constant and (place := examiner.investigation(trial).differing_before(constant)):
            yield (
                f"the models differ at {place}, and the output {first_few(constant, NAMES_SHOWN)} was "
                "constant; give real inputs with --inputs"
            )


def unrun_branches(examiner: Examiner, trials: Sequence[Trial]) -> Iterator[str]:
    for side in examiner.plain:
        if not (isinstance(runner := side.runner, Observable) and runner.forks):
            continue
        views = (change._view for change in examiner.structure.changes)
        scopes = ((view.a, view.b)[side.number].scope for view in views if view.tier < Tier.KNOWN)
        branches = {x[i : i + 2] for x in scopes for i in range(len(x) - 1) if x[i] in runner.forks}
        try:
            for trial in trials:
                branches -= runner.branches(trial.feeds_for(side)) if branches else set()
            doubt = "never ran"
        except RunError:
            doubt = "may not have run"
        for each in sorted(branches):
            branch = " > ".join(each)
            yield f"the branch {branch} holds a change, and {doubt}; --inputs that take it would check it"


def unseen_weights(examiner: Examiner, trials: Sequence[Trial]) -> Iterator[str]:
    rows = examiner.structure.weights if examiner.structure.changes else ()  # They are slow to list.
    changed = [row.left for row in rows if row.relation == "changed" and row.left]
    pending = dict.fromkeys(
        [*changed, *_changed_numbers(examiner), *(x.left for x in examiner.changed_tables)]
    )
    likeliest = [each for each in trials if each.probe and each.probe.name in ("changed-rows", "long")]
    with suppress(RunError):
        for trial in (*likeliest, *(each for each in trials if each not in likeliest)):
            if pending:
                seen = examiner.investigation(trial).weights_with_an_effect()
                pending = dict.fromkeys(name for name in pending if name not in seen)
    if pending:
        yield (
            f"no run has shown the effect of the changed weight {first_few(list(pending), NAMES_SHOWN)}; "
            "--inputs that reach it would check it"
        )


def _changed_numbers(examiner: Examiner) -> Iterator[str]:
    """The single floats that the diff finds edited, such as a bound. Not those of masks, nor epsilons."""
    views = (change._view for change in examiner.structure.changes)
    edits = [
        (x.a.name or "", x.b.name or "") for x in views if x.subject == "constant" and x.tier == Tier.EDIT
    ]
    ours, theirs = (
        {x.name: x.weight for x in side if x.weight.tensor and x.weight.tensor.size == 1}
        for side in (examiner.weights if edits else ((), ()))
    )
    for left, right in edits:
        if left in ours and right in theirs and not have_same_numbers(ours[left], theirs[right]):
            low, high = sorted(float(each.numbers().item()) for each in (ours[left], theirs[right]))
            if high > -MASKED and max(-low, high) > _CONSTANT:
                yield left
