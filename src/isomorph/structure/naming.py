"""Whether a class or a built-in function can be named in another process."""

import sys
from types import FunctionType


def qualified_name(thing: object) -> str:
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", "?")
    return f"{getattr(thing, '__module__', None)}.{name}"


def found_by_name(thing: object) -> bool:
    """Whether looking up its qualified name in the imported modules gives this very object.

    False for every Python function: its name says nothing of its code, which the next edit changes.
    """
    if isinstance(thing, FunctionType):
        return False
    module = getattr(thing, "__module__", None)
    found: object = sys.modules.get(module) if isinstance(module, str) else None
    if found is None:
        return False
    for part in qualified_name(thing).removeprefix(f"{module}.").split("."):
        found = getattr(found, part, None)
    return found is thing
