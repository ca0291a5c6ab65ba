"""`Examiner`: tells whether one set of inputs shows a fault, or only rounding.

Below float32 it takes the rounding away, and sees what is left: both models run *widened*, in float32, on the
same numbers. Where some rounding has to stay, each step is held to what its own rounding explains.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from isomorph.check.locating.causes import WeightTrial, swapped_outputs
from isomorph.check.locating.compiled import miscompiled
from isomorph.check.locating.ranges import out_of_range, overflowing
from isomorph.check.locating.suspects import Investigation, changed_weights, failing_step
from isomorph.check.measures import Standard, measure
from isomorph.check.trials import Measures, Side, Trial
from isomorph.check.weights import ChangedTable, SharedNumbers, changed_tables
from isomorph.programs.comparison import Comparison
from isomorph.report.check.records import Evidence, Measure, Reason, Suspect
from isomorph.report.outline import counted
from isomorph.report.records import Findings
from isomorph.runtimes.runner import (
    TOLERANCES,
    Mismatch,
    Outputs,
    Replaceable,
    Review,
    RunError,
    Runner,
    StoredWeight,
    Widenable,
)
from isomorph.structure.locks import cached_property

# Where some rounding stays, a probe is looked into only if it has so many times the ordinary inputs' error.
_RESIDUE_MARGIN = 3
# Rounding changes the labels that were close calls, and never most of them.
_MOST_LABELS = 0.5
# An optimiser or a range is to blame only if it leaves so many times the error that was there without it.
_WORSE = 2


class Fault(NamedTuple):
    """What one set of inputs has shown."""

    trial: Trial
    measures: Measures  # Of the outputs as they are.
    locate: Callable[[], list[Evidence]]  # It may take many runs, and raise `RunError`.
    widened_error: float | None = None
    failure: str = ""
    reason: Reason = "fault"


class Examiner:
    """`standard` is what rounding may cost. `notes` say what could not be done."""

    def __init__(self, a: Runner, b: Runner, stage: Callable[[str], object]) -> None:
        self.plain = Side(0, a), Side(1, b)
        self.standard, self._stage = Standard(), stage
        self.notes: list[str] = []
        self.blindness = ""  # Why rounding could not be told from a fault, if so.
        self._wide: tuple[Side, Side] | None = None
        self._has_tried_widening = False
        self._residue: dict[str, float] = {}  # Of each output's error on ordinary inputs, once widened.
        self.review: Review | None = None

    @cached_property
    def structure(self) -> Findings:
        """The diff of the two models, if they have one."""
        if self.review:
            return self.review.findings
        a, b = (side.runner.program for side in self.plain)
        if a is None or b is None or type(a.root.value) is not type(b.root.value):
            return Findings()
        self._stage("comparing the graphs")
        return Comparison(a, b, None, skipped_weights=False).findings()

    @cached_property
    def weights(self) -> list[Sequence[StoredWeight]]:
        return [side.runner.weights() if isinstance(side.runner, Widenable) else () for side in self.plain]

    @cached_property
    def table_lengths(self) -> set[int]:
        tables = (each.weight.shape for side in self.weights for each in side if each.is_table)
        return {next((size for size in shape if size != 1), 1) for shape in tables}

    @cached_property
    def changed_tables(self) -> list[ChangedTable]:
        return list(changed_tables(self.weights[0], self.weights[1]))

    @property
    def are_widenable(self) -> bool:
        return all(isinstance(side.runner, Widenable) and not side.runner.is_opaque for side in self.plain)

    @property
    def is_exact(self) -> bool:
        """Whether the models have run with no rounding but float32's."""
        if self._wide is None:
            return self.standard.precision == "float32"
        return not any(self._shared.noise) and all(side.runner.precision == "float32" for side in self._wide)

    def review_files(self, text: Sequence[str]) -> None:
        a, b = (side.runner for side in self.plain)
        self._stage("comparing the files")
        self.review = b.review(a, True, text) or a.review(b, False, text)

    def examine_files(self, trial: Trial) -> Fault | None:
        """A setting or a weight that differs, if one model has reviewed its conversion from the other."""
        if (review := self.review) is None:
            return None
        is_plain = self.standard.is_plain
        mismatches = [each for each in review.mismatches if not (is_plain and each.shows_in_outputs)]
        evidence = list(map(_setting, mismatches))
        weights = [] if is_plain else changed_weights(review.findings)
        if not (evidence or weights):
            return None
        what = f"the setting {mismatches[0].right}" if evidence else counted(len(weights), "weight")
        failure = f"{what} {'differs' if evidence or len(weights) == 1 else 'differ'}"
        return Fault(trial, {}, lambda: evidence + weights, failure=failure)

    def examine(self, trial: Trial) -> Fault | None:
        """A must have run on it. Raises `RunError` if B cannot run for a reason that is no fault."""
        a, b = self.plain
        try:
            trial.outputs(b)
        except RunError as error:
            if not error.is_about_inputs:
                raise
            blame = "B ran on something else" if b.runner.recorded else "B fails on inputs that A takes"
            return Fault(trial, {}, partial(failing_step, b, trial), failure=f"{blame}: {error}")
        exact = Standard()
        if trial.is_probe and self.standard.is_plain:
            exact = Standard(max(self.standard.tolerance, exact.tolerance), is_plain=True)
        found = trial.measured(a, b, exact)
        unrounded = trial.excused(a, self.standard.unrounded(found), exact)
        if not any(each.fails for each in {**found, **unrounded}.values()):
            return None
        is_rounded = len(unrounded) < len(found)
        as_run = {**trial.measured(a, b, self.standard), **unrounded} if is_rounded else unrounded
        if any(each.fails for each in unrounded.values()):
            # Agreement on the ordinary inputs has shown the precision.
            is_sure = trial.is_probe or any(each.flaw for each in unrounded.values())
            is_sure |= a.runner.knows_precision and b.runner.knows_precision
            locate = partial(self._locate, self.plain, trial, as_run)
            return Fault(trial, as_run, locate, reason="fault" if is_sure else "unknown")
        fault = self._beyond_rounding(trial, as_run, exact)
        if fault or (trial.probe and trial.probe.values == "large"):  # Those may fairly overflow 16 bits.
            return fault
        fault = self._out_of_range(trial, as_run) or self._miscompiled(trial, as_run)
        return fault or self._unexplained(trial, as_run)

    def examine_optimiser(self, trial: Trial) -> Fault | None:
        """Whether the runtime's optimiser breaks B, which has passed without it."""
        a, b = self.plain
        blame = "the runtime's optimiser breaks B"
        try:
            optimised = b.runner.run_optimised(trial.feeds_for(b))
        except RunError as error:
            if error.is_lacking:
                raise
            return Fault(trial, {}, list, failure=f"{blame}: {error}")
        if optimised is None:
            return None
        before = trial.measured(a, b, self.standard)
        after = trial.excused(a, trial.measures(a, optimised, self.standard), self.standard)
        if not _is_worse(after, before):
            return None
        if b.runner.precision == "quantised":
            with suppress(RunError):
                exact = b.runner.run_optimised(trial.feeds_for(b), may_saturate=False) or optimised
                if not _is_worse(trial.measures(a, exact, self.standard), before):
                    blame = "B's 8-bit products saturate on this processor (quantise with reduce_range)"
                    return Fault(trial, after, list, failure=blame, reason="rounding")
        return Fault(trial, after, list, failure=blame)

    def investigation(self, trial: Trial, sides: Sequence[Side] | None = None) -> Investigation:
        """By default of the widened models, if there are any. Raises `RunError`."""
        sides, found = sides or self._wide or self.plain, self.structure
        self._stage("tracing the inner values")
        self.close()
        is_wide, a = sides is self._wide, self.plain[0].runner
        shared = self._shared if is_wide else SharedNumbers(self.weights, may_take=False)
        test = WeightTrial(a, trial.feeds_for(sides[0]), shared.taken[0], self.weights)
        investigation = Investigation(sides, trial, found, shared.noise, test.explain)
        for side, traced in zip(sides, investigation.outputs, strict=True):
            if side.runner.uncompiled() is None and not _is_reproduced(trial, side, traced):
                self.note(f"a traced run of {side.runner.name} gives other outputs, so the places are unsure")
        if not investigation.is_replayed and (recorded := [x.runner for x in sides if x.runner.recorded]):
            self.note("nothing can be replaced in a recording, so a suspect is where the error jumps")
            for each in filter(lambda each: each.versions, recorded):
                self.note(f"{each.name} was made by {', '.join(map(' '.join, each.versions.items()))}")
        return investigation

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def note_blindness(self, error: RunError) -> None:
        self.blindness = f"the inner values cannot be traced: {error}"
        self.note(self.blindness)

    def close(self) -> None:
        for side in (*self.plain, *(self._wide or ())):
            side.runner.close()

    @cached_property
    def _shared(self) -> SharedNumbers:
        return SharedNumbers(self.weights, may_take=True)

    def _widened(self, trial: Trial) -> Sequence[Side]:
        """The widened models, or the plain ones if that cannot be done."""
        if self.are_widenable and not self._has_tried_widening:
            self._has_tried_widening = True
            self._stage("taking the rounding away")
            try:
                wide = self._widen(self.plain[0], trial), self._widen(self.plain[1], trial)
            except RunError as error:
                self.note(f"a model does not run widened, so each step was held to its own rounding: {error}")
            else:
                self._wide = wide
        return self._wide or self.plain

    def _widen(self, side: Side, trial: Trial) -> Side:
        taken = self._shared.taken[side.number]
        assert isinstance(side.runner, Widenable)
        if side.runner.precision == "float32" and not taken:
            return side
        wide = Side(side.number, side.runner.widened(taken), is_widened=True)
        trial.outputs(wide)
        return wide

    def _beyond_rounding(self, trial: Trial, as_run: Measures, exact: Standard) -> Fault | None:
        a, b = sides = self._widened(trial)
        try:
            found = trial.excused(a, trial.measured(a, b, exact), exact)
        except RunError:
            sides, found = self.plain, as_run
        if doubt := a.runner.doubt or b.runner.doubt:
            self.blindness = doubt
        residue, is_exact = dict(self._residue), self.is_exact and sides is self._wide
        if not trial.is_probe:
            self._residue = {name: max(each.value, residue.get(name, 0)) for name, each in found.items()}
        if not (failing := _beyond(found, {} if is_exact else residue)):
            return None
        error = max(each.value for each in failing) if sides is self._wide else None
        fault = Fault(trial, as_run, partial(self._locate, sides, trial, found), error)
        if is_exact or any(x.flaw or (x.differing and x.value > _MOST_LABELS) for x in failing):
            return fault
        swapped = swapped_outputs(trial.outputs(a), trial.outputs(b), _failing(trial, found))
        try:
            evidence = swapped or self.investigation(trial, sides).unexplained()
        except RunError as why:
            self.note_blindness(why)
            evidence = changed_weights(self.structure)
        return fault._replace(locate=lambda: evidence) if evidence else None

    def _out_of_range(self, trial: Trial, as_run: Measures) -> Fault | None:
        """An overflow, a calibrated range that clips, or any other NaN or infinity that A lacks."""
        if not any(each.fails for each in as_run.values()):
            return None
        b, evidence = self.plain[1], []
        if (
            self._wide
            and isinstance(b.runner, Replaceable)
            and isinstance(wide := self._wide[1].runner, Replaceable)
        ):
            reference, widened = self._wide

            def harms(outputs: Outputs) -> bool:
                before = trial.measured(reference, widened, self.standard)
                return _is_worse(trial.measures(reference, outputs, self.standard), before)

            try:
                overflows = overflowing(b.runner, trial.feeds_for(b)) if b.runner.has_float16 else ()
                # No calibration is meant for the probes.
                may_clip = not trial.is_probe and wide.precision == "quantised"
                evidence = out_of_range(wide, trial.feeds_for(widened), overflows, may_clip, harms)
            except RunError as error:
                self.note_blindness(error)
        if evidence:
            return Fault(trial, as_run, lambda: evidence)
        not_finite = {name: each for name, each in as_run.items() if each.is_not_finite}
        if any(each.fails for each in trial.excused(self.plain[0], not_finite, self.standard).values()):
            return Fault(trial, as_run, partial(self._locate, self.plain, trial, as_run))
        return None

    def _miscompiled(self, trial: Trial, as_run: Measures) -> Fault | None:
        """Whether a compiler or a provider costs much more than the models' own rounding."""
        a, b = (side._replace(runner=side.runner.uncompiled() or side.runner) for side in self.plain)
        if (a, b) == self.plain or not any(each.fails for each in as_run.values()):
            return None
        # Two runs in one precision may round alike by chance, so the widened one says what rounding costs.
        references = [a, *(self._wide[:1] if self._wide else ())]
        befores = [trial.measured(each, b, self.standard) for each in references]
        if all(_is_worse(as_run, before) for before in befores):
            return Fault(trial, as_run, partial(miscompiled, self.plain, trial, self.standard))
        return None

    def _unexplained(self, trial: Trial, as_run: Measures) -> Fault | None:
        """A probe that is far worse than the ordinary inputs, in models that cannot be looked into."""
        if self.blindness and trial.is_probe and not self.is_exact and _beyond(as_run, self._residue):
            return Fault(trial, as_run, list, reason="unknown")
        return None

    def _locate(self, sides: Sequence[Side], trial: Trial, found: Measures) -> list[Evidence]:
        failing = _failing(trial, found)
        if swapped := swapped_outputs(trial.outputs(sides[0]), trial.outputs(sides[1]), failing):
            return swapped
        if self.review and self.review.leads:
            return [*map(_setting, self.review.leads), *self.investigation(trial, sides).unexplained()]
        if compiled := miscompiled(sides, trial, Standard()):
            return compiled
        investigation = self.investigation(trial, sides)
        has_floats = any(found[name].error is not None and found[name].differing is None for name in failing)
        evidence = investigation.unexplained()
        if not evidence and has_floats and not investigation.are_constant_in_b(failing.values()):
            evidence = investigation.explained()
        return evidence or investigation.first_mismatch(failing)


