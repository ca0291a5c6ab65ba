"""The syntax of constants in the text format.

Each function plans one level of a value; the writer folds those plans over the whole, so nothing recurses.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from isomorph.ir import types
from isomorph.ir.abstract import UNKNOWN, AbstractNone, AbstractScalar, AbstractTensor
from isomorph.ir.abstract_containers import AbstractList, AbstractTuple
from isomorph.ir.base import Value, label, quoted
from isomorph.ir.immediates import BoolImm, FloatImm, IntImm, NoneValue, StringImm, UIntImm
from isomorph.ir.tensors import ElidedTensor, TensorValue
from isomorph.ir.text.registry import ClassRegistry, name_of
from isomorph.ir.text.tensors import bytes_text, tensor_text
from isomorph.ir.types.reader import RUN_ITEMS_PER_CHARACTER
from isomorph.ir.values import Primitive, ValueDictionary, ValueList, ValueTuple
from isomorph.structure import Map, Node
from isomorph.structure.locks import cached_property
from isomorph.structure.printing import brief

_KEYWORDS = frozenset(
    [
        "abstract",
        "as",
        "base64",
        "const",
        "digest",
        "elided",
        "false",
        "format",
        "free",
        "graph",
        "inf",
        "map",
        "nan",
        "None",
        "prim",
        "return",
        "set",
        "true",
        "type",
        "value",
    ]
)
_BARE = re.compile(r"[A-Za-z_]\w*")


class Text(NamedTuple):
    """The text of one item, and the keyword that says what sort of item it is.

    ``(1, 2)`` could be a Python tuple or a `ValueTuple`, and ``Int32`` a type or an abstract value. `keyword`
    is "value", "type" or "abstract", and is written only where the context does not decide. `bare` is the
    text without it.
    """

    bare: str
    keyword: str = ""

    @property
    def marked(self) -> str:
        """The text with its keyword: for a field of a class, where unmarked data stays plain Python."""
        return f"{self.keyword} {self.bare}" if self.keyword else self.bare

    @property
    def operand(self) -> str:
        """The text without the keyword "value": for an operand, where plain data becomes a value anyway."""
        return self.bare if self.keyword == "value" else self.marked


# How to write one value: its parts, and a function that joins their texts into the text of the whole.
Plan = tuple[Sequence[Any], Callable[[list[Text]], Text]]


def leaf(text: str, keyword: str = "") -> Plan:
    return (), lambda _: Text(text, keyword)


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"


def _list(items: list[str]) -> str:
    return f"[{', '.join(items)}]"


def _entries(keys: Iterable[str], items: Iterable[str]) -> str:
    return "{" + ", ".join(f"{key}: {item}" for key, item in zip(keys, items, strict=True)) + "}"


class Speller:
    """Plans the text of values, and of the plain data in their fields.

    Only the exact built-in classes have a syntax of their own. All others, subclasses included, are written
    as `!Class(field, ...)`. With `full`, large tensors are written whole.
    """

    def __init__(self, full: bool) -> None:
        self._full = full

    @cached_property
    def _classes(self) -> ClassRegistry:
        return ClassRegistry()

    def plan(self, item: Any) -> Plan:
        if not isinstance(item, Node):
            return _plain(item)
        if isinstance(item, types.Type) and name_of(type(item)) in types.__all__:
            return _type(item) or self._generic(item)
        return self._value(item) or _abstract(item) or self._generic(item)

    def _value(self, item: Any) -> Plan | None:
        cls = type(item)
        if cls is Primitive:
            return _primitive(item)
        if cls in (BoolImm, NoneValue) or (cls in (IntImm, FloatImm) and item.bits == 64):
            return leaf(str(item), "value")
        if cls in (IntImm, UIntImm, FloatImm):
            return leaf(item.dump_text())
        if cls is StringImm:
            return leaf(quoted(item.value), "value")
        if cls in (ValueTuple, ValueList):
            wrap = _tuple if cls is ValueTuple else _list
            return item.value, lambda parts: Text(wrap([part.operand for part in parts]), "value")
        if cls is ValueDictionary:
            return item._parts(), lambda parts: Text(
                _entries(map(quoted, item), [part.operand for part in parts]), "value"
            )
        if cls is TensorValue:
            return leaf(tensor_text(item, self._full))
        if cls is ElidedTensor and name_of(type(item.element)) in types.__all__:
            return leaf(str(item))
        return None

    def _generic(self, item: Node) -> Plan:
        name, layout = name_of(type(item)), item.__layout__
        try:
            if self._classes.find(name) is not type(item):
                raise ValueError("another class has its name")
        except ValueError as error:
            raise ValueError(f"cannot write {brief(item)}: {error}") from None
        fields = layout.field_values(item)
        return fields, lambda parts: Text(f"!{label(name)}({', '.join(part.marked for part in parts)})")


def _primitive(item: Primitive) -> Plan:
    is_bare = _BARE.fullmatch(item.name) and item.name not in _KEYWORDS
    name = item.name if is_bare else f"prim {quoted(item.name)}"
    keys = sorted(item.attributes)

    def join(parts: list[Text]) -> Text:
        shown = ", ".join(f"{label(key)}={part.operand}" for key, part in zip(keys, parts, strict=True))
        return Text(f"{name}<{shown}>" if shown else name)

    return [item.attributes[key] for key in keys], join


def _type(item: types.Type) -> Plan | None:
    """The plan for a type; None if its own syntax would drop methods or exceed the reader's limit on runs."""
    if isinstance(item, types.Class) and item.methods:
        return None
    if len(item._parts()) > RUN_ITEMS_PER_CHARACTER:
        return None
    pieces = item._pieces(False)

    def join(parts: list[Text]) -> Text:
        texts = iter(parts)
        return Text(
            "".join(piece if isinstance(piece, str) else next(texts).bare for piece in pieces), "type"
        )

    return [piece for piece in pieces if not isinstance(piece, str)], join


