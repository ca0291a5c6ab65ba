"""Variables and dag nodes that are introduced by an added or removed item, and so have no partner.

When `t = f(x)` is inserted, later items use `t` where the other side uses `x`. That is a bypass: it
follows from the insertion, and is no change of its own. Nor is the use of `s` in place of `t`, if the
removed `t = f(x)` only repeated an `s = f(x)`.
"""

from collections import deque
from dataclasses import dataclass, field, replace

from isomorph.compare.pairing import LEFT, Pairing
from isomorph.compare.values.describe import named, numbered
from isomorph.compare.values.places import Place
from isomorph.compare.values.summaries import NUMBERED, Summaries, is_variable, variable_of
from isomorph.report.records import ChangeRecord
from isomorph.structure import structural_equal
from isomorph.structure._engine import Summary, layout_of
from isomorph.structure.fields import is_def
from isomorph.structure.parts import is_leaf
from isomorph.structure.terms.resolution import value_of


@dataclass
class _Origin:
    """An added or removed item: its change, and the variables and dag nodes that it was made from."""

    change: int
    summary: Summary
    made_from: set[int] = field(default_factory=set)


class OneSided:
    """The one-sided variables and dag nodes of one walk.

    `changes` is the walk's growing list. A bypass extends the message of the change that caused it.
    """

    def __init__(
        self, pairing: Pairing, summaries: tuple[Summaries, Summaries], changes: list[ChangeRecord]
    ) -> None:
        self._pairing, self._summaries, self._changes = pairing, summaries, changes
        self.origins: tuple[dict[int, _Origin], dict[int, _Origin]] = ({}, {})
        self._visited: tuple[dict[int, object], dict[int, object]] = ({}, {})
        self._bypasses: set[int] = set()
        self._noted: set[int] = set()  # The repeats that a message names.
        self._unnumbered: tuple[deque[_Origin], deque[_Origin]] = (deque(), deque())
        self._originals: tuple[dict[int, object], dict[int, object]] = ({}, {})

    def has(self, value: object, side: int) -> bool:
        return id(value) in self.origins[side]

    def record(self, place: Place, side: int, keep: object = None) -> None:
        """Note what is introduced in the subtree of the latest change, apart from the part `keep`."""
        origin = _Origin(len(self._changes) - 1, self._summaries[side].of(place.part))
        # A parameter computes nothing, so two that look alike are no repeats.
        is_bare = is_variable(place.part) or layout_of(type(place.value)).kind == "var"
        if origin.summary.size > 2 and not (is_bare and len(origin.summary.blanks) == 1):
            self._unnumbered[side].append(origin)
        seen, origins = self._visited[side], self.origins[side]
        pending = [(place.part, place.binding)]
        while pending:
            value, binding = pending.pop()
            layout, fields, items = self._summaries[side].take_apart(value)
            is_scoped = is_variable(value)
            if value is keep or (is_leaf(layout) and not is_scoped):
                continue
            if is_scoped or layout.kind in NUMBERED:
                is_use = value.sort == "bound" if is_scoped else layout.kind == "var" and not binding
                value = variable_of(value) if is_scoped else value
                if id(value) in origins:
                    origin.made_from |= set(list(origins[id(value)].made_from)[:64])
                    continue
                if self._pairing.partner(value, side) is not None or is_use:
                    origin.made_from.add(id(value))
                    continue
                origins[id(value)] = origin
            elif id(value) in seen:
                continue
            seen[id(value)] = value
            pending += [(item, binding) for item in reversed(items)]
            pending += [(fields[i], binding or is_def(layout.roles[i])) for i in reversed(layout.compared)]

    def is_bypass(self, a: Place, b: Place) -> bool:
        """Whether one side goes through an added or removed item to reach what the other side uses."""
        for side, (near, far) in enumerate(((a.part, b.part), (b.part, a.part))):
            origin = self.origins[side].get(id(near))
            if origin is None or self._pairing.partner(near, side) is not None:
                continue
            mate = self._pairing.partner(far, 1 - side)
            source = far if mate is None else mate
            if self._changes[origin.change].kind == "changed":
                continue
            if id(source) in origin.made_from:
                if origin.change not in self._bypasses:
                    self._bypasses.add(origin.change)
                    verb = "was" if side == LEFT else "is"
                    self._note(origin, f"{named(near)} {verb} used in place of {named(source)}")
                return True
            if self._original(near, side) is self._original(source, side) and near is not source:
                if id(near) not in self._noted:
                    self._noted.add(id(near))
                    ours, theirs = (numbered(each, self._summaries[side]) for each in (near, source))
                    link = "which" if side == LEFT else "and"
                    self._note(origin, f"{ours} repeats {theirs}, {link} is used in its place")
                return True
        return False

    def _note(self, origin: _Origin, note: str) -> None:
        change = self._changes[origin.change]
        self._changes[origin.change] = replace(change, message=f"{change.message}; {note}")

    def _original(self, variable: object, side: int) -> object:
        """The variable that this one repeats, or else itself. Items are numbered when this is asked."""
        originals, summaries = self._originals[side], self._summaries[side]
        while self._unnumbered[side]:
            origin = self._unnumbered[side].popleft()
            ours = origin.summary.blanks
            is_own = [self.origins[side].get(id(x)) is origin for x in ours]
            # An operand narrows the search, unless there is none, or it is a repeat itself.
            used = next((x for x in ours if not self.has(x, side)), None)
            for twin in summaries.like(origin.summary, used) if any(is_own) else ():
                pairs = list(zip(ours, twin.blanks, is_own, strict=True))
                if all(
                    self._may_repeat(x, y, side)
                    if own
                    else originals.get(id(x), x) is originals.get(id(y), y)
                    for x, y, own in pairs
                ):
                    originals.update({id(x): y for x, y, own in pairs if own})
                    break
        return originals.get(id(variable), variable)

    def _may_repeat(self, x: object, y: object, side: int) -> bool:
        """Whether `y` is a variable that stays, and has the same fields as `x`, such as a type."""
        ours, theirs = value_of(x), value_of(y)
        if self.has(y, side) or layout_of(type(theirs)).kind == "dag":
            return False
        return type(ours) is type(theirs) is str or structural_equal(
            ours, theirs, True, self._summaries[side].skip
        )
