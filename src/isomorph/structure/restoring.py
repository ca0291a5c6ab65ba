"""New instances of the foreign classes that records.py reads."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

from .errors import StructureError
from .naming import qualified_name
from .records import AttributeReader, base_in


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


def construct(cls: Any, reader: AttributeReader, fields: dict[str, Any]) -> Any:
    """Call the constructor, so that its checks run and what it derives is derived anew."""
    arguments = _arguments(cls, reader, fields)
    if arguments is None:
        if reader.only:
            raise StructureError(
                f"{qualified_name(cls)}() does not take its fields as keywords; register it with rebuild="
            )
        return restore(empty_instance(cls, reader, fields), reader, fields)
    instance = cls(**{parameter: fields[name] for name, parameter in arguments.items()})
    # What the constructor left unset, or at its default, was put there afterwards.
    defaulted = defaults(cls) if len(arguments) < len(fields) else {}
    rest = [name for name in fields if name not in arguments]
    return restore(
        instance, reader, {n: fields[n] for n in rest if n in defaulted or not hasattr(instance, n)}
    )


def _arguments(cls: Any, reader: AttributeReader, fields: dict[str, Any]) -> dict[str, str] | None:
    """From fields to the constructor's parameters; None if the fields do not supply just those.

    Only a dataclass's and an attrs class's own constructor is known to take the fields as they are stored.
    """
    if reader.parameters is None:
        trusted = reader.only or dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")
        try:
            reader.parameters = dict(inspect.signature(cls).parameters) if trusted else False
        except ValueError:
            reader.parameters = False
    if reader.parameters is False:
        return None
    arguments = {}
    for parameter in reader.parameters.values():
        name = parameter.name if parameter.name in fields else f"_{parameter.name}"
        if name in fields and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            arguments[name] = parameter.name
        elif not reader.only or parameter.default is parameter.empty:
            return None
    return arguments
