"""The check of two models: ordinary inputs show what rounding costs, and probes look for faults."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from isomorph.check import doubts
from isomorph.check.faults import Examiner, Fault
from isomorph.check.inputs.given import given, save
from isomorph.check.inputs.ports import NAMES_SHOWN, frozen_defaults, pair_inputs
from isomorph.check.locating.suspects import changed_weights
from isomorph.check.measures import Standard, pooled, scale_of
from isomorph.check.options import Options
from isomorph.check.outputs import pair_outputs
from isomorph.check.precisions import output_precisions
from isomorph.check.search import Search
from isomorph.check.trials import Interface, Measures, Side, Trial
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.report.check.records import Evidence, Measure, Outcome, Output, Point, Reason
from isomorph.report.outline import first_few
from isomorph.runtimes.calls import WRITTEN, is_whole_argument
from isomorph.runtimes.runner import TOLERANCES, Feeds, Outputs, Precision, RunError, Runner, narrowest

# A protein model has 20 tokens. A shorter table holds categories, and an output may be as wide by chance.
_SMALLEST_VOCABULARY = 20


class Checker:
    """Checks B against A. `stage` is told of each part of the work as it begins."""

    def __init__(self, a: Runner, b: Runner, options: Options, stage: Callable[[str], object]) -> None:
        self._is_recorded = options.inputs is None and bool(a.recorded or b.recorded)
        if self._is_recorded:
            if options.dims or options.text is not None:
                raise ModelError("a recording has its inputs, so it cannot go with --dim or --text")
            options = options._replace(inputs=list(a.recorded or b.recorded))
        self._options, self._stage = options, stage
        if a.inputs is None and b.inputs is None and options.inputs is None:
            a.inputs = a.default_inputs or b.default_inputs
        self._interface = Interface(pair_inputs(a, b, options.ignore_io_names), options.outputs)
        self._declare_inputs = [each.inputs is not None for each in (a, b)]
        self._examiner = Examiner(a, b, stage)
        self._a, self._b = self._examiner.plain
        self._interface.live = self._b if a.recorded else self._a
        if frozen := frozen_defaults(a, b):
            self._examiner.note(
                f"B lacks the inputs {first_few(frozen, NAMES_SHOWN)}, which kept their defaults"
            )
        self._search: Search | None = None  # Unless the user has given the inputs.
        self._fault: Fault | None = None
        self._trials: Sequence[Trial]  # The ordinary ones.
        self._worst: Trial  # The ordinary one with the largest error.

    def outcome(self, with_profile: bool) -> Outcome:
        try:
            return self._outcome(with_profile)
        except MemoryError as error:
            why = "there is not enough memory; smaller inputs might do, with --dim or --inputs"
            raise cannot_decide(why) from error
        finally:
            self._examiner.close()

    def save_inputs(self, stream: BinaryIO, comment: bytes) -> None:
        """Write the smallest inputs that still show the fault, or else those with the largest error."""
        trial = self._fault.trial if self._fault else self._worst
        feeds = trial.feeds
        if self._fault and self._search and trial.probe:
            feeds = self._search.smallest_failing(trial.probe)
        save(feeds, stream, comment)

    def runs(self) -> list[tuple[Feeds, dict[str, Any]]]:
        """A's ordinary inputs, each with its outputs. B is not run."""
        return [(each.feeds, dict(each.outputs(self._a))) for each in self._ordinary(runs_b=False)]

    def _outcome(self, with_profile: bool) -> Outcome:
        examiner = self._examiner
        examiner.review_files(self._options.text or ())
        self._interface.token_count = examiner.review.token_count if examiner.review else None
        ordinary = self._trials = self._ordinary()
        search, spread = self._search, doubts.Spread(self._a, ordinary, examiner.standard.tolerance)
        try:
            measures = self._cost_of_rounding(ordinary)
            is_within = bool(measures) and not any(each.fails for each in measures.values())
            fault = self._fault = self._find_fault(ordinary, is_within, spread)
        except RunError as error:
            raise cannot_decide(f"{self._b.runner.name} does not run: {error}") from error
        reason: Reason | None = None
        if fault:
            reason = fault.reason
            if fault.trial.is_probe or fault.failure:
                measures = (
                    fault.measures or measures or dict.fromkeys(ordinary[0].outputs(self._a), Measure(None))
                )
        elif not is_within:
            reason = "unknown" if examiner.blindness else "rounding"
        elif doubt := next(self._doubts(ordinary, spread, measures), None):
            raise cannot_decide(f"no difference was found, but {doubt}")
        where = (
            search.where(fault) if search and fault and (fault.trial.is_probe or not examiner.review) else ""
        )
        evidence, profile = self._evidence(reason, with_profile)
        probes = (each.probe for each in (ordinary[0], *search.probed)) if search else ()
        # That of the output which the verdict names.
        standard = examiner.standard.of(max(measures, key=lambda name: measures[name].excess, default=""))
        return Outcome(
            agree=reason is None,
            tolerance=max(standard.tolerance, standard.allowed),
            precision=None if standard.is_plain else standard.precision,
            runs=len(ordinary),
            outputs=tuple(Output(name, each.error) for name, each in measures.items()),
            flaws={name: each.flaw for name, each in measures.items() if each.flaw},
            evidence=tuple(evidence),
            notes=tuple(examiner.notes),
            profile=profile,
            reason=reason,
            measures=measures,
            widened_error=fault.widened_error if fault else None,
            failure=fault.failure if fault else "",
            where=where,
            trials=tuple(
                (each.name, search.sizes.labelled(each.sizes)) for each in probes if each and search
            ),
            skipped=tuple(self._options.skip_probes) if search else (),
            pinned=search.sizes.pinned(not all(self._declare_inputs)) if search else {},
        )

    def _ordinary(self, runs_b: bool = True) -> list[Trial]:
        """The ordinary inputs, on which A has run."""
        options, interface = self._options, self._interface
        self._stage("running A")
        try:
            if options.inputs is not None:
                trials = [Trial(interface, feeds) for feeds in self._given()]
            elif any(self._declare_inputs):
                self._search = Search(self._examiner, interface, options, self._stage)
                trials = self._search.ordinary
            else:
                raise cannot_decide("neither model declares its inputs: give them with inputs=")
            trials = self._paired(trials, self._b if runs_b else self._a)
            self._examiner.standard = standard = self._standard(trials if runs_b else ())
            doubts.require_numbers(self._a, trials)
            if not runs_b or self._a.runner.random_operators or not self._is_matched(trials[0]):
                doubts.require_repeatable(self._a, trials[0], standard.tolerance)
        except RunError as error:
            raise cannot_decide(f"{self._a.runner.name} does not run: {error}") from error
        interface.scales = {name: scale_of(each) for name, each in trials[0].outputs(self._a).items()}
        return trials

    def _paired(self, trials: list[Trial], b: Side) -> list[Trial]:
        """The trials that give a chosen output, with their outputs paired. Raises `RunError` if A fails."""
        a, first = self._a, self._interface
        names = dict.fromkeys(name for each in trials for name in (*each.names(a), *each.names(a, True)))
        first.require_chosen(names)
        self._stage("running B")
        taken, asides = [], dict[str, None]()
        for trial in trials:
            with suppress(RunError):  # B's failure is reported later, unless A has a worse problem.
                for side, other in ((a, b), (b, a)):
                    theirs = set(trial.names(other, True))
                    for name in trial.names(side, True):
                        if name in theirs or _could_make(other.runner, name, trial.feeds):
                            asides[name] = None
                taken.append(trial)
        first.asides = list(asides)
        self._note_lone_writes(taken, b)
        trials = [each for each in trials if each.outputs(a)] or trials
        layouts: dict[tuple[tuple[str, ...], ...], Interface] = {}
        for trial in (each for each in trials if each in taken):
            layout = tuple(trial.names(a)), tuple(trial.outputs(a)), tuple(trial.names(b))
            if layout in layouts:
                trial.interface = layouts[layout]
                continue
            if layouts and self._options.gradients:
                raise cannot_decide("the inputs give different outputs: check their gradients one at a time")
            trial.interface = layouts[layout] = copy.copy(first) if layouts else first
            trial.interface.all_outputs, trial.interface.unpaired = trial.names(a), ()
            with suppress(RunError):  # B has another number of outputs, which is a fault.
                self._pair(trial.interface, trial.outputs(a), trial.outputs(b))
        return trials

    def _note_lone_writes(self, trials: Sequence[Trial], b: Side) -> None:
        """An error in an input that one model leaves alone would be a riddle."""
        ours, theirs = ({x for each in trials for x in each.names(side, True)} for side in (self._a, b))
        counted = {name for each in trials for name in each.outputs(self._a)}
        for letter, own in (("A", ours - theirs), ("B", theirs - ours)):
            if names := [x.removeprefix(WRITTEN) for x in sorted(own & counted)]:
                self._examiner.note(
                    f"only {letter} writes to the input {first_few(names, NAMES_SHOWN)}; "
                    "if that is scratch space, choose the other outputs with outputs="
                )

    def _is_matched(self, trial: Trial) -> bool:
        """Whether B gives A's outputs as exactly as float32 can, which it could not if they were random."""
        try:
            return not any(x.fails for x in trial.measured(self._a, self._b, Standard()).values())
        except RunError:
            return False

    def _given(self) -> list[Feeds]:
        inputs: Any = self._options.inputs
        if not any(self._declare_inputs):
            return given(inputs, None)
        if self._is_recorded:  # Another program may have chosen the names.
            by_position = self._options.ignore_io_names or len(self._interface.inputs) == 1
            inputs = [tuple(x.values()) if by_position and isinstance(x, dict) else x for x in inputs]
        return given(inputs, self._interface.inputs)

    def _standard(self, trials: Sequence[Trial]) -> Standard:
        """A function's precision is known only once it has run."""
        options, precision = self._options, narrowest(self._a.runner.precision, self._b.runner.precision)
        tolerance = TOLERANCES[precision] if options.tolerance is None else options.tolerance
        vocabulary = 0 if precision == "float32" else self._vocabulary()
        is_plain = options.tolerance is not None
        wider: tuple[tuple[str, Precision], ...] = ()
        if precision != "float32" and not is_plain:
            with suppress(RunError):  # If it is B that fails, that is reported later.
                found = output_precisions(self._examiner.plain, trials, bool(options.precision))
                wider = tuple((x, each) for x, each in found.items() if TOLERANCES[each] < tolerance)
        return Standard(tolerance, precision, is_plain, vocabulary, options.allow_rounding or 0, wider)

    def _cost_of_rounding(self, ordinary: Sequence[Trial]) -> Measures:
        """Pooled over the ordinary inputs. Empty if B fails on one."""
        examiner, runs = self._examiner, list[Measures]()
        for trial in ordinary:
            try:
                found, standard = trial.measured(self._a, self._b, examiner.standard), examiner.standard
            except RunError:
                self._worst = trial
                return {}
            excusable = {} if standard.is_plain else standard.unrounded(found)
            runs.append({**found, **trial.excused(self._a, excusable, standard)})
        excesses = [max(each.excess for each in run.values()) for run in runs]
        self._worst = ordinary[excesses.index(max(excesses))]
        names = dict.fromkeys(name for run in runs for name in run)
        return {name: pooled([run[name] for run in runs if name in run]) for name in names}

    def _vocabulary(self) -> int:
        """The length of the longest table that an input indexes. Modules do not say which those are."""
        lengths = [port.limit or 0 for port in self._interface.ports] or self._examiner.table_lengths
        return max((each for each in lengths if each >= _SMALLEST_VOCABULARY), default=0)

    def _pair(self, interface: Interface, ours: Outputs, theirs: Outputs) -> None:
        runners = self._a.runner, self._b.runner
        pair_outputs(interface, runners, (ours, theirs), self._options, self._examiner.note)

    def _find_fault(self, ordinary: Sequence[Trial], is_within: bool, spread: doubts.Spread) -> Fault | None:
        examiner = self._examiner
        if fault := examiner.examine_files(self._worst):
            return fault
        if not (is_within and examiner.standard.is_plain):  # Else the outputs' error alone decides.
            for trial in sorted(ordinary, key=lambda each: each is not self._worst):
                if fault := examiner.examine(trial):
                    return fault
        if self._search and (fault := self._search.fault(spread)):
            return fault
        self._stage("running B with the optimiser")
        examiner.close()
        return examiner.examine_optimiser(self._worst)

    def _doubts(self, ordinary: Sequence[Trial], spread: doubts.Spread, measures: Measures) -> Iterator[str]:
        examiner, standard = self._examiner, self._examiner.standard
        tried = [*ordinary, *(self._search.probed if self._search else ())]
        yield from self._search.doubts if self._search else ()
        yield from doubts.ill_conditioning(examiner, measures)
        is_sharp = examiner.is_exact and not standard.is_plain
        yield from spread.doubts(TOLERANCES["float32"] if is_sharp else standard.tolerance)
        yield from doubts.unrun_branches(examiner, tried)
        yield from doubts.hidden_differences(examiner, ordinary[0], spread.constant_outputs())
        if not standard.is_plain:
            if examiner.blindness and examiner.are_widenable:
                yield f"{examiner.blindness}; with --tolerance the outputs alone decide"
            yield from doubts.unseen_weights(examiner, tried)
        yield from filter(None, [examiner.review and examiner.review.doubt])

    def _evidence(
        self, reason: Reason | None, with_profile: bool
    ) -> tuple[list[Evidence], tuple[Point, ...]]:
        examiner, fault, evidence = self._examiner, self._fault, []
        try:
            if fault:
                evidence = fault.locate()
                may_plot = with_profile and not fault.failure
                return evidence, examiner.investigation(fault.trial).profile() if may_plot else ()
            if reason == "rounding" or with_profile:
                plain = examiner.investigation(self._worst, examiner.plain)
                return plain.explained() if reason == "rounding" else [], plain.profile()
        except RunError as error:
            examiner.note_blindness(error)
        return evidence or (changed_weights(examiner.structure) if fault else []), ()


def _could_make(runner: Runner, aside: str, feeds: Feeds) -> bool:
    """Whether an aside is a write that this model has a way to make."""
    if not (runner.can_write and aside.startswith(WRITTEN)):
        return False
    if (name := aside.removeprefix(WRITTEN)) not in feeds:
        return runner.can_assign
    return not (runner.is_functional and is_whole_argument(feeds, name))
