"""What a rule puts in the place of a match: a value with holes, or the result of a function."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import count
from typing import Any

from isomorph.structure._engine import ABSENT, Case, Cursor, NodeLayout, Template, layout_of, symbol_key
from isomorph.structure.classes.rebuilding import record_of
from isomorph.structure.errors import StructureError
from isomorph.structure.parts import parts_of
from isomorph.structure.terms.free_sets import FreeSets
from isomorph.structure.terms.patterns import Part, holes_in, is_hole, symbols_in, unfolded
from isomorph.structure.terms.rewriting import replace
from isomorph.structure.terms.variables import Symbols, substitute
from isomorph.structure.terms.walking import walk
from isomorph.structure.traversal import post_order


def template_of(value: object, known_holes: dict[str, bool]) -> Template:
    """Each firing gets new variables for its binders, and new names for those that would capture."""
    parts = unfolded(value, is_template=True)
    holes = holes_in(parts)
    if unknown := holes.keys() - known_holes.keys():
        raise ValueError(f"the template has a hole {min(unknown)!r}, which the pattern lacks")
    binders = {each.binder: each for each in reversed(parts) if each.event == "binder"}

    def twin(part: Part) -> Part:
        return binders.get(part.binder) or part.first or part

    def sources(part: Part) -> list[Part]:
        return list(map(twin, part.parts)) if part.has_symbols else []

    def refuse_cycle(part: Part) -> None:
        raise StructureError("a template cannot have a cycle through a hole or a variable; use a function")

    steps: list[tuple[Any, ...]] = []
    registers: dict[Part, int] = {}
    made: dict[Hashable, int] = {}  # So that what the template shares stays shared.
    changing, names = set(range(len(holes))), dict[int, str]()
    for part in post_order(parts[:1], sources, on_cycle=refuse_cycle):
        operands, is_binder = tuple(registers[each] for each in sources(part)), part.event == "binder"
        if is_hole(part.value):
            registers[part] = list(holes).index(part.value.name)
            continue
        key = part.binder if is_binder else (id(part.value), operands)
        if key not in made:
            made[key] = register = len(holes) + len(steps)
            is_rebuilt = part.layout is not None and (is_binder or not changing.isdisjoint(operands))
            steps.append(
                (part.value, part.layout, part.read, operands) if is_rebuilt else (part.value, *[None] * 3)
            )
            changing.update([register] if is_rebuilt or is_binder else [])
            names |= {register: part.value} if is_binder and type(part.value) is str else {}
        registers[part] = made[key]
    spelled = {each.value for each in parts if type(each.value) is str}

    def rename(terms: dict[str, Any], free_sets: FreeSets) -> dict[int, str]:
        def is_free(name: str) -> bool:
            return any(name in symbols_in(terms[x], is_name, free_sets) for x, is_name in holes.items())

        def new(name: str) -> str:
            return next(each for each in _numbered(name) if each not in spelled and not is_free(each))

        return {register: new(name) for register, name in names.items() if is_free(name)}

    root, free = parts[0], {symbol_key(each.value): each.value for each in parts if each.is_free}
    is_built = root.kind == "tree" or (root.kind == "dag" and registers[root] in changing)
    renames = rename if names else None
    return Template(tuple(holes), tuple(steps), registers[root], renames, tuple(free.values()), is_built)


def _numbered(name: str) -> Iterator[str]:
    return (f"{name}_{number}" for number in count(1))


def uncaptured(case: Case, terms: dict[str, Any], result: object, free_sets: FreeSets) -> object:
    """A function's result, mended if it binds a symbol that is free in a hole's term.

    The function is then called again with that symbol renamed, and the old one is put back afterwards.
    """
    bound, holes = _bound_in(result, terms), case.rule._holes
    clashing = {
        key: symbol
        for name, term in (terms.items() if bound else ())
        for free in [symbols_in(term, holes[name], free_sets)]
        for key, symbol in bound.items()
        if key in free
    }
    if not clashing:
        return result
    taken = set(walk([result, terms], of=str))
    pairs = [
        (x, next(y for y in _numbered(x) if y not in taken) if type(x) is str else replace(x))
        for x in clashing.values()
    ]
    names = {old: new for old, new in pairs if type(old) is str}

    def renamed(name: str, term: Any) -> object:
        if holes[name] and type(term) in (str, tuple):
            return names.get(term, term) if type(term) is str else tuple(renamed(name, each) for each in term)
        free = free_sets.of(term)
        return substitute(term, [pair for pair in pairs if symbol_key(pair[0]) in free])

    again = case.template(**{name: renamed(name, term) for name, term in terms.items()})
    return None if again is None else substitute(again, [(new, old) for old, new in pairs])


def _bound_in(result: object, terms: dict[str, Any]) -> Symbols:
    """The symbols that a function's own binders bind. The holes' terms and their children are not entered."""
    given = [*terms.values(), *[part for term in terms.values() for part in parts_of(term)]]
    seen, bound, cursor = {id(each): each for each in given}, Symbols(), Cursor(result)
    while cursor.advance():
        if cursor.event == "binder":
            bound[symbol_key(cursor.value)] = cursor.value
        elif cursor.event == "inside" or (cursor.event == "ordinary" and id(cursor.value) not in seen):
            seen[id(cursor.value)] = cursor.value
            cursor.enter()
    return bound


@lru_cache(maxsize=4096)
def spans(result: type, node: type) -> tuple[tuple[str, object], ...]:
    """The ignored fields that two classes share, each with its default in the first."""
    ours, theirs = layout_of(result), layout_of(node)
    if isinstance(ours, NodeLayout):
        makers = {each.name: each.maker() for each in ours.fields}
    else:
        makers = dict(record.library.defaults(result)) if (record := record_of(ours)) else {}
    ignored = [
        {x for x, role in zip(y.names, y.roles, strict=True) if role == "ignore"} for y in (ours, theirs)
    ]
    defaults = ((name, make()) for name in sorted(ignored[0] & ignored[1]) if (make := makers.get(name)))
    return tuple(pair for pair in defaults if pair[1] is not ABSENT)
