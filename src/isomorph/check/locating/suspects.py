"""Suspects: the steps at which error arises, each put down to a module."""

import math
from collections.abc import Callable, Container, Iterable, Sequence

from isomorph.check.locating.blame import Blame, Blamer, telling_values
from isomorph.check.locating.causes import Explanation, explain, inside_step
from isomorph.check.locating.pairing import EQUAL, module_results, pair_values
from isomorph.check.locating.pieces import Joined
from isomorph.check.locating.steps import (
    MeasuredStep,
    Noise,
    Span,
    constants_of,
    effect,
    measure_steps,
    replay,
)
from isomorph.check.locating.traces import Trace
from isomorph.check.trials import Side, Trial
from isomorph.report.check.records import Evidence, Point, Suspect
from isomorph.report.outline import first_few
from isomorph.report.records import Findings, Tier
from isomorph.runtimes.runner import Observable, Replaceable, RunError, shows_inner_values
from isomorph.structure.traversal import reachable
from isomorph.weights.lazy import Array

_RANKED = 5  # So many are ranked by their effect and given a cause, which takes a run each.
_EXPLAINED_SHOWN = 3
_NODES_SHOWN = 12
# Error starts at a step that gives out so many times the error that it takes in.
_JUMP = 2
# A model works in pieces if it has so many times the other's values, and they join to this share of those.
_IN_PIECES, _JOINED_SHARE = 1.5, 0.3

# Gets the names of a step's constants in each model, its value's name in A, and that value in both models.
WeightTest = Callable[[Sequence[str], Sequence[str], str, Array, Array], Explanation | None]


