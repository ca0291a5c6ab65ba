"""Rewrites richer syntax into the few forms that are translated. The tree that it is given stays as it is.

`assert`, `raise`, f-strings and stars become calls of primitives. A comprehension becomes a function that is
called on the spot, and each way to change a value in place becomes an `Update` of a variable.
"""

import ast
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count
from typing import Any, TypeVar

from isomorph.compiler.primitives import language, updates
from isomorph.structure.traversal import fold

_N = TypeVar("_N", bound=ast.AST)

CHANGING_METHODS = ("append", "extend", "insert", "pop", "reverse", "sort", "fill", "update")
_CHANGING_FUNCTIONS = ("at", "fill_diagonal", "put_along_axis")
# Functions that use up an iterator at once, so that a list can stand for it.
CONSUMERS = ("all", "any", "dict", "fsum", "list", "max", "min", "prod", "sorted", "sum", "tuple")
_ITERATORS = ("enumerate", "reversed", "zip")


class Comprehension(ast.expr):
    """A call of `function`, which builds a list or dict, with `arguments`.

    `uses` are the names that the function reads from outside. `element` and `generators` are as they were
    written. If it stands for an iterator, `consumer` names the function that must take it.
    """

    _fields = ("arguments", "uses", "function")
    arguments: list[ast.expr]
    uses: list[ast.Name]
    function: ast.FunctionDef
    element: ast.expr
    generators: list[ast.comprehension]
    consumer: str | None


class Update(ast.stmt):
    """A change in place of what the keys `path` lead to in the variable `old`, which is also `target`.

    `how` is None to assign `operands[0]` to the last key, an operator for an augmented assignment to it, the
    name of a method, or the expression for a function such as `np.fill_diagonal`.
    """

    _fields = ("operands", "old", "path", "target")
    operands: list[ast.expr]
    old: ast.Name
    path: list[ast.expr]
    target: ast.Name
    how: ast.operator | ast.expr | str | None

    @property
    def is_deep(self) -> bool:
        """Whether it may change something that the variable holds, and not only the variable's own object."""
        return len(self.path) > (self.how is None)


def own_children(node: ast.AST) -> list[ast.AST]:
    """The children that are evaluated in the same scope: no annotations, and no nested bodies."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        return [*getattr(node, "decorator_list", ()), *defaults]
    if isinstance(node, ast.AnnAssign):
        return [node.target, node.value] if node.value else [node.target]
    if isinstance(node, Comprehension):
        return [*node.arguments, *node.uses]
    return list(ast.iter_child_nodes(node))


def desugared(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """A function's body, rewritten. What has no simpler form is left for `syntax` to refuse."""
    temporaries = (f"part.{number}" for number in count())

    def build(node: ast.AST, parts: list[Any]) -> Any:
        new = _with_children(node, dict(zip(map(id, own_children(node)), parts, strict=True)))
        return _Writer(node, temporaries).rewritten(new)

    module: ast.AST = ast.Module(list(body), [])
    return list(fold(module, own_children, build).body)


def _with_children(node: _N, new: dict[int, Any]) -> _N:
    """A copy of `node` with other children. A statement may have become several."""
    copy = type(node).__new__(type(node))
    for name, value in vars(node).items():
        if isinstance(value, list):
            parts = [new.get(id(each), each) for each in value]
            value = [each for part in parts for each in (part if isinstance(part, list) else [part])]
        elif isinstance(value, ast.arguments):
            value = _with_children(value, new)
        setattr(copy, name, new.get(id(value), value))
    return copy


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _called_name(node: ast.AST) -> str | None:
    callee = node.func if isinstance(node, ast.Call) else None
    return getattr(callee, "id", None) or getattr(callee, "attr", None)


def _is_simple(target: ast.expr) -> bool:
    """Whether a target is only names, in tuples and lists."""
    parts = [target]
    for part in parts:
        parts += getattr(part, "elts", ())
    return all(isinstance(part, ast.Name | ast.Tuple | ast.List) for part in parts)


def _has_star(items: Sequence[ast.expr]) -> bool:
    return any(isinstance(item, ast.Starred) for item in items)


