"""The records that `check` produces and its renderers read."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from isomorph.structure import Map

Reason = Literal["fault", "rounding", "unknown"]
Cause = Literal["weight", "scale", "offset", "permuted", "overflow", "partial"]


class Output(NamedTuple):
    """An output, by its name in A, with its largest error on any run. None if that is not finite."""

    name: str
    error: float | None


class Measure(NamedTuple):
    """How far apart an output is in the two models, and how far it may be."""

    error: float | None = 0.0  # For labels, the share that differs. None where it cannot be measured.
    limit: float = 0.0  # That of `value`.
    flaw: str = ""  # A difference that no limit allows, in words that follow the output's name.
    is_not_finite: bool = False  # Whether the flaw is a NaN or an infinity.
    centred: float = 0.0  # The error with the last axis centred.
    cosine: float | None = None
    kl: float | None = None  # For a vocabulary's logits, the mean divergence.
    top1: float | None = None  # For those too, the share of equal top choices.
    by_kl: bool = False  # Whether the divergence decides, in place of the error.
    differing: int | None = None  # For labels, how many differ.
    total: int = 0  # Of the labels, or of the rows of logits.

    @property
    def value(self) -> float:
        """The number that decides."""
        if self.error is None:
            return math.inf
        return (self.kl or 0.0) if self.by_kl else max(self.error, self.centred)

    @property
    def fails(self) -> bool:
        return self.value > self.limit

    @property
    def excess(self) -> tuple[bool, float]:
        """By which measures are ordered, from the best to the worst."""
        return self.fails, self.value / self.limit if self.limit else self.value


class Suspect(NamedTuple):
    """A place where error arises: a value or a weight by its name in each model, and the error it adds."""

    left: str | None
    right: str | None
    module: str | None
    error: float | None
    cause: Cause | None = None


class Evidence(NamedTuple):
    """A suspect, with what the report says of it."""

    suspect: Suspect
    input_error: float | None  # None for a weight that no step was found for.
    effect: float | None  # The error of the outputs if only this step differed, where that was measured.
    lines: tuple[str, str]  # The nodes of the step in each model.
    remark: str
    is_replayed: bool = True  # Whether B's step was given A's inputs. If not, its error includes theirs.
    title: str = ""  # What happens there, for a place that was not found by its error.

    @classmethod
    def titled(cls, suspect: Suspect, title: str, a: str = "", b: str = "", remark: str = "") -> "Evidence":
        """For a place that was not found by its error. `a` and `b` are its nodes in each model."""
        return cls(suspect, 0.0, None, (a, b), remark, title=title)


class Point(NamedTuple):
    """A paired inner value, for the plot."""

    module: str
    name: str
    error: float
    local_error: float


class Outcome(NamedTuple):
    """All that one check found. `Check` is its public face."""

    agree: bool
    tolerance: float
    precision: str | None  # What the tolerance follows. None if the user gave it.
    runs: int
    outputs: tuple[Output, ...]
    flaws: Mapping[str, str]  # For the outputs that differ in a way that no tolerance allows.
    evidence: tuple[Evidence, ...]
    notes: tuple[str, ...]
    profile: tuple[Point, ...]  # Empty unless the inner values were traced.
    # The rest has defaults, since the pickles of release 0.2.0 lack it.
    reason: Reason | None = None
    measures: Mapping[str, Measure] = Map()
    widened_error: float | None = None  # What is left of a fault with the rounding taken away.
    failure: str = ""  # What happened in place of outputs, or to them, such as "B fails: ...".
    where: str = ""  # The probe that shows the fault, such as "with left padding".
    # The generated inputs that ran, in order: each probe's name, or "" for the ordinary ones, and its sizes.
    trials: tuple[tuple[str, Mapping[str, int]], ...] = ()
    skipped: tuple[str, ...] = ()
    pinned: Mapping[str, int] = Map()  # The sizes that one model fixes, and the other does not.

    @property
    def probes(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.trials if name))

    @property
    def sizes(self) -> dict[str, list[int]]:
        """All that were tried."""
        labels = dict.fromkeys(label for _, sizes in self.trials for label in sizes)
        return {x: sorted({sizes[x] for _, sizes in self.trials if x in sizes}) for x in labels}

    def measure(self, output: Output) -> Measure:
        flaw = self.flaws.get(output.name, "")
        return self.measures.get(output.name) or Measure(None if flaw else output.error, self.tolerance, flaw)
