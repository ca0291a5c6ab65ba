"""The subset of Python's syntax that compiles, and the local, captured and free names of a function."""

import ast
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from isomorph.compiler.errors import CompileError
from isomorph.compiler.frontend.source import FunctionNode, SourceFile, find_source, out_of_date
from isomorph.structure.traversal import reachable

BINARY: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
}

_STATEMENTS = (
    *(ast.FunctionDef, ast.Return, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass),
    *(ast.If, ast.While, ast.For, ast.Break, ast.Continue),
)
_EXPRESSIONS = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Lambda, ast.Call, ast.Constant),
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Dict),
)
_DESCRIPTIONS = {
    "AsyncFunctionDef": "'async def'",
    "ClassDef": "'class'",
    "Delete": "'del'",
    "DictComp": "a comprehension",
    "GeneratorExp": "a generator expression",
    "ImportFrom": "'import'",
    "JoinedStr": "an f-string",
    "ListComp": "a comprehension",
    "NamedExpr": "':='",
    "Set": "a set",
    "SetComp": "a comprehension",
    "Starred": "unpacking with '*'",
    "TryStar": "'try'",
    "YieldFrom": "'yield from'",
}


_T = TypeVar("_T")


class lazy(Generic[_T]):
    """A `functools.cached_property` without its lock, on which a forked child can block in Python 3.11."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> _T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


def defaults_of(node: FunctionNode) -> list[ast.expr]:
    return [*node.args.defaults, *filter(None, node.args.kw_defaults)]


def walk(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes evaluated in the scope of `roots`, in source order: no annotations, no nested bodies."""
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        yield node
        children: list[ast.AST]
        if isinstance(node, FunctionNode):
            children = [*getattr(node, "decorator_list", ()), *defaults_of(node)]
        elif isinstance(node, ast.AnnAssign):
            children = [node.target, node.value] if node.value else [node.target]
        else:
            children = list(ast.iter_child_nodes(node))
        stack += reversed(children)


def reads(*roots: ast.AST) -> set[str]:
    return {n.id for n in walk(roots) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def writes(*roots: ast.AST) -> set[str]:
    names = set()
    for node in walk(roots):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
    return names


def is_endless(loop: ast.stmt) -> bool:
    return isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and bool(loop.test.value)


def _refusal(node: ast.AST) -> str | None:
    """The message that refuses `node`, or None if it is in the language."""
    match node:
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            return "values are immutable in compiled code: build a new one instead of assigning to a part"
        case ast.Expr(value=ast.Call()):
            return "the result of this call is not used, and compiled code has no side effects"
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) not in BINARY:
            return "a shift is not supported in compiled code"
        case ast.keyword(arg=None):
            return "unpacking with '**' is not supported in compiled code"
        case ast.Dict(keys=keys) if None in keys:
            return "unpacking with '**' is not supported in compiled code"
        case ast.stmt() | ast.expr() if not isinstance(node, (*_STATEMENTS, *_EXPRESSIONS)):
            kind = type(node).__name__
            return f"{_DESCRIPTIONS.get(kind, repr(kind.lower()))} is not supported in compiled code"
    return None


class Definition:
    """A `def` or `lambda` whose syntax has been checked, with the names that it binds and uses.

    Unreachable parts are checked too, because even there a `yield` or an `import` changes what the rest
    means. `captured` are its locals that nested functions use, and `free` the names that it takes from
    outside.
    """

    def __init__(self, file: SourceFile, node: FunctionNode) -> None:
        self.file = file
        self.name: str = getattr(node, "name", "lambda")
        self.location = file.locate(node)
        self.arguments = arguments = node.args
        if isinstance(node, ast.AsyncFunctionDef):
            raise CompileError("'async def' is not supported in compiled code", self.location)
        if variadic := arguments.vararg or arguments.kwarg:
            raise CompileError("*args and **kwargs are not supported in compiled code", file.locate(variadic))
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(node.body), node.body)]
            if isinstance(node, ast.Lambda)
            else node.body
        )
        self.nodes = list(walk(self.body))
        for part in self.nodes:
            if refusal := _refusal(part):
                raise CompileError(refusal, file.locate(part))
        self.parameters = [a.arg for a in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
        self.locals = {*self.parameters, *writes(*self.body)}
        self.nested = {n: Definition(file, n) for n in self.nodes if isinstance(n, FunctionNode)}
        inner = {name for definition in self.nested.values() for name in definition.free}
        self.captured = inner & self.locals
        self.free: set[str] = (reads(*self.body) | inner) - self.locals

    @lazy
    def updated(self) -> frozenset[str]:
        """The parameters that are targets of augmented assignments."""
        targets = [node.target for node in self.nodes if isinstance(node, ast.AugAssign)]
        return frozenset(writes(*targets).intersection(self.parameters))

    @lazy
    def returned(self) -> set[ast.expr]:
        """The expressions in tail position."""
        found = [node.value for node in self.nodes if isinstance(node, ast.Return) and node.value]
        return set(reachable(found, lambda n: (n.body, n.orelse) if isinstance(n, ast.IfExp) else ()))

    @lazy
    def passed_on(self) -> set[str]:
        """The names that it uses other than by calling them."""
        callees = {node.func for node in self.nodes if isinstance(node, ast.Call)}
        return {node.id for node in self.nodes if isinstance(node, ast.Name) and node not in callees}


_definitions: WeakKeyDictionary[FunctionType, tuple[object, Definition]] = WeakKeyDictionary()


def definition_of(function: FunctionType) -> Definition:
    """The checked definition of a Python function, cached until its code is replaced."""
    code, definition = _definitions.get(function, (None, None))
    if definition is None or code is not function.__code__:
        file, node, matches = find_source(function)
        # Test runners rewrite `assert`, and then its refusal says more than the mismatch does.
        definition = Definition(file, node)
        if not matches:
            raise out_of_date(function.__code__)
        _definitions[function] = function.__code__, definition
    return definition
