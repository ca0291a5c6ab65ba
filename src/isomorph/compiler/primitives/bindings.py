"""Maps Python callables such as `np.sum` to primitives, and a call's arguments to their operands."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isomorph.compiler.operations import Operation, Rule, define

# Has the parameters that a caller may use, and returns the operands in order.
Arrange = Callable[..., Sequence[Any]]

POSITIONAL: dict[int, Arrange] = {
    1: lambda x, /: (x,),
    2: lambda x, y, /: (x, y),
    3: lambda x, y, z, /: (x, y, z),
}


@dataclass(frozen=True)
class Binding:
    """How to compile a call of one Python callable: the primitive, and the signature that is supported."""

    operation: Operation
    signature: inspect.Signature
    arrange: Arrange | None = None  # None where the parameters are the operands.
    wider: tuple["Binding", ...] = ()  # For the calls that do not fit `signature`.

    @property
    def arity(self) -> int:
        """The number of required arguments."""
        return sum(
            p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            for p in self.signature.parameters.values()
        )

    def fitting(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> "Binding":
        """The first binding of this callable that takes such a call; or else this one."""
        for binding in self._all():
            with suppress(TypeError):
                binding.signature.bind(*args, **keywords)
                return binding
        return self

    def _all(self) -> list["Binding"]:
        return [self, *self.wider]

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """The operands of a call, with defaults filled in, or a TypeError."""
        name = self.operation.name
        try:
            bound = self.signature.bind(*args, **keywords)
        except TypeError as error:
            forms = " and ".join(f"{name}{each.signature}" for each in self._all())
            raise TypeError(f"{error}: compiled code supports {forms}") from None
        if self.arrange is not None:
            return list(self.arrange(*args, **keywords))
        given = set(bound.arguments)
        bound.apply_defaults()
        if any(key in given or key not in bound.arguments for key in bound.kwargs):
            raise TypeError(f"the primitive {name} cannot be given keyword-only arguments")
        return list(bound.args)


# By identity, since a callable need not be hashable. Each entry keeps its callable alive.
_BINDINGS: dict[int, tuple[object, Binding]] = {}


def lookup(function: object) -> Binding | None:
    """How to compile a call of `function`, if it is a primitive."""
    if isinstance(function, Operation):
        return Binding(function, _signature(function.run))
    entry = _BINDINGS.get(id(function))
    return entry[1] if entry else None


def _signature(run: Callable[..., Any]) -> inspect.Signature:
    if isinstance(run, np.ufunc) and run.nin in POSITIONAL:
        return inspect.signature(POSITIONAL[run.nin])
    try:
        return inspect.signature(run)
    except ValueError:  # Some functions written in C have none.
        return inspect.signature(lambda *operands: operands)


def operand_count(operation: Operation) -> int | None:
    """How many operands a call of a primitive has in a graph. None if that varies."""
    if operation.run in (range, slice):
        return 3
    entry = _BINDINGS.get(id(operation.run))
    is_native = entry is not None and entry[1].operation is operation
    parameters = (
        entry[1].signature if entry and is_native else _signature(operation.run)
    ).parameters.values()
    operands = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
    return (
        None
        if any(p.kind is p.VAR_POSITIONAL or p.default is not p.empty for p in operands)
        else len(operands)
    )


def expose(operation: Operation, arrange: Arrange | int, *functions: object) -> None:
    """Compile calls of `functions` to `operation`, unless they fit a binding that was exposed before.

    A number stands for that many positional arguments.
    """
    if isinstance(arrange, int):
        arrange = POSITIONAL[arrange]
    binding = Binding(operation, inspect.signature(arrange), arrange)
    for function in functions:
        first = _BINDINGS.get(id(function), (None, None))[1]
        _BINDINGS[id(function)] = (
            function,
            replace(first, wider=(*first.wider, binding)) if first else binding,
        )


def native(name: str, function: Callable[..., Any], *rules: Rule | None, template: str | None = None) -> None:
    """Define a primitive that is `function` itself, with one rule, or None, for each argument."""
    expose(define(Operation(name, function, rules, template)), len(rules), function)


def operation(
    *rules: Rule | None, name: str | None = None, **details: Any
) -> Callable[[Callable[..., Any]], Operation]:
    """Turn the decorated function into a primitive, by default of its name, with the fields `details`."""
    return lambda run: define(Operation(name or run.__name__, run, rules, **details))
