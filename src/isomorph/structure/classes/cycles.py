"""Building values that refer to each other."""

import graphlib
from typing import Any

from isomorph.structure._engine import ABSENT, Flat
from isomorph.structure.classes.rebuilding import Maker
from isomorph.structure.classes.rows import rows_of
from isomorph.structure.errors import StructureError

_UNBUILDABLE = "a cycle passes through no late field and no plain mutable value, so it cannot be rebuilt"


def check_cycles(flat: Flat) -> None:
    """Refuse a table that `close_cycles` could not build, while its value is still there to be changed."""
    makers = [Maker(cls, layout, layout.names, True) for cls, layout in flat.kinds]
    late = [{at for at in range(len(maker.names)) if maker.is_late(at)} for maker in makers]
    born_whole = [maker.shell() is None for maker in makers]
    needs = {
        number: [ref >> 1 for at, ref in enumerate(refs) if not ref & 1 and at not in late[kind]]
        for number, kind, refs in rows_of(flat)
        if born_whole[kind]
    }
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError:
        raise StructureError(_UNBUILDABLE) from None


# An id, its maker, its parts, and the positions among those that are still to come, with their ids.
Row = tuple[int, Maker, list[Any], dict[int, int]]


def close_cycles(rows: list[Row], values: list[Any]) -> None:
    """Build values that refer to each other, as their author must have: late fields last, and where that
    is not enough, a list or another mutable value first empty."""
    missing: dict[int, int] = {}
    needed_by: dict[int, list[Row]] = {row[0]: [] for row in rows}
    late = []
    for row in rows:
        number, maker, parts, gaps = row
        for position in [position for position in gaps if maker.is_late(position)]:
            late.append((number, maker.names[position], gaps.pop(position)))
            parts[position] = ABSENT
        pending = [target for target in gaps.values() if target in needed_by]
        missing[number] = len(pending)
        for target in pending:
            needed_by[target].append(row)
    ready = [row for row in rows if not missing[row[0]]]
    shells: set[int] = set()
    candidates = iter(rows)

    def release(number: int) -> None:
        for user in needed_by.pop(number):
            missing[user[0]] -= 1
            if not missing[user[0]]:
                ready.append(user)

    for _ in rows:
        while not ready:
            candidate = next(candidates, None)
            if candidate is None:
                raise StructureError(_UNBUILDABLE)
            if candidate[0] in needed_by and (shell := candidate[1].shell()) is not None:
                values[candidate[0]] = shell
                shells.add(candidate[0])
                release(candidate[0])
        number, maker, parts, gaps = ready.pop()
        for position, target in gaps.items():
            parts[position] = values[target]
        if number in shells:
            maker.fill(values[number], parts)
        else:
            values[number] = maker.make(parts)
            release(number)
    for number, name, target in late:
        setattr(values[number], name, values[target])
