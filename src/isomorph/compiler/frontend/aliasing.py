"""May-alias analysis: which updates in place no other name can observe.

Python's ``x += y`` changes an array or a list under every name that it has, and a graph can only make a new
value. The two agree if no alias of the object is live afterwards. Elsewhere the translation adds a run-time
check that the object is immutable.

The analysis runs forward over one function, and is flow-sensitive. A *place* is ``x`` (a variable's object,
or memory that it views) or ``x[]`` (anything inside it, if it is a container). The state is the set of pairs
of places that may alias. A call is judged by a summary of its callee.

It has two grades. The coarse one takes all that is outside the function for one place, and decides whether
`x += y` needs a check. The exact one tells arguments and globals apart, and lists the *observers* that a
check must look at.
"""

import ast
import copy
from collections.abc import Callable, Collection, Sequence
from enum import Enum
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np

from isomorph.caching.variables import MISSING, name_reader
from isomorph.compiler import primitives
from isomorph.compiler.errors import CompileError
from isomorph.compiler.frontend.desugar import Comprehension, Update
from isomorph.compiler.frontend.emitter import argument_place
from isomorph.compiler.frontend.liveness import Liveness
from isomorph.compiler.frontend.methods import METHODS
from isomorph.compiler.frontend.syntax import Definition, defaults_of, definition_of, reads, walk, writes
from isomorph.compiler.primitives import arrays, language
from isomorph.compiler.primitives.library.table import ENTRIES

Pairs = frozenset[tuple[str, str]]

# Globals, captured variables and whatever the caller holds. Places in angle brackets are always live.
OUTSIDE = "<outside>"


class MayAlias(Enum):
    """The summary of a function: what the result of a call may alias."""

    NOTHING = 0
    ARGUMENTS = 1
    RECEIVER = 2  # The object whose method it is, too.
    ANYTHING = 3
    CONTENTS = 4  # A new container, which may hold the arguments or what these hold.
    COPY = 5  # A new object that holds what the receiver holds.


class Aliases(NamedTuple):
    """The places that a value itself may alias, and those that its contents may."""

    itself: frozenset[str] = frozenset()
    inside: frozenset[str] = frozenset()

    @property
    def all(self) -> frozenset[str]:
        return self.itself | self.inside


class Observers(NamedTuple):
    """The live places that may alias a variable that is updated, and those that may alias its contents."""

    itself: frozenset[str]
    inside: frozenset[str]
    stores_itself: bool = False  # Whether the update may put the variable into itself.

    def may_exist(self, update: Update) -> bool:
        """Whether the update needs a check. A deep one does, as a container may hold one value twice."""
        return bool(self.itself) or self.stores_itself or update.is_deep


def parse_place(place: str) -> tuple[str, str]:
    """The kind of a place, "argument", "name", "items" or "variable", and its name or number."""
    kind, _, name = place.removesuffix("[]").strip("<>").rpartition(" ")
    return kind or "variable", name


def _variable(name: str) -> Aliases:
    return Aliases(frozenset({name}), frozenset({f"{name}[]"}))


