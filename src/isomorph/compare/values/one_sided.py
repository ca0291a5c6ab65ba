"""Variables and dag nodes that stand first in something that the other side lacks."""

from dataclasses import dataclass, field, replace

from isomorph.compare.pairing import LEFT, Pairing
from isomorph.compare.values.places import Place, named
from isomorph.compare.values.summaries import NUMBERED
from isomorph.report.records import Change
from isomorph.structure._engine import take_apart
from isomorph.structure.parts import is_leaf


@dataclass
class _Origin:
    """An added or removed item: its change, and the variables and dag nodes that it was made from."""

    change: int
    made_from: set[int] = field(default_factory=set)


class Orphans:
    """`changes` is the walk's growing list. Going through an orphan amends its change, and adds none."""

    def __init__(self, pairing: Pairing, changes: list[Change]) -> None:
        self._pairing, self._changes = pairing, changes
        self._orphans: tuple[dict[int, _Origin], dict[int, _Origin]] = ({}, {})
        self._abandoned: tuple[dict[int, object], dict[int, object]] = ({}, {})
        self._bypasses: set[int] = set()

    def has(self, value: object, side: int) -> bool:
        return id(value) in self._orphans[side]

    def abandon(self, place: Place, side: int, keep: object = None) -> None:
        """Note what is bound inside the subtree of the latest change, but for `keep`."""
        origin = _Origin(len(self._changes) - 1)
        seen, orphans = self._abandoned[side], self._orphans[side]
        pending = [(place.value, place.binding)]
        while pending:
            value, binding = pending.pop()
            layout, fields, items = take_apart(value)
            if value is keep or is_leaf(layout):
                continue
            if layout.kind in NUMBERED:
                if id(value) in orphans:
                    origin.made_from |= set(list(orphans[id(value)].made_from)[:64])
                    continue
                if self._pairing.partner(value, side) is not None or (layout.kind == "var" and not binding):
                    origin.made_from.add(id(value))
                    continue
                orphans[id(value)] = origin
            elif id(value) in seen:
                continue
            seen[id(value)] = value
            pending += [(item, binding) for item in reversed(items)]
            pending += [
                (fields[i], binding or layout.roles[i] is not None) for i in reversed(layout.compared)
            ]

    def is_bypass(self, a: Place, b: Place) -> bool:
        """Whether one side goes through an added or removed item to reach what the other side uses."""
        for side, (near, far) in enumerate(((a, b), (b, a))):
            origin = self._orphans[side].get(id(near.value))
            if origin is None or self._pairing.partner(near.value, side) is not None:
                continue
            mate = self._pairing.partner(far.value, 1 - side)
            source = far.value if mate is None else mate
            if id(source) in origin.made_from and self._changes[origin.change].kind != "changed":
                if origin.change not in self._bypasses:
                    self._bypasses.add(origin.change)
                    change = self._changes[origin.change]
                    verb = "was" if side == LEFT else "is"
                    note = f"; {named(near.value)} {verb} used in place of {named(source)}"
                    self._changes[origin.change] = replace(change, message=change.message + note)
                return True
        return False
