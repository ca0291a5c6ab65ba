"""May-alias analysis: which updates in place no other name can observe.

Python's ``x += y`` changes an array or a list under every name that it has, and a graph can only make a new
value. The two agree if no alias of the object is live afterwards. Elsewhere the translation adds a run-time
check that the object is immutable.

The analysis runs forward over one function, and is flow-sensitive. A *place* is ``x`` (a variable's object,
or memory that it views) or ``x[]`` (anything inside it, if it is a container). The state is the set of pairs
of places that may alias. A call is judged by a summary of its callee.
"""

import ast
from collections.abc import Callable, Collection, Sequence
from enum import Enum
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np

from isomorph.compiler import primitives
from isomorph.compiler.errors import CompileError
from isomorph.compiler.frontend.externals import MISSING, name_reader
from isomorph.compiler.frontend.liveness import Liveness
from isomorph.compiler.frontend.syntax import Definition, defaults_of, definition_of, reads, walk, writes

Pairs = frozenset[tuple[str, str]]

# Globals, captured variables and whatever the caller holds. Places in angle brackets are always live.
_OUTSIDE = "<outside>"


class MayAlias(Enum):
    """The summary of a function: what the result of a call may alias."""

    NOTHING = 0
    ARGUMENTS = 1
    RECEIVER = 2  # The object whose method it is, too.
    ANYTHING = 3


class Aliases(NamedTuple):
    """The places that a value itself may alias, and those that its contents may."""

    itself: frozenset[str] = frozenset()
    inside: frozenset[str] = frozenset()

    @property
    def all(self) -> frozenset[str]:
        return self.itself | self.inside


def _variable(name: str) -> Aliases:
    return Aliases(frozenset({name}), frozenset({f"{name}[]"}))


def _with_aliases(pairs: Pairs, places: frozenset[str]) -> frozenset[str]:
    """`places`, and every place that may alias one of them."""
    return places | {b for a, b in pairs if a in places}


def _forget(pairs: Pairs, places: Collection[str]) -> Pairs:
    return frozenset((a, b) for a, b in pairs if a not in places and b not in places)


def _link(pairs: Pairs, place: str, others: Collection[str]) -> Pairs:
    return pairs | {pair for other in others if other != place for pair in ((place, other), (other, place))}


def _copy(pairs: Pairs, name: str, aliases: Aliases) -> Pairs:
    """The state after `name` is given a value that has these aliases."""
    itself, inside = _with_aliases(pairs, aliases.itself), _with_aliases(pairs, aliases.inside)
    return _link(_link(pairs, name, itself), f"{name}[]", inside)


