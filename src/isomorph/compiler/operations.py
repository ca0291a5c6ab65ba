"""What the compiler knows of each primitive: how to run it, and how to differentiate it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from isomorph import ir
from isomorph.ir.graph import primitive_of

# `rule(d, out, *arguments)` gives one argument's gradient from the result's gradient `d`. It is written
# in the language that the compiler reads, so it can be differentiated in turn.
Rule = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Operation:
    """In a graph it is `ir.Primitive(name)`, and takes all its arguments as operands, by position.

    Python code calls it like a function, and so may a compiled function.
    """

    name: str
    run: Callable[..., Any]
    # One for each argument; None, or too few, where no gradient flows. None if there is no rule at all.
    gradients: tuple[Rule | None, ...] | None = ()
    # A Python expression to use in place of a call of `run`, such as "{0} + {1}".
    template: str | None = None
    # A user's inference rule, from abstracts to an abstract.
    infer: Callable[..., ir.Abstract] | None = None
    # Whether its rules can be given the symbolic zero as `d`.
    takes_zero: bool = True

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.run(*arguments, **keywords)


OPERATIONS: dict[str, Operation] = {}


def define(operation: Operation) -> Operation:
    if OPERATIONS.setdefault(operation.name, operation) is not operation:
        raise ValueError(f"there is a primitive named {operation.name!r} already")
    return operation


def primitive_name(call: ir.CNode) -> str | None:
    primitive = primitive_of(call)
    return None if primitive is None else primitive.name
