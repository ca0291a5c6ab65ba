"""Variables and dag nodes that are introduced by an added or removed item, and so have no partner.

When `t = f(x)` is inserted, later items use `t` where the other side uses `x`. That is a bypass: it
follows from the insertion, and is no change of its own.
"""

from dataclasses import dataclass, field, replace

from isomorph.compare.pairing import LEFT, Pairing
from isomorph.compare.values.describe import named
from isomorph.compare.values.places import Place
from isomorph.compare.values.summaries import NUMBERED, Summaries, is_variable, variable_of
from isomorph.report.records import ChangeRecord
from isomorph.structure.fields import is_def
from isomorph.structure.parts import is_leaf


@dataclass
class _Origin:
    """An added or removed item: its change, and the variables and dag nodes that it was made from."""

    change: int
    made_from: set[int] = field(default_factory=set)


class OneSided:
    """The one-sided variables and dag nodes of one walk.

    `changes` is the walk's growing list. A bypass extends the message of the change that caused it.
    """

    def __init__(
        self, pairing: Pairing, summaries: tuple[Summaries, Summaries], changes: list[ChangeRecord]
    ) -> None:
        self._pairing, self._summaries, self._changes = pairing, summaries, changes
        self._origins: tuple[dict[int, _Origin], dict[int, _Origin]] = ({}, {})
        self._visited: tuple[dict[int, object], dict[int, object]] = ({}, {})
        self._bypasses: set[int] = set()

    def has(self, value: object, side: int) -> bool:
        return id(value) in self._origins[side]

    def record(self, place: Place, side: int, keep: object = None) -> None:
        """Note what is introduced in the subtree of the latest change, apart from the part `keep`."""
        origin = _Origin(len(self._changes) - 1)
        seen, origins = self._visited[side], self._origins[side]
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
            origin = self._origins[side].get(id(near))
            if origin is None or self._pairing.partner(near, side) is not None:
                continue
            mate = self._pairing.partner(far, 1 - side)
            source = far if mate is None else mate
            if id(source) in origin.made_from and self._changes[origin.change].kind != "changed":
                if origin.change not in self._bypasses:
                    self._bypasses.add(origin.change)
                    change = self._changes[origin.change]
                    verb = "was" if side == LEFT else "is"
                    note = f"; {named(near)} {verb} used in place of {named(source)}"
                    self._changes[origin.change] = replace(change, message=change.message + note)
                return True
        return False
