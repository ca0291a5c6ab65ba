"""Hash-consing after the fact: makes equal subtrees one object."""

from collections import OrderedDict
from collections.abc import Container, Hashable, Iterator
from itertools import islice
from typing import TypeVar

from isomorph.structure import _engine
from isomorph.structure._engine import Sharer, Term, take_apart
from isomorph.structure.collector import collector_paused
from isomorph.structure.key import StructuralKey
from isomorph.structure.terms.resolution import Resolution
from isomorph.structure.terms.rewriting import relinked
from isomorph.structure.terms.subterms import atom_key, equal_terms
from isomorph.structure.terms.variables import pinned_by, variables_of
from isomorph.structure.terms.walking import classes_with, walk

T = TypeVar("T")


_MERGING = classes_with(lambda layout: layout.binds or bool(layout.unordered))


@collector_paused()
def share(root: T) -> T:
    """An equal value in which equal subtrees are one object. Variables and dag nodes are never merged.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> shared = iso.share(Add(Add(1, 2), Add(1, 2)))
    >>> shared.a is shared.b
    True
    """
    free, _, _, is_scoped = variables_of(root)
    pinned = pinned_by(free)
    # An OrderedDict may have two equal keys, and merging them would lose an entry.
    keys = [key for ordered in walk(root, of=OrderedDict) for key in ordered]
    pinned |= {id(part): part for part in walk(keys, of=object)}
    candidates: Iterator[object] = walk(root, of=_MERGING)
    may_merge = is_scoped and len(list(islice(candidates, 2))) > 1
    result = _merged_up_to_renaming(root, pinned) if may_merge else root
    # Inside a cycle, a subtree meets its twin only once both hold the new target of the back edge.
    for _ in range(3):
        sharer = Sharer(pinned, _Keys().of, atom_key)
        result, links, _ = _engine.rewrite_once(result, sharer, object, with_old=True, keeps_equal=True)
        if not links:
            break
        result = relinked(result, links)
    return result


def _merged_up_to_renaming(root: T, pinned: Container[int]) -> T:
    """Merge the subtrees that are equal only up to the names of their binders or the order of their items."""
    resolution = Resolution(root)
    same: dict[Term, Term] = {}
    for group in equal_terms(resolution):
        first, *others = group
        if first.owner >= 0 or first.layout.unordered:
            same |= {term: first for term in others if term.value is not first.value}
    kept = resolution.below(term for term in resolution.every_term() if id(term.value) in pinned)
    same = {term: first for term, first in same.items() if term not in kept}
    return resolution.rebuilt({}, set(), keeps_equal=True, same=same)  # type: ignore[no-any-return]


class _Keys:
    """A hook may make its fields anew at each read. They are held, or others would come to have their ids."""

    def __init__(self) -> None:
        self._held: list[object] = []
        self._numbers: dict[Hashable, int] = {}
        self._containers: dict[int, Hashable] = {}  # By address, since many values may share a large one.

    def of(self, value: object) -> Hashable:
        """What equal values have in common, or None to leave it. Children are shared already, so ids do."""
        layout = _engine.layout_of(type(value))
        if layout.skippable:
            return None
        if layout.opaque or layout.shape == "key":
            return id(type(value)), _leaf_key(value)
        layout, fields, items = take_apart(value)
        self._held += fields, items
        parts: list[Hashable] = [_address(item) for item in items]
        if layout.shape == "set":
            parts = [frozenset(parts), len(parts)]
        elif layout.shape == "mapping":
            parts = [frozenset(zip(parts[::2], parts[1::2], strict=True)), len(parts)]
        return id(type(value)), layout.description, *[self._field(fields[i]) for i in layout.compared], *parts

    def _field(self, part: object) -> Hashable:
        """A container goes by its items, so that one which a hook has just made meets its twin."""
        if type(part) not in (tuple, list, dict):
            return _address(part)
        if id(part) not in self._containers:
            self._containers[id(part)] = "items", self._numbers.setdefault(self.of(part), len(self._numbers))
        return self._containers[id(part)]


def _leaf_key(value: object) -> Hashable:
    """Its structure and the ids of the nodes inside: an array of objects may hold bound variables."""
    return StructuralKey(value), *map(id, walk(value))


def _address(part: object) -> Hashable:
    return atom_key(part) if type(part) in (int, str, float, bytes) else id(part)
