"""Compile-time values, and the `Emitter` that turns them into nodes and writes calls into a graph.

While it is translated, an expression stands for a `Value`: a graph node, a `Static`, a `Function` or a
`Closure`. Only graph nodes are left at run time.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from types import FunctionType, ModuleType
from typing import Any, Protocol

import numpy as np

from isomorph import ir
from isomorph.compiler import primitives
from isomorph.compiler.adoption import adopt
from isomorph.compiler.errors import CompileError, Location
from isomorph.compiler.frontend.externals import SCALARS, Externals, is_data
from isomorph.compiler.frontend.prelude import BUILTINS, mapped, max_by, min_by
from isomorph.compiler.frontend.syntax import Definition
from isomorph.compiler.graphs import emit, finish
from isomorph.compiler.operations import OPERATIONS
from isomorph.compiler.primitives.language import class_primitive, error_name, is_named_tuple


@dataclass(frozen=True, eq=False)
class Static:
    """A Python object that is known when compiling: a module, a callable, a literal, a default."""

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
    # Those whose items it changes. `owned` lists one as `argument_place(name)` if no caller at all can tell.
    changes: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Closure:
    """A local function that is not translated yet, because Python binds its free variables late.

    `Scope.close` translates it where its name is read.
    """

    name: str
    definition: Definition
    signature: Signature
    # Its translations, by the addresses of the values that each captured.
    versions: dict[tuple[int, ...], tuple[Function, object]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Spread:
    """A tuple that stands for all the `*arguments` of a primitive."""

    items: ir.GraphNode


Value = ir.GraphNode | Static | Function | Closure


NO_NAMES: frozenset[str] = frozenset()


class Library(Protocol):
    """What an `Emitter` needs of the whole program: its externals, and the functions that it calls."""

    externals: Externals

    def function(self, function: FunctionType) -> Function: ...

    def compares_memory(self) -> bool: ...


def argument_place(name: str) -> str:
    """The name, for alias analysis, of the value that a parameter was given."""
    return f"<argument {name}>"


def new_graph(name: str, parameters: Sequence[str] = ()) -> ir.FuncGraph:
    return ir.FuncGraph([ir.Parameter(parameter) for parameter in parameters], name=name)


def _describe(value: object) -> str:
    if isinstance(value, ModuleType):
        return f"the module {value.__name__}"
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) else f"a value of type {type(value).__name__}"


def _positional(count: int) -> Signature:
    return Signature([Parameter(f"x{i}", Parameter.POSITIONAL_ONLY) for i in range(count)])


class Emitter:
    """Writes calls into `graph`. Each call, and each error, gets the current source `location`."""

    def __init__(self, library: Library, graph: ir.FuncGraph, location: Location | None) -> None:
        self.library = library
        self.graph = graph
        self.location = location
        self._open: set[int] = set()  # The containers being lowered, to detect a cycle.

    def error(self, message: str) -> CompileError:
        return CompileError(message, self.location)

    @contextmanager
    def inside(self, graph: ir.FuncGraph) -> Iterator[None]:
        """Write into another graph for the length of the block."""
        before, self.graph = self.graph, graph
        yield
        self.graph = before

    def emit(self, callee: str | Value, *arguments: Value, name: str = "") -> ir.CNode:
        head = callee if isinstance(callee, str) else self.node(callee)
        if isinstance(head, str) and head in OPERATIONS and OPERATIONS[head].located and self.location:
            self.library.externals.places.append(self.location)
        return emit(self.graph, head, *map(self.node, arguments), name=name, at=self.location)

    def node(self, value: Value) -> ir.GraphNode:
        """Lower a compile-time value to a graph node."""
        if isinstance(value, ir.GraphNode):
            return value
        if isinstance(value, Static):
            return self._object(value)
        assert isinstance(value, Function), "a closure is translated when its name is read"
        parameters = value.signature.parameters.values()
        positional = [p.name for p in parameters if p.kind is not Parameter.KEYWORD_ONLY]
        if len(positional) == len(parameters):
            return value.make(self.graph, NO_NAMES)
        # Whoever receives it can only pass arguments by position.
        return self._wrap(value.name, positional, lambda inner, given: inner.call(value, given, {}))

    def _wrap(
        self, name: str, parameters: Sequence[str], body: Callable[["Emitter", list[Value]], Value]
    ) -> ir.GraphNode:
        """A new graph, as a constant, that returns what `body` emits for its parameters."""
        inner = Emitter(self.library, new_graph(name, parameters), self.location)
        finish(inner.graph, inner.node(body(inner, list(inner.graph.parameters))))
        return ir.ValueNode(inner.graph)

    def _unary(self, function: Value) -> Value:
        """A function that will be given one argument, with its defaults filled in while it is known."""
        if isinstance(function, ir.GraphNode) or (isinstance(function, Static) and function.value is None):
            return function
        return self._wrap("each", ["item"], lambda inner, given: inner.call(function, given, {}))

    def _object(self, static: Static) -> ir.GraphNode:
        """Lower a Python object: to a constant, a lifted parameter, or the calls that build it."""
        value, externals = static.value, self.library.externals
        kind = type(value)
        if kind is int and not -(2**63) <= value < 2**63:
            # An IntImm has 64 bits.
            high, low = divmod(value, 2**62)
            return self.emit("add", self.emit("mul", Static(high), Static(2**62)), Static(low))
        if kind in SCALARS:
            return ir.ValueNode(value, static.name)
        if is_data(value):
            if externals.lift:
                return externals.lifted(id(value), static.name or "value", lambda: value)
            if kind is np.ndarray:
                return ir.ValueNode(ir.TensorValue(value), static.name)
            if isinstance(value, np.generic):
                # As an immediate it would come back as a Python number, which promotes differently.
                return self.emit("getitem", ir.ValueNode(ir.TensorValue(np.array(value))), ir.ValueNode(()))
        if value is ...:
            return self.emit("ellipsis")
        if isinstance(value, np.dtype) or (kind is type and issubclass(value, np.number | np.bool_)):
            return self.emit("np.dtype", Static(self._dtype_name(value)))
        if is_named_tuple(kind):
            return self._instance(kind, [*map(Static, value)], static.name)
        if kind is slice or kind is range:
            parts = value.start, value.stop, value.step
            return self.emit("range" if kind is range else "make_slice", *map(Static, parts))
        if kind in (tuple, list, dict):
            if id(value) in self._open:
                raise self.error(f"a {kind.__name__} that holds itself cannot be used in compiled code")
            externals.guard_contents(value)
            items = [part for pair in value.items() for part in pair] if kind is dict else value
            self._open.add(id(value))
            node = self.emit(f"make_{kind.__name__}", *map(Static, items), name=static.name)
            self._open.remove(id(value))
            return node
        if not callable(value):
            raise self.error(f"{_describe(value)} cannot be used as a value in compiled code")
        return self.node(self.function(value))

    def _dtype_name(self, value: Any) -> str:
        with suppress(TypeError):
            if (dtype := np.dtype(value)).kind in "biuf" and dtype.isnative:
                return str(dtype.name)
        raise self.error(f"the dtype {value} is not supported in compiled code")

    def _operand(self, item: Any, is_built_in: bool) -> Value:
        """An operand from a binding: an argument, a default, or a tuple of either."""
        if isinstance(item, tuple) and is_built_in:
            if item and isinstance(item[0], Static) and isinstance(item[0].value, Spread):
                return item[0].value.items
            return self.emit("make_tuple", *[self._operand(each, is_built_in) for each in item])
        if is_built_in and isinstance(item, Static) and any(item.value is cls for cls in (bool, int, float)):
            return Static(self._dtype_name(item.value))
        return item if isinstance(item, Value) else ir.ValueNode(item)

    def _instance(self, cls: type, items: Sequence[Value], name: str) -> ir.CNode:
        """A named tuple or an exception."""
        if issubclass(cls, tuple):
            self.library.externals.records.add(cls)
        known = error_name(cls)
        maker = Static(known) if known else self.emit(class_primitive(cls).name)
        return self.emit("instance", maker, self.emit("make_tuple", *items), name=name)

    def _construct(
        self, cls: Any, arguments: Sequence[Value], keywords: Mapping[str, Value], name: str
    ) -> Value:
        if issubclass(cls, tuple):
            defaults = {key: Static(value) for key, value in cls._field_defaults.items()}
            kind = Parameter.POSITIONAL_OR_KEYWORD
            fields = [Parameter(key, kind, default=defaults.get(key, Parameter.empty)) for key in cls._fields]
            arguments = list(self._bind(cls.__name__, Signature(fields), arguments, keywords).values())
        elif keywords:
            raise self.error("an exception takes its arguments by position in compiled code")
        return self._instance(cls, arguments, name)

    def function(self, value: Any) -> Function:
        """A Python callable as a function of a fixed number of parameters."""
        if wrapped := getattr(value, "_compiled_from", None):
            inner, mode, argnum = wrapped
            return self.transformed(mode, self.function(inner), ir.ValueNode(argnum))
        if isinstance(value, ir.FuncGraph):
            graph = ir.ValueNode(adopt(value))
            return Function(value.name, _positional(len(value.parameters)), lambda *_: graph)
        if type(value) is functools.partial:
            return self._partial(value)
        if (arity := self._arity(value)) is not None:
            return self._forwarding(value, _positional(arity))
        value = BUILTINS.get(id(value), value)
        if not isinstance(value, FunctionType) or hasattr(value, "_compiles") or _is_numpy(value):
            raise self.error(f"{_describe(value)} is not a function that compiled code can use")
        try:
            return self.library.function(value)
        except CompileError as error:
            if self.location:
                error.add_note(f"{value.__name__} is used at {self.location.file}:{self.location.line}")
            raise

    def _arity(self, value: Any) -> int | None:
        if value is min or value is max:
            return 2
        binding = primitives.lookup(value)
        return None if binding is None else binding.arity

    def _forwarding(self, value: Any, signature: Signature) -> Function:
        """A function that only passes its arguments on to `value`, so that `value` can be first-class."""
        name = getattr(value, "__name__", None) or getattr(value, "name", "partial")
        parameters = list(signature.parameters.values())
        count = sum(p.kind is not Parameter.KEYWORD_ONLY for p in parameters)

        def body(inner: Emitter, given: list[Value]) -> Value:
            keywords = {p.name: node for p, node in zip(parameters[count:], given[count:], strict=True)}
            return inner.call(Static(value), given[:count], keywords)

        return Function(name, signature, lambda *_: self._wrap(name, list(signature.parameters), body))

    def _partial(self, value: "functools.partial[Any]") -> Function:
        if (arity := self._arity(value.func)) is not None:
            return self._forwarding(value, _positional(max(arity - len(value.args), 0)))

        def stub() -> None: ...

        # `inspect` knows what is left of a signature, but must not follow `__wrapped__` to find it.
        stub.__signature__ = self.function(value.func).signature  # type: ignore[attr-defined]
        keywords = {key: Static(item, key) for key, item in value.keywords.items()}
        try:
            signature = inspect.signature(functools.partial(stub, *value.args, **keywords))
        except ValueError:
            raise self.error(f"the arguments of this partial do not fit {_describe(value.func)}") from None
        return self._forwarding(value, signature)

    def transformed(self, mode: str, function: Function, argnum: Value) -> Function:
        """`function` under `jit`, `grad` or `value_and_grad`. The last two are primitives until expanded."""
        if mode == "jit":
            return function
        location = self.location

        def make(graph: ir.FuncGraph, owned: frozenset[str]) -> ir.GraphNode:
            return Emitter(self.library, graph, location).emit(mode, function.make(graph, owned), argnum)

        return Function(function.name, function.signature, make, function.updates, function.changes)

    def call(
        self,
        callee: Value,
        arguments: Sequence[Value],
        keywords: Mapping[str, Value],
        spare: Iterable[int | str] = (),
        name: str = "",
        unseen: Iterable[int | str] = (),
    ) -> Value:
        """Emit a call, binding keywords and defaults if the callee is known.

        `spare` has the positions and keywords of the arguments that have no live alias afterwards, which the
        callee may therefore update in place. Those in `unseen` are not the program's own arguments either.
        """
        if isinstance(callee, Static):
            value = callee.value
            if type(value) is functools.partial:
                self.library.externals.guard_contents(value.keywords)
                given = {**{key: Static(item, key) for key, item in value.keywords.items()}, **keywords}
                return self.call(Static(value.func), [*map(Static, value.args), *arguments], given, (), name)
            if not callable(value):
                raise self.error(f"{_describe(value)} cannot be called")
            if mode := getattr(value, "_compiles", None):
                return self._transform(mode, arguments, keywords)
            if is_named_tuple(value) or (isinstance(value, type) and issubclass(value, Exception)):
                return self._construct(value, arguments, keywords, name)
            if value is dict and keywords and not arguments:
                return self.emit(
                    "make_dict", *[part for key in keywords for part in (Static(key), keywords[key])]
                )
            if value is mapped and arguments:
                arguments = [self._unary(arguments[0]), *arguments[1:]]
            if (value is min or value is max or value is sorted) and "key" in keywords:
                keywords = {**keywords, "key": self._unary(keywords["key"])}
            if (value is min or value is max) and len(arguments) == 1 and [*keywords] == ["key"]:
                value = min_by if value is min else max_by
            elif value is min or value is max:
                if keywords or not arguments:
                    raise self.error(f"{value.__name__}() takes only values to compare in compiled code")
                if len(arguments) > 1:
                    return functools.reduce(functools.partial(self.emit, f"{value.__name__}2"), arguments)
                value = BUILTINS[id(value)]
            elif binding := primitives.lookup(value):
                if value is np.asarray and len(arguments) == 1 and self.library.compares_memory():
                    keywords = {"dtype": Static(None), **keywords}  # Without it, the primitive copies.
                binding = binding.fitting(arguments, keywords)
                try:
                    operands = binding.bind(list(arguments), dict(keywords))
                except TypeError as error:
                    raise self.error(str(error)) from None
                nodes = [self._operand(item, binding.operation.takes_zero) for item in operands]
                return self.emit(binding.operation.name, *nodes, name=name)
            callee = self.function(value)
        if isinstance(callee, Function):
            bound = self._bind(callee.name, callee.signature, arguments, keywords)
            # `spare` is worked out on demand, and few functions need it.
            names = (list(bound)[at] if isinstance(at, int) else at for at in spare)
            owned = callee.updates and callee.updates.intersection(names)
            if callee.changes:
                names = (list(bound)[at] if isinstance(at, int) else at for at in unseen)
                owned |= set(map(argument_place, callee.changes.intersection(names)))
            return self.emit(callee.make(self.graph, owned), *bound.values(), name=name)
        if keywords:
            raise self.error(
                "keyword arguments need a function that is known when compiling: pass by position"
            )
        return self.emit(callee, *arguments, name=name)

    def _bind(
        self, name: str, signature: Signature, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> dict[str, Value]:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise self.error(f"{name}(): {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def _transform(self, mode: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        """Translate a call of `jit`, `grad` or `value_and_grad` inside compiled code."""
        parameters = [
            Parameter("fn", Parameter.POSITIONAL_OR_KEYWORD),
            Parameter("argnum", Parameter.POSITIONAL_OR_KEYWORD, default=Static(0)),
            Parameter("optimize", Parameter.KEYWORD_ONLY, default=Static(True)),
        ]
        bound = self._bind(
            mode, Signature(parameters[::2] if mode == "jit" else parameters), arguments, keywords
        )
        function = bound["fn"]
        if mode == "jit":
            return function
        if isinstance(function, Static):
            function = self.function(function.value)
        if isinstance(function, Function):
            return self.transformed(mode, function, bound["argnum"])
        return self.emit(mode, function, bound["argnum"])


def _is_numpy(function: FunctionType) -> bool:
    # Refusing NumPy's own source would point at a line that the user did not write.
    return str(function.__globals__.get("__name__")).partition(".")[0] == "numpy"
