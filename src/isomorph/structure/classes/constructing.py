"""A changed copy of a foreign instance, through its class's constructor."""

import dataclasses
import inspect
from collections.abc import Container, Sequence
from typing import Any

from isomorph.structure._engine import structural_equal, take_apart
from isomorph.structure.classes.records import AttributeReader
from isomorph.structure.classes.restoring import defaults, empty_instance, restore
from isomorph.structure.errors import StructureError, UnsupportedTypeError
from isomorph.structure.naming import qualified_name

_UNSET = object()

# The values that the fields had, and the names of those that the caller asked to change.
Edit = tuple[Sequence[Any], Container[str]]


def construct(cls: Any, reader: AttributeReader, fields: dict[str, Any], edit: Edit | None) -> Any:
    """The constructor checks the fields and derives the other attributes anew.

    Without an `edit` the copy is to equal the original, so it derives only the ignored ones.
    """
    arguments = _arguments(cls, reader, fields)
    if arguments is None:
        if reader.only:
            raise StructureError(
                f"{qualified_name(cls)}() does not take its fields as keywords; register it with rebuild="
            )
        return restore(empty_instance(cls, reader, fields), reader, fields)

    instance = cls(**{parameter: fields[name] for name, parameter in arguments.items()})
    held = {name: getattr(instance, name, _UNSET) for name in fields}
    disputed = [name for name, value in fields.items() if held[name] is not value]
    if not disputed:
        return instance

    def counts(name: str) -> bool:
        return reader.fields.get(name, reader.roles.get(name)) != "ignore"

    before, asked = edit or ((), ())
    for name, old in zip(fields, before, strict=False):
        is_untouched = name in arguments and fields[name] is old and name not in asked
        if not is_untouched or not counts(name) or _is_remade(old, held[name]):
            continue
        if not any(held[name] is fields[other] for other in arguments):  # It may put its operands in order.
            raise StructureError(
                f"{qualified_name(cls)}() changes its field {name!r}, which it has converted once already; "
                "register it with rebuild="
            )
    makers = defaults(cls)

    def is_kept(name: str) -> bool:
        if edit is None and counts(name):
            return True
        if name in arguments:
            return False
        # What the constructor left unset, or at its default, was put there afterwards.
        is_default = name in makers and _is_remade(makers[name](), held[name])
        return name in asked or held[name] is _UNSET or is_default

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
        except UnsupportedTypeError:  # Such as a lock from a default factory.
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