def _is_outside(place: str) -> bool:
    return place[0] == "<" and not place.startswith("<items")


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
    """The may-alias analysis of one function. Its findings are `visible`, `observers` and `returned`.

    `owned` are the places among the parameters that the caller has no more use for. `result` gives the
    summary of a callee.
    """

    def __init__(
        self,
        definition: Definition,
        flow: Liveness,
        owned: Collection[str],
        result: Callable[[ast.expr], MayAlias | Aliases],
        exact: bool,
    ) -> None:
        self.visible: set[ast.AST] = set()  # Updates, and arguments of calls, that have a live alias.
        self.observers: dict[ast.stmt, Observers] = {}
        self.returned = Aliases()  # The places outside the function that its result may alias.
        self._exact = exact
        self._bound: dict[str, Aliases] = {}  # The variables of the comprehensions being looked at.
        self._definition = definition
        self._liveness = flow
        self._result_of = result
        self._captured = frozenset(p for name in definition.captured for p in _variable(name).all)
        self._jumps: list[tuple[list[Pairs], list[Pairs]]] = []
        pairs: Pairs = frozenset()
        for name in definition.parameters:
            if not exact:
                links = dict.fromkeys(_variable(name).all.difference(owned), OUTSIDE)
            elif argument_place(name) in owned:
                links = {f"{name}[]": OUTSIDE}
            else:
                links = dict.fromkeys(_variable(name).all, argument_place(name))
            for place, source in links.items():
                pairs = _link(pairs, place, [source])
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
                self.observers[node] = self._observers(node, name, pairs)
                # Either the other names are dead, or the run stops unless this makes a new object.
                inside = _variable(name).inside | self._aliases(node.value).inside
                return self._bind(pairs, [([name], Aliases(inside=inside))])
            case Update():
                name, stored = node.target.id, self._everything(node.operands)
                if isinstance(node.how, ast.operator):
                    stored = frozenset().union(*[self._aliases(each).inside for each in node.operands])
                stored = _with_aliases(pairs, stored)
                self.observers[node] = self._observers(node, name, pairs)._replace(
                    stores_itself=name in stored
                )
                # The old links stay, since a view of another part of an array may live on.
                return _link(pairs, f"{name}[]", stored)
            case ast.If():
                return self._block(node.body, pairs) | self._block(node.orelse, pairs)
            case ast.While() | ast.For():
                return self._loop(node, pairs)
            case ast.Return(value=ast.expr() as value):
                found = [_with_aliases(pairs, places) for places in self._aliases(value)]
                outer = [frozenset(filter(_is_outside, places)) for places in found]
                self.returned = Aliases(self.returned.itself | outer[0], self.returned.inside | outer[1])
            case ast.Break() | ast.Continue():
                self._jumps[-1][isinstance(node, ast.Continue)].append(pairs)
            case ast.Return():
                pass
            case _:
                return pairs
        return frozenset()

    def _observers(self, node: ast.stmt, name: str, pairs: Pairs) -> Observers:
        own, live = _variable(name), self._liveness.after[node].live
        itself, inside = (
            frozenset(p for p in _with_aliases(pairs, places) - own.all if self._any_live([p], live))
            for places in own
        )
        return Observers(itself, inside)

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

    def _named(self, name: str) -> Aliases:
        """The aliases of a name, which may have one attribute after it."""
        for local in (name, name.rpartition(".")[0]):  # A temporary has a dot in its own name.
            if local in self._definition.locals:
                return _variable(local)
        place = frozenset({f"<name {name}>" if self._exact else OUTSIDE})
        return Aliases(place, place)

    def _comprehension(self, node: Comprehension) -> Aliases:
        outer = self._bound
        for loop in node.generators:
            items = self._aliases(loop.iter).all
            self._bound = self._bound | dict.fromkeys(writes(loop.target), Aliases(items, items))
        inside = self._aliases(node.element).all
        self._bound = outer
        return Aliases(inside=inside)

    def _call(self, node: ast.Call) -> Aliases:
        is_hidden = isinstance(node.func, ast.Name) and node.func.id in self._bound
        result = MayAlias.ANYTHING if is_hidden else self._result_of(node.func)
        if result is MayAlias.NOTHING:
            return Aliases()
        if result is MayAlias.COPY:
            return Aliases(inside=self._aliases(node.func).inside)
        places = self._everything([*node.args, *[keyword.value for keyword in node.keywords]])
        if isinstance(result, Aliases):
            return Aliases(*[frozenset().union(*[self._here(p, places) for p in part]) for part in result])
        if result is MayAlias.ANYTHING:
            places |= self._aliases(node.func).all | self._captured | {OUTSIDE}
        elif result is MayAlias.RECEIVER:
            places |= self._aliases(node.func).all
        return Aliases(inside=places) if result is MayAlias.CONTENTS else Aliases(places, places)

    def _here(self, place: str, arguments: frozenset[str]) -> frozenset[str]:
        """The caller's places for one in a callee's summary."""
        if place == OUTSIDE:
            return arguments | self._captured | {OUTSIDE}
        kind, name = parse_place(place)
        return arguments if kind == "argument" else self._named(name).all

    def _aliases(self, node: ast.AST) -> Aliases:
        match node:
            case ast.Name():
                return self._bound[node.id] if node.id in self._bound else self._named(node.id)
            case ast.Starred():
                return Aliases(*[self._aliases(node.value).all] * 2)
            case Comprehension():
                return self._comprehension(node)
            case ast.BinOp(op=ast.Mult(), left=ast.List()) if self._exact:
                return self._aliases(node.left)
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
            case ast.Attribute(value=ast.Name(id=name)) if self._exact and name not in self._bound:
                whole = self._named(f"{name}.{node.attr}")
                return Aliases(whole.all, whole.inside)
            case ast.Subscript() | ast.Attribute():
                whole = self._aliases(node.value)
                return Aliases(whole.all, whole.inside)
            case ast.IfExp() | ast.BoolOp():
                choices = node.values if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
                itself, within = zip(*map(self._aliases, choices), strict=True)
                return Aliases(frozenset().union(*itself), frozenset().union(*within))
            case ast.Lambda() | ast.FunctionDef():
                held = self._everything(defaults_of(node)) | self._captured | {OUTSIDE}
                return Aliases(held if getattr(node, "decorator_list", ()) else frozenset(), held)
            case ast.Call():
                return self._call(node)
        return Aliases()


