"""Name resolution in the function under translation, its closures, and the checks that it must run."""

import ast
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from inspect import Parameter, Signature
from typing import Any, Protocol

import numpy as np

from isomorph import ir
from isomorph.caching.variables import MISSING, Read, name_reader
from isomorph.compiler.frontend.emitter import NO_NAMES, Closure, Emitter, Function, Library, Static, Value
from isomorph.compiler.frontend.externals import is_data
from isomorph.compiler.frontend.liveness import CHECKED
from isomorph.compiler.frontend.syntax import Definition
from isomorph.compiler.graphs import graph_in
from isomorph.structure.traversal import reachable


class Effects:
    """Effect analysis on the call graph: which calls must run even if their results are unused.

    The effects are `raise`, a computation that runs only for its errors, and the run-time check of an update
    in place. A first translation of the program records them and the calls. If there is one, `propagate`
    runs, and a second translation keeps those calls.
    """

    def __init__(self) -> None:
        self.definitions: dict[ir.FuncGraph | None, Definition] = {}
        self.checking: list[Definition] = []  # The functions that have a check of their own.
        # None stands for a callee that is not known, and so may be any function.
        self._callers: defaultdict[Definition | None, set[Definition]] = defaultdict(set)
        self.effectful: set[Definition | None] = set()
        # Whether a check looks at memory, so that `np.asarray` must not copy.
        self.compares_memory = False
        self.raises = False

    @property
    def is_ordered(self) -> bool:
        """Whether checks run before the result. Not if all are for `x += y`: fingerprints pin that."""
        return self.raises or self.compares_memory

    def note_raise(self, definition: Definition) -> None:
        self.checking.append(definition)
        self.raises = True

    def note_call(self, caller: Definition, call: ir.CNode) -> bool:
        """Record an edge of the call graph, and return whether the call must run."""
        callee = self.definitions.get(graph_in(call.inputs[0]))
        self._callers[callee].add(caller)
        return callee in self.effectful

    def propagate(self) -> None:
        """Mark as effectful each function that checks or makes an indirect call, and all its callers."""
        self.effectful.update(reachable([None, *self.checking], self._callers.__getitem__))


@dataclass(frozen=True)
class Context:
    """Where the names that a definition does not assign come from."""

    # The variables of enclosing functions that are translated too; None if unassigned.
    enclosing: Mapping[str, Value | None]
    # The outermost of those functions, as a Python object, for its cells and globals.
    function: Any


class Translator(Library, Protocol):
    """What a `Scope` needs of the whole program, beyond what an `Emitter` does."""

    effects: Effects
    unsure: set[ir.GraphNode]  # The values of variables that some paths do not assign.

    def define(
        self, name: str, definition: Definition, signature: Signature, context: Context
    ) -> Function: ...


def signature_of(
    definition: Definition, defaults: Sequence[Value], keywords: Mapping[str, Value]
) -> Signature:
    """The signature of a definition, with compile-time values as its defaults."""
    arguments = definition.arguments
    positional = [(a.arg, Parameter.POSITIONAL_ONLY) for a in arguments.posonlyargs] + [
        (a.arg, Parameter.POSITIONAL_OR_KEYWORD) for a in arguments.args
    ]
    given = {name: value for (name, _), value in zip(positional[::-1], defaults[::-1], strict=False)}
    return Signature(
        [Parameter(name, kind, default=given.get(name, Parameter.empty)) for name, kind in positional]
        + [
            Parameter(a.arg, Parameter.KEYWORD_ONLY, default=keywords.get(a.arg, Parameter.empty))
            for a in arguments.kwonlyargs
        ]
    )


