"""Compares gradients. A model's backward pass is a model too, so it is checked like any other."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from isomorph.check.inputs.ports import NAMES_SHOWN
from isomorph.check.measures import leaves, scale_of
from isomorph.check.options import Options
from isomorph.check.trials import Interface, Trial
from isomorph.check.verdict import Checker
from isomorph.check.weights import Twin, twins
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.report.check.records import Outcome
from isomorph.report.outline import first_few
from isomorph.runtimes.calls import Given, call_of, is_aside
from isomorph.runtimes.runner import GRADIENT, Differentiable, Feeds, Outputs, Runner, is_float
from isomorph.weights.distance import distance
from isomorph.weights.lazy import Array, Shape

_COTANGENT = "the cotangent of "
# Some gradients are zero but for rounding, as that of a bias before a softmax is. So an error is measured
# against at least this share of a usual gradient.
_FLOOR = 1e-2


class CheckerWithGradients(Checker):
    """Checks the outputs and then, unless they show a fault, the gradients on the ordinary inputs."""

    def __init__(self, a: Runner, b: Runner, options: Options, stage: Callable[[str], object]) -> None:
        for each in (a, b):
            if not isinstance(each, Differentiable):
                raise ModelError(f"gradients=True takes PyTorch and JAX, and {each.name} is neither")
        super().__init__(a, b, options, stage)

    def outcome(self, with_profile: bool) -> Outcome:
        forward = super().outcome(with_profile)
        if not (forward.agree or forward.reason == "rounding"):
            return forward
        ours = self._trials[0].outputs(self._a)
        pairs = {x: y for x, y in self._interface.outputs.items() if is_float(ours[x]) and not is_aside(x)}
        runners = []
        for side in (self._a, self._b):
            if not isinstance(side.runner, Differentiable) or side.runner.is_opaque:
                raise cannot_decide(f"{side.runner.name} has no gradients, since it computes outside PyTorch")
            runners.append(
                side.runner.backward({pair[side.number]: _COTANGENT + pair[0] for pair in pairs.items()})
            )
            runners[-1].inputs = runners[-1].default_inputs = None
        inputs = [self._with_cotangents(trial, pairs) for trial in self._trials]
        options = self._options._replace(outputs=(), inputs=inputs)
        backward = _BackwardChecker(runners[0], runners[1], options, self._stage).outcome(with_profile)
        return (forward if backward.agree else backward)._replace(
            outputs=forward.outputs + backward.outputs,
            flaws={**forward.flaws, **backward.flaws},
            measures={**forward.measures, **backward.measures},
            notes=tuple(dict.fromkeys(forward.notes + backward.notes)),
        )

    def _with_cotangents(self, trial: Trial, outputs: Mapping[str, str]) -> Feeds:
        feeds, random = dict(trial.feeds), np.random.default_rng(self._options.seed)
        for name in outputs:
            output = trial.outputs(self._a)[name]
            # With few bits, so that each precision gets the same numbers.
            cotangent = np.asarray(random.integers(-64, 65, output.shape) / 32, np.float32)
            if output.dtype.kind == "c":
                cotangent = np.asarray(
                    cotangent + 1j * random.integers(-64, 65, output.shape) / 32, np.complex64
                )
            padded = trial.padded(self._a, name)
            feeds[_COTANGENT + name] = cotangent if padded is None else np.asarray(cotangent * ~padded)
        return Given(feeds, call_of(trial.feeds))


class _BackwardChecker(Checker):
    """Its outputs are gradients. Those of parameters pair by the parameters' values, and else by name."""

    def outcome(self, with_profile: bool) -> Outcome:
        outcome = super().outcome(with_profile)
        gradients = (leaf for each in self._trials for leaf in leaves(list(each.outputs(self._a).values())))
        if outcome.agree and not any(each.any() for each in gradients):
            raise cannot_decide(
                f"all gradients of {self._a.runner.name} are zero, so agreement shows nothing"
            )
        return outcome

    def _given(self) -> list[Feeds]:
        assert isinstance(self._options.inputs, list)
        return self._options.inputs

    def _pair(self, interface: Interface, ours: Outputs, theirs: Outputs) -> None:
        pairs = {}
        a, b = self._a.runner, self._b.runner
        assert isinstance(a, Differentiable) and isinstance(b, Differentiable)
        # JAX leaves it to the optimiser what is trained, so a port need not stop these gradients.
        frozen = {GRADIENT + name for name in a.frozen() or ()} if b.frozen() is None else set()
        excused = set[str]()
        for name, twin in self._partners(ours, theirs):
            if name in frozen:
                excused |= {GRADIENT + twin.name}
                continue
            pairs[name] = other = GRADIENT + twin.name
            if twin.is_transposed or theirs[other].shape != ours[name].shape:
                interface.layouts[other] = partial(_arranged, twin.is_transposed, ours[name].shape)
        if not pairs:
            raise cannot_decide(
                "there are no gradients to compare: no input is a float, and no parameters pair"
            )
        for letter, names, paired in (
            ("A", ours, {*pairs, *frozen}),
            ("B", theirs, {*pairs.values(), *excused}),
        ):
            if lone := [name.removeprefix(GRADIENT) for name in names if name not in paired]:
                self._examiner.note(
                    f"the parameters {first_few(lone, NAMES_SHOWN)} of {letter} have no partner, so their "
                    "gradients were not compared"
                )
        if untrained := [name.removeprefix(GRADIENT) for name in ours if name in frozen]:
            self._examiner.note(
                f"A does not train {first_few(untrained, NAMES_SHOWN)}, so those gradients were not compared"
            )
        interface.outputs = {name: pairs[name] for name in ours if name in pairs}
        interface.unpaired = ours.keys() - pairs.keys()
        scales = [scale for name in pairs if (scale := scale_of(ours[name]))]
        interface.floors = dict.fromkeys(pairs, _FLOOR * float(np.median(scales or [0])))

    def _partners(self, ours: Outputs, theirs: Outputs) -> Iterator[tuple[str, Twin]]:
        lefts, rights = (
            [each for each in side if GRADIENT + each.name in outputs]
            for side, outputs in zip(self._examiner.weights, (ours, theirs), strict=True)
        )
        by_value, taken = twins(lefts, rights), set[str]()
        choices: dict[str, Sequence[Twin]] = {}
        for name in ours:
            found = by_value.get(own := name.removeprefix(GRADIENT), [])
            # Names shift when a layer is dropped from a list, and then B has some that A lacks.
            is_named_alike = all(GRADIENT + each.name in ours for each in found)
            choices[name] = [each for each in found if is_named_alike and each.name == own] or found
        for name in sorted(ours, key=lambda name: (not choices[name], name not in theirs)):
            namesake = [Twin(name.removeprefix(GRADIENT), False)] if name in theirs else []
            candidates = [each for each in choices[name] or namesake if each.name not in taken]

            def error(twin: Twin, gradient: Array = ours[name]) -> float:
                other = _arranged(twin.is_transposed, gradient.shape, theirs[GRADIENT + twin.name])
                return distance(gradient, other).dd if other.shape == gradient.shape else np.inf

            # Fresh norms and biases all hold the same numbers, and only their gradients tell them apart.
            if candidates:
                twin = min(candidates, key=error) if len(candidates) > 1 else candidates[0]
                taken.add(twin.name)
                yield name, twin


def _arranged(is_transposed: bool, shape: Shape, gradient: Array) -> Array:
    gradient = gradient.squeeze().T if is_transposed else gradient
    return gradient.reshape(shape) if gradient.size == np.prod(shape) else gradient