class _Writer:
    """Rewrites one node, whose children are rewritten already. New nodes get the place of `source`."""

    def __init__(self, source: ast.AST, temporaries: Iterator[str]) -> None:
        self._source = source
        self._temporaries = temporaries

    def _new(self, cls: type[_N], **fields: Any) -> _N:
        node = cls.__new__(cls)
        vars(node).update(fields)
        return ast.copy_location(node, self._source)

    def _constant(self, value: object) -> ast.expr:
        return self._new(ast.Constant, value=value, kind=None)

    def _call(self, function: object, *arguments: ast.expr) -> ast.expr:
        return self._new(ast.Call, func=self._constant(function), args=list(arguments), keywords=[])

    def _name(self, name: str, context: type[ast.expr_context] = ast.Load) -> ast.Name:
        return self._new(ast.Name, id=name, ctx=context())

    def _let(self, name: str, value: ast.expr) -> ast.stmt:
        return self._new(ast.Assign, targets=[self._name(name, ast.Store)], value=value)

    def _list(self, *items: ast.expr) -> ast.expr:
        return self._new(ast.List, elts=list(items), ctx=ast.Load())

    def _if(self, test: ast.expr, body: ast.stmt, wanted: bool = True) -> ast.stmt:
        test = test if wanted else self._new(ast.UnaryOp, op=ast.Not(), operand=test)
        return self._new(ast.If, test=test, body=[body], orelse=[])

    def _joined(self, op: ast.operator, parts: Sequence[ast.expr]) -> ast.expr:
        return reduce(lambda left, right: self._new(ast.BinOp, left=left, op=op, right=right), parts)

    def _raise(self, error: ast.expr) -> ast.stmt:
        if not isinstance(error, ast.Call):
            error = self._new(ast.Call, func=error, args=[], keywords=[], is_implied=True)
        return self._new(ast.Return, value=self._call(language.raise_, error))

    def rewritten(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        match node:
            case ast.Assert():
                error = self._call(AssertionError, *filter(None, [node.msg]))
                return self._if(node.test, self._raise(error), False) if __debug__ else self._new(ast.Pass)
            case ast.Raise(exc=ast.expr() as error, cause=None | ast.Constant(value=None)):
                return self._raise(error)
            case ast.FormattedValue():
                form = node.format_spec or self._constant("")
                return self._call(language.formatted, node.value, self._constant(node.conversion), form)
            case ast.JoinedStr():
                return self._joined(ast.Add(), node.values or [self._constant("")])
            case ast.Tuple(ctx=ast.Load()) | ast.List(ctx=ast.Load()) if _has_star(node.elts):
                items = self._spliced(node.elts)
                return self._call(tuple, items) if isinstance(node, ast.Tuple) else items
            case ast.Dict() if None in node.keys:
                parts = [
                    value if key is None else self._new(ast.Dict, keys=[key], values=[value])
                    for key, value in zip(node.keys, node.values, strict=True)
                ]
                return self._joined(ast.BitOr(), [self._new(ast.Dict, keys=[], values=[]), *parts])
            case ast.ListComp() | ast.DictComp() if not any(each.is_async for each in node.generators):
                return self._comprehension(node)
            case ast.comprehension(iter=ast.GeneratorExp() as items):
                node.iter = _Writer(items, self._temporaries)._comprehension(items)
            case ast.Call(args=[first, *_]) if (name := _called_name(node)) in CONSUMERS:
                node.args[0] = _Writer(first, self._temporaries)._listed(first, name)
            case ast.Expr(value=ast.Call() as call):
                return self._changing_call(call) or node
            case ast.Assign():
                return self._assignments(node.targets, node.value)
            case ast.AugAssign(target=ast.Subscript()):
                return self._update(node.target, node.op, [node.value]) or node
            case ast.For() if not _is_simple(node.target):
                name = next(self._temporaries)
                node.body = self._assignments([node.target], self._name(name)) + node.body
                node.target = self._name(name, ast.Store)
        return node

    def _spliced(self, items: Sequence[ast.expr]) -> ast.expr:
        """A list of `items`, some of which have stars."""
        parts = [
            self._call(list, self._listed(item.value, "list"))
            if isinstance(item, ast.Starred)
            else self._list(item)
            for item in items
        ]
        return self._joined(ast.Add(), parts)

    def _listed(self, node: ast.expr, consumer: str | None) -> ast.expr:
        """`node` as a list, if it is an iterator."""
        if _called_name(node) == "map":
            vars(node)["is_used_up"] = True  # Whether it is the built-in is only known later.
        if _called_name(node) in _ITERATORS and isinstance(getattr(node, "func", None), ast.Name):
            node = self._copying(node)
        return self._comprehension(node, consumer) if isinstance(node, ast.GeneratorExp) else node

    def _copying(self, items: ast.expr) -> ast.GeneratorExp:
        name = next(self._temporaries)
        loop = ast.comprehension(self._name(name, ast.Store), items, [], 0)
        return self._new(ast.GeneratorExp, elt=self._name(name), generators=[loop])

    def _comprehension(
        self, node: ast.ListComp | ast.DictComp | ast.GeneratorExp, consumer: str | None = None
    ) -> Comprehension:
        so_far, start = self._name("items."), self._list()
        if isinstance(node, ast.DictComp):
            element, start = node.value, self._new(ast.Dict, keys=[], values=[])
            step = self._let(so_far.id, self._call(updates.setitem, so_far, node.key, element))
        elif consumer in ("any", "all"):  # These stop at the first item that decides.
            element, wanted = node.elt, consumer == "any"
            step = self._if(element, self._new(ast.Return, value=self._list(self._constant(wanted))), wanted)
        else:
            element = node.elt
            step = self._let(so_far.id, self._call(updates.appended, so_far, element))
        for loop in reversed(node.generators):
            for test in reversed(loop.ifs):
                step = self._if(test, step)
            step = self._new(ast.For, target=loop.target, iter=loop.iter, body=[step], orelse=[])
        # The first iterable is evaluated outside, which matters only if the comprehension hides its names.
        first, arguments, parameters = node.generators[0].iter, [], []
        if _names(first) & set().union(*[_names(loop.target) for loop in node.generators]):
            name = "source" + "_" * max(map(len, _names(step)))  # Longer than any name that it uses.
            arguments, parameters = [self._listed(first, None)], [self._new(ast.arg, arg=name)]
            vars(step)["iter"] = self._name(name)
        function = self._new(
            ast.FunctionDef,
            name="comprehension",
            args=ast.arguments([], parameters, None, [], [], None, []),
            body=[self._let(so_far.id, start), step, self._new(ast.Return, value=so_far)],
            decorator_list=[],
        )
        written = {"element": element, "generators": node.generators, "consumer": consumer}
        return self._new(Comprehension, arguments=arguments, uses=[], function=function, **written)

    def _update(self, changed: ast.expr, how: Any, operands: Sequence[ast.expr]) -> Update | None:
        """None if `changed` is not reached from a variable."""
        path: list[ast.expr] = []
        while isinstance(changed, ast.Subscript | ast.Attribute):
            if isinstance(changed, ast.Subscript):
                path.insert(0, changed.slice)
            else:
                path.insert(0, self._call(language.field_index, changed.value, self._constant(changed.attr)))
            changed = changed.value
        if not isinstance(changed, ast.Name):
            return None
        names = {"old": self._name(changed.id), "target": self._name(changed.id, ast.Store)}
        return self._new(Update, operands=list(operands), path=path, how=how, **names)

    def _changing_call(self, call: ast.Call) -> Update | None:
        if call.keywords or _has_star(call.args):
            return None
        if isinstance(call.func, ast.Attribute) and call.func.attr in CHANGING_METHODS:
            is_extend = call.func.attr == "extend"  # Its items must be ready before the list changes.
            operands = [
                self._listed(each, None) if is_extend and self._is_apart(each, call) else each
                for each in call.args
            ]
            return self._update(call.func.value, call.func.attr, operands)
        if _called_name(call) in _CHANGING_FUNCTIONS and call.args:
            return self._update(call.args[0], call.func, call.args[1:])
        return None

    def _is_apart(self, argument: ast.expr, call: ast.Call) -> bool:
        return not _names(argument) & _names(call.func)

    def _assignments(self, targets: Sequence[ast.expr], value: ast.expr) -> list[ast.stmt]:
        """Statements whose targets are only names, with the same order of evaluation."""
        if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr == "pop":
            index = value.args[0] if value.args else self._constant(-1)
            if len(value.args) < 2 and (removal := self._changing_call(value)):
                name = next(self._temporaries)
                item = self._new(ast.Subscript, value=value.func.value, slice=index, ctx=ast.Load())
                return [self._let(name, item), removal, *self._assignments(targets, self._name(name))]
        if all(isinstance(target, ast.Tuple | ast.List) for target in targets):
            value = self._listed(value, None) if len(targets) == 1 else value
        if all(map(_is_simple, targets)):
            return [self._new(ast.Assign, targets=list(targets), value=value)]
        if len(targets) > 1:
            name = next(self._temporaries)
            stores = [each for target in targets for each in self._assignments([target], self._name(name))]
            return [self._let(name, value), *stores]
        [target] = targets
        if isinstance(target, ast.Tuple | ast.List):
            return self._unpacking(target.elts, value)
        update = self._update(target, None, [value]) if isinstance(target, ast.Subscript) else None
        return [update or self._new(ast.Assign, targets=[target], value=value)]

    def _unpacking(self, targets: list[ast.expr], value: ast.expr) -> list[ast.stmt]:
        names = [next(self._temporaries) for _ in targets]
        first: list[ast.stmt] = []
        if _has_star(targets):
            before = next(at for at, target in enumerate(targets) if isinstance(target, ast.Starred))
            after, whole = len(targets) - before - 1, next(self._temporaries)
            counts = map(self._constant, (before, after))
            first = [self._let(whole, self._call(language.unpack_some, value, *counts))]
            rest = self._new(
                ast.Slice, lower=self._constant(before), upper=self._constant(-after or None), step=None
            )
            keys = [*map(self._constant, range(before)), rest, *map(self._constant, range(-after, 0))]
            parts = [
                self._new(ast.Subscript, value=self._name(whole), slice=key, ctx=ast.Load()) for key in keys
            ]
            value = self._new(ast.Tuple, elts=parts, ctx=ast.Load())
        held = self._new(ast.Tuple, elts=[self._name(name, ast.Store) for name in names], ctx=ast.Store())
        first.append(self._new(ast.Assign, targets=[held], value=value))
        for target, name in zip(targets, names, strict=True):
            first += self._assignments(
                [target.value if isinstance(target, ast.Starred) else target], self._name(name)
            )
        return first
