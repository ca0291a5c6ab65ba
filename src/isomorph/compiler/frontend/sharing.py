"""Which updates in place nothing else can see.

Python's ``x += y`` changes an array or a list under every name that it has, and a graph can only make a new
value. The two agree if no other name for the object is read afterwards.

A *place* is ``x`` (a variable's object, or memory that it views) or ``x[]`` (anything inside it, if it is a
container). The state is the set of pairs of places that may overlap.
"""

import ast
from collections.abc import Callable, Collection, Sequence
from enum import Enum
from typing import NamedTuple

from isomorph.compiler.frontend.flow import Flow
from isomorph.compiler.frontend.syntax import Definition, defaults_of, reads, walk, writes

Pairs = frozenset[tuple[str, str]]

# Globals, captured variables and whatever the caller holds. Places in angle brackets are always live.
_OUTSIDE = "<outside>"


class Gives(Enum):
    """What the result of a call may overlap."""

    NOTHING = 0
    ARGUMENTS = 1
    RECEIVER = 2  # The object whose method it is, too.
    ANYTHING = 3


class Origin(NamedTuple):
    itself: frozenset[str] = frozenset()
    inside: frozenset[str] = frozenset()

    @property
    def all(self) -> frozenset[str]:
        return self.itself | self.inside


def _variable(name: str) -> Origin:
    return Origin(frozenset({name}), frozenset({f"{name}[]"}))


def _with_partners(pairs: Pairs, places: frozenset[str]) -> frozenset[str]:
    return places | {b for a, b in pairs if a in places}


def _forget(pairs: Pairs, places: Collection[str]) -> Pairs:
    return frozenset((a, b) for a, b in pairs if a not in places and b not in places)


def _link(pairs: Pairs, place: str, others: Collection[str]) -> Pairs:
    return pairs | {pair for other in others if other != place for pair in ((place, other), (other, place))}


def _copy(pairs: Pairs, name: str, origin: Origin) -> Pairs:
    itself, inside = _with_partners(pairs, origin.itself), _with_partners(pairs, origin.inside)
    return _link(_link(pairs, name, itself), f"{name}[]", inside)


