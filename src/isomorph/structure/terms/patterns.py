"""Patterns: values with holes, and what the engine must know to match one that is not plain.

A hole cannot stand in the place of a binder, or in a key. A node's `__post_init__` may fail on a pattern
without harm. For a foreign class's checks, a hole is an instance of its first class.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args

from isomorph.structure import _engine
from isomorph.structure._engine import (
    ABSENT,
    ACTIONS,
    Cursor,
    Layout,
    Pattern,
    is_member,
    layout_of,
    symbol_key,
    test_key,
)
from isomorph.structure.errors import StructureError
from isomorph.structure.node import Node
from isomorph.structure.parts import parts_of
from isomorph.structure.terms.free_sets import FreeSets
from isomorph.structure.traversal import reachable

_MOST_PARTS = 1 << 16  # A shared part counts each time, so a small pattern could be exponential.
Tests = dict[tuple[tuple[int, ...], bool], Hashable]  # See `Decision` in the engine.

if TYPE_CHECKING:

    class Hole(Any):  # type: ignore[misc]
        """To a type checker, a hole fits any field."""

        name: str
        of: tuple[type, ...]

        def __init__(self, name: str, of: type | tuple[type, ...] = ...) -> None: ...

else:

    class Hole(Node, kind="var", name="isomorph.Hole"):
        """A place in a pattern that any term can fill, or with `of` any instance of those classes.

        Holes with one name are one hole. A bool is no int.
        """

        name: str
        of = ()

        def __new__(cls, name: str, of: type | tuple[type, ...] = ()) -> "Hole":
            classes = of if isinstance(of, tuple) else get_args(of) if type(of) is UnionType else (of,)
            if type(name) is not str:
                raise TypeError(f"a hole's name is a str, not {name!r}")
            if not all(isinstance(each, type) for each in classes):
                raise TypeError(f"of= takes a class or a tuple of classes, not {of!r}")
            return Node.__new__(_TypedHole, name, classes) if classes else Node.__new__(Hole, name)

    class _TypedHole(Hole, name="isomorph.TypedHole"):
        """It passes `isinstance` as its first class, so that a foreign class's checks let it in."""

        of: tuple[type, ...]
        __class__ = property(lambda self: self.of[0])

        def __repr__(self) -> str:
            return f"Hole(name={self.name!r}, of={' | '.join(each.__name__ for each in self.of)})"


def is_hole(value: object) -> bool:
    return issubclass(type(value), Hole)


def holds_hole(value: object) -> bool:
    def inner(each: object) -> list[object]:
        try:
            return [] if each is ABSENT else parts_of(each)
        except StructureError:
            return []

    return any(map(is_hole, reachable([value], inner, id)))


_engine.declare_holes(Hole, holds_hole)


class Part:
    """One place in a pattern or a template. `layout` is None unless it has `parts`.

    `binder` tells which variable it is, or binds. `visible` has the binders that are seen there, innermost
    last. `first` is the earlier place of a dag node or of a `def` variable.
    """

    def __init__(self, cursor: Cursor, parent: "Part | None") -> None:
        self.value, self.event, self.is_name = cursor.value, cursor.event, cursor.is_name
        self.binder: Hashable = cursor.binder if self.event in ("binder", "bound") else None
        self.group = cursor.group
        self.visible = [binder for _, binder in cursor.visible()]
        self.kind = "absent" if self.value is ABSENT else layout_of(type(self.value)).kind
        self.layout: Layout | None = None
        self.read: object = None
        self.first: Part | None = None
        self.parent, self.parts = parent, list[Part]()
        self.index = len(parent.parts) if parent else 0
        self.has_symbols = self.kind == "var" or self.event in ("binder", "bound", "name")  # Holes too.
        self.has_dag = self.kind == "dag"

    @property
    def is_constant(self) -> bool:
        """Whether it means the same by itself as it does in the whole."""
        return not (self.has_symbols or self.has_dag)

    @property
    def is_free(self) -> bool:
        return self.binder is None and (
            self.event == "name" or (self.kind == "var" and not is_hole(self.value))
        )


def unfolded(root: object, is_template: bool = False) -> list[Part]:
    """The parts in pre-order. It refuses a hole where matching could not tell what belongs there."""
    cursor, parts, opened = Cursor(root), list[Part](), list[Part]()
    firsts: dict[int, Part] = {}
    while cursor.advance():
        if cursor.event == "end":
            done = opened.pop()
            done.has_symbols |= any(each.has_symbols for each in done.parts)
            done.has_dag |= any(each.has_dag for each in done.parts)
            continue
        part = Part(cursor, parent := opened[-1] if opened else None)
        parts.append(part)
        if parent:
            parent.parts.append(part)
        if len(parts) > _MOST_PARTS:
            raise StructureError(f"a pattern or a template may have at most {_MOST_PARTS:,} parts")
        if is_hole(part.value):
            if part.event == "binder" or cursor.is_def:
                raise StructureError("a hole cannot stand in a binding field")._at(cursor.path())
            if not is_template and _is_closed(part):
                raise StructureError("a hole cannot stand in a key")._at(cursor.path())
            continue
        if part.kind in ("dag", "var") and part.event == "ordinary":
            first = firsts.setdefault(id(part.value), part)
            if part.kind == "var" and first is part and cursor.is_def:
                part.event, part.binder, part.group = "binder", id(part.value), "def"
            elif first is not part:
                part.first, part.has_symbols = first, part.has_symbols or first.has_symbols
                part.event, part.binder = "bound" if first.binder else "ordinary", first.binder
                continue
        is_closed = not is_template and _is_closed(part)
        if (part.kind != "var" or part.event == "binder") and not is_closed and (layout := cursor.enter()):
            part.layout, part.read = layout, cursor.read
            opened.append(part)
        elif part.kind != "var" and holds_hole(part.value):
            [(path, _), *_] = _engine.Walker(part.value, True, Hole, None, True)
            raise StructureError("a hole cannot stand in a key")._at(cursor.path()._extended(path))
    return parts


