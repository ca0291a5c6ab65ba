"""`Diff` and `Change`, the results that users get. They print themselves through the renderers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast, overload

from isomorph.report.json import document
from isomorph.report.records import SHOWN, ChangeRecord, Findings, WeightRow
from isomorph.report.text import render, render_change
from isomorph.structure import Map


@dataclass(frozen=True, slots=True)
class Change(ChangeRecord):
    """One difference. `left` and `right` lead to it, and are None on the side that lacks it.

    >>> import isomorph as iso
    >>> [change] = iso.diff([1, 2], [1, 2, 3])
    >>> change.kind, change.left, change.right, change.message
    ('added', None, <root>[2], '3')
    """

    def __str__(self) -> str:
        return render_change(self)


@dataclass(frozen=True, eq=False, repr=False)
class Diff(Sequence[Change]):
    """The changes from one value to another, with the verdict and the notes. It is immutable.

    Like any sequence it is true if it is not empty. `str` gives the report.

    >>> import isomorph as iso
    >>> changes = iso.diff({"dt": "f32"}, {"dt": "f16"})
    >>> len(changes), changes.equal, changes.to_json()["changes"][0]["message"]
    (1, False, "'f32' -> 'f16'")
    """

    _findings: Findings

    @property
    def equal(self) -> bool:
        """Whether the two values are structurally equal."""
        return self._findings.equal

    @property
    def within_tolerance(self) -> bool:
        """Whether two models are unequal, but only by weights that the tolerance allows."""
        return self._findings.within_tolerance

    @property
    def notes(self) -> tuple[str, ...]:
        """Remarks that are not changes."""
        return self._findings.notes

    @property
    def names(self) -> Mapping[str, str]:
        """From each matched value of the left model's main graph to its name in the right model."""
        return self._findings.names

    @property
    def weights(self) -> tuple[WeightRow, ...]:
        """For models, a row for each weight: `left`, `right`, `module`, `relation` and `error`."""
        return tuple(self._findings.weights)

    def report(self, limit: int | None = SHOWN) -> str:
        """The report, with at most `limit` entries. With None, nothing is folded or cut."""
        return render(self._findings, limit=limit)

    def to_json(self) -> dict[str, Any]:
        """What `isomorph diff --json` prints, as a new dict."""
        return document(self._findings)

    @property
    def _changes(self) -> tuple[Change, ...]:
        return cast(tuple[Change, ...], self._findings.changes)

    def __len__(self) -> int:
        return len(self._changes)

    def __iter__(self) -> Iterator[Change]:
        return iter(self._changes)

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Change]: ...
    def __getitem__(self, index: int | slice) -> Change | Sequence[Change]:
        return self._changes[index]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Diff | list | tuple):
            return NotImplemented
        return self._changes == tuple(other)

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        # What a prompt, a debugger and a failed `assert not diff(a, b)` show.
        return f"<Diff: {self.report()}>"

    def _repr_html_(self) -> str:
        from isomorph.report.html import fragment

        return fragment(self._findings)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_findings" not in state:  # Version 0.1.0 pickled the fields one by one.
            changes, notes, ignored, verdict = map(
                state.__getitem__, ("_changes", "notes", "_ignored", "_verdict")
            )
            findings = Findings(
                changes, notes, ignored, verdict, Map(state.get("names", ())), equal=not changes
            )
            state = {"_findings": findings}
        vars(self).update(state)