class Investigation:
    """Traces both models on one set of inputs. Raises `RunError` if either cannot be traced.

    `found` is their structural diff, or empty if there is none.
    """

    def __init__(
        self, sides: Sequence[Side], trial: Trial, found: Findings, noise: Noise, test_weights: WeightTest
    ) -> None:
        self._a, self._b = a, b = _traces(sides, trial)
        self._found, self._has_graphs = found, all(side.runner.program is not None for side in sides)
        self._is_sampled = any(each.runner.sample_size for each in (a, b))
        self.is_replayed = isinstance(b.runner, Replaceable) and not self._is_sampled
        self._test_weights = test_weights
        names = found.names if self._has_graphs else module_results(self._a, self._b)
        self.outputs = self._a.outputs, self._b.outputs
        self._outputs = {x: y for x, y in trial.interface.outputs.items() if y not in trial.interface.layouts}
        self._names = {**names, **self._outputs}
        self._blamer = Blamer(a, b, found, self._names)
        is_rounded = any(noise) or any(side.runner.precision != "float32" for side in sides)
        pairs = pair_values(self._a, self._b, self._names, self._has_graphs, is_rounded)
        self._steps, self._made = measure_steps(
            self._a, self._b, pairs, noise, self._has_graphs, self.is_replayed
        )

    def profile(self) -> tuple[Point, ...]:
        # Masks and positions have no error, and would only break the line.
        steps = [step for step in self._steps if step.error or step.pair.left in self._a.weighted]
        return tuple(
            Point(self._a.producers[step.pair.left].module, step.pair.left, step.pair.error, step.error)
            for step in steps or self._steps
        )

    def weights_with_an_effect(self) -> set[str]:
        """The constants of A that go into a step whose result differs at all."""
        return {name for step in self._steps if step.error for name in constants_of(self._a, step.a)}

    def unexplained(self) -> list[Evidence]:
        """The changed weights, and then the steps that their precision does not explain, worst first."""
        # Behind a fault the numbers may pair the wrong values, so their pairs count only where error starts.
        steps = [
            step
            for step in self._steps
            if step.error > step.allowed
            and ((self.is_replayed and step.pair.by_structure) or _JUMP * step.input_error < step.error)
        ]
        changed = {row.left for row in self._found.weights if row.relation == "changed"}
        steps += [
            step
            for step in self._steps
            if changed and step.error and not changed.isdisjoint(constants_of(self._a, step.a))
        ]
        # Without the graphs, a step is sure to be at fault only if no error has flowed into it.
        sure = [] if self._has_graphs else [step for step in steps if step.input_error <= step.allowed]
        later = [step for step in steps if step.input_error > step.allowed and step.pair.by_structure]
        later = later if self.is_replayed else []  # Else they may only have magnified that error.
        found: list[Evidence] = []
        shown: set[str | None] = set()
        for group in (sure, later) if sure else (steps,):
            ranked = self._ranked(group, is_explained=False)
            found += [each for each in ranked if each.suspect.module not in shown]
            shown |= {each.suspect.module for each in found}
        weights = changed_weights(self._found)
        found += [each for each in weights if each.suspect.module not in shown]
        # A changed weight is a fault for certain, while a step may owe its error to a wrongly paired value.
        spoilt = {each.suspect.module for each in weights} - {None}
        return sorted(found, key=lambda each: each.suspect.module not in spoilt)

    def differing_before(self, outputs: Container[str]) -> str | None:
        """A's name for the first value that feeds these outputs, and has more error than rounding."""
        feeding = self._feeding(outputs)
        wrong = (
            x.pair for x in self._steps if min(x.error, x.pair.error) > x.allowed and x.pair.by_structure
        )
        return next((pair.left for pair in wrong if pair.left in feeding), None)

    def explained(self) -> list[Evidence]:
        """The steps whose rounding does the most harm."""
        steps = [step for step in self._steps if step.error]
        return self._ranked(steps, is_explained=True)[:_EXPLAINED_SHOWN]

    def are_constant_in_b(self, outputs: Iterable[str]) -> bool:
        return all(name in self._b.constants for name in outputs)

    def first_mismatch(self, failing: Container[str]) -> list[Evidence]:
        """For `failing` outputs with other shapes or integers, or constant in B: the first such value."""
        a, b, feeding = self._a, self._b, self._feeding(failing)
        for left in a.producers:
            right = self._names.get(left, "")
            theirs = b.producers.get(right) or (b.constants.get(right) if left in failing else None)
            if left in feeding and theirs and (left in failing or a.contents[left] != b.contents[right]):
                # An output of a module is a copy, and the copy belongs to no module.
                origin = next(iter(a.producers[left].operands), "")
                is_copy = a.producers[left].operator == "output" and origin in a.producers
                ours = a.producers[origin if is_copy else left]
                suspect = Suspect(left, right, ours.module or theirs.module or None, None)
                title = "its result is the first to differ"
                return [Evidence.titled(suspect, title, ours.spelled(), theirs.spelled())]
        return []

    def _feeding(self, outputs: Container[str]) -> set[str]:
        producers = self._a.producers
        return set(
            reachable(
                [name for name in producers if name in outputs],
                lambda name: [each for each in producers[name].operands if each in producers],
            )
        )

    def _ranked(self, steps: list[MeasuredStep], is_explained: bool) -> list[Evidence]:
        """One for each module."""
        by_module: dict[str, Blame] = {}
        for step in sorted(steps, key=lambda step: -(step.error if self.is_replayed else _jump(step))):
            blame = self._blamer.blame(step)
            by_module.setdefault(blame.module or step.pair.left, blame)
        ranked = {each.step.pair.right for each in list(by_module.values())[:_RANKED]}
        pairs = {step.pair.right: step.pair for step in self._steps}
        if (wanted := ranked - self._made.keys()) and not self._is_sampled:
            self._made |= replay(self._a, self._b, pairs, wanted)[1]
        made = {name: self._made.get(name) for name in ranked}
        found = []
        for step, module, remark, is_weight in by_module.values():
            left, right, value = step.pair.left, step.pair.right, made.get(step.pair.right)
            is_ranked = len(by_module) > 1 and self.is_replayed
            cause = Explanation("weight", "") if is_weight else None
            if is_explained:
                remark = remark or "that is within what its precision explains"
            elif value is not None and not is_weight and (cause := self._cause(step, value)):
                remark = "; ".join(filter(None, (remark, cause.words)))
            error = step.error if math.isfinite(step.error) else None
            found.append(
                Evidence(
                    Suspect(left, right, module or None, error, cause and cause.cause),
                    step.input_error,
                    effect(self._a, step.pair, value) if is_ranked and value is not None else None,
                    (_line(self._a, step.a), _line(self._b, step.b)),
                    remark,
                    self.is_replayed,
                )
            )
        return sorted(found, key=lambda each: -(each.effect or 0))

    def _cause(self, step: MeasuredStep, made: Array) -> Explanation | None:
        ours = self._a.array(step.pair.left)
        constants = constants_of(self._a, step.a), constants_of(self._b, step.b)
        batch = next((len(each) for each in self._a.feeds.values() if each.ndim > 1), None)
        found = self._test_weights(*constants, step.pair.left, ours, made)
        found = found or explain(ours, made, batch, self._a.padding.in_inner_value(ours.shape))
        return found or inside_step(self._a, self._b, step, self._outputs)


