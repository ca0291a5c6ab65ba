"""The built-in functions and methods that are written in the compiled language, such as `sum`."""

from typing import Any

import numpy as np

from isomorph.compiler.primitives.language import dict_view, sorting_order
from isomorph.compiler.primitives.structures import as_summed
from isomorph.compiler.primitives.updates import a_list, add_at, setitem


def sum_(items: Any, /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return as_summed(total, items, start)


def min_(items: Any, /) -> Any:
    least = tuple(items)[0]  # noqa: RUF015
    for item in items:
        least = min(least, item)
    return least


def max_(items: Any, /) -> Any:
    most = tuple(items)[0]  # noqa: RUF015
    for item in items:
        most = max(most, item)
    return most


def any_(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def min_by(items: Any, /, *, key: Any) -> Any:
    keys = [key(item) for item in items]
    return list(items)[keys.index(min(keys))]


def max_by(items: Any, /, *, key: Any) -> Any:
    keys = [key(item) for item in items]
    return list(items)[keys.index(max(keys))]


def sorted_(items: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    listed = list(items)
    keys = listed if key is None else [key(item) for item in listed]
    return [listed[at] for at in sorting_order(keys, reverse)]


def dict_(entries: Any = (), /) -> Any:
    if isinstance(entries, dict):
        return {**entries}
    return {key: value for key, value in entries}  # noqa: C416


def mapped(function: Any, items: Any, /) -> list[Any]:
    return [function(item) for item in items]


def divmod_(x: Any, y: Any, /) -> Any:
    return x // y, x % y


def columns(rows: Any) -> list[Any]:
    """The items of `zip(*rows)`."""
    listed = [tuple(row) for row in rows]
    count = min([len(row) for row in listed]) if listed else 0
    return [tuple([row[at] for row in listed]) for at in range(count)]


def outer(ufunc: Any, a: Any, b: Any) -> Any:
    """`ufunc.outer(a, b)`."""
    return ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), np.array(b))


def get(entries: Any, key: Any, default: Any = None, /) -> Any:
    return entries[key] if key in keys(entries) else default


def keys(entries: Any) -> Any:
    return dict_view(tuple(entries), entries, "keys")


def values(entries: Any) -> Any:
    return dict_view([entries[key] for key in entries], entries, "values")


def items(entries: Any) -> Any:
    return dict_view([(key, entries[key]) for key in entries], entries, "items")


# What the methods that change their receiver would leave in it.


def extended(items: Any, more: Any, /) -> Any:
    return a_list(items) + list(more)


def inserted(items: Any, at: Any, item: Any, /) -> Any:
    return [*a_list(items)[:at], item, *items[at:]]


def popped(items: Any, at: Any = -1, /) -> Any:
    position = range(len(a_list(items)))[at]
    return items[:position] + items[position + 1 :]


def turned(items: Any, /) -> Any:
    return a_list(items)[::-1]


def ordered(items: Any, /) -> Any:
    return setitem(items, ..., np.sort(items)) if isinstance(items, np.ndarray) else sorted(a_list(items))


def merged(entries: Any, more: Any, /) -> Any:
    return entries | dict(more)


def subtract_at(x: Any, index: Any, value: Any, /) -> Any:
    return add_at(x, index, np.negative(value))


BUILTINS: dict[int, Any] = {
    **{id(sum): sum_, id(min): min_, id(max): max_, id(any): any_, id(all): all_},
    **{id(sorted): sorted_, id(dict): dict_, id(divmod): divmod_},
}
