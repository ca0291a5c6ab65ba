"""`jit`, `grad`, `value_and_grad` and `parse`: the driver that runs the stages and caches their results."""

import functools
import inspect
from collections import OrderedDict
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

from isomorph import ir
from isomorph.compiler import optimizer
from isomorph.compiler.autodiff.expansion import expand_gradients
from isomorph.compiler.backend.boundary import check_arguments, exported
from isomorph.compiler.backend.codegen import Code, generate
from isomorph.compiler.errors import Location
from isomorph.compiler.frontend import Program, read_program
from isomorph.compiler.primitives.structures import is_mutable
from isomorph.compiler.runtime import drive
from isomorph.structure import StructuralKey
from isomorph.structure.locks import ProcessLock
from isomorph.structure.naming import found_by_name

Source = Callable[..., Any] | ir.FuncGraph

_CACHED_PROGRAMS = 512
_VERSIONS = 16  # Of one function, for the different functions that it is given as arguments.


class _Build(NamedTuple):
    """The generated code of one graph, and the users' gradient rules that were compiled into it."""

    code: Code
    rules: list[Program]
    differentiates: bool

    def is_current(self) -> bool:
        return not self.rules or all(rule.is_current() for rule in self.rules)


# By structure, so that functions that differ only in their names compile once.
_builds: OrderedDict[tuple[StructuralKey, bool, tuple[Location, ...]], _Build] = OrderedDict()
_lock = ProcessLock()


def _build(program: Program, optimize: bool) -> _Build:
    """Differentiate, optimise and generate code for a program, through a least-recently-used cache."""
    graph = program.graph
    key = StructuralKey(graph), optimize, program.places
    with _lock.current:
        build = _builds.pop(key, None)
        if build is None or not build.is_current():
            expanded, rules = expand_gradients(graph, optimize)
            code = generate(optimizer.optimize(expanded) if optimize else expanded)
            build = _Build(code, rules, differentiates=expanded is not graph)
        _builds[key] = build
        if len(_builds) > _CACHED_PROGRAMS:
            _builds.popitem(last=False)
        return build


class Compiled:
    """A function that runs as generated Python code. Made by `jit`, `grad` and `value_and_grad`.

    It is specialised to the functions among its arguments, and compiled again when a global function that it
    uses is rebound. Data, global or not, is passed in at each call.

    >>> from isomorph import compiler
    >>> double = compiler.jit(lambda x: x + x)
    >>> isinstance(double, compiler.Compiled), double(4)
    (True, 8)
    >>> print(double.source)
    def lambda_...(x_...):
        return x_... + x_...
    <BLANKLINE>
    """

    def __init__(self, fn: Source, mode: str, argnum: int | tuple[int, ...], optimize: bool) -> None:
        if isinstance(fn, ir.FuncGraph):
            self.__name__ = self.__qualname__ = fn.name or "graph"
        elif callable(fn):
            functools.update_wrapper(self, fn, updated=())
        else:
            raise TypeError(f"{mode} takes a function or a FuncGraph, not {fn!r}")
        self._compiled_from = fn, mode, argnum
        self._optimize = optimize
        # By the addresses of the functions among the arguments, which each entry keeps alive.
        self._versions: dict[tuple[Any, ...], tuple[Program, _Build, object]] = {}
        self._arity = -1  # Of a call that needs no binding, once one has been seen.

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != self._arity:
            arguments = self._bind(arguments, keywords)
        functions: tuple[tuple[int, Any], ...] = ()
        if any(map(callable, arguments)):
            functions = tuple((at, each) for at, each in enumerate(arguments) if _is_function(each))
            arguments = tuple(each for each in arguments if not _is_function(each))
        program, build = self._version(functions)
        # `x += y` on an argument is checked only if that is mutable: the check would halve a loop's speed.
        if program.updated and (
            shared := [n for at, n in program.updated.items() if is_mutable(arguments[at])]
        ):
            program, build = self._version(functions, frozenset(shared))
        check = functools.partial(check_arguments, program.attributes, build.differentiates)
        inputs = program.inputs()
        check(arguments)
        if inputs and program.attributes:  # Globals are plain data, but a named tuple may have a field `T`.
            check_arguments(program.attributes, False, inputs)
        return exported(drive(build.code.entry(*inputs, *arguments)), check)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    @property
    def source(self) -> str:
        """The generated code."""
        return self._version(())[1].code.source

    def __repr__(self) -> str:
        fn, mode, _ = self._compiled_from
        return f"{mode}({getattr(self, '__qualname__', fn)})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        if found_by_name(self):  # As a decorator it has taken the name of its function.
            return str(vars(self)["__qualname__"])
        return Compiled, (*self._compiled_from, self._optimize)

    def _bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """All the arguments by position, with the defaults filled in."""
        fn: Any = self
        while isinstance(fn, Compiled):
            fn = fn._compiled_from[0]
        if isinstance(fn, ir.FuncGraph):
            if keywords or len(arguments) != len(fn.parameters):
                raise TypeError(f"the graph @{fn.name} takes {len(fn.parameters)} arguments, by position")
            return arguments
        if not isinstance(fn, functools.partial) and not inspect.isfunction(fn) and not keywords:
            return arguments  # Such as `np.sin`, whose signature has more than the compiler takes.
        bound = inspect.signature(fn, follow_wrapped=False).bind(*arguments, **keywords)
        if not keywords and len(bound.arguments) == len(bound.signature.parameters):
            self._arity = len(arguments)
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _version(
        self, functions: tuple[tuple[int, Any], ...], shared: frozenset[str] = frozenset()
    ) -> tuple[Program, _Build]:
        """The program and code for these function arguments, compiled if they are missing or stale."""
        key = tuple([(at, id(function)) for at, function in functions]), shared
        known = self._versions.get(key)
        if known is not None and known[0].is_current() and known[1].is_current():
            return known[:2]
        program = read_program(self, lift=True, functions=dict(functions), shared=shared)
        if len(self._versions) >= _VERSIONS:
            self._versions.clear()
        known = self._versions[key] = program, _build(program, self._optimize), functions
        return known[:2]