def _traces(sides: Sequence[Side], trial: Trial) -> list[Trace]:
    runners = list(map(observable, sides))
    outputs = set(trial.interface.outputs), set(trial.interface.outputs.values())
    sample_size = runners[0].sample_size or runners[1].sample_size

    def trace(runner: Observable, side: int) -> Trace:
        feeds = trial.feeds_for(sides[side])
        return Trace(runner, feeds, trial.padding, outputs[side], side == 0, sample_size)

    traces = [trace(runner, side) for side, runner in enumerate(runners)]
    for side, (own, other) in enumerate((traces, traces[::-1])):
        if len(own.sketches) > _IN_PIECES * len(other.sketches) and not sample_size:
            joined = Joined(own, set(other.shapes.values()))
            if joined.count > _JOINED_SHARE * len(other.sketches) and not other.runner.lacks_operations:
                traces[side] = trace(joined, side)
    return traces


def _jump(step: MeasuredStep) -> float:
    return step.error / max(step.input_error, EQUAL / 10)


def observable(side: Side) -> Observable:
    if not shows_inner_values(side.runner):
        raise RunError(
            f"{side.runner.name} shows only its outputs; to find the place, have it save input/NAME, "
            "output/NAME and any inner values to an .npz file, and check that",
            is_about_inputs=False,
        )
    return side.runner


def failing_step(b: Side, trial: Trial) -> list[Evidence]:
    """The operation at which B fails, if its runtime can tell."""
    try:
        observable(b).observe(trial.feeds_for(b), lambda *_: None)
    except RunError as error:
        if operation := error.operation:
            suspect = Suspect(None, operation.results[0], operation.module or None, None)
            return [Evidence.titled(suspect, "B fails here", b=operation.spelled())]
    return []


def changed_weights(found: Findings) -> list[Evidence]:
    rows = [row for row in found.weights if row.relation == "changed"]
    remarks = {
        change._view.a.name: change._view.remark
        for change in found.changes
        if change._view.tier == Tier.WEIGHT
    }
    return [
        Evidence(
            Suspect(row.left, row.right, row.module, row.error, "weight"),
            None,
            None,
            ("", ""),
            remarks.get(row.left, ""),
        )
        for row in sorted(rows, key=lambda row: -(math.inf if row.error is None else row.error))
    ]


def _line(trace: Trace, span: Span) -> str:
    producers = (trace.producers[name] for name in telling_values(trace, span))
    nodes = list({id(node): node for node in producers}.values())
    nodes = [node for node in nodes if not node.only_moves] or nodes
    return first_few([node.spelled(len(nodes) == 1) for node in nodes[: _NODES_SHOWN + 1]], _NODES_SHOWN)
