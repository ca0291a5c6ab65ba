"""Foreign classes whose instances are a set of attributes: dataclasses, attrs classes and the like."""

import sys
from collections.abc import Mapping
from functools import cached_property
from types import MemberDescriptorType
from typing import Any, NamedTuple

from .errors import StructureError
from .fields import Role
from .hooks import Reading

Roles = dict[str, Role | None]

# Set by typing, attrs and pydantic for their own use.
_BOOKKEEPING = frozenset({"__orig_class__", "_attrs_cached_hash", "__pydantic_fields_set__"})
_PYDANTIC_STORES = ("__pydantic_extra__", "__pydantic_private__")
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_HEAP_TYPE = 1 << 9  # Py_TPFLAGS_HEAPTYPE
_MISSING = object()


class Declaration(NamedTuple):
    """What a library says of a class. With `optional`, an instance may lack a field."""

    fields: Roles
    frozen: bool = False
    optional: bool = False
    native_base: type = object


def declaration(cls: Any) -> Declaration | None:
    """The fields of a dataclass, attrs class, named tuple, msgspec struct, pydantic model or ast node."""
    if hasattr(cls, "__dataclass_fields__"):
        import dataclasses

        fields: Roles = {f.name: None if f.compare else "ignore" for f in dataclasses.fields(cls)}
        return Declaration(fields, cls.__dataclass_params__.frozen)
    if hasattr(cls, "__attrs_attrs__"):
        fields = {a.name: None if a.eq else "ignore" for a in cls.__attrs_attrs__}
        return Declaration(fields, cls.__setattr__.__name__ == "_frozen_setattrs")
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Declaration(dict.fromkeys(cls._fields), frozen=True, native_base=tuple)
    if struct := base_in(cls, "msgspec", "Struct"):
        return Declaration(dict.fromkeys(cls.__struct_fields__), cls.__struct_config__.frozen, False, struct)
    if base_in(cls, "pydantic.main", "BaseModel"):
        return Declaration(dict.fromkeys(cls.model_fields), bool(cls.model_config.get("frozen")))
    if tree := base_in(cls, "_ast", "AST"):
        positions: Roles = dict.fromkeys(cls._attributes, "ignore")
        return Declaration(dict.fromkeys(cls._fields) | positions, optional=True, native_base=tree)
    return None


def plain_declaration(cls: type) -> Declaration:
    """For any other class. The order decides what is bound first, so it follows the constructor's."""
    import inspect

    initializer = inspect.getattr_static(cls, "__init__")
    parameters = list(inspect.signature(initializer).parameters)[1:] if inspect.isfunction(initializer) else []
    names = [spelling for name in parameters for spelling in (name, f"_{name}")]
    return Declaration(dict.fromkeys(names), optional=True)


def base_in(cls: type, module: str, name: str) -> type | None:
    """The class `module.name`, if `cls` derives from it. Never imports the module."""
    base = getattr(sys.modules.get(module), name, None)
    return base if isinstance(base, type) and issubclass(cls, base) else None


def hidden_base(cls: type, known: type) -> type | None:
    """A base written in C, other than those of `known`: it may keep state that no attribute shows."""
    for base in cls.__mro__:
        if base in known.__mro__ or base.__module__ == "typing":
            continue
        if not base.__flags__ & _HEAP_TYPE or base.__flags__ & _IMMUTABLE_TYPE:
            return base
        if base.__base__ is not None and base.__basicsize__ > _size_in_python(base, base.__base__):
            return base
    return None


def _size_in_python(cls: type, parent: type) -> int:
    """The most that a class statement makes of an instance: its slots, a dict and a weak list."""
    slots = sum(isinstance(member, MemberDescriptorType) for member in vars(cls).values())
    added = (cls.__dictoffset__ > 0 and not parent.__dictoffset__) + (
        cls.__weakrefoffset__ != 0 and not parent.__weakrefoffset__
    )
    return parent.__basicsize__ + tuple.__itemsize__ * (slots + added + (parent.__itemsize__ > 0))


class AttributeReader:
    """Reads the declared fields and, unless `only`, every other attribute that the instance stores.

    State that a subclass or `__post_init__` adds must count, or two different objects would pass as one.
    """

    def __init__(self, cls: type, declared: Declaration, roles: Mapping[str, Role | None], only: bool) -> None:
        self.fields = {name: roles.get(name, role) for name, role in declared.fields.items()}
        self.roles = roles
        self.optional = declared.optional
        self.only = only
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        caches = {name for name, member in members.items() if isinstance(member, cached_property)}
        self.passed_over = _BOOKKEEPING | caches | set(self.fields)
        self.slots = [
            name
            for name, member in members.items()
            if isinstance(member, MemberDescriptorType)
            and member.__objclass__ not in declared.native_base.__mro__
            and name not in self.passed_over
        ]
        # The engine reads `__dict__` by itself when that is all there is.
        self.stored = bool(cls.__dictoffset__ and not self.slots) and not any(
            hasattr(members.get(name), "__set__") for name in self.fields
        )

    def __call__(self, value: object) -> Reading:
        found = {}
        for name, role in self.fields.items():
            part = getattr(value, name, _MISSING)
            if part is not _MISSING:
                found[name] = part
            elif not self.optional and role != "ignore":
                raise StructureError(f"this {type(value).__name__} has no value for its field {name!r}")
        if not self.only:
            others = self._undeclared(value)
            found.update((name, others[name]) for name in sorted(others))
        roles = tuple(self.fields[name] if name in self.fields else self.roles.get(name) for name in found)
        return tuple(found), roles, tuple(found.values())

    def _undeclared(self, value: object) -> dict[str, object]:
        state = getattr(value, "__dict__", {})
        others = {name: part for name, part in list(state.items()) if name not in self.passed_over}
        for name in self.slots:
            try:
                part = object.__getattribute__(value, name)
            except AttributeError:
                continue
            if name not in _PYDANTIC_STORES:
                others[name] = part
                continue
            for extra, item in (part or {}).items():
                taken = extra in others or extra in self.fields or not isinstance(extra, str)
                others[f"{name}[{extra!r}]" if taken else extra] = item
        if not all(type(name) is str for name in others):
            raise StructureError(f"this {type(value).__name__} has an attribute whose name is not a str")
        return others
