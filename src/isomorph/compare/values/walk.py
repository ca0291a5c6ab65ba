"""Walks two values in step, past each difference, and lists the causes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from isomorph.compare.alignment import with_gaps
from isomorph.compare.handlers import HANDLERS
from isomorph.compare.pairing import LEFT, RIGHT, Pairing
from isomorph.compare.tables import is_table, table_messages
from isomorph.compare.tensors import tensor_message
from isomorph.compare.values.contexts import Contexts
from isomorph.compare.values.describe import (
    both_shown,
    named,
    numbered,
    optional_changes,
    placed,
    shown,
    side_of,
)
from isomorph.compare.values.mappings import pair_keys
from isomorph.compare.values.multisets import ItemMatcher
from isomorph.compare.values.one_sided import OneSided
from isomorph.compare.values.places import Opened, Place, correspond, open_place
from isomorph.compare.values.sequences import Aligner
from isomorph.compare.values.summaries import Summaries, is_variable, variable_of
from isomorph.report.diff import Change
from isomorph.report.records import ChangeKind, ChangeRecord, Side, View
from isomorph.structure._engine import Agreement, Term, layout_of, plainly_same
from isomorph.structure.parts import KEYED, entries, is_leaf
from isomorph.structure.tensors.labels import is_tensor
from isomorph.structure.terms.resolution import value_of

_WRAPPERS = 8  # How many children of a node are searched for the node that it wraps.


class _Scope(NamedTuple):
    """A pair of nodes that bind. As a task, it stands for their end."""

    owner: int
    pairs: list[tuple[Term, Term]]  # Of their variables.
    early: list[tuple[Place, Place]]  # Uses that came before their binders, as they may in a letrec.


Task = tuple[Place | None, Place | None] | _Scope


class Walk:
    """One walk over two values. A task is a pair of places to compare, or a place that one side lacks.

    `handle(a, b)` gives the changes between two parts that have a handler, and None for any others.
    """

    def __init__(
        self,
        pairing: Pairing,
        summaries: tuple[Summaries, Summaries],
        handle: Callable[[Place, Place], Sequence[ChangeRecord] | None],
    ) -> None:
        self._pairing, self._summaries, self._handle = pairing, summaries, handle
        self._aligner = Aligner(summaries, pairing)
        self._changes: list[ChangeRecord] = []
        self._compared: dict[tuple[int, int], object] = {}
        self._one_sided = OneSided(self._pairing, summaries, self._changes)
        self._items = ItemMatcher(summaries, pairing)
        self._contexts = Contexts(summaries)
        self._scopes: dict[int, _Scope] = {}  # Those that are open, by the `owner` of the left node.
        self._agreement = Agreement(
            summaries, pairing.partners, self._scopes, self._one_sided.origins, HANDLERS
        )
        self._said: dict[tuple[int, int, object, str], object] = {}
        # For each side, from an added or removed wrapper to the node inside it, which takes its place.
        self._stand_ins: tuple[dict[int, Place], dict[int, Place]] = ({}, {})

    def run(self, left: Place, right: Place) -> list[ChangeRecord]:
        stack: list[Iterator[Task]] = [iter([(left, right)])]
        while stack:
            task = next(stack[-1], None)
            if task is None:
                stack.pop()
            elif isinstance(task, _Scope):
                self._close(task)
            elif task[0] is not None and task[1] is not None:
                stack.append(iter(self._compare(task[0], task[1])))
            else:
                for side, place in enumerate(task):
                    if place is not None:
                        self._lone(place, side, shown(place.value))
        return self._changes

    def _close(self, scope: _Scope) -> None:
        for a, b in scope.early:
            self._compare_uses(a, b)
        # A shared function has one set of variables, which pair anew with those of each of its copies.
        self._pairing.part(scope.pairs)
        self._scopes.pop(scope.owner, None)

    def _changed(self, a: Place, b: Place, message: str) -> list[Task]:
        if self._scopes and self._is_said_again(a, b, message):
            return []
        subject = type(
            a.value if a.parent is None or not is_leaf(layout_of(type(a.value))) else a.parent
        ).__name__
        view = View(side_of(a, "changed"), side_of(b, "changed"), subject)
        self._changes.append(Change("changed", a.reported_path, b.reported_path, placed(message, a, b), view))
        return []

    def _is_said_again(self, a: Place, b: Place, message: str) -> bool:
        """A shared node is another term in each scope, but a change inside it is one change."""
        if layout_of(type(a.parent)).kind == "singleton":
            return False
        key = id(a.parent), id(b.parent), a.path.step, message
        is_known = key in self._said
        self._said[key] = a, b
        return is_known

    def _lone(self, place: Place, side: int, message: str, keep: object = None) -> None:
        """Report a part that only this side has."""
        kind: ChangeKind = "removed" if side == LEFT else "added"
        ours = side_of(place._replace(context=None), kind)
        view = View(*((ours, Side()) if side == LEFT else (Side(), ours)), type(place.value).__name__)
        left, right = (place.reported_path, None) if side == LEFT else (None, place.reported_path)
        self._changes.append(Change(kind, left, right, placed(message, place), view))
        self._one_sided.record(place, side, keep)

    def _compare(self, a: Place, b: Place) -> Iterable[Task]:
        if self._stand_ins[LEFT] or self._stand_ins[RIGHT]:
            a, b = (self._past_stand_in(place, side) for side, place in enumerate((a, b)))
        x, y = a.value, b.value
        ours, theirs = layout_of(type(x)), layout_of(type(y))
        if a.term is not None or b.term is not None:
            x, y = a.part, b.part
            if is_variable(x) or is_variable(y):
                return self._compare_scoped(a, b)
        elif is_leaf(ours) and is_leaf(theirs):
            return self._compare_leaves(a, b)
        if ours.kind == theirs.kind == "var":
            return self._compare_variables(a, b)
        if ours.kind == "dag" and self._pairing.partner(x, LEFT) is y:
            return []
        if (found := self._handle(a, b)) is not None:
            self._changes += found
            return []
        if self._agreement.passes(x, y):
            return []
        left, right = self._summaries[LEFT].of(x), self._summaries[RIGHT].of(y)
        # A shared node is reported once. One instance of a singleton stands for many, though.
        if (
            not any(is_leaf(each) or each.kind in ("singleton", "var") for each in (ours, theirs))
            and left.size > 1
        ):
            # With no variables in them, a shared node and each of several copies differ in one way.
            closed = not left.blanks and not right.blanks
            pairs = [(id(x), right.shape), (left.shape, id(y))] if closed else [(id(x), id(y))]
            if any(pair in self._compared for pair in pairs):
                return []
            self._compared.update(dict.fromkeys(pairs, (x, y)))
        if "dag" in (ours.kind, theirs.kind) and self._one_sided.is_bypass(a, b):
            return []
        # A shape ends at the next dag node, so in a chain of them a changed node can look like a wrapper.
        is_in_step = left.shape == right.shape or (
            ours.kind == theirs.kind == "dag" and self._agreement.passes_below(x, y)
        )
        if not is_in_step and (tasks := self._unwrapped(a, b) or self._replaced(a, b)):
            return tasks
        if ours.kind == theirs.kind == "dag":
            if self._pairing.partner(x, LEFT) is not None or self._pairing.partner(y, RIGHT) is not None:
                return self._mispaired(a, b, twins=left.shape == right.shape)
            self._pairing.pair(x, y)
            if a.term is not None and a.term.home in self._scopes:
                self._scopes[a.term.home].pairs.append((x, y))
        return self._compare_parts(a, b)

    def _bind(self, x: Term, y: Term) -> None:
        self._pairing.pair(x, y)
        if x.owner in self._scopes:
            self._scopes[x.owner].pairs.append((x, y))

    def _past_stand_in(self, place: Place, side: int) -> Place:
        return self._stand_ins[side].get(id(place.part), place)

    def _compare_scoped(self, a: Place, b: Place) -> Iterable[Task]:
        """Compare two parts of which one at least is a binder or a bound use."""
        x, y = a.part, b.part
        sorts = [part.sort if type(part) is Term else None for part in (x, y)]
        if sorts == ["bound", "bound"]:
            is_known = self._pairing.partner(x, LEFT) is not None or self._one_sided.has(x, LEFT)
            if is_known or x.owner not in self._scopes:
                return self._compare_uses(a, b)
            self._scopes[x.owner].early.append((a, b))
            return []
        if sorts == ["binder", "binder"]:
            if x.is_repeat or y.is_repeat:
                return self._compare_repeats(a, b)
            self._bind(x.variable, y.variable)
            if type(a.value) is type(b.value):
                return self._compare_parts(a, b) if x.parts or y.parts else []
        elif "bound" in sorts and None in sorts and type(a.value) is type(b.value):
            states = ["free" if sort is None else "bound" for sort in sorts]
            ours, theirs = self._name(x, LEFT), self._name(y, RIGHT)
            if ours == theirs:
                return self._changed(
                    a, b, f"{ours} is {states[LEFT]} on the left, {states[RIGHT]} on the right"
                )
            return self._changed(a, b, f"{ours} is {states[LEFT]}, but {theirs} is {states[RIGHT]}")
        texts = [
            self._name(part, side) if is_variable(part) else shown(value_of(part))
            for side, part in enumerate((x, y))
        ]
        return self._changed(
            a, b, " -> ".join(texts) if texts[0] != texts[1] else both_shown(a.value, b.value)
        )

    def _compare_uses(self, a: Place, b: Place) -> list[Task]:
        if self._are_paired(a.part, b.part) or self._one_sided.is_bypass(a, b):
            return []
        return self._mispaired(a, b, twins=False)

    def _compare_repeats(self, a: Place, b: Place) -> list[Task]:
        x, y = a.part, b.part
        if x.is_repeat and y.is_repeat:
            return [] if self._are_paired(x.variable, y.variable) else self._mispaired(a, b, twins=False)
        side, repeat = ("left", x) if x.is_repeat else ("right", y)
        return self._changed(a, b, f"{named(repeat)} repeats an earlier binder on the {side} only")

    def _are_paired(self, x: object, y: object) -> bool:
        return self._pairing.partner(x, LEFT) is y and self._pairing.partner(y, RIGHT) is x

    def _name(self, variable: object, side: int) -> str:
        return numbered(variable, self._summaries[side])

    def _compare_leaves(self, a: Place, b: Place) -> list[Task]:
        x, y = a.value, b.value
        if self._summaries[LEFT].of(x).shape == self._summaries[RIGHT].of(y).shape:
            return []
        messages, is_all = optional_changes(x, y, self._summaries[LEFT].skip)
        for message in messages:
            self._changed(a._replace(context=None), b._replace(context=None), f"{shown(x)}: {message}")
        if is_all:
            return []
        if (found := self._handle(a, b)) is not None:
            self._changes += found
        elif is_table(x) and is_table(y):
            for message in table_messages(x, y):
                self._changed(a._replace(context=None), b._replace(context=None), message)
        elif not (is_tensor(x) and is_tensor(y)):
            self._changed(a, b, both_shown(x, y))
        elif (id(x), id(y)) not in self._compared:
            self._compared[id(x), id(y)] = x, y
            self._changed(
                a._replace(context=None), b._replace(context=None), f"{shown(x)}: {tensor_message(x, y)}"
            )
        return []

    def _compare_variables(self, a: Place, b: Place) -> Iterable[Task]:
        x, y = a.value, b.value
        x_mate, y_mate = self._pairing.partner(x, LEFT), self._pairing.partner(y, RIGHT)
        if x_mate is y or self._one_sided.is_bypass(a, b):
            return []
        if x_mate is not None or y_mate is not None:
            return self._mispaired(a, b, twins=False)
        self._pairing.pair(x, y)  # Also if they differ, so that this is said once.
        bound = [place.binding or self._one_sided.has(place.value, side) for side, place in enumerate((a, b))]
        if bound[LEFT] != bound[RIGHT]:
            states = ["bound" if each else "free" for each in bound]
            ours, theirs = self._name(x, LEFT), self._name(y, RIGHT)
            return self._changed(a, b, f"{ours} is {states[LEFT]}, but {theirs} is {states[RIGHT]}")
        if not bound[LEFT] and x is not y:
            ours, theirs = (named(x, 1), named(y, 2)) if named(x) == named(y) else (named(x), named(y))
            return self._changed(a, b, f"{ours} and {theirs} are two different free variables")
        return self._compare_parts(a, b)

    def _mispaired(self, a: Place, b: Place, twins: bool) -> list[Task]:
        """Report two variables or dag nodes of which one has another partner. Twins look alike."""
        x, y = (place.value if place.term is None else variable_of(place.term) for place in (a, b))
        x_mate, y_mate = self._pairing.partner(x, LEFT), self._pairing.partner(y, RIGHT)
        if twins and (x_mate is None or y_mate is None):
            once, twice = ("right", "left") if x_mate is None else ("left", "right")
            return self._changed(
                a, b, f"{shown(a.value)} is shared on the {once}, computed twice on the {twice}"
            )
        ours, theirs = self._name(x, LEFT), self._name(y, RIGHT)
        if x_mate is not None and x_mate is not y:
            mate = self._name(x_mate, RIGHT)
            if mate == ours != theirs and a.term is not None:
                return self._changed(a, b, f"{theirs} is used in place of {ours}")
            return self._changed(a, b, f"{ours} is paired with {mate}, but {theirs} stands here")
        if y_mate is not None:
            return self._changed(
                a, b, f"{theirs} is paired with {self._name(y_mate, LEFT)}, but {ours} stands here"
            )
        return self._changed(a, b, f"{ours} -> {theirs}, whose binders do not correspond")

    def _unwrapped(self, a: Place, b: Place) -> list[Task]:
        """If one side has an extra node around the other's, report that, and go on inside it."""
        for side, (outer, plain) in ((RIGHT, (b, a)), (LEFT, (a, b))):
            inner = self._wrapped(outer, plain, side)
            if inner is not None:
                self._lone(
                    outer, side, f"{shown(outer.value)}, around {type(inner.value).__name__}", inner.part
                )
                if layout_of(type(outer.value)).kind == "dag":
                    self._stand_ins[side][id(outer.part)] = inner
                return [(plain, inner) if side == RIGHT else (inner, plain)]
        return []

    def _replaced(self, a: Place, b: Place) -> list[Task]:
        """If the sides are two expressions of one operand, report that, and go on in the operand."""
        found = self._contexts.replaced(a, b)
        if found is None:
            return []
        (ours, before), (theirs, after) = found
        if ours is a:
            self._lone(b, RIGHT, after, theirs.part)
        elif theirs is b:
            self._lone(a, LEFT, before, ours.part)
        else:
            self._changed(a, b, f"{before} -> {after}")
            self._one_sided.record(a, LEFT, ours.part)
            self._one_sided.record(b, RIGHT, theirs.part)
        return [(ours, theirs)]

    def _wrapped(self, outer: Place, plain: Place, side: int) -> Place | None:
        """The child of `outer` that resembles `plain` more than `outer` does, if there is one."""
        for place in (outer, plain):
            layout = layout_of(type(place.value))
            if is_leaf(layout) or layout.shape not in ("node", "record") or layout.kind == "var":
                return None
        of = self._summaries[side].of
        whole, wanted = of(outer.part), self._summaries[1 - side].of(plain.part)
        if whole.head == wanted.head or self._pairing.partner(outer.part, side) is not None:
            return None
        opened = self._open(outer, side)
        near = [opened.field(name) for name in opened.fields]
        for place in near[:_WRAPPERS]:
            if type(place.value) in (tuple, list) and len(place.value) <= _WRAPPERS:
                near += map(self._open(place, side).item, range(len(place.value)))
        for place in near:
            if type(place.value) is not type(plain.value):
                continue
            found = of(place.part)
            closer = abs(found.size - wanted.size) < abs(whole.size - wanted.size)
            if found.shape == wanted.shape or (found.head == wanted.head and closer and len(found.parts) > 1):
                return place._replace(binding=outer.binding, parent=outer.value, context=None)
        return None

    def _open(self, place: Place, side: int) -> Opened:
        return open_place(place, self._summaries[side])

    def _compare_parts(self, a: Place, b: Place) -> Iterable[Task]:
        left, right = self._open(a, LEFT), self._open(b, RIGHT)
        if layout_of(type(a.value)) is not layout_of(type(b.value)):
            if not correspond(left, right):
                self._changed(a, b, both_shown(a.value, b.value))
                self._one_sided.record(a, LEFT)
                self._one_sided.record(b, RIGHT)
                return []
            names = type(a.value).__name__, type(b.value).__name__
            self._changed(a, b, " -> ".join(names) if names[0] != names[1] else both_shown(a.value, b.value))
        tasks: list[Task] = []
        for name, (value, role) in left.fields.items():
            if name not in right.fields:
                tasks.append((left.field(name), None))
                continue
            other, other_role = right.fields[name]
            if role != other_role:
                self._changed(left.field(name), right.field(name), f"role {role} -> {other_role}")
            if not plainly_same(value, other):
                tasks.append((left.field(name), right.field(name)))
        tasks += [(None, right.field(name)) for name in right.fields if name not in left.fields]
        if left.layout.binds:
            scope = _Scope(self._summaries[LEFT].term_of(a.part).owner, [], [])
            self._scopes[scope.owner] = scope
            tasks = [
                *sorted(tasks, key=_is_no_pattern),
                scope,
            ]  # Binders first, so that uses find them paired.
        if left.layout is not right.layout and _reordered(list(left.fields), list(right.fields)):
            self._changed(a, b, "the fields stand in another order")
        if left.layout.shape in KEYED:
            return tasks + self._pair_entries(left, right)
        steps: Iterable[tuple[int | None, int | None]]
        if a.is_unordered and b.is_unordered:
            steps = list(self._items.steps(left.items, right.items))
        else:
            steps = with_gaps(self._aligner.pairs(left.items, right.items), len(left.items), len(right.items))
        return chain(tasks, self._pair_items(left, right, steps))

    def _pair_items(
        self, left: Opened, right: Opened, steps: Iterable[tuple[int | None, int | None]]
    ) -> Iterator[Task]:
        """The tasks for the items. Each is made once those before it are done, so most need no places."""
        ours, theirs = left.items, right.items
        for i, j in steps:
            if i is None or j is None or not self._agreement.passes(ours[i], theirs[j]):
                yield None if i is None else left.item(i), None if j is None else right.item(j)

    def _pair_entries(self, left: Opened, right: Opened) -> list[Task]:
        ours, theirs = (entries(each.layout, each.items) for each in (left, right))
        keys = [key for key, _ in ours], [key for key, _ in theirs]
        mates = self._items.equal_pairs(*keys) if left.place.term or right.place.term else {}
        mates = pair_keys(*keys, self._summaries, self._pairing, mates)
        order = list(range(len(ours)))
        if left.layout.shape != "ordered":
            order.sort(key=lambda i: _walk_order(ours[i][0]))
        elif right.layout.shape == "ordered" and _reordered(
            [mates[i] for i in sorted(mates)], sorted(mates.values())
        ):
            self._changed(left.place, right.place, "the keys stand in another order")
        tasks: list[Task] = []
        for i in order:
            key, value = ours[i]
            if i not in mates:
                tasks.append((left.entry(key, value), None))
                continue
            other_key, other = theirs[mates[i]]
            if self._summaries[LEFT].of(key).blanks:
                tasks.append((left.key(key), right.key(other_key)))
            if not plainly_same(value, other):
                tasks.append((left.entry(key, value), right.entry(other_key, other)))
        taken = set(mates.values())
        return tasks + [(None, right.entry(*entry)) for j, entry in enumerate(theirs) if j not in taken]


def _is_no_pattern(task: Task) -> bool:
    return not any(isinstance(place, Place) and place.term and place.term.is_pattern for place in task)


def _reordered(ours: list[Any], theirs: list[Any]) -> bool:
    shared = set(ours) & set(theirs)
    return [each for each in ours if each in shared] != [each for each in theirs if each in shared]


def _walk_order(key: object) -> tuple[int, Any]:
    """A sort key close to the engine's order of keys, so that variables are met where they are bound."""
    return (0, key) if type(key) is int else (1, key) if type(key) is str else (2, 0)
