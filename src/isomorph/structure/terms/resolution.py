"""A value whose uses are tied to their binders, and making a changed value from that."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from isomorph.structure import _engine
from isomorph.structure._engine import Resolver, Term, source_of
from isomorph.structure.classes.flat import Maker, Row, close_cycles
from isomorph.structure.collector import collector_paused
from isomorph.structure.locks import cached_property
from isomorph.structure.traversal import reachable


def subterms(term: Term) -> list[Term]:
    """The parts of a term, without the atoms."""
    return [part for part in term.parts if type(part) is Term]


def value_of(part: Any) -> Any:
    """The value behind a part, which is a term or an atom."""
    return part.value if type(part) is Term else part


def holds_one_name(term: Term) -> bool:
    """Whether a node is nothing but a name. It may have markers without fields too, as `ast.Name` does."""
    if term.sort != "tree" or term.layout.shape not in ("node", "record"):
        return False
    rest = [part for part in term.parts if type(part) is not Term or part.sort != "tree" or part.parts]
    return len(rest) == 1 and type(rest[0]) is Term and type(rest[0].value) is str and not term.is_pattern


class Resolution:
    """The terms of one value: see `Term` and `Resolver` in the engine, which knows the binding rule.

    A term is one object in one scope, so whatever is true of a term is true wherever it stands.
    """

    @collector_paused()
    def __init__(self, root: object, brought: dict[int | str, list[Any]] | None = None) -> None:
        resolver = Resolver(brought)
        self.root = resolver.explore(root)
        self.terms, self.unscoped, self.owners = resolver.terms, resolver.unscoped, resolver.owners
        self.binders = resolver.binders

    def every_term(self) -> Iterator[Term]:
        """All but the bound variables, each of which is the `variable` of a binder."""
        return chain(self.terms, self.unscoped)

    @cached_property
    def _places(self) -> dict[Term, list[Term]]:
        places: dict[Term, list[Term]] = {}
        for term in self.terms:
            if term.sort == "binder":
                places.setdefault(term.variable, []).append(term)
        return places

    def below(self, terms: Iterable[Term]) -> set[Term]:
        """These terms, and all that they hold."""
        return set(reachable(terms, subterms))

    def above(self, terms: Iterable[Term]) -> set[Term]:
        """These terms, and all whose values change with theirs."""
        holders, places = self.holders, self._places

        def dependants(term: Term) -> list[Term]:
            if term.sort == "binder":
                return [*holders[term], term.variable]
            return holders.get(term, []) + places[term] if term.sort == "bound" else holders.get(term, [])

        return set(reachable(terms, dependants))

    @cached_property
    def holders(self) -> dict[Term, list[Term]]:
        """For each term, those that have it as a part."""
        with collector_paused():
            return _engine.holders_of(self.every_term())

    @collector_paused()
    def rebuilt(
        self,
        replaced: Mapping[Term, object],
        copied: Collection[Term],
        keeps_equal: bool,
        same: Mapping[Term, Term] = {},
    ) -> Any:
        """The value with some terms replaced, some made anew, and some made the `same` object as others.

        The uses of a variable follow its binder. `keeps_equal` is as in `rewritten`. It can be called once.
        """
        if type(self.root) is not Term or not (replaced or copied or same):
            return value_of(self.root)
        order, has_cycle = _engine.order_changes(self.root, self.binders, replaced, copied, same)
        changed = self.above(chain(replaced, copied, same)) if has_cycle else None
        if waiting := _engine.make_changes(order, changed, keeps_equal):
            _close(waiting, keeps_equal)
        return source_of(self.root).new


def _close(waiting: list[Term], keeps_equal: bool) -> None:
    """Make the values that lie on a cycle, or above one."""
    numbers = {term: number for number, term in enumerate(waiting)}
    rows: list[Row] = []
    values: list[Any] = [None] * len(waiting)
    for number, term in enumerate(waiting):
        sources = term.with_ignored(list(map(source_of, term.parts)))
        gaps = {}
        for at, source in enumerate(sources):
            if type(source) is Term and source in numbers:
                gaps[at] = numbers[source]
        parts = [each.new if type(each) is Term else each for each in sources]
        edited = None if keeps_equal else term.value
        maker = Maker(type(term.value), term.layout, term.layout.names, exactly=False, edited=edited)
        rows.append((number, maker, parts, gaps))
    close_cycles(rows, values)
    for term, value in zip(waiting, values, strict=True):
        term.new = value
