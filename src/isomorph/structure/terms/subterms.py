"""Common subterms up to renaming, the problem of Maziarz et al., "Hashing modulo alpha-equivalence" (2021).

Their summaries of free variables collide under unordered fields, so terms are hash-consed here, which is
exact. A bound variable stands as its binder's height and slot. Two terms of one such form have the same
binders if the innermost node that binds a free variable of each is the same, since that node
decides all the others.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from isomorph.structure._engine import Term, counts_as_node, first_paths, form_of, number_forms
from isomorph.structure.collector import collector_paused
from isomorph.structure.key import StructuralKey
from isomorph.structure.paths import AccessPath
from isomorph.structure.terms.resolution import Resolution, holds_one_name
from isomorph.structure.terms.variables import variables_of
from isomorph.structure.traversal import UnionFind


@collector_paused()
def common_subterms(root: object) -> list[list[AccessPath]]:
    """Groups of paths to nodes that are equal up to renaming, and whose free variables have the same binders.

    A group has one path for each object, and at least two. Groups come in the order of their first paths, so
    a node comes before those inside it. Variables and names by themselves are left out.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Lambda(iso.Node):
    ...     param: Var = iso.field(binds="body")
    ...     body: object
    >>> x, y = Var("x"), Var("y")
    >>> iso.common_subterms([Lambda(x, x), Lambda(x, y), Lambda(y, y)])
    [[<root>[0], <root>[2]]]
    """
    variables_of(root)  # Refuses what equality does.
    resolution = Resolution(root)
    numbers = {
        term: number
        for number, group in enumerate(equal_terms(resolution))
        if counts_as_node(group[0].value) and not holds_one_name(group[0])
        for term in group
    }
    groups: defaultdict[int, dict[int, AccessPath]] = defaultdict(dict)
    for term, path in first_paths(resolution.root, numbers) if numbers else ():
        groups[numbers[term]].setdefault(id(term.value), path)
    return [list(paths.values()) for paths in groups.values() if len(paths) > 1]


def equal_terms(resolution: Resolution) -> list[list[Term]]:
    """The groups of two or more terms that can stand for each other. Each has the inner terms first."""
    repeated = [term for term in _number_forms(resolution) if term.sort != "local"]
    if len(resolution.owners) > 1 and any(term.is_scoped for term in repeated):
        _find_anchors(resolution)
    groups = defaultdict(list)
    for term in repeated:
        groups[term.form, term.anchor].append(term)
    return [group for group in groups.values() if len(group) > 1]


def atom_key(atom: object) -> Hashable:
    """What equal atoms, dates and tensors have in common."""
    if type(atom) is float:
        return float, atom.hex()
    if atom is None or type(atom) in (int, str, bytes, bool):
        return type(atom).__name__, atom
    return StructuralKey(atom)


def _number_forms(resolution: Resolution) -> list[Term]:
    """Give each term its `form`, and give those that share theirs.

    Free variables, `def` variables and unscoped dag nodes go by identity.
    A local stands as its number in its home, like a bound variable, and its fields are part of that home.
    """
    numbers: dict[Hashable, int] = {}

    def number(key: Hashable) -> int:
        return numbers.setdefault(key, len(numbers))

    def in_no_order(term: Term, forms: list[Any]) -> list[Any]:
        layout, start = term.layout, len(term.layout.compared)
        if layout.shape == "set":
            forms[start:] = sorted(forms[start:])
        elif layout.shape == "mapping":
            forms[start:] = sorted(zip(forms[start::2], forms[start + 1 :: 2], strict=True))
        for name in layout.unordered:
            field = term.parts[at := layout.compared.index(layout.names.index(name))]
            forms[at] = type(field.value), *sorted(form_of(x, numbers, atom_key) for x in field.parts)
        return forms

    for term in resolution.unscoped:
        term.form = number(StructuralKey(term.value) if term.sort == "key" else term)
    for variable in resolution.binders:
        variable.form = number(("bound", resolution.owners[variable.owner].height, variable.slot))
    for term in resolution.terms:
        if term.sort == "local":
            term.form = number(("local", resolution.owners[term.home].height, term.slot))
    return number_forms(resolution.terms, numbers, atom_key, in_no_order)


def _find_anchors(resolution: Resolution) -> None:
    """Give each term that uses variables bound outside it its `anchor`: the innermost owner of those.

    Owners go from the inside out, and each claims what lies between it and its uses. What an inner owner has
    claimed is skipped by union-find, so the time is almost linear.
    """
    holders, owners = resolution.holders, resolution.owners
    uses: defaultdict[int, list[Term]] = defaultdict(list)
    for variable in resolution.binders:
        uses[variable.owner] += holders.get(variable, ())
    outermost = UnionFind()  # Joins an owner to the one that has claimed it.
    for number in sorted(uses, key=lambda number: owners[number].height):
        pending = uses[number]
        while pending:
            term = pending.pop()
            if term.anchor >= 0:
                term = owners[outermost.find(term.anchor)]
            if term is not owners[number]:
                term.anchor = number
                if term.owner >= 0:
                    outermost.union(term.owner, number)
                pending += holders[term]
