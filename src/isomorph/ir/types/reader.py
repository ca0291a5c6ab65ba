"""Reads the text and dump forms of types."""

from __future__ import annotations

from typing import Any

from isomorph.ir.types import containers, scalars
from isomorph.ir.types.base import Anything, Type, TypeType
from isomorph.ir.types.parsing import Grammar, Transformer, parse_tree, unquoted
from isomorph.structure.printing import brief

GRAMMAR = Grammar(("types/types.lark",), ("type",))

# All `*n` runs of a text may together stand for this many items, and for so many more for each character.
_RUN_ITEMS = 1 << 22
RUN_ITEMS_PER_CHARACTER = 64

_SIZED = (scalars.Int, scalars.UInt, scalars.Float, scalars.Complex)
_PLAIN = (
    *_SIZED, Anything, TypeType, scalars.Bool, scalars.EnvType, scalars.FloatFormat, scalars.NoneType,
    scalars.Number, scalars.RefKeyType, scalars.String, scalars.SymbolicKeyType,
)  # fmt: skip
_NAMED: dict[str, Type] = {
    spelling: item
    for item in (
        *(cls() for cls in _PLAIN),
        *(cls(bits) for cls in _SIZED for bits in cls._widths),
        *map(scalars.FloatFormat, scalars.FLOAT_FORMATS),
    )
    for spelling in (str(item), item.dump_text())
}


def parse(text: str) -> Type:
    """Read the text or dump form of a type. Bad text is a ValueError that gives the column.

    >>> from isomorph.ir import types
    >>> types.parse("Tensor(F32)") == types.parse("Tensor[Float32]") == types.Tensor(types.Float(32))
    True
    """
    tree = parse_tree(text, "type", GRAMMAR)
    result: Type = TypeReader(text).transform(tree)
    return result


class TypeReader(Transformer):
    """Builds a type from its parse tree, with a method for each rule of types.lark."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._items_left = _RUN_ITEMS + RUN_ITEMS_PER_CHARACTER * len(text)

    def named_type(self, name: str) -> Type:
        if name not in _NAMED:
            raise ValueError(f"expected a type, such as Int32 or Tensor[Float32], found {brief(str(name))}")
        return _NAMED[name]

    def wrapper(self, name: str) -> Any:
        return getattr(containers, name)

    array = items = wrapper

    def wrapper_type(self, cls: Any, *parts: Any) -> Any:
        return cls(*parts)

    # These rules give the arguments of a class as it takes them.
    slice_type = containers.Slice
    keyword_type = containers.Keyword
    opaque_type = scalars.Opaque

    def dictionary_type(self, keys: tuple[str, ...] | None = None, types: tuple[Type, ...] = ()) -> Type:
        if keys is None:
            return containers.Dictionary()
        if len(keys) != len(types):
            raise ValueError(f"expected as many types as keys ({len(keys)}), found {len(types)}")
        return containers.Dictionary(zip(keys, types, strict=True))

    def class_type(self, tag: str | None = None, *parts: Any) -> Type:
        return containers.Class(tag, zip(parts[::2], parts[1::2], strict=True))

    def function_type(self, *parts: Type) -> Type:
        return containers.Function(parts[:-1], parts[-1]) if parts else containers.Function()

    def runs(self, *runs: list[Type]) -> tuple[Type, ...]:
        return tuple([item for run in runs for item in run])

    def run(self, item: Type, count: str = "1") -> list[Type]:
        if len(count) > 18 or not 0 < int(count) <= self._items_left:
            raise ValueError(f"expected a count from 1 to {self._items_left}, found {brief(str(count))}")
        self._items_left -= int(count)
        return [item] * int(count)

    def tuple_of(self, *items: Any) -> tuple[Any, ...]:
        return items

    labels = tuple_of

    def label(self, text: str) -> str:
        return unquoted(text)
