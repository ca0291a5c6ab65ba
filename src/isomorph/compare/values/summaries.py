"""The summaries of one side of a comparison. The engine's summaries.pxi makes them, and has the words."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from isomorph.compare.handlers import HANDLERS
from isomorph.structure import structural_hash
from isomorph.structure._engine import Layout, Resolver, Summariser, Summary, Term, layout_of, take_apart
from isomorph.structure.printing import label_of
from isomorph.structure.terms.resolution import value_of

NUMBERED = ("var", "dag")


def is_variable(part: object) -> bool:
    """Whether a part is a scoped variable or name, at its binder or at a use."""
    return type(part) is Term and part.sort in ("binder", "bound")


def variable_of(term: Term) -> Term:
    return term.variable if term.sort == "binder" else term


def blank_label(blank: object) -> str | None:
    if type(blank) is not Term:
        return label_of(blank)
    return blank.value if type(blank.value) is str else label_of(blank.value)


class Summaries(Summariser):
    """The summaries of one side, and what they tell of its variables and dag nodes."""

    def __init__(self, skip_tensor_content: bool) -> None:
        self._uses: Counter[int] = Counter()
        self._resolver = Resolver()
        self._resolved: dict[int, Term] = {}
        self._namesakes: dict[str | None, dict[int, int]] = {}
        self._counted = self._named = 0  # How many of `met` are in `_uses`, and in `_namesakes`.
        self._holders: dict[tuple[int, int], list[Summary]] = {}
        self._indexed = 0  # How many of `made` are in there.

    def take_apart(self, part: Any) -> tuple[Layout, Sequence[Any], Sequence[Any]]:
        """As the engine's, but with a term for each part that holds a binder or a bound use."""
        if type(part) is not Term:
            found = take_apart(part)
            if not found[0].binds:
                return found
            part = self.term_of(part)
        if part.sort == "bound":
            return part.layout, [None] * len(part.layout.names), ()
        parts = part.with_ignored([x.value if type(x) is Term and not x.is_scoped else x for x in part.parts])
        return part.layout, parts[: len(part.layout.names)], parts[len(part.layout.names) :]

    def owner_of(self, variable: Term) -> Term:
        """The node that binds a scoped variable, or to which a dag node belongs."""
        return self._resolver.owners[variable.home if variable.sort == "local" else variable.owner]

    def term_of(self, owner: Any) -> Term:
        """The term of a node that binds."""
        if type(owner) is not Term and id(owner) not in self._resolved:
            self._resolved[id(owner)] = self._resolver.inside(owner)
        return owner if type(owner) is Term else self._resolved[id(owner)]

    def uses(self) -> Counter[int]:
        """How often each variable or dag node has been met, by its address."""
        self._uses.update(map(id, self.met[self._counted :]))
        self._counted = len(self.met)
        return self._uses

    def like(self, summary: Summary, blank: object) -> list[Summary]:
        """The summaries so far that have its shape and list all their blanks, among them `blank` if given."""
        for found in self.made[self._indexed :]:
            for each in (None, *found.blanks) if found.blanks and found.lists_all else ():
                self._holders.setdefault((found.shape, id(each)), []).append(found)
        self._indexed = len(self.made)
        return self._holders.get((summary.shape, id(blank)), [])

    def number_among_namesakes(self, variable: object) -> int | None:
        """Its place, from 1, among the variables with its name as they were met. None if it is alone."""
        for key, each in {id(each): each for each in [*self.met[self._named :], variable]}.items():
            namesakes = self._namesakes.setdefault(blank_label(each), {})
            namesakes.setdefault(key, len(namesakes) + 1)
        self._named = len(self.met)
        namesakes = self._namesakes[blank_label(variable)]
        return namesakes[id(variable)] if len(namesakes) > 1 else None

    def of_items(self, items: Sequence[Any]) -> list[Summary]:
        """The summaries by which to align items. A model's graph is a blank, so its hash must tell it."""
        found = list(map(self.of, items))
        for at, item in enumerate(() if HANDLERS.keys().isdisjoint(map(type, items)) else items):
            if type(item) in HANDLERS and found[at].blanks and layout_of(type(item)).kind == "tree":
                found[at] = found[at].with_shape(structural_hash(item, True, self.skip))
        return found

    def in_no_order(self, part: object, layout: Layout, shapes: list[int]) -> None:
        start = len(layout.compared)
        if layout.shape == "set":
            shapes[start:] = sorted(shapes[start:])
        elif layout.shape == "mapping":
            shapes[start:] = sorted(map(hash, zip(shapes[start::2], shapes[start + 1 :: 2], strict=True)))
        for at, i in enumerate(layout.compared):
            if layout.names[i] in layout.unordered:
                field = self.take_apart(part)[1][i]
                items = sorted(0 if _is_blank(x) else self.of(x).shape for x in self.take_apart(field)[2])
                shapes[at] = hash((type(value_of(field)), *items))


def _is_blank(part: object) -> bool:
    return part.sort != "tree" if type(part) is Term else layout_of(type(part)).kind in NUMBERED