class Sharing:
    """`owned` are the places among the parameters that the caller has no more use for."""

    def __init__(
        self, definition: Definition, flow: Flow, owned: Collection[str], gives: Callable[[ast.expr], Gives]
    ) -> None:
        self.visible: set[ast.AST] = set()  # Updates, and arguments of calls, that another name may see.
        self.returns_outside = False
        self._definition = definition
        self._flow = flow
        self._gives = gives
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
                origin = self._origin(node)
                return self._bind(pairs, [([node.name], origin)])
            case ast.AugAssign(target=ast.Name(id=name)):
                others = _with_partners(pairs, frozenset({name})) - _variable(name).all
                if self._any_live(others, self._flow.after[node].live):
                    self.visible.add(node)
                # Either the other names are dead, or the run stops unless this makes a new object.
                inside = _variable(name).inside | self._origin(node.value).inside
                return self._bind(pairs, [([name], Origin(inside=inside))])
            case ast.If():
                return self._block(node.body, pairs) | self._block(node.orelse, pairs)
            case ast.While() | ast.For():
                return self._loop(node, pairs)
            case ast.Return(value=ast.expr() as value):
                self.returns_outside |= _OUTSIDE in _with_partners(pairs, self._origin(value).all)
            case ast.Break() | ast.Continue():
                self._jumps[-1][isinstance(node, ast.Continue)].append(pairs)
            case ast.Return():
                pass
            case _:
                return pairs
        return frozenset()

    def _loop(self, node: ast.While | ast.For, pairs: Pairs) -> Pairs:
        items = f"<items {len(self._jumps)}>"
        if isinstance(node, ast.For):
            pairs = _copy(pairs, items, self._origin(node.iter))
        breaks: list[Pairs] = []
        continues: list[Pairs] = []
        self._jumps.append((breaks, continues))
        while True:
            start = pairs
            if isinstance(node, ast.For):
                item = _variable(items).all
                start = self._bind(pairs, [(writes(node.target), Origin(item, item))])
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
            origin = self._origin(part)
            if not all(isinstance(target, ast.Name) for target in group):
                origin = Origin(origin.all, origin.all)
            groups.append((writes(*group), origin))
        return self._bind(pairs, groups)

    def _bind(self, pairs: Pairs, groups: Sequence[tuple[Collection[str], Origin]]) -> Pairs:
        """Assign all at once. The names of one group may overlap each other."""
        for index, (_, origin) in enumerate(groups):
            pairs = _copy(pairs, str(index), origin)
        pairs = _forget(pairs, {p for names, _ in groups for name in names for p in _variable(name).all})
        for index, (names, _) in enumerate(groups):
            held = _variable(str(index))
            for name in names:
                pairs = _copy(pairs, name, Origin(held.all, held.all) if len(names) > 1 else held)
            pairs = _forget(pairs, held.all)
        return pairs

    def _any_live(self, places: Collection[str], live: Collection[str]) -> bool:
        return any(p[0] == "<" or p in self._captured or p.removesuffix("[]") in live for p in places)

    def _arguments(self, node: ast.stmt, pairs: Pairs) -> None:
        head: ast.AST = getattr(node, "test", None) or getattr(node, "iter", node)
        if isinstance(node, ast.Return):
            live = set()
        elif isinstance(node, ast.Assign):
            live = set(self._flow.after[node].live - writes(node))
        else:
            live = set(self._flow.before[node].live)
        parts = list(walk([head]))
        for call in parts:
            if isinstance(call, ast.Call):
                for argument in (*call.args, *[keyword.value for keyword in call.keywords]):
                    if places := _with_partners(pairs, self._origin(argument).itself):
                        own = set(walk([argument]))
                        elsewhere = reads(*[p for p in parts if isinstance(p, ast.Name) and p not in own])
                        if self._any_live(places, live | elsewhere):
                            self.visible.add(argument)

    def _everything(self, nodes: Sequence[ast.AST]) -> frozenset[str]:
        return frozenset().union(*[self._origin(node).all for node in nodes])

    def _origin(self, node: ast.AST) -> Origin:
        match node:
            case ast.Name():
                if node.id in self._definition.locals:
                    return _variable(node.id)
                return Origin(frozenset({_OUTSIDE}), frozenset({_OUTSIDE}))
            case ast.Tuple() | ast.List():
                return Origin(inside=self._everything(node.elts))
            case ast.Dict():
                return Origin(inside=self._everything(node.values))
            case ast.BinOp(op=ast.Add() | ast.Mult() | ast.BitOr()):
                # These also join and repeat containers. A loop, since sums can be very long.
                inside: frozenset[str] = frozenset()
                while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult | ast.BitOr):
                    inside |= self._origin(node.right).inside
                    node = node.left
                return Origin(inside=inside | self._origin(node).inside)
            case ast.Attribute(attr="shape" | "ndim" | "size" | "dtype"):
                return Origin()
            case ast.Subscript() | ast.Attribute():
                whole = self._origin(node.value)
                return Origin(whole.all, whole.inside)
            case ast.IfExp() | ast.BoolOp():
                choices = node.values if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
                itself, within = zip(*map(self._origin, choices), strict=True)
                return Origin(frozenset().union(*itself), frozenset().union(*within))
            case ast.Lambda() | ast.FunctionDef():
                held = self._everything(defaults_of(node)) | self._captured | {_OUTSIDE}
                return Origin(held if getattr(node, "decorator_list", ()) else frozenset(), held)
            case ast.Call() if (gives := self._gives(node.func)) is not Gives.NOTHING:
                places = self._everything([*node.args, *[keyword.value for keyword in node.keywords]])
                if gives is Gives.ANYTHING:
                    places |= self._origin(node.func).all | self._captured | {_OUTSIDE}
                elif gives is Gives.RECEIVER:
                    places |= self._origin(node.func).all
                return Origin(places, places)
        return Origin()
