"""Foreign classes whose instances are a set of attributes: dataclasses, attrs classes and the like."""

import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

from isomorph.structure.classes.hooks import Reading
from isomorph.structure.errors import StructureError
from isomorph.structure.fields import Field, Role

Roles = dict[str, Role | None]

# Set by typing, attrs and pydantic for their own use.
_BOOKKEEPING = frozenset({"__orig_class__", "_attrs_cached_hash", "__pydantic_fields_set__"})
_PYDANTIC_STORES = ("__pydantic_extra__", "__pydantic_private__")
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_HEAP_TYPE = 1 << 9  # Py_TPFLAGS_HEAPTYPE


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

        _refuse_our_fields(cls, dataclasses.fields(cls))
        fields: Roles = {f.name: None if f.compare else "ignore" for f in dataclasses.fields(cls)}
        return Declaration(fields, cls.__dataclass_params__.frozen)
    if hasattr(cls, "__attrs_attrs__"):
        _refuse_our_fields(cls, cls.__attrs_attrs__)
        fields = {a.name: None if a.eq else "ignore" for a in cls.__attrs_attrs__}
        return Declaration(fields, cls.__setattr__.__name__ == "_frozen_setattrs")
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Declaration(dict.fromkeys(cls._fields), frozen=True, native_base=tuple)
    if struct := base_in(cls, "msgspec", "Struct"):
        return Declaration(dict.fromkeys(cls.__struct_fields__), cls.__struct_config__.frozen, False, struct)
    if base_in(cls, "pydantic.main", "BaseModel"):
        return Declaration(dict.fromkeys(cls.model_fields), bool(cls.model_config.get("frozen")))
    if tree := base_in(cls, "_ast", "AST"):
        positions: Roles = {name: "ignore" for name in cls._attributes if name not in cls._fields}
        return Declaration(dict.fromkeys(cls._fields) | positions, optional=True, native_base=tree)
    return None


def _refuse_our_fields(cls: type, declared: Iterable[Any]) -> None:
    for each in declared:
        if isinstance(each.default, Field):
            raise StructureError(
                f"{cls.__name__}.{each.name} is declared with isomorph.field, which only a Node reads; "
                "give the role with isomorph.register(..., roles=...)"
            )


def plain_declaration(cls: type) -> Declaration:
    """For any other class. The order decides what is bound first, so it follows the constructor's."""
    import inspect

    initializer = inspect.getattr_static(cls, "__init__")
    parameters = (
        list(inspect.signature(initializer).parameters)[1:] if inspect.isfunction(initializer) else []
    )
    names = [spelling for name in parameters for spelling in (name, f"_{name}")]
    methods = (FunctionType, classmethod, staticmethod)
    names = [name for name in names if not isinstance(inspect.getattr_static(cls, name, None), methods)]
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


def _caches(cls: type) -> set[str]:
    """The names of cached properties, whose values follow from the rest."""
    caches: set[str] = set()
    for base in reversed(cls.__mro__):
        caches -= vars(base).keys()
        caches |= {name for name, member in vars(base).items() if isinstance(member, cached_property)}
        # In a slotted class, attrs moves each into a slot and a default argument of `__getattr__`.
        fallback = vars(base).get("__getattr__")
        if "__attrs_attrs__" in vars(base) and isinstance(fallback, FunctionType):
            code = fallback.__code__
            if code.co_varnames[2 : code.co_argcount][:1] == ("cached_properties",) and fallback.__defaults__:
                caches |= set(fallback.__defaults__[0])
    return caches


class AttributeReader:
    """Reads the declared fields and, unless `only`, every other attribute that the instance stores.

    State that a subclass or `__post_init__` adds must count, or two different objects would pass as one.
    """

    def __init__(
        self, cls: type, declared: Declaration, roles: Mapping[str, Role | None], only: bool
    ) -> None:
        self.fields = {name: roles.get(name, role) for name, role in declared.fields.items()}
        self.roles = roles
        self.optional = declared.optional
        self.only = only
        self.parameters: Any = None  # Of the constructor, once rebuilding has looked.
        self.is_tuple = declared.native_base is tuple
        self.has_dict = cls.__dictoffset__ != 0
        self.passed_over = _BOOKKEEPING | _caches(cls) | set(self.fields)
        # By position in the MRO: a subclass may hide a slot, and its descriptor would keep the class alive.
        self.slots = [
            (position, name)
            for position, base in enumerate(cls.__mro__)
            if base not in declared.native_base.__mro__
            for name, member in vars(base).items()
            if isinstance(member, MemberDescriptorType)
            and member.__objclass__ is base
            and name not in self.passed_over
        ]
        # The engine reads `__dict__` by itself when that is all there is.
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        self.stored = (
            self.has_dict
            and not (self.slots or self.is_tuple)
            and not any(hasattr(members.get(name), "__set__") for name in self.fields)
        )

    def __call__(self, value: object) -> Reading:
        found = self._items(value) if self.is_tuple else self._declared(value)
        if not self.only and (self.has_dict or self.slots):
            others = self._undeclared(value)
            found.update((name, others[name]) for name in sorted(others))
        roles = tuple(self.fields[name] if name in self.fields else self.roles.get(name) for name in found)
        return tuple(found), roles, tuple(found.values())

    def _items(self, value: Any) -> dict[str, object]:
        """By position, since a subclass may put a property in the place of a field."""
        items = tuple(tuple.__iter__(value))
        if len(items) != len(self.fields):
            raise StructureError(
                f"this {type(value).__name__} has {len(items)} items, but names {len(self.fields)} fields"
            )
        return dict(zip(self.fields, items, strict=True))

    def _declared(self, value: object) -> dict[str, object]:
        # A field that may be absent is not asked of `__getattr__`, which may invent any attribute.
        read = object.__getattribute__ if self.optional else getattr
        found = {}
        for name, role in self.fields.items():
            try:
                found[name] = read(value, name)
            except AttributeError as error:
                if not self.optional and role != "ignore":
                    message = f"this {type(value).__name__} has no value for its field {name!r}"
                    raise StructureError(message) from error
        return found

    def _undeclared(self, value: object) -> dict[str, object]:
        state = object.__getattribute__(value, "__dict__") if self.has_dict else {}
        others = {name: part for name, part in list(state.items()) if name not in self.passed_over}
        if not all(type(name) is str for name in others):
            raise StructureError(f"this {type(value).__name__} has an attribute whose name is not a str")
        for position, slot in self.slots:
            base = type(value).__mro__[position]
            try:
                part = vars(base)[slot].__get__(value)
            except AttributeError:
                continue
            if slot not in _PYDANTIC_STORES:
                others[f"{base.__name__}.{slot}" if slot in others else slot] = part
                continue
            for name, item in (part or {}).items():
                # A plain name must tell which store it came from, and only private ones start with "_".
                plain = type(name) is str and name.startswith("_") == (slot == "__pydantic_private__")
                plain = plain and name.isidentifier() and name not in others and name not in self.fields
                others[name if plain else f"{slot}[{name!r}]"] = item
        return others