class AliasAnalysis:
    """The may-alias analysis of one function. Its findings are `visible` and `returns_outside`.

    `owned` are the places among the parameters that the caller has no more use for. `result` gives the
    summary of a callee.
    """

    def __init__(
        self,
        definition: Definition,
        flow: Liveness,
        owned: Collection[str],
        result: Callable[[ast.expr], MayAlias],
    ) -> None:
        self.visible: set[ast.AST] = set()  # Updates, and arguments of calls, that have a live alias.
        self.returns_outside = False  # Whether the result may alias something that is not owned.
        self._definition = definition
        self._liveness = flow
        self._result_of = result
        self._captured = frozenset(p for name in definition.captured for p in _variable(name).all)
        self._jumps: list[tuple[list[Pairs], list[Pairs]]] = []
        pairs: Pairs = frozenset()
        for name in definition.parameters:
            for place in _variable(name).all.difference(owned):
                pairs = _link(pairs, place, [_OUTSIDE])
        self._block(definition.body, pairs)

    def _block(self, body: Sequence[ast.stmt], pairs: Pairs) -> Pairs:
        for statement in body:
            pairs = self._statement(statement, pairs)
        return pairs

    def _statement(self, node: ast.stmt, pairs: Pairs) -> Pairs:
        if not isinstance(node, ast.While):
            self._arguments(node, pairs)
        match node:
            case ast.Assign():
                return self._assign(pairs, node.targets, node.value)
            case ast.AnnAssign(value=ast.expr() as value):
                return self._assign(pairs, [node.target], value)
            case ast.FunctionDef():
                aliases = self._aliases(node)
                return self._bind(pairs, [([node.name], aliases)])
            case ast.AugAssign(target=ast.Name(id=name)):
                others = _with_aliases(pairs, frozenset({name})) - _variable(name).all
                if self._any_live(others, self._liveness.after[node].live):
                    self.visible.add(node)
                # Either the other names are dead, or the run stops unless this makes a new object.
                inside = _variable(name).inside | self._aliases(node.value).inside
                return self._bind(pairs, [([name], Aliases(inside=inside))])
            case ast.If():
                return self._block(node.body, pairs) | self._block(node.orelse, pairs)
            case ast.While() | ast.For():
                return self._loop(node, pairs)
            case ast.Return(value=ast.expr() as value):
                self.returns_outside |= _OUTSIDE in _with_aliases(pairs, self._aliases(value).all)
            case ast.Break() | ast.Continue():
                self._jumps[-1][isinstance(node, ast.Continue)].append(pairs)
            case ast.Return():
                pass
            case _:
                return pairs
        return frozenset()

    def _loop(self, node: ast.While | ast.For, pairs: Pairs) -> Pairs:
        """Iterate the body to a fixed point."""
        items = f"<items {len(self._jumps)}>"
        if isinstance(node, ast.For):
            pairs = _copy(pairs, items, self._aliases(node.iter))
        breaks: list[Pairs] = []
        continues: list[Pairs] = []
        self._jumps.append((breaks, continues))
        while True:
            start = pairs
            if isinstance(node, ast.For):
                item = _variable(items).all
                start = self._bind(pairs, [(writes(node.target), Aliases(item, item))])
            else:
                self._arguments(node, pairs)
            grown = pairs.union(self._block(node.body, start), *continues)
            if grown == pairs:
                break
            pairs = grown
        self._jumps.pop()
        done = self._block(node.orelse, _forget(pairs, _variable(items).all))
        return _forget(done.union(*breaks), _variable(items).all)

    def _assign(self, pairs: Pairs, targets: Sequence[ast.expr], value: ast.expr) -> Pairs:
        match targets, value:
            case [ast.Tuple(elts=names)], ast.Tuple(elts=values) if len(names) == len(values):
                parts = [([name], part) for name, part in zip(names, values, strict=True)]
            case _:
                parts = [(list(targets), value)]
        groups = []
        for group, part in parts:
            aliases = self._aliases(part)
            if not all(isinstance(target, ast.Name) for target in group):
                aliases = Aliases(aliases.all, aliases.all)
            groups.append((writes(*group), aliases))
        return self._bind(pairs, groups)

    def _bind(self, pairs: Pairs, groups: Sequence[tuple[Collection[str], Aliases]]) -> Pairs:
        """Assign to all the groups of names at once. The names of one group may alias each other."""
        for index, (_, aliases) in enumerate(groups):
            pairs = _copy(pairs, str(index), aliases)
        pairs = _forget(pairs, {p for names, _ in groups for name in names for p in _variable(name).all})
        for index, (names, _) in enumerate(groups):
            held = _variable(str(index))
            for name in names:
                pairs = _copy(pairs, name, Aliases(held.all, held.all) if len(names) > 1 else held)
            pairs = _forget(pairs, held.all)
        return pairs

    def _any_live(self, places: Collection[str], live: Collection[str]) -> bool:
        return any(p[0] == "<" or p in self._captured or p.removesuffix("[]") in live for p in places)

    def _arguments(self, node: ast.stmt, pairs: Pairs) -> None:
        """Add to `visible` each argument of a call in this statement that has a live alias."""
        head: ast.AST = getattr(node, "test", None) or getattr(node, "iter", node)
        if isinstance(node, ast.Return):
            live = set()
        elif isinstance(node, ast.Assign):
            live = set(self._liveness.after[node].live - writes(node))
        else:
            live = set(self._liveness.before[node].live)
        parts = list(walk([head]))
        for call in parts:
            if isinstance(call, ast.Call):
                for argument in (*call.args, *[keyword.value for keyword in call.keywords]):
                    if places := _with_aliases(pairs, self._aliases(argument).itself):
                        own = set(walk([argument]))
                        elsewhere = reads(*[p for p in parts if isinstance(p, ast.Name) and p not in own])
                        if self._any_live(places, live | elsewhere):
                            self.visible.add(argument)

    def _everything(self, nodes: Sequence[ast.AST]) -> frozenset[str]:
        return frozenset().union(*[self._aliases(node).all for node in nodes])

    def _aliases(self, node: ast.AST) -> Aliases:
        match node:
            case ast.Name():
                if node.id in self._definition.locals:
                    return _variable(node.id)
                return Aliases(frozenset({_OUTSIDE}), frozenset({_OUTSIDE}))
            case ast.Tuple() | ast.List():
                return Aliases(inside=self._everything(node.elts))
            case ast.Dict():
                return Aliases(inside=self._everything(node.values))
            case ast.BinOp(op=ast.Add() | ast.Mult() | ast.BitOr()):
                # These also join and repeat containers. A loop, since sums can be very long.
                inside: frozenset[str] = frozenset()
                while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult | ast.BitOr):
                    inside |= self._aliases(node.right).inside
                    node = node.left
                return Aliases(inside=inside | self._aliases(node).inside)
            case ast.Attribute(attr="shape" | "ndim" | "size" | "dtype"):
                return Aliases()
            case ast.Subscript() | ast.Attribute():
                whole = self._aliases(node.value)
                return Aliases(whole.all, whole.inside)
            case ast.IfExp() | ast.BoolOp():
                choices = node.values if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
                itself, within = zip(*map(self._aliases, choices), strict=True)
                return Aliases(frozenset().union(*itself), frozenset().union(*within))
            case ast.Lambda() | ast.FunctionDef():
                held = self._everything(defaults_of(node)) | self._captured | {_OUTSIDE}
                return Aliases(held if getattr(node, "decorator_list", ()) else frozenset(), held)
            case ast.Call() if (result := self._result_of(node.func)) is not MayAlias.NOTHING:
                places = self._everything([*node.args, *[keyword.value for keyword in node.keywords]])
                if result is MayAlias.ANYTHING:
                    places |= self._aliases(node.func).all | self._captured | {_OUTSIDE}
                elif result is MayAlias.RECEIVER:
                    places |= self._aliases(node.func).all
                return Aliases(places, places)
        return Aliases()


