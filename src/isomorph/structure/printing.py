"""A `repr` of bounded length, whatever the size, depth or cycles of the value."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from isomorph.structure._engine import Layout, layout_of, take_apart
from isomorph.structure.errors import UnsupportedTypeError
from isomorph.structure.key import StructuralKey
from isomorph.structure.node import Node
from isomorph.structure.parts import is_leaf
from isomorph.structure.tensors.mapped import check_unchanged

_LIMIT = 600
_MAX_DEPTH = 8
_LONGEST_INT = 600  # In bits: `repr` of a huge int is slow, and then refused.
_KEY_OPTIONS = ("map_free_vars", "skip_tensor_content")
_BRACKETS: dict[type, tuple[str, str]] = {
    tuple: ("(", ")"),
    list: ("[", "]"),
    dict: ("{", "}"),
    set: ("{", "}"),
}


def brief(value: object, limit: int = _LIMIT, *, terse: bool = False) -> str:
    """A `repr` of at most `limit` characters.

    With `terse`, an inner variable is only its name, and ignored fields other than `name` are left out.
    """
    printer = _Printer(limit, terse)
    return printer.cut(printer.pieces(value, 0))


def brief_node(node: Node) -> str:
    """As `brief`, but never by this node's own `__repr__`, which may be the caller."""
    printer = _Printer(_LIMIT, terse=False)
    return printer.cut(printer.node(node, 0))


def escaped(text: str) -> str:
    """Escape what could move a cursor, reorder a line or hide: control, bidi and format characters."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def label_of(variable: object) -> str | None:
    """The `name` of a variable if that is a non-empty str, or else what its class's `label=` gives."""
    name = getattr(variable, "name", None)
    return name if type(name) is str and name else given_label(variable)


def given_label(value: object) -> str | None:
    """The text for an instance of a class that was registered with `label=`."""
    try:
        label = layout_of(type(value)).label
        return None if label is None else str(label(value))
    except Exception:  # As for a `repr` that fails: the report is still worth showing.
        return None


class _Printer:
    """Gives a `repr` in lazy pieces, so that only what is shown is read. Recurses at most _MAX_DEPTH deep."""

    def __init__(self, limit: int, terse: bool) -> None:
        self._limit, self._terse = limit, terse

    def cut(self, pieces: Iterable[str]) -> str:
        text = ""
        for piece in pieces:
            text += piece
            if len(text) > self._limit:
                return text[: max(self._limit - 3, 0)] + "..."
        return text

    def pieces(self, value: Any, depth: int) -> Iterable[str]:
        cls = type(value)
        if cls is str or cls is bytes:
            return [repr(value[: self._limit + 1])]
        if cls is int and value.bit_length() > _LONGEST_INT:
            return [f"<an int of {value.bit_length():,} bits>"]
        if cls is StructuralKey:
            options = [([f"{name}="], True) for name in _KEY_OPTIONS if getattr(value, name)]
            return self._listed("StructuralKey(", [([], value.key), *options], ")", depth)
        try:
            layout = layout_of(cls)
        except UnsupportedTypeError:
            return [_own_repr(value)]
        if layout.label is not None and (label := given_label(value)) is not None:
            return [label]
        if self._terse and depth and layout.kind == "var" and (label := label_of(value)):
            return [label]
        if isinstance(value, Node):
            return self.node(value, depth) if cls.__repr__ is Node.__repr__ else [_own_repr(value)]  # type: ignore[comparison-overlap]
        if is_leaf(layout):
            return [_own_repr(value)]
        is_record = layout.shape == "record"
        return self._record(value, depth) if is_record else self._container(value, layout, depth)

    def node(self, node: Node, depth: int) -> Iterator[str]:
        layout = type(node).__layout__
        names, roles = layout.field_names, [f.role for f in layout.fields]
        return self._fields(node, zip(names, roles, layout.field_values(node), strict=True), depth)

    def _record(self, value: object, depth: int) -> Iterable[str]:
        try:
            layout, values, _ = take_apart(value)
        except Exception:  # A repr is what reports such a fault, so it must not fail itself.
            return [object.__repr__(value)]
        return self._fields(value, zip(layout.names, layout.roles, values, strict=True), depth)

    def _fields(
        self, owner: object, fields: Iterable[tuple[str, object, object]], depth: int
    ) -> Iterator[str]:
        shown = [
            ([f"{name}="], value)
            for name, role, value in fields
            if not self._terse or role != "ignore" or name == "name"
        ]
        return self._listed(f"{type(owner).__name__}(", shown, ")", depth)

    def _container(self, value: Any, layout: Layout, depth: int) -> Iterable[str]:
        cls = type(value)
        keyed = layout.shape in ("mapping", "ordered")
        inner = "{}" if keyed or layout.shape == "set" else "[]"
        start, end = _BRACKETS.get(cls) or (f"{cls.__name__}({inner[0]}", f"{inner[1]})")
        if cls is set and not value:
            return ["set()"]
        if not keyed:
            end = ",)" if cls is tuple and len(value) == 1 else end
            return self._listed(start, [([], item) for item in islice(value, self._limit)], end, depth)
        pairs = list(islice(value.items(), self._limit))
        entries = ((chain(self.pieces(key, depth + 1), [": "]), item) for key, item in pairs)
        return self._listed(start, entries, end, depth)

    def _listed(
        self, start: str, parts: Iterable[tuple[Iterable[str], object]], end: str, depth: int
    ) -> Iterator[str]:
        """Parts between brackets. Each is a prefix, such as `name=`, and a value."""
        yield start
        for position, (lead, value) in enumerate(parts):
            if depth >= _MAX_DEPTH:
                yield "..."
                break
            yield ", " if position else ""
            yield from lead
            yield from self.pieces(value, depth + 1)
        yield end


def _own_repr(value: object) -> str:
    try:
        check_unchanged(value)
        return repr(value)
    except Exception:  # Too deep, too long for `int`, or broken: the rest is still worth showing.
        return f"{type(value).__name__}(...)"