def _is_closed(part: Part) -> bool:
    """Whether it can only be compared whole: it is a key, or its items have no order."""
    above = part.parent and part.parent.layout
    item = part.index - len(above.compared) if above and above.shape in ("mapping", "ordered") else -1
    if item >= 0 and item % 2 == 0:
        return True
    return part.kind != "absent" and ((layout := layout_of(type(part.value))).shape == "set" or layout.opaque)


def compiled(pattern: object, presets: dict[str, object] | None = None) -> Pattern:
    """The engine's form of a pattern, with its commutative and unordered parts in the written order."""
    parts, actions = list[Part](), bytearray()
    paths: dict[Part | None, tuple[int, ...]] = {None: ()}
    tests: Tests = {}
    every = unfolded(pattern)
    for part in reachable(every[:1], lambda each: [] if _action(each) != "descend" else each.parts[::-1]):
        parts.append(part)
        actions.append(ACTIONS[action := _action(part)])
        if part.parent in paths and action != "skip" and not is_hole(part.value):
            path = (*paths[part.parent], part.index) if part.parent else ()
            tests |= _tests(part.value, path, action)
            if part.layout and part.layout.shape in ("node", "record", "tuple", "list"):
                paths[part] = path
    free = {symbol_key(each.value): each.value for each in every if each.is_free}
    verify = _Binders(parts) if any(each.event == "binder" for each in parts) else None
    return Pattern(pattern, bytes(actions), verify, presets, tuple(free.values()), tests)


def _action(part: Part) -> str:
    if part.kind == "absent" or (part.binder is not None and part.layout is None):
        return "skip"
    if part.first and part.kind == "dag":
        return "descend"
    is_whole = part.layout is None or (part.layout.unordered and part.is_constant) or part.kind == "singleton"
    return "equal" if is_whole else "descend"


def _tests(value: Any, path: tuple[int, ...], action: str) -> Tests:
    is_unique = (
        is_member(value) or layout_of(type(value)).kind == "singleton" or type(value) in (int, str, bool)
    )
    if is_unique:
        return {(path, False): test_key(value, False), (path, True): test_key(value, True)}
    return {(path, False): test_key(value, False)} if action == "descend" or value is None else {}


class _Binders:
    """Says whether a value that has a pattern's shape also binds as that does."""

    def __init__(self, parts: list[Part]) -> None:
        numbered = list(enumerate(parts))
        self._binders = [(at, x.binder, x.group) for at, x in numbered if x.event == "binder"]
        defined = [binder for _, binder, group in self._binders if group == "def"]
        leaves = [(at, x, defined + x.visible) for at, x in numbered if _action(x) != "descend"]
        self._uses = [(at, x.binder, seen) for at, x, seen in leaves if x.event == "bound"]
        self._terms = [
            (at, x.is_name, seen) for at, x, seen in leaves if seen and x.has_symbols and not x.binder
        ]

    def __call__(self, trail: Sequence[Any], free_sets: FreeSets) -> bool:
        symbols: dict[Hashable, int | str] = {}
        groups: dict[tuple[Hashable, int | str], Hashable] = {}
        for at, binder, group in self._binders:
            symbol = symbol_key(trail[at])
            if (
                symbols.setdefault(binder, symbol) != symbol
                or groups.setdefault((group, symbol), binder) != binder
            ):
                return False
            if type(trail[at]) is not str and layout_of(type(trail[at])).kind != "var":
                return False
        for at, binder, seen in self._uses:
            symbol = symbol_key(trail[at])
            if next((each for each in reversed(seen) if symbols[each] == symbol), None) != binder:
                return False
        for at, is_name, seen in self._terms:
            free = symbols_in(trail[at], is_name, free_sets)
            if any(symbols[each] in free for each in seen):
                return False
        return True


def symbols_in(term: Any, is_name: bool, free_sets: FreeSets) -> dict[int | str, Any]:
    """The free symbols of a hole's term. In a field of names, its strings are names."""
    if not (is_name and type(term) in (str, tuple, list)):
        return free_sets.of(term)
    items = reachable([term], lambda each: each if type(each) in (tuple, list) else (), id)
    return {**free_sets.of(term), **{each: each for each in items if type(each) is str}}


def holes_in(parts: list[Part]) -> dict[str, bool]:
    """For the name of each hole, whether that hole stands in a field of names."""
    found = defaultdict[str, bool](bool)
    for part in parts:
        if is_hole(part.value):
            found[part.value.name] |= part.is_name
    return dict(found)


def match(pattern: object, value: object) -> dict[str, Any] | None:
    """The term for each `Hole` that makes the pattern equal to the value, by name; or None if there is none.

    A repeated hole matches interchangeable terms. No hole matches a term that uses a binder of the pattern.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> twice = Add(iso.Hole("x"), iso.Hole("x"))
    >>> iso.match(twice, Add([1], [1])), iso.match(twice, Add(1, 2))
    ({'x': [1]}, None)
    """
    found = _engine.match_plainly(pattern, value)
    return _match_in_any_order(pattern, value) if found is NotImplemented else found


def _match_in_any_order(pattern: object, value: object) -> dict[str, Any] | None:
    from isomorph.structure.terms.orders import orders  # Which imports this module.

    matches = (compiled(*each).match(value) for each in orders(pattern, ()))
    return next((each for each in matches if each is not None), None)
