"""What an expression can stand for while it is translated. Only graph nodes are left at run time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import Signature
from typing import Any

from isomorph import ir
from isomorph.compiler.frontend.syntax import Definition


@dataclass(frozen=True, eq=False)
class Static:
    """A Python object that is known now: a module, a callable, a literal, a default."""

    value: Any
    name: str = ""


@dataclass(frozen=True, eq=False)
class Function:
    """A function with a known signature, whose defaults are `Value`s.

    `make(graph, owned)` gives a node, valid in `graph`, that takes every parameter by position. `owned` names
    the parameters whose arguments the caller has no more use for.
    """

    name: str
    signature: Signature
    make: Callable[[ir.FuncGraph, frozenset[str]], ir.GraphNode]
    # The parameters that it updates in place, which are all that `owned` need cover.
    updates: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Closure:
    """A local function that is not translated yet: Python reads its free variables late, and so do we."""

    name: str
    definition: Definition
    signature: Signature
    # By the values that it captured.
    versions: dict[tuple[int, ...], tuple[Function, object]] = field(default_factory=dict)


Value = ir.GraphNode | Static | Function | Closure
