"""The subset of Python's syntax that compiles, and the local, captured and free names of a function."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from isomorph.compiler.errors import CompileError
from isomorph.compiler.frontend.desugar import Comprehension, Update, desugared, own_children
from isomorph.compiler.frontend.source import FunctionNode, SourceFile, find_source, out_of_date
from isomorph.structure.locks import cached_property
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
    ast.LShift: "lshift",
    ast.RShift: "rshift",
}

_STATEMENTS = (
    *(ast.FunctionDef, ast.Return, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass),
    *(ast.If, ast.While, ast.For, ast.Break, ast.Continue, Update),
)
_EXPRESSIONS = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Lambda, ast.Call, ast.Constant),
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Dict, Comprehension),
)
_DESCRIPTIONS = {
    "AsyncFunctionDef": "'async def'",
    "ClassDef": "'class'",
    "Delete": "'del'",
    "GeneratorExp": "a generator expression that `sum`, `list` or the like does not use up at once",
    "ImportFrom": "'import'",
    "NamedExpr": "':='",
    "Raise": "'raise' with a cause, or without an exception,",
    "Set": "a set",
    "SetComp": "a set",
    "TryStar": "'try'",
    "YieldFrom": "'yield from'",
}


def defaults_of(node: FunctionNode) -> list[ast.expr]:
    return [*node.args.defaults, *filter(None, node.args.kw_defaults)]


def walk(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes evaluated in the scope of `roots`, in source order: no annotations, no nested bodies."""
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(own_children(node))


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


def _binds(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.FunctionDef)


def is_endless(loop: ast.stmt) -> bool:
    return isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and bool(loop.test.value)


def _refusal(node: ast.AST) -> str | None:
    """The message that refuses `node`, or None if it is in the language."""
    match node:
        case ast.Subscript(ctx=ast.Store()):
            return "compiled code can assign to an item only of a variable: give this value a name first"
        case ast.Attribute(ctx=ast.Store()):
            return "assigning to an attribute is not supported in compiled code"
        case ast.Starred():
            return None  # `desugar` leaves only those among arguments.
        case ast.keyword(arg=None):
            return "unpacking with '**' is not supported in compiled code"
        case ast.stmt() | ast.expr() if not isinstance(node, (*_STATEMENTS, *_EXPRESSIONS)):
            kind = type(node).__name__
            return f"{_DESCRIPTIONS.get(kind, repr(kind.lower()))} is not supported in compiled code"
    return None


class Definition:
    """A `def` or `lambda` whose syntax has been checked, with the names that it binds and uses.

    Unreachable parts are checked too, because even there a `yield` or an `import` changes what the rest
    means. `captured` are its locals that nested functions use, and `free` the names that it takes from
    outside. A comprehension is over when its expression is, so it only reads names, and captures none.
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
        is_lambda = isinstance(node, ast.Lambda)
        body: Any = [ast.copy_location(ast.Return(node.body), node.body)] if is_lambda else node.body  # type: ignore[arg-type]
        self.body = desugared(body)
        self.nodes = list(walk(self.body))
        for part in self.nodes:
            if refusal := _refusal(part):
                raise CompileError(refusal, file.locate(part))
        self.parameters = [a.arg for a in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
        updates = [part for part in self.nodes if isinstance(part, Update)]
        self.has_updates = bool(updates)
        own = {part.target for part in updates}
        self.locals = {*self.parameters, *writes(*[n for n in self.nodes if _binds(n) and n not in own])}
        for part in updates:
            if part.target.id not in self.locals:
                message = f"compiled code cannot change {part.target.id!r}, which belongs to an outer scope"
                raise CompileError(message, file.locate(part))
        # The parameters that are changed in place, other than by an augmented assignment.
        self.changed = frozenset(name.id for name in own).intersection(self.parameters)
        self.nested: dict[ast.AST, Definition] = {}
        self.makes_functions = False
        # The names that it uses other than by calling them, and those that its functions take from outside.
        callees = {part.func for part in self.nodes if isinstance(part, ast.Call)}
        self.passed_on = {n.id for n in self.nodes if isinstance(n, ast.Name) and n not in callees}
        held: set[str] = set()
        for part in self.nodes:
            if isinstance(part, FunctionNode):
                self.nested[part] = Definition(file, part)
                held |= self.nested[part].free
                self.makes_functions = True
            elif isinstance(part, Comprehension):
                inner = self.nested[part] = Definition(file, part.function)
                part.uses = [ast.Name(name, ast.Load()) for name in sorted(inner.free)]
                held |= inner.held
                self.makes_functions |= inner.makes_functions
                self.passed_on |= inner.passed_on - inner.locals
        self.captured = held & self.locals
        self.held: set[str] = held - self.locals
        self.free: set[str] = (reads(*self.body) | held) - self.locals

    @cached_property
    def updated(self) -> frozenset[str]:
        """The parameters that are targets of augmented assignments."""
        targets = [node.target for node in self.nodes if isinstance(node, ast.AugAssign)]
        return frozenset(writes(*targets).intersection(self.parameters))

    @cached_property
    def returned(self) -> set[ast.expr]:
        """The expressions in tail position."""
        found = [node.value for node in self.nodes if isinstance(node, ast.Return) and node.value]
        return set(reachable(found, lambda n: (n.body, n.orelse) if isinstance(n, ast.IfExp) else ()))

    @cached_property
    def shared_defaults(self) -> list[str]:
        """The parameters whose defaults may be arrays, lists or dicts."""
        found = self.arguments
        positional = zip([*found.posonlyargs, *found.args][::-1], found.defaults[::-1], strict=False)
        pairs = [*positional, *zip(found.kwonlyargs, found.kw_defaults, strict=True)]
        return [name.arg for name, default in pairs if default and not isinstance(default, ast.Constant)]

    @cached_property
    def helpers(self) -> dict[str, "Definition"]:
        """The local functions whose names are bound once, and to nothing else."""
        bound = Counter([*self.parameters, *(name for n in self.nodes if _binds(n) for name in writes(n))])
        found = {}
        for node in self.nodes:
            match node:
                case ast.FunctionDef(name=name, decorator_list=[]) if bound[name] == 1:
                    found[name] = self.nested[node]
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda()) if bound[name] == 1:
                    found[name] = self.nested[node.value]
        return found


_definitions: WeakKeyDictionary[FunctionType, tuple[object, Definition]] = WeakKeyDictionary()


def definition_of(function: FunctionType) -> Definition:
    """The checked definition of a Python function, cached until its code is replaced."""
    code, definition = _definitions.get(function, (None, None))
    if definition is None or code is not function.__code__:
        file, node, matches = find_source(function)
        definition = Definition(file, node)
        if not matches and "@pytest_ar" in function.__code__.co_names:
            message = "pytest has rewritten this function's 'assert': define it outside the test modules"
            raise CompileError(message, definition.location)
        if not matches:
            raise out_of_date(function.__code__)
        _definitions[function] = function.__code__, definition
    return definition
