"""Primitives for the rest of Python: errors, text, named tuples, methods and unassigned variables."""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

import builtins
import copy
import math
import operator
import os
from functools import cache
from typing import Any

import numpy as np

from isomorph.compiler.errors import CompileError, Location
from isomorph.compiler.operations import Operation, define
from isomorph.compiler.primitives.arrays import spread
from isomorph.compiler.primitives.bindings import expose, native, operation
from isomorph.compiler.primitives.broadcasting import broadcast_like, unbroadcast
from isomorph.compiler.primitives.updates import DictView, SetView

# The classes that `isinstance` can test for, by the names that stand for them in a graph.
CLASSES: dict[str, type] = {
    **{cls.__name__: cls for cls in (bool, int, float, str, tuple, list, dict)},
    **{f"np.{cls.__name__}": cls for cls in (np.ndarray, np.generic, np.number, np.integer, np.floating)},
}
_ERRORS = {
    **{
        name: cls
        for name, cls in vars(builtins).items()
        if isinstance(cls, type) and issubclass(cls, Exception)
    },
    "LinAlgError": np.linalg.LinAlgError,
}


class Unassigned:
    """The value of a variable on a path that has not assigned it."""


UNASSIGNED = Unassigned()

define(Operation("unassigned", lambda: UNASSIGNED))
define(Operation("ellipsis", lambda: ...))


@operation(lambda d, out, x: d, located=True)
def assigned(x: Any, *, at: Location | None = None) -> Any:
    """`x`, the value of a variable that some paths do not assign."""
    if x is UNASSIGNED:
        place = f", at {at.file}:{at.line}" if at else ""
        raise UnboundLocalError(f"a variable is read before it has a value{place}")
    return x


@operation(None, lambda d, out, checks, x: d, template="{1}")
def after(checks: Any, x: Any) -> Any:
    """`x`, once `checks` have run. Operands are computed in order, so a check fails before what it guards."""
    return x


@operation(name="raise")
def raise_(error: Any) -> Any:
    raise error


def error_name(cls: type) -> str | None:
    """The name under which `instance` knows a class."""
    return cls.__name__ if _ERRORS.get(cls.__name__) is cls else None


def is_named_tuple(cls: object) -> bool:
    """Whether `cls` is a class of named tuples, with no constructor or operators of its own."""
    if not (isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_make")):
        return False
    own = [name for base in cls.__mro__[:-2] for name in vars(base)]
    special = ("__init__", "__add__", "__mul__", "__getitem__", "__iter__", "__len__", "__getattribute__")
    return own.count("__new__") == 1 and not any(name in own for name in special)


@cache
def class_primitive(cls: type) -> Operation:
    """A primitive that gives a user's class, which a graph cannot hold. No other process has its name."""
    return define(Operation(f"{cls.__name__}_{os.urandom(8).hex()}", lambda: cls, takes_zero=False))


@operation(None, lambda d, out, cls, items: d)
def instance(cls: Any, items: Any) -> Any:
    """A named tuple or an exception. A built-in exception is given by its name."""
    return (_ERRORS[cls] if isinstance(cls, str) else cls)(*items)


@operation(located=True)
def field_index(x: Any, name: str, *, at: Location | None = None) -> int:
    """The position of a field of a named tuple."""
    if isinstance(x, tuple) and name in getattr(x, "_fields", ()):
        return int(x._fields.index(name))  # type: ignore[attr-defined]
    raise CompileError(
        f"the attribute {name!r} of a {type(x).__name__} is not supported in compiled code", at
    )


@operation()
def formatted(x: Any, conversion: int, specification: str) -> str:
    """One field of an f-string."""
    convert = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(conversion)
    return format(convert(x) if convert else x, specification)


@operation()
def is_instance(x: Any, names: Any) -> bool:
    return isinstance(x, tuple(CLASSES[name] for name in names))


@operation(lambda d, out, x, before, after: unbroadcast(d, x))
def unpack_some(x: Any, before: int, after: int) -> list[Any]:
    """The items of `x`, for a target with a star between so many names."""
    items = list(x)
    if len(items) < before + after:
        raise ValueError(
            f"not enough values to unpack (expected at least {before + after}, got {len(items)})"
        )
    return items


@operation()
def sorting_order(keys: Any, reverse: Any) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)


@operation(lambda d, out, x: d)
def shallow_copy(x: Any) -> Any:
    return x.copy()


@operation(lambda d, out, x: broadcast_like(d, x))
def only_item(x: Any) -> Any:
    return x.item()


@operation(lambda d, out, x: unbroadcast(d, x))
def to_list(x: Any) -> Any:
    return x.tolist()


@operation(lambda d, out, items, source, method: d)
def dict_view(items: Any, source: Any, method: str) -> Any:
    """`items` as the view that this method gives of `source`, which must be a dict."""
    if not isinstance(source, dict):
        raise TypeError(
            f"compiled code supports this method only on a dict, not on a {type(source).__name__}"
        )
    view = (DictView if method == "values" else SetView)(items)
    vars(view).update(source=source, real=getattr(source, method)())
    return view


@operation()
def index_of(items: Any, item: Any) -> int:
    return int(items.index(item))


@operation()
def count_of(items: Any, item: Any) -> int:
    return int(items.count(item))


@operation(name="round")
def _round(x: Any, digits: Any) -> Any:
    return round(x, digits)


expose(_round, lambda number, ndigits=None: (number, ndigits), round)
expose(define(Operation("deepcopy", lambda x: copy.deepcopy(x), (lambda d, out, x: d,))), 1, copy.deepcopy)
native("str", str, None)
native("lshift", operator.lshift, None, None, template="{0} << {1}")
native("rshift", operator.rshift, None, None, template="{0} >> {1}")
for _name in ("factorial", "isqrt"):
    native(f"math.{_name}", getattr(math, _name), None)
for _name in ("comb", "gcd"):
    native(f"math.{_name}", getattr(math, _name), None, None)
for _name in ("gamma", "lgamma"):
    expose(define(Operation(f"math.{_name}", getattr(math, _name), None)), 1, getattr(math, _name))
native(
    "math.copysign",
    math.copysign,
    lambda d, out, x, y: d * math.copysign(1.0, x) * math.copysign(1.0, y),
    None,
)
native("math.fsum", math.fsum, lambda d, out, items: unbroadcast(spread(d, items, None), items))
