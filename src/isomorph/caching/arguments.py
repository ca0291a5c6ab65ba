"""Binds the arguments of a call to a signature, so that `f(1)` and `f(x=1)` share an entry."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import FunctionType
from typing import Any

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def _signature(function: Callable[..., Any], follow_wrapped: bool) -> inspect.Signature:
    # A wrapper may claim a `__signature__` and yet have defaults of its own.
    if follow_wrapped or getattr(function, "__signature__", None) is None:
        with suppress(ValueError):  # Some functions that are written in C have none.
            return inspect.signature(function, follow_wrapped=follow_wrapped)
    return inspect.signature(lambda *args, **keywords: None)


class Binder:
    """Gives the arguments that count, by name.

    They are bound as the outermost function takes them. A decorator's wrapper may have other defaults, or
    shift the positions, so behind a wrapper's `*args` only a keyword can be ignored.
    """

    def __init__(self, function: Callable[..., Any], name: str, ignored: frozenset[str]) -> None:
        self._function, self._ignored = function, ignored
        parameters = _signature(function, follow_wrapped=True).parameters
        unknown = ignored - parameters.keys()
        if unknown and not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            raise ValueError(
                f"ignore= names {min(unknown)!r}, which is no parameter of {name}; "
                "write a global as 'module.name'"
            )

    def __call__(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
        bound = self._bind_simply(arguments, keywords)
        if bound is None:
            signature = _signature(self._function, follow_wrapped=False)
            extra = self._ignored - signature.parameters.keys()
            call = signature.bind(*arguments, **{n: each for n, each in keywords.items() if n not in extra})
            call.apply_defaults()
            bound = call.arguments
        for name in self._ignored:
            bound.pop(name, None)
        return bound

    def _bind_simply(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any] | None:
        """A valid call of a function with only ordinary parameters, for which `inspect` is too slow."""
        if type(function := self._function) is not FunctionType:
            return None
        code = function.__code__
        count, has_others = code.co_argcount, code.co_flags & _STARRED or code.co_kwonlyargcount
        if has_others or code.co_posonlyargcount or len(arguments) > count:
            return None
        names, bound = code.co_varnames, {}
        for at, argument in enumerate(arguments):
            bound[names[at]] = argument
        if len(arguments) == count:
            return None if keywords else bound
        names, defaults, used = names[:count], function.__defaults__ or (), 0
        for at in range(len(arguments) - count, 0):  # From the end, as the defaults are.
            if names[at] in keywords:
                bound[names[at]] = keywords[names[at]]
                used += 1
            elif -at <= len(defaults):
                bound[names[at]] = defaults[at]
            else:
                return None
        return bound if used == len(keywords) else None