def _is_function(argument: object) -> bool:
    return callable(argument) and not isinstance(argument, type)


def jit(fn: Source, *, optimize: bool = True) -> Compiled:
    """Return `fn` as generated Python code, compiled on its first call.

    It sees changes to the globals and captured values that it uses. `fn` may also be a graph.

    A graph takes its arguments by position, and `parse` shows the primitive for any Python operation. An
    unknown primitive, one with attributes, or a wrong number of operands is a `CompileError` that names the
    call.

    The containers in a result share no memory with each other, but a closure in it may see one of them
    change.

    >>> from isomorph import compiler
    >>> @compiler.jit
    ... def factorial(n):
    ...     return n * factorial(n - 1) if n else 1
    >>> factorial(5)
    120
    """
    return Compiled(fn, "jit", 0, optimize)


def grad(fn: Source, argnum: int | tuple[int, ...] = 0, *, optimize: bool = True) -> Compiled:
    """Return the gradient of a function that returns one number. It has the structure of argument `argnum`.

    An element that was not picked adds nothing, even if its slope is NaN. That holds through elementwise
    functions, sums, rearrangements, products, `einsum` and `cumsum`. `linalg` takes each matrix of a stack as
    a whole, and `solve` each column of its right side. The padding of `convolve` is only a factor of 0.

    Inside compiled code, `fn` and the functions that it captures must be known once calls are inlined.
    Complex numbers and the keys of a dict have no gradient. A loop over the items of a large container
    differentiates in linear time, but its second derivative takes quadratic time.

    >>> from isomorph import compiler
    >>> def f(x, y):
    ...     return x * x * y
    >>> compiler.grad(f)(3.0, 2.0), compiler.grad(f, (0, 1))(3.0, 2.0)
    (12.0, (12.0, 9.0))
    """
    return Compiled(fn, "grad", argnum, optimize)


def value_and_grad(fn: Source, argnum: int | tuple[int, ...] = 0, *, optimize: bool = True) -> Compiled:
    """As `grad`, but the new function returns `(value, gradient)`.

    >>> from isomorph import compiler
    >>> compiler.value_and_grad(lambda x: x * x)(3.0)
    (9.0, 6.0)
    """
    return Compiled(fn, "value_and_grad", argnum, optimize)


for _function in (jit, grad, value_and_grad):
    vars(_function)["_compiles"] = _function.__name__  # How the parser knows them in compiled code.


def parse(fn: Callable[..., Any]) -> ir.FuncGraph:
    """Return the graph of a function, read from its source. Globals and captured values become constants.

    Uses of `grad` are expanded, so `parse(grad(f))` is the graph of a gradient.

    The defaults of `fn`'s own parameters are not in the graph. It also drops an assignment, or a call such
    as `linalg.inv`, whose result is unused. In it, `x += y` on an array or list can be a TypeError wherever
    another name might see the value.

    >>> from isomorph import compiler
    >>> def square(x):
    ...     return x * x
    >>> print(compiler.parse(square))
    graph @square(%x) {
      %1 = mul(%x, %x)
      return %1
    }
    """
    return expand_gradients(read_program(fn, lift=False).graph, simplify=False)[0]
