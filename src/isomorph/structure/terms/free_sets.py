"""`FreeSets`: the free symbols of many terms that lie inside each other, in about the time for one."""

from typing import Any

from isomorph.structure._engine import ABSENT, Cursor, layout_of, symbol_key
from isomorph.structure.terms.variables import Symbols, variables_of


class FreeSets:
    """Remembers the free symbols of terms, which must not change. A free variable's fields are not read.

    A term takes over the set of its largest part, so a chain of lets does not copy a set at each link. A part
    whose set is needed a second time keeps it from then on.
    """

    def __init__(self) -> None:
        # By address: the term, its set unless that was taken over, and whether it keeps that.
        self._known: dict[int, tuple[object, Symbols | None, bool]] = {}

    def of(self, root: object) -> Symbols:
        """The free symbols of a term. The next call may change the dict that this one returns."""
        cursor, known = Cursor(root), self._known
        # The open values. None stands for a part of a pattern, whose symbols count for the value around it.
        opened: list[object] = []
        gathered: list[tuple[Symbols, int]] = [({}, 0)]  # Each with how many bindings were visible before it.
        on_path: set[int] = set()
        while cursor.advance():
            if cursor.event == "end":
                if (value := opened.pop()) is not None:
                    on_path.remove(id(value))
                    known[id(value)] = value, gathered.pop()[0], id(value) in known
                    if not opened:
                        break
                    self._gather(value, gathered, cursor)
                continue
            value, event = cursor.value, cursor.event
            if event in ("inside", "binder"):
                opened += [None] if cursor.enter() else []
            elif event != "ordinary" or (value is not ABSENT and layout_of(type(value)).kind == "var"):
                if cursor.depth_of(value) < gathered[-1][1]:
                    gathered[-1][0][symbol_key(value)] = value
            elif id(value) in on_path:
                return variables_of(root).free  # A cycle, whose members all have one set.
            elif known.get(id(value), _UNKNOWN)[1] is not None:
                if not opened:
                    break
                self._gather(value, gathered, cursor)
            elif cursor.enter():
                opened.append(value)
                on_path.add(id(value))
                gathered.append(({}, cursor.count))
        found = known.get(id(root), _UNKNOWN)[1]
        return gathered[0][0] if found is None else found

    def _gather(self, part: object, gathered: list[tuple[Symbols, int]], cursor: Cursor) -> None:
        """Add a part's symbols to those of the value around it, except the ones that this value binds."""
        _, symbols, is_kept = self._known[id(part)]
        if not symbols:
            return
        around, start = gathered[-1]
        if is_kept or len(symbols) <= max(len(around), _FEW):
            around |= {x: y for x, y in symbols.items() if cursor.depth_of(y) < start}
            return
        self._known[id(part)] = part, None, False
        if cursor.count - start < len(symbols):
            bound: Any = [symbol for symbol, _ in cursor.visible(start)]
        else:
            bound = [symbol for symbol in symbols.values() if cursor.depth_of(symbol) >= start]
        for symbol in bound:
            symbols.pop(symbol_key(symbol), None)
        symbols |= around
        gathered[-1] = symbols, start


_UNKNOWN = None, None, False
_FEW = 8  # Copying a set of this size costs less than finding it again.
