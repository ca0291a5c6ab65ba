"""The built-in functions that loop, written in the compiled language. Calls of `sum` and so on use these."""

from typing import Any

from isomorph.compiler.primitives.structures import as_summed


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


BUILTINS = {id(sum): sum_, id(min): min_, id(max): max_, id(any): any_, id(all): all_}
