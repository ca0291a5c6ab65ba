"""Refuses a node in a pattern that was meant to be a variable, but whose class does not say `kind="var"`.

It would bind nothing, so `lambda x, y: x` would equal `lambda x, y: y`. A pattern may also hold literals and
statements, so only the declarations can tell. They are read when the engine first meets such a node in a
field, and not when the class is defined: by then the annotation's names and subclasses exist.
"""

import inspect
import sys
from types import NoneType, SimpleNamespace
from typing import Any, get_args, get_type_hints

from isomorph.structure._engine import Layout, layout_of
from isomorph.structure.errors import StructureError, UnsupportedTypeError
from isomorph.structure.fields import hands_up
from isomorph.structure.traversal import reachable


def check_non_binder(holder: type, field: str, cls: type, layout: Layout) -> None:
    """Raise if an instance of `cls`, which binds nothing, should not stand in this field of `holder`."""
    if layout.kind == "tree" and layout.names and not layout.compared:
        reason = "all of whose fields are ignored"
    elif (allowed := _annotated_classes(holder, field, cls)) and not any(map(_may_bind, allowed)):
        reason = "and its annotation allows no variable"
    else:
        return
    raise StructureError(
        f"{holder.__name__}.{field} has binds=, but holds a {cls.__name__}, {reason}; "
        f'to make {cls.__name__} a variable, give it kind="var"'
    )


def _annotated_classes(holder: type, field: str, held: type) -> list[Any]:
    """What the field's annotation allows, with all subclasses. Empty if it says nothing of `held`."""
    try:
        base = next(base for base in holder.__mro__ if field in inspect.get_annotations(base))
        declared = SimpleNamespace(__annotations__={field: inspect.get_annotations(base)[field]})
        # A class that was defined in a function is not in its module.
        local = {each.__name__: each for each in held.__mro__}
        hint = get_type_hints(declared, vars(sys.modules[base.__module__]), local)[field]
    except Exception:  # There is none, or it is text that only a type checker can evaluate.
        return []
    leaves = [part for part in reachable([hint], get_args, id) if not get_args(part)]
    classes = [leaf for leaf in leaves if leaf not in (..., NoneType)]
    if not all(isinstance(each, type) for each in classes):
        return []
    allowed = list(reachable(classes, _subclasses, id))
    return allowed if held in allowed else []


def _subclasses(cls: type) -> list[type]:
    """A built-in class gets none: `int` in an annotation does not mean each enum of every library."""
    return [] if cls.__module__ == "builtins" else type.__subclasses__(cls)


def _may_bind(cls: type) -> bool:
    """False only if the class's layout shows that no instance is a variable, a name or a declaration."""
    try:
        layout = layout_of(cls)
    except UnsupportedTypeError:
        return True
    has_hook = layout.dynamic and not layout.names
    is_transparent = cls in (str, tuple, list)
    return layout.kind == "var" or has_hook or is_transparent or any(map(hands_up, layout.roles))