def _setting(mismatch: Mismatch) -> Evidence:
    left, right, words, _ = mismatch
    title = words if left == right else f"{right}: {words}"
    return Evidence.titled(Suspect(left, right, None, None), title)


def _failing(trial: Trial, found: Measures) -> dict[str, str]:
    return {name: other for name, other in trial.interface.outputs.items() if found[name].fails}


def _beyond(found: Measures, residue: Mapping[str, float]) -> list[Measure]:
    """Those that fail, by much more than the rounding that stays."""
    return [x for name, x in found.items() if x.fails and x.value > _RESIDUE_MARGIN * residue.get(name, 0)]


def _is_worse(after: Measures, before: Measures) -> bool:
    return any(each.fails and each.value > _WORSE * before[name].value for name, each in after.items())


def _is_reproduced(trial: Trial, side: Side, traced: Outputs) -> bool:
    """Whether tracing has left the outputs as they were, as far as the model's precision goes."""
    standard = Standard(TOLERANCES[side.runner.precision], side.runner.precision, is_plain=True)
    plain, traced = trial.outputs(side), trial.interface.adapted(traced, side.number, trial.feeds)
    names = trial.interface.outputs.values() if side.number else trial.interface.outputs
    floor = max(trial.interface.floors.values(), default=0.0)
    return not any(measure(plain.get(x), traced.get(x), standard, scale=floor).fails for x in names)
