"""From values back to plain Python, checked against a Python type."""

from __future__ import annotations

import typing
from collections.abc import Iterable
from types import NoneType, UnionType
from typing import Any, TypeVar, overload

from isomorph.ir.base import Value, short
from isomorph.ir.immediates import BoolImm, FloatImm, IntImm, NoneValue, StringImm, UIntImm
from isomorph.ir.tensors import TensorValue
from isomorph.ir.values import ValueDictionary, ValueList, ValueSlice, ValueTuple, make_value
from isomorph.structure.printing import brief
from isomorph.structure.traversal import fold

T = TypeVar("T")


@overload
def get_value(v: object, as_type: type[T]) -> T: ...
@overload
def get_value(v: object, as_type: object = None) -> Any: ...
def get_value(v: object, as_type: object = None) -> Any:
    """The inverse of `make_value`. A value with no plain form, such as a primitive, stays as it is.

    `as_type` is checked: a class, ``list[T]``, ``tuple[T, ...]``, ``tuple[A, B]``, ``dict[str, T]`` or a
    union of different classes. A tuple serves for a list, and becomes one; a bool is not an int. A part that
    is shared in `v` is shared in the result.

    >>> from isomorph import ir
    >>> ir.get_value(ir.make_value((1, 2)), list[int])
    [1, 2]
    """
    root = make_value(v)

    def parts(item: tuple[Value, Any]) -> Iterable[tuple[Value, Any]]:
        value, wanted = item
        chosen = _choose(value, wanted)
        if chosen is None:
            inside = "" if value is root else f", inside {short(root, dump=True)}"
            name = wanted.__name__ if isinstance(wanted, type) else wanted
            raise TypeError(
                f"expected {name}, got {short(value, dump=True)} of type {short(value.type)}{inside}"
            )
        return chosen[1]

    def build(item: tuple[Value, Any], results: list[Any]) -> Any:
        chosen = _choose(*item)
        assert chosen is not None
        return _plain(item[0], chosen[0], results)

    start: tuple[Value, Any] = (root, object if as_type is None else as_type)
    return fold(start, parts, build, key=lambda item: (id(item[0]), id(item[1])))


_PLAIN_CLASSES: dict[type, type] = {
    BoolImm: bool,
    IntImm: int,
    UIntImm: int,
    FloatImm: float,
    StringImm: str,
    NoneValue: NoneType,
    ValueTuple: tuple,
    ValueList: list,
    ValueDictionary: dict,
    ValueSlice: slice,
}


def _choose(value: Value, wanted: Any) -> tuple[type, list[tuple[Value, Any]]] | None:
    """Match `value` against the Python type `wanted`, one level deep.

    Return the class to convert it to, and each part with the type wanted of it; or None if it does not match.
    """
    natural = type(value.value) if isinstance(value, TensorValue) else _PLAIN_CLASSES.get(type(value), Value)
    parts = () if natural is Value else value._parts()
    if wanted is object or wanted is Any:
        return natural, [(part, object) for part in parts]
    is_union = typing.get_origin(wanted) in (UnionType, typing.Union)
    for option in typing.get_args(wanted) if is_union else (wanted,):
        cls = NoneType if option is None else typing.get_origin(option) or option
        if not isinstance(cls, type):
            raise TypeError(f"as_type must be a class or a form such as list[int], not {brief(option)}")
        if issubclass(cls, Value):
            if isinstance(value, cls):
                return Value, []
        elif isinstance(value, TensorValue):
            if isinstance(value.value, cls):
                return natural, []
        elif cls is natural or (cls is list and natural is tuple):
            each = _part_types(cls, option, len(parts))
            if each is not None:
                return cls, list(zip(parts, each, strict=True))
    return None


def _part_types(cls: type, option: Any, count: int) -> tuple[Any, ...] | None:
    """The type wanted of each of `count` parts by an annotation such as ``list[int]``; None on a mismatch."""
    if not hasattr(option, "__args__"):
        return (object,) * count
    args = typing.get_args(option)
    if (cls is list and len(args) == 1) or (cls is tuple and args[1:] == (...,)):
        return args[:1] * count
    if cls is dict and len(args) == 2 and args[0] in (str, object, Any):
        return args[1:] * count
    return args if cls is tuple and len(args) == count else None


def _plain(value: Any, cls: type, parts: list[Any]) -> Any:
    if cls is Value:
        return value
    if cls is tuple or cls is list:
        return cls(parts)
    if cls is dict:
        return dict(zip(value, parts, strict=True))
    if cls is slice:
        return slice(*parts)
    return None if cls is NoneType else value.value
