"""New instances of the foreign classes that records.py reads."""

import dataclasses
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

from isomorph.structure.classes.records import AttributeReader, base_in
from isomorph.structure.errors import StructureError
from isomorph.structure.naming import qualified_name


def defaults(cls: Any) -> dict[str, Callable[[], object]]:
    """For each field that has a default, a function that gives it."""
    values: dict[str, Any] = dict(getattr(cls, "_field_defaults", {}))
    makers: dict[str, Callable[[], object]] = {}
    if dataclasses.is_dataclass(cls):
        for f in dataclasses.fields(cls):
            if f.default_factory is not dataclasses.MISSING:
                makers[f.name] = f.default_factory
            elif f.default is not dataclasses.MISSING:
                values[f.name] = f.default
    elif hasattr(cls, "__attrs_attrs__"):
        for a in cls.__attrs_attrs__:
            if hasattr(a.default, "factory"):
                makers |= {} if a.default.takes_self else {a.name: a.default.factory}
            elif type(a.default).__name__ != "_Nothing":
                values[a.name] = a.default
    elif base_in(cls, "pydantic.main", "BaseModel"):
        optional = {name: f for name, f in cls.model_fields.items() if not f.is_required()}
        makers = {name: partial(f.get_default, call_default_factory=True) for name, f in optional.items()}
    elif base_in(cls, "msgspec", "Struct"):
        import msgspec

        for info in msgspec.structs.fields(cls):
            if info.default_factory is not msgspec.NODEFAULT:
                makers[info.name] = info.default_factory
            elif not info.required:
                values[info.name] = info.default
    return makers | {name: repeat(value).__next__ for name, value in values.items()}


def empty_instance(cls: Any, reader: AttributeReader, fields: dict[str, Any]) -> Any:
    if reader.is_tuple:
        return tuple.__new__(cls, [fields[name] for name in reader.fields])
    if base_in(cls, "msgspec", "Struct"):  # It has no `__new__` that leaves the fields unset.
        return cls(**{name: fields.get(name) for name in reader.fields})
    if tree := base_in(cls, "_ast", "AST"):
        return vars(tree)["__new__"](cls)
    instance = object.__new__(cls)
    if base_in(cls, "pydantic.main", "BaseModel"):
        allows_extra = cls.model_config.get("extra") == "allow"
        object.__setattr__(instance, "__pydantic_fields_set__", set(reader.fields))
        object.__setattr__(instance, "__pydantic_extra__", {} if allows_extra else None)
        object.__setattr__(instance, "__pydantic_private__", {} if cls.__private_attributes__ else None)
    return instance


def restore(instance: Any, reader: AttributeReader, fields: dict[str, Any]) -> Any:
    """Set attributes past the class's own `__setattr__`, which may be frozen."""
    cls = type(instance)
    is_model = base_in(cls, "pydantic.main", "BaseModel")
    assign: Callable[[Any, str, Any], None] = object.__setattr__
    if base_in(cls, "msgspec", "Struct"):
        from msgspec.structs import force_setattr

        assign = force_setattr
    elif base_in(cls, "_ast", "AST"):
        assign = setattr
    for name, value in fields.items():
        if reader.is_tuple and name in reader.fields:
            continue
        try:
            if is_model and name not in reader.fields:
                store = instance.__pydantic_private__ if name.startswith("_") else instance.__pydantic_extra__
                (vars(instance) if store is None else store)[name] = value
            elif name not in reader.fields and reader.has_dict and not reader.slots:
                vars(instance)[name] = value
            elif name.startswith("__") and name.endswith("__") and name not in reader.fields:
                raise AttributeError(name)  # A file must not choose `__class__`.
            else:
                assign(instance, name, value)
        except AttributeError as error:
            raise StructureError(
                f"cannot set {name!r} on a new {qualified_name(cls)}; register it with rebuild="
            ) from error
    return instance