# Array methods that are the NumPy function of the same name, and make a new array.
REDUCING_METHODS = ("sum", "mean", "max", "min", "dot", "clip")
VIEWING_METHODS = ("reshape", "transpose")

_FRESH = (
    *(abs, float, int, bool, len, range, np.shape, np.ndim, np.size, np.where, np.concatenate),
    *(np.array, np.zeros, np.ones, np.zeros_like, np.ones_like),
    *[getattr(np, name) for name in REDUCING_METHODS],
)
_SELECTING = (min, max, sum, tuple, list, enumerate, zip, reversed)


class CallSummaries:
    """Says what the result of a call may alias, before the call is translated.

    Built-in and NumPy functions are listed. A Python function is summarised by analysing its source, once.
    """

    def __init__(self) -> None:
        self._summaries: dict[FunctionType, MayAlias] = {}

    def analyse(
        self, fn: FunctionType, definition: Definition, flow: Liveness, hidden: set[str], owned: set[str]
    ) -> AliasAnalysis:
        """Analyse `definition`. `hidden` are the variables of enclosing functions; `fn` has the others."""
        variables = hidden | definition.locals
        return AliasAnalysis(definition, flow, owned, lambda callee: self._result_of(fn, variables, callee))

    def _result_of(self, function: FunctionType, variables: set[str], node: ast.expr) -> MayAlias:
        if isinstance(node, ast.Call):
            # Gradients are always new objects.
            mode = getattr(_resolve(function, variables, node.func), "_compiles", None)
            return MayAlias.NOTHING if mode == "grad" else MayAlias.ANYTHING
        callee = _resolve(function, variables, node)
        if callee is MISSING and isinstance(node, ast.Attribute):
            if node.attr in VIEWING_METHODS:
                return MayAlias.RECEIVER
            return MayAlias.NOTHING if node.attr in REDUCING_METHODS else MayAlias.ANYTHING
        if isinstance(callee, np.ufunc) or any(callee is fresh for fresh in _FRESH):
            return MayAlias.NOTHING
        if any(callee is selecting for selecting in _SELECTING):
            return MayAlias.ARGUMENTS
        if wrapped := getattr(callee, "_compiled_from", None):
            return MayAlias.NOTHING if wrapped[1] == "grad" else MayAlias.ANYTHING
        if callable(callee) and (binding := primitives.lookup(callee)):
            if binding.operation.name.startswith("math."):
                return MayAlias.NOTHING
            return MayAlias.ARGUMENTS if binding.operation.name.startswith("np.") else MayAlias.ANYTHING
        return self._summary(callee) if isinstance(callee, FunctionType) else MayAlias.ANYTHING

    def _summary(self, function: FunctionType) -> MayAlias:
        if function not in self._summaries:
            self._summaries[function] = MayAlias.ANYTHING  # For recursion.
            try:
                definition = definition_of(function)
            except CompileError:
                return MayAlias.ANYTHING  # Translating the call reports it.
            if not self.analyse(function, definition, Liveness(definition), set(), set()).returns_outside:
                self._summaries[function] = MayAlias.NOTHING
            elif not function.__defaults__ and not function.__kwdefaults__:
                flow = Liveness(definition)
                owned = {place for name in definition.parameters for place in (name, f"{name}[]")}
                if not self.analyse(function, definition, flow, set(), owned).returns_outside:
                    self._summaries[function] = MayAlias.ARGUMENTS
        return self._summaries[function]


def _resolve(function: FunctionType, variables: set[str], node: ast.expr) -> object:
    """The object that a global or dotted name stands for, or `MISSING`."""
    if isinstance(node, ast.Name) and node.id not in variables:
        return name_reader(function, node.id)()
    if isinstance(node, ast.Attribute):
        owner = _resolve(function, variables, node.value)
        if isinstance(owner, ModuleType | type):
            return getattr(owner, node.attr, MISSING)
    return MISSING
