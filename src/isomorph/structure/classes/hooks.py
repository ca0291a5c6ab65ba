"""Classes that say what they are made of, through `__structure__` and `__rebuild__`."""

from collections.abc import Callable
from typing import Any

from isomorph.structure.errors import StructureError
from isomorph.structure.fields import Role, check_role

# The names, roles and values of one instance's fields.
Reading = tuple[tuple[str, ...], tuple[Role | None, ...], tuple[object, ...]]
# Called as `rebuild(cls, *items, **fields)`.
Rebuild = Callable[..., Any]


def read_hook(value: Any) -> Reading:
    """Call `value.__structure__()`, and check what it yields."""
    hook = f"{type(value).__name__}.__structure__"
    parts = value.__structure__()
    if not hasattr(parts, "__iter__"):
        raise StructureError(f"{hook} must yield its fields, but returned {type(parts).__name__}")
    roles: dict[str, Role | None] = {}
    values = []
    for part in parts:
        if not (isinstance(part, tuple) and len(part) in (2, 3) and type(part[0]) is str):
            from isomorph.structure.printing import brief

            raise StructureError(f"{hook} must yield (name, value) or (name, value, role), not {brief(part)}")
        name, role = part[0], part[2] if len(part) == 3 else None
        if name in roles:
            raise StructureError(f"{hook} yields {name!r} twice")
        try:
            check_role(role)
        except ValueError as error:
            raise StructureError(f"{hook} gives {name!r} a bad role: {error}") from None
        roles[name] = role
        values.append(part[1])
    return tuple(roles), tuple(roles.values()), tuple(values)


def rebuild_by_hook(cls: type) -> Rebuild | None:
    return _call_rebuild if hasattr(cls, "__rebuild__") else None


def _call_rebuild(cls: Any, /, **fields: object) -> object:
    return cls.__rebuild__(**fields)
