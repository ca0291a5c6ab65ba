"""A changed copy of a foreign instance, through its class's constructor.

The constructor's checks run, and what it derives is derived anew. But it may also convert a value that is
converted already, or reset one that was assigned later. Running it on the old values shows which it does.
"""

import dataclasses
import inspect
from collections.abc import Container, Sequence
from typing import Any

from ._engine import structural_equal, take_apart
from .errors import StructureError, UnsupportedTypeError
from .naming import qualified_name
from .records import AttributeReader
from .restoring import empty_instance, restore

_UNSET = object()

# The values that the fields had, and the names of those that the caller asked to change.
Edit = tuple[Sequence[Any], Container[str]]


def construct(cls: Any, reader: AttributeReader, fields: dict[str, Any], edit: Edit | None) -> Any:
    """Without an `edit`, all the values of `fields` are kept."""
    arguments = _arguments(cls, reader, fields)
    if arguments is None:
        if reader.only:
            raise StructureError(
                f"{qualified_name(cls)}() does not take its fields as keywords; register it with rebuild="
            )
        return restore(empty_instance(cls, reader, fields), reader, fields)

    def built(values: dict[str, Any]) -> Any:
        return cls(**{parameter: values[name] for name, parameter in arguments.items()})

    instance = built(fields)
    disputed = [name for name, value in fields.items() if getattr(instance, name, _UNSET) is not value]
    if not disputed:
        return instance
    before, asked = edit or (fields.values(), ())
    old = dict(zip(fields, before, strict=True))
    twin = instance if edit is None else built(old)

    def is_kept(name: str) -> bool:
        if name in asked:
            return name not in arguments
        return not hasattr(instance, name) or not _is_remade(old[name], getattr(twin, name, _UNSET))

    return restore(instance, reader, {name: fields[name] for name in disputed if is_kept(name)})


def _is_remade(old: object, new: object) -> bool:
    """Equality that stops at parts which are one object. Going on below them would be quadratic."""
    pending, seen = [(old, new)], {}
    while pending:
        a, b = pair = pending.pop()
        if a is b or (id(a), id(b)) in seen:
            continue
        seen[id(a), id(b)] = pair
        if type(a) is not type(b):
            return False
        try:
            layout, fields, items = take_apart(a)
        except UnsupportedTypeError:  # An ignored cache, say, which is better made anew.
            continue
        if layout.kind in ("var", "dag"):
            return False
        if layout.opaque or not (fields or items):
            if not structural_equal(a, b):
                return False
            continue
        other, more_fields, more_items = take_apart(b)
        if layout.names != other.names or len(items) != len(more_items):
            return False
        pending += zip(fields + items, more_fields + more_items, strict=True)
    return True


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