def _abstract(item: Any) -> Plan | None:
    cls = type(item)
    if cls is AbstractNone:
        return leaf("None", "abstract")
    if cls is AbstractScalar and item.value is UNKNOWN:
        return [item.type], lambda parts: Text(parts[0].bare, "abstract")
    if cls is AbstractTensor and item.value is UNKNOWN and name_of(type(item.element)) in types.__all__:
        if item.shape is None:
            return leaf(f"{item.element}[...]", "abstract")
        return item.shape, lambda parts: Text(
            f"{item.element}[{','.join('?' if p.bare == 'None' else p.bare for p in parts)}]", "abstract"
        )
    if cls in (AbstractTuple, AbstractList):
        wrap = _tuple if cls is AbstractTuple else _list
        return item.elements, lambda parts: Text(wrap([part.bare for part in parts]), "abstract")
    return None


def _plain(item: Any) -> Plan:
    cls = type(item)
    if item is None or cls in (int, float):
        return leaf(repr(item))
    if cls is bool:
        return leaf(str(item).lower())
    if cls in (str, bytes):
        return leaf(quoted(item) if cls is str else bytes_text(item))
    if cls in (tuple, list):
        wrap = _tuple if cls is tuple else _list
        return item, lambda parts: Text(wrap([part.marked for part in parts]))
    if cls in (dict, Map):
        keys = sorted(item) if all(type(key) is str for key in item) else list(item)
        prefix = "map" if cls is Map else ""
        return [part for key in keys for part in (key, item[key])], lambda parts: Text(
            prefix + _entries([p.marked for p in parts[::2]], [p.marked for p in parts[1::2]])
        )
    if cls is frozenset:
        # Sorted before they are written too, since writing is what hands out names.
        members = sorted(item, key=lambda x: getattr(x, "name", "") if isinstance(x, Value) else "")
        return members, lambda parts: Text("set{" + ", ".join(sorted(p.marked for p in parts)) + "}")
    raise ValueError(f"cannot write {brief(item)}: a {cls.__name__} has no text form")
