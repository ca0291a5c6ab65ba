"""Names the classes that pydantic makes for a generic model and its arguments, such as `Box[int]`.

Such a class belongs to the module that first wrote it at its top level, if any, under a name that leaves out
the modules of the arguments. So its qualified name depends on what the process happened to do first.
"""

import builtins
import sys
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from isomorph.structure.naming import portable_name, qualified_name

_UNAMBIGUOUS = (None, NoneType, ..., Any, Union, UnionType)
_LITERALS = (NoneType, bool, int, str, bytes)


def generic_name(cls: Any) -> str | None:
    """pydantic's name for it, then each class in it that the model's module knows by no such name.

    None for any other model, and if a part has no name that holds in other processes.
    """
    origin = getattr(cls, "__pydantic_generic_metadata__", {}).get("origin")  # BaseModel itself has none.
    if origin is None:
        return None
    words, parts = [qualified_name(origin) + cls.__name__.removeprefix(origin.__name__)], [cls]
    scope = vars(builtins) | getattr(sys.modules.get(origin.__module__), "__dict__", {})
    for part in parts:
        if any(part is each for each in _UNAMBIGUOUS):
            continue
        if get_origin(part) is Literal:
            if not all(type(each) in _LITERALS for each in get_args(part)):
                return None
        elif get_origin(part) is not None:
            parts += [get_origin(part), *get_args(part)]
        elif not isinstance(part, type):
            return None
        elif (generic := vars(part).get("__pydantic_generic_metadata__")) and generic["origin"]:
            if generic["origin"].model_parametrized_name.__module__ != "pydantic.main":
                return None  # The model's own way to spell the name may leave out an argument.
            parts += [generic["origin"], *generic["args"]]
        elif (name := portable_name(part)) is None:
            return None
        elif part.__module__ != origin.__module__ and scope.get(part.__qualname__) is not part:
            words.append(name)
    return " ".join(words)
