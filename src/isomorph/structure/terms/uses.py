"""Where variables are used and defined: counting the uses, and checking a program that binds with `def`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from isomorph.structure._engine import Term, path_to_part, symbol_key
from isomorph.structure.collector import collector_paused
from isomorph.structure.errors import StructureError
from isomorph.structure.fields import is_def
from isomorph.structure.paths import AccessPath
from isomorph.structure.printing import brief
from isomorph.structure.terms.resolution import Resolution
from isomorph.structure.terms.variables import variables_of


class UseCounts(Mapping[Any, int]):
    """How often each variable or name is used. It gives 0 for any other, as a `Counter` does.

    Variables go by identity, whatever their `==` does.
    """

    def __init__(self, symbols: dict[int | str, Any], counts: dict[int | str, int]) -> None:
        self._symbols, self._counts = symbols, counts

    def __getitem__(self, symbol: object) -> int:
        return self._counts.get(symbol_key(symbol), 0)

    def __contains__(self, symbol: object) -> bool:
        return symbol_key(symbol) in self._counts

    def __iter__(self) -> Iterator[Any]:
        return iter(self._symbols.values())

    def __len__(self) -> int:
        return len(self._symbols)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{brief(symbol)}: {count}" for symbol, count in self.items()) + "}"


def _defines(term: Term, at: int) -> bool:
    """Whether a part of a term is a `def` field."""
    layout = term.layout
    return at < len(layout.compared) and is_def(layout.roles[layout.compared[at]])


@collector_paused()
def count_uses(root: object) -> Mapping[Any, int]:
    """How often each variable or name is used, as if no tree were shared. A binder is no use.

    The fields of a dag node or of an unscoped variable count once, or once for each occurrence of the binder
    to which the node belongs. What is not used has the count 0.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Lambda(iso.Node):
    ...     params: tuple[Var, ...] = iso.field(binds="body")
    ...     body: object
    >>> x, y = Var("x"), Var("y")
    >>> twice = [x, x]
    >>> uses = iso.count_uses(Lambda((x, y), [twice, twice]))
    >>> uses[x], uses[y]
    (4, 0)
    """
    bound = variables_of(root).bound
    resolution = Resolution(root)
    # How often each term stands in the value, and how often that is as a `def` field or an item of one.
    times = {resolution.root: 1} if type(resolution.root) is Term else {}
    defined: Counter[Term] = Counter()
    weights: dict[Term, int] = {}
    for term in [*resolution.unscoped, *reversed(resolution.terms)]:  # Each after all that hold it.
        weight = times.get(term, 0) if term.sort in ("tree", "binder") else 1
        weight = weights[term] = weights[resolution.owners[term.home]] if term.sort == "local" else weight
        passed_on = 0 if term.layout.shape in ("node", "record") else defined.get(term, 0)
        has_def = any(term.layout.roles) and any(map(is_def, term.layout.roles))
        for at, part in enumerate(term.parts):
            if type(part) is Term:
                times[part] = times.get(part, 0) + weight
                if passed_on or (has_def and _defines(term, at)):
                    defined[part] += passed_on or weight
    symbols: dict[int | str, Any] = {}
    counts: dict[int | str, int] = {}
    for term, count in times.items():
        if term.sort in ("bound", "free", "name"):
            key = symbol_key(term.value)
            # If it lies deeper in a `def` field than its items, only its first place is its binder.
            if term.sort == "free":
                count -= defined[term] or key in bound
            if count:
                symbols[key], counts[key] = term.value, counts.get(key, 0) + count
    return UseCounts(symbols, counts)


class _Visit(NamedTuple):
    term: Term
    path: AccessPath
    in_def: bool
    copy_of: Term | None  # The outermost binder around it that is being walked a second time.


@collector_paused()
def check_binders(root: object) -> None:
    """Raise a StructureError if a `def` field binds a variable twice, or one that was used before.

    On such a program `def` can take two different programs for the same. The message has both paths.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Assign(iso.Node):  # A statement in SSA form.
    ...     var: Var = iso.field(role="def")
    ...     value: object
    >>> x = Var("x")
    >>> try:
    ...     iso.check_binders([Assign(x, 1), Assign(x, 2)])
    ... except iso.StructureError as error:
    ...     print(error)
    at <root>[1].var: Var(name='x') is bound twice: here, and at <root>[0].var
    """
    free = variables_of(root).free
    resolution = Resolution(root)
    if not any(
        is_def(role)
        for layout in {term.layout for term in (*resolution.terms, *resolution.unscoped)}
        for role in layout.roles
    ):
        return
    with_variables, binding = _binding_terms(resolution)
    bound: dict[Term, AccessPath] = {}
    used: dict[Term, AccessPath] = {}
    seen: set[tuple[Term, bool, Term | None]] = set()
    pending = [_Visit(resolution.root, AccessPath.root(), False, None)]
    while pending:
        term, path, in_def, copy_of = pending.pop()
        if term.sort == "free":
            if in_def and term in bound:
                _refuse(term, path, "is bound twice: here, and at", bound[term])
            (bound if in_def else used).setdefault(term, path)
            if term in bound and term in used and symbol_key(term.value) in free:
                _refuse(term, bound[term], "is bound here, but was used before, at", used[term])
        in_def = in_def and term.sort == "tree"
        is_own = copy_of is not None and term.sort == "local" and term.home >= copy_of.owner
        if term.sort not in ("tree", "binder") and not is_own:
            copy_of = None  # It is one node, however often the binder is repeated.
        if (term, in_def, copy_of) in seen:
            # Only a subtree that binds is walked again where it is shared, and that soon ends in the error.
            if term not in binding and not (in_def and term in with_variables):
                continue
            if copy_of is None and term.owner >= 0:
                copy_of = term
        seen.add((term, in_def, copy_of))
        for at, part in reversed(list(enumerate(term.parts))):
            if type(part) is Term:
                inner = path_to_part(term, at, path) or path
                pending.append(_Visit(part, inner, in_def or _defines(term, at), copy_of))


def _binding_terms(resolution: Resolution) -> tuple[set[Term], set[Term]]:
    """The trees that hold an unscoped variable, and the terms that define one anew at each of their places.

    A dag node that uses bound variables is copied with their binder, so its definitions count as that one's.
    """
    with_variables, binding = set[Term](), set[Term]()
    homes: set[int] = set()  # Of the dag nodes that define a variable.
    for term in resolution.terms:
        binds = term.owner in homes
        for at, part in enumerate(term.parts):
            if type(part) is Term:
                has_variable = part.sort == "free" or part in with_variables
                if has_variable and term.sort == "tree":
                    with_variables.add(term)
                binds = binds or part in binding or (has_variable and _defines(term, at))
        if binds and term.sort == "local":
            homes.add(term.home)
        elif binds:
            binding.add(term)
    return with_variables, binding


def _refuse(variable: Term, path: AccessPath, fault: str, other: AccessPath) -> None:
    raise StructureError(f"{brief(variable.value)} {fault} {other._abridged()}")._at(path)
