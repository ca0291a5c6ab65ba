"""The layouts of enums.

A member that its class lists is known by its name, and a flag by its value. One that `_missing_` made may
share both with others, so whatever else it holds counts too.
"""

import enum
from functools import cached_property
from typing import Any

from isomorph.structure._engine import Layout, structural_equal
from isomorph.structure.classes.records import hidden_base
from isomorph.structure.classes.standard import opaque
from isomorph.structure.errors import StructureError, UnsupportedTypeError
from isomorph.structure.naming import RESPELLED, qualified_name

_DATA = "_data_"  # Stands for the int, str or the like that a member is. Enums reserve such names.
EXACT_COPIES: dict[type, Any] = {
    int: int.__index__,
    float: float.__float__,
    complex: complex.__complex__,
    str: str.__str__,
    bytes: bytes.__bytes__,
    tuple: lambda member: tuple(tuple.__iter__(member)),
    frozenset: lambda member: frozenset(frozenset.__iter__(member)),
}


def _is_listed(member: Any) -> bool:
    return type(member)._member_map_.get(getattr(member, "_name_", None)) is member


def _is_reserved(name: str) -> bool:
    return name.startswith("_") and name.endswith("_")


def _further_state(member: Any, value: object) -> dict[str, object]:
    """The attributes of an unlisted member, and its data unless that is its value."""
    cls, mixin = type(member), member._member_type_
    stores: Any = object.__getstate__(member)
    state = {
        name: part
        for store in (stores if type(stores) is tuple else (stores,))
        for name, part in (store or {}).items()
        if not _is_reserved(name) and not isinstance(getattr(cls, name, None), cached_property)
    }
    if mixin in EXACT_COPIES:
        data = EXACT_COPIES[mixin](member)
        if type(data) is not type(value) or not structural_equal(data, value):
            state[_DATA] = data
    elif hidden_base(mixin, object) and mixin.__eq__(member, value) is not True:
        raise UnsupportedTypeError(
            f"this member of {qualified_name(cls)} is a {qualified_name(mixin)} other than its value; "
            "have _missing_ store that in _value_"
        )
    return state


def _read_unlisted(member: Any) -> tuple[object, ...]:
    name, value = getattr(member, "_name_", None), getattr(member, "_value_", None)
    state = _further_state(member, value)
    return (name, value, state) if state else (name, value)


def _rebuild_unlisted(cls: Any, parts: tuple[Any, ...]) -> object:
    name, value, *rest = parts
    if not rest:
        return cls(value)
    state = dict(rest[0])
    data = state.pop(_DATA, value)
    try:  # The class may keep the members that it has made, and compare them by identity.
        if structural_equal(_read_unlisted(member := cls(data)), parts):
            return member
    except (TypeError, ValueError):
        pass
    mixin = cls._member_type_
    if any(map(_is_reserved, state)) or (mixin in EXACT_COPIES and type(data) is not mixin):
        raise StructureError(f"these are not the parts of a member of {qualified_name(cls)}")
    member = mixin.__new__(cls, data) if mixin in EXACT_COPIES else object.__new__(cls)
    for attribute, part in {"_name_": name, "_value_": value, **state}.items():
        object.__setattr__(member, attribute, part)
    return member


def _rebuild_member(cls: Any, /, name: Any) -> object:
    return cls[name] if isinstance(name, str) else _rebuild_unlisted(cls, name)


def _read_flag(flag: Any) -> tuple[object, ...]:
    """Not by name, which a combination of flags may lack."""
    if _is_listed(flag) or len(parts := _read_unlisted(flag)) == 2:
        return (flag._value_,)
    return (parts,)


def _read_plain_flag(flag: Any) -> tuple[object, ...]:
    """For a class that leaves `_missing_` to Python, whose combinations are no more than their value."""
    return (flag._value_,)


def _rebuild_flag(cls: Any, /, value: Any) -> object:
    return _rebuild_unlisted(cls, value) if type(value) is tuple else cls(value)


def enum_layout(cls: type[enum.Enum], name: str, **options: Any) -> Layout:
    if issubclass(cls, enum.Flag):
        is_plain = cls._missing_.__module__ == "enum"
        return opaque(
            name,
            "value",
            _rebuild_flag,
            _read_plain_flag if is_plain else _read_flag,
            foreign=True,
            **options,
        )
    prefix = f"{qualified_name(cls)}."
    respelled = {
        new.removeprefix(prefix): old.removeprefix(prefix)
        for new, old in RESPELLED.items()
        if new.startswith(prefix)
    }

    def read(member: Any) -> tuple[object, ...]:
        if _is_listed(member):
            return (respelled.get(member._name_, member._name_),)
        return (_read_unlisted(member),)

    return opaque(name, "name", _rebuild_member, read, foreign=True, **options)
