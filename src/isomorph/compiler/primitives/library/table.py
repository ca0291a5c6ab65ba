"""Defines a primitive from a function and the parameters of it that compiled code supports."""

import ast
import inspect
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Any, NamedTuple

import numpy as np

from isomorph.compiler.operations import Operation, define
from isomorph.compiler.primitives.bindings import expose


class Entry(NamedTuple):
    """What the analyses need to know of such a primitive."""

    # The positions of the operands whose contents decide no shape or type in the result.
    data: tuple[int, ...]
    may_view: bool  # Whether the result may share memory with an operand.


ENTRIES: dict[str, Entry] = {}


def _signature(parameters: str) -> Signature:
    tree = ast.parse(f"lambda {parameters}: None", mode="eval").body
    assert isinstance(tree, ast.Lambda)
    found = tree.args
    defaults = [None] * (len(found.args) - len(found.defaults)) + found.defaults
    rows: list[tuple[ast.arg, Any, ast.expr | None]] = [
        *[(a, Parameter.POSITIONAL_OR_KEYWORD, d) for a, d in zip(found.args, defaults, strict=True)],
        *[(a, Parameter.VAR_POSITIONAL, None) for a in filter(None, [found.vararg])],
        *[(a, Parameter.KEYWORD_ONLY, d) for a, d in zip(found.kwonlyargs, found.kw_defaults, strict=True)],
    ]
    return Signature(
        [Parameter(a.arg, kind, default=ast.literal_eval(d) if d else Parameter.empty) for a, kind, d in rows]
    )


def _runner(function: Callable[..., Any], signature: Signature) -> Callable[..., Any]:
    """`function` with one operand for each parameter. The one for `*arguments` is a tuple."""
    parameters = list(signature.parameters.values())

    def run(*operands: Any) -> Any:
        arguments, keywords = [], {}
        for parameter, operand in zip(parameters, operands, strict=True):
            if parameter.kind is Parameter.VAR_POSITIONAL:
                arguments += operand
            elif parameter.default is Parameter.empty:
                arguments.append(operand)
            # NumPy may tell a default that is left out from one that is given.
            elif type(operand) is not type(parameter.default) or operand != parameter.default:
                keywords[parameter.name] = operand
        return function(*arguments, **keywords)

    vars(run)["__signature__"] = Signature([Parameter(p.name, Parameter.POSITIONAL_ONLY) for p in parameters])
    return run


def entry(
    name: str,
    parameters: str | Signature,
    data: int | Sequence[int] = 1,
    *,
    run: Callable[..., Any] | None = None,
    functions: Sequence[object] | None = None,
    may_view: bool = False,
    **details: Any,
) -> Operation:
    """Define the primitive `np.<name>`, and compile calls of `functions` to it.

    Both `run` and `functions` default to NumPy's function of that name. A number for `data` counts from the
    first operand. `details` are fields of the `Operation`.
    """
    signature = _signature(parameters) if isinstance(parameters, str) else parameters
    if functions is None:
        functions = [getattr(np.linalg if "." in name else np, name.rpartition(".")[2])]
    function: Any = run or functions[0]
    operation = define(Operation(f"np.{name}", _runner(function, signature), **details))
    ENTRIES[operation.name] = Entry(tuple(range(data) if isinstance(data, int) else data), may_view)

    def arrange(*arguments: Any, **keywords: Any) -> list[Any]:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return list(bound.arguments.values())

    vars(arrange)["__signature__"] = signature
    expose(operation, arrange, *functions)
    return operation


def entries(names: str, parameters: str, data: int | Sequence[int] = 1, **details: Any) -> None:
    """An `entry` for each of several names."""
    for name in names.split():
        entry(name, parameters, data, **details)


def decomposed(name: str, data: int | Sequence[int] = 1, **details: Any) -> Callable[[Any], Any]:
    """An `entry` that has the parameters of the decorated function, and is differentiated as that is."""

    def decorate(decomposition: Callable[..., Any]) -> Any:
        parameters = inspect.signature(decomposition).parameters.values()
        signature = Signature([p.replace(annotation=Parameter.empty) for p in parameters])
        if "run" in details:  # NumPy has no function object for it, so a stand-in is what gets called.
            details["functions"] = [lambda *given, **named: details["run"](*given, **named)]
        entry(name, signature, data, gradients=None, decomposition=decomposition, **details)
        return details["functions"][0] if "run" in details else decomposition

    return decorate