_FRESH = (
    *(abs, float, int, bool, len, range, round, str, isinstance, copy.deepcopy, np.shape, np.ndim, np.size),
    *(np.where, np.concatenate, np.array, np.zeros, np.ones, np.zeros_like, np.ones_like, np.arange),
    *(np.sum, np.mean, np.max, np.min, np.dot, np.clip, arrays.astype),
    *(language.to_list, language.only_item, language.index_of, language.count_of, language.formatted),
)
_SELECTING = (min, max, sum, tuple, list, enumerate, zip, reversed)
_COLLECTING = (dict, sorted, language.unpack_some)


def _is_fresh(callee: object) -> bool:
    """Whether a built-in callable always gives a new object, which holds none that existed."""
    if isinstance(callee, np.ufunc) or any(callee is fresh for fresh in _FRESH):
        return True
    binding = primitives.lookup(callee) if callable(callee) else None
    name = binding.operation.name if binding else ""
    return name.startswith("math.") or (name in ENTRIES and not ENTRIES[name].may_view)


class CallSummaries:
    """Says what the result of a call may alias, before the call is translated.

    Built-in and NumPy functions are listed. A Python function is summarised by analysing its source, once.
    """

    def __init__(self) -> None:
        self._summaries: dict[FunctionType, MayAlias] = {}
        self._exact_summaries: dict[tuple[FunctionType, Definition], Aliases] = {}

    def analyse(
        self,
        fn: FunctionType,
        definition: Definition,
        flow: Liveness,
        hidden: set[str],
        owned: set[str],
        exact: bool = False,
    ) -> AliasAnalysis:
        """Analyse `definition`. `hidden` are the variables of enclosing functions; `fn` has the others."""
        variables = hidden | definition.locals

        def result(callee: ast.expr) -> MayAlias | Aliases:
            found = self._exact_result(fn, definition, variables, callee) if exact else None
            return self._result_of(fn, variables, callee) if found is None else found

        return AliasAnalysis(definition, flow, owned, result, exact)

    def _exact_result(
        self, function: FunctionType, caller: Definition, variables: set[str], node: ast.expr
    ) -> MayAlias | Aliases | None:
        """What the exact analysis knows beyond the coarse one, if anything."""
        if isinstance(node, ast.Name) and node.id in caller.helpers:
            return self._exact_summary(function, caller.helpers[node.id], variables)
        callee = _resolve(function, variables, node)
        if callee is list:
            return MayAlias.CONTENTS
        if not isinstance(callee, FunctionType) or primitives.lookup(callee) or hasattr(callee, "_compiles"):
            return None
        try:
            summary = self._exact_summary(callee, definition_of(callee), set())
        except CompileError:
            return None  # Translating the call reports it.
        # A name must mean the same in the caller.
        is_near = callee.__globals__ is function.__globals__
        hidden = {*variables, *callee.__code__.co_freevars, *function.__code__.co_freevars}
        foreign = {
            p
            for p in summary.all
            if p.startswith("<name ") and (not is_near or parse_place(p)[1].partition(".")[0] in hidden)
        }
        return Aliases(*[part - foreign | {OUTSIDE} if part & foreign else part for part in summary])

    def _exact_summary(self, function: FunctionType, definition: Definition, hidden: set[str]) -> Aliases:
        key = function, definition
        if key not in self._exact_summaries:
            self._exact_summaries[key] = Aliases(frozenset({OUTSIDE}), frozenset({OUTSIDE}))  # For recursion.
            found = self.analyse(
                function, definition, Liveness(definition), hidden, set(), exact=True
            ).returned
            # A default is an argument that the call does not show.
            shared = {argument_place(name) for name in definition.shared_defaults}
            self._exact_summaries[key] = Aliases(
                *[part | {OUTSIDE} if part & shared else part for part in found]
            )
        return self._exact_summaries[key]

    def _result_of(self, function: FunctionType, variables: set[str], node: ast.expr) -> MayAlias:
        if isinstance(node, ast.Call):
            # Gradients are always new objects.
            mode = getattr(_resolve(function, variables, node.func), "_compiles", None)
            return MayAlias.NOTHING if mode == "grad" else MayAlias.ANYTHING
        callee = _resolve(function, variables, node)
        if callee is MISSING and isinstance(node, ast.Attribute):
            if isinstance(_resolve(function, variables, node.value), np.ufunc):
                return MayAlias.NOTHING
            if node.attr not in METHODS:
                return MayAlias.RECEIVER if node.attr == "_replace" else MayAlias.ANYTHING
            if node.attr == "copy":
                return MayAlias.COPY
            return MayAlias.NOTHING if _is_fresh(METHODS[node.attr]) else MayAlias.RECEIVER
        if _is_fresh(callee):
            return MayAlias.NOTHING
        if any(callee is selecting for selecting in _SELECTING):
            return MayAlias.ARGUMENTS
        if any(callee is collecting for collecting in _COLLECTING) or language.is_named_tuple(callee):
            return MayAlias.CONTENTS
        if wrapped := getattr(callee, "_compiled_from", None):
            return MayAlias.NOTHING if wrapped[1] == "grad" else MayAlias.ANYTHING
        if callable(callee) and (binding := primitives.lookup(callee)):
            return MayAlias.ARGUMENTS if binding.operation.name.startswith("np.") else MayAlias.ANYTHING
        return self._summary(callee) if isinstance(callee, FunctionType) else MayAlias.ANYTHING

    def _summary(self, function: FunctionType) -> MayAlias:
        if function not in self._summaries:
            self._summaries[function] = MayAlias.ANYTHING  # For recursion.
            try:
                definition = definition_of(function)
            except CompileError:
                return MayAlias.ANYTHING  # Translating the call reports it.
            if not self.analyse(function, definition, Liveness(definition), set(), set()).returned.all:
                self._summaries[function] = MayAlias.NOTHING
            elif not function.__defaults__ and not function.__kwdefaults__:
                flow = Liveness(definition)
                owned = {place for name in definition.parameters for place in (name, f"{name}[]")}
                if not self.analyse(function, definition, flow, set(), owned).returned.all:
                    self._summaries[function] = MayAlias.ARGUMENTS
        return self._summaries[function]


def _resolve(function: FunctionType, variables: set[str], node: ast.expr) -> object:
    """The object that a constant, a global or a dotted name stands for, or `MISSING`."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name) and node.id not in variables:
        return name_reader(function, node.id)()
    if isinstance(node, ast.Attribute):
        owner = _resolve(function, variables, node.value)
        if isinstance(owner, ModuleType | type):
            return getattr(owner, node.attr, MISSING)
    return MISSING