class Scope(Emitter):
    """The layer of the translator that maps each variable to its current value, as in building SSA form."""

    def __init__(
        self, library: Translator, graph: ir.FuncGraph, definition: Definition, context: Context
    ) -> None:
        super().__init__(library, graph, definition.location)
        self.translator = library
        self.definition = definition
        self.context = context
        self.arguments = dict(zip(definition.parameters, graph.parameters, strict=True))
        self.variables: dict[str, Value] = dict(self.arguments)
        self.variables[CHECKED] = Static(None)
        # The variables that may be assigned from here on.
        self.changing = NO_NAMES

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        before, self.location = self.location, self.definition.file.locate(node)
        yield
        self.location = before

    def require(self, check: ir.CNode) -> None:
        """Make the result depend on `check`. That is no array, so `augment` gives its first operand."""
        self.variables[CHECKED] = self.emit("augment", self.variables[CHECKED], check, name="checked")

    def checked(self, value: Value) -> ir.GraphNode:
        """`value`, as a node that depends on every check that has been required so far."""
        checks = self.variables[CHECKED]
        if isinstance(checks, Static):
            return self.node(value)
        if self.translator.effects.is_ordered:
            return self.emit("after", checks, value)
        return self.emit("augment", value, checks)

    def look_up(self, name: str) -> Value:
        """The value of a local, enclosing, global or built-in name."""
        function = self.context.function
        if name in self.definition.locals:
            value = self.variables.get(name)
        elif name in self.context.enclosing:
            value = self.context.enclosing[name]
        else:
            if name.startswith("__") and not name.endswith("__") and "." in function.__code__.co_qualname:
                raise self.error(f"the private name {name!r} is not supported here, as a class may rename it")
            owner = function if name in function.__code__.co_freevars else function.__globals__
            value = self.external((id(owner), "name", name), name, name_reader(function, name))
            if value is None:
                raise self.error(f"the name {name!r} is not defined")
        if value is None:
            raise self.error(f"the variable {name!r} may be unassigned here: give it a value on every path")
        return self.emit("assigned", value, name=name) if self.is_unsure(value) else value

    def is_unsure(self, value: Value) -> bool:
        return isinstance(value, ir.GraphNode) and value in self.translator.unsure

    def unassigned(self) -> ir.GraphNode:
        """The value of a variable on a path that has not assigned it."""
        self.translator.unsure.add(node := self.emit("unassigned"))
        return node

    def member(self, owner: object, name: str) -> Value:
        """An attribute of a module or a class."""
        read = partial(getattr, owner, name, MISSING)
        value = self.external((id(owner), name), name, read, constant=owner is np or owner is math)
        if value is None:
            raise self.error(f"{getattr(owner, '__name__', owner)} has no attribute {name!r}")
        return value

    def external(self, key: object, name: str, read: Read, constant: bool = False) -> Value | None:
        """What `read` gives, as a lifted parameter or a guarded constant. None if it is missing."""
        externals, value = self.library.externals, read()
        if value is MISSING:
            return None
        if externals.lift and not constant and is_data(value):
            return externals.lifted(key, name, read)
        # Some attributes, such as class methods, are a new object each time. None of them compiles.
        return Static(externals.guard(key, read), name)

    def close(self, value: Value, called: bool = False, transient: bool = False) -> Value:
        """Translate a closure with the present values of its free variables. Other values pass through.

        That is only right if they cannot change while it can still run. It cannot outlive the statement if it
        is `transient`, or if it is `called` on the spot and makes no function values itself.
        """
        if not isinstance(value, Closure):
            return value
        group = [value]
        captured: dict[str, Value | None] = {}
        for closure in group:
            for name in sorted(closure.definition.free & self.definition.locals):
                held = captured[name] = self.variables.get(name)
                if isinstance(held, Closure) and held not in group:
                    group.append(held)
        functions = {name for name, held in captured.items() if isinstance(held, Closure)}
        leaks = any(c.definition.makes_functions or c.definition.passed_on & functions for c in group)
        if not transient and (leaks or not called) and (late := self.changing.intersection(captured)):
            raise self.error(
                f"{min(late)!r} may be assigned after {value.name} has captured it, and Python would "
                "show the closure the new value: pass it as an argument, or give the new value another name"
            )
        # A version keeps these alive, so no id is used again.
        key = tuple(map(id, captured.values()))
        if key not in value.versions:
            enclosing = dict(self.context.enclosing)
            context = Context(enclosing, self.context.function)
            made = {c: self.translator.define(c.name, c.definition, c.signature, context) for c in group}
            enclosing.update({n: made[v] if isinstance(v, Closure) else v for n, v in captured.items()})
            value.versions[key] = made[value], captured
        return value.versions[key][0]
