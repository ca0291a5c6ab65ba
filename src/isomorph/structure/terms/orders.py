"""The other orders in which a pattern matches: those of its commutative nodes and its unordered fields.

The written order is tried first, and the others after a mismatch or a decline.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import permutations, product
from math import factorial, prod
from typing import Any, NamedTuple

from isomorph.structure._engine import counted_parts, layout_of, rebuilt, structural_equal
from isomorph.structure.errors import StructureError
from isomorph.structure.printing import brief
from isomorph.structure.terms.patterns import Hole, Part, is_hole, match, unfolded
from isomorph.structure.traversal import post_order

Path = tuple[int, ...]  # By the positions among the parts that count.
Presets = dict[str, object]
_MOST_ORDERS = 5040  # Those of seven items.


class Commutative(NamedTuple):
    """Two places of a class that may be swapped: always, or where the node is like `entry`."""

    cls: type
    first: Path
    second: Path
    entry: object = None


class _Choice(NamedTuple):
    """Another order for one part. It holds only if some holes have these terms."""

    reorder: Callable[[Any], Any]
    presets: Presets


def commutative(entry: object) -> Commutative:
    """Checks one entry of `commutative=`."""
    if isinstance(entry, type):
        layout = layout_of(entry)
        roles = [layout.roles[at] for at in layout.compared]
        if len(roles) != 2 or layout.shape not in ("node", "record") or layout.binds or roles[0] != roles[1]:
            raise ValueError(
                f"{entry.__name__} cannot be commutative: it needs exactly two like fields that count. "
                "Give a pattern with two holes instead"
            )
        return Commutative(entry, (0,), (1,))
    parts = unfolded(entry)
    holes = [each for each in parts if is_hole(each.value)]
    if (
        len(holes) != 2
        or holes[0].value.name == holes[1].value.name
        or any(x.value.of or x.visible for x in holes)
    ):
        raise ValueError(
            f"commutative= takes classes, and patterns with two different holes that take any term, "
            f"not {brief(entry, 80)}"
        )
    return Commutative(type(entry), _path(holes[0]), _path(holes[1]), entry)


def orders(pattern: object, swaps: Sequence[Commutative]) -> Iterator[tuple[object, Presets]]:
    """The pattern as it is written, and in each other order, with the terms that this asks of its holes."""
    parts = unfolded(pattern)
    options = [(part, each) for part in parts for each in _options(part, swaps)]
    if prod(1 + len(each) for _, each in options) > _MOST_ORDERS:
        raise _too_many()
    yield pattern, {}
    for chosen in list(product(*[[None, *each] for _, each in options]))[1:]:
        choices = [(part, each) for (part, _), each in zip(options, chosen, strict=True) if each]
        presets = {name: term for _, each in choices for name, term in each.presets.items()}
        if all(structural_equal(presets[x], y) for _, each in choices for x, y in each.presets.items()):
            try:
                yield _reordered(parts, choices), presets
            except (AssertionError, TypeError, ValueError):
                continue  # Its class refuses this order, so no value has it.


def _options(part: Part, swaps: Iterable[Commutative]) -> Iterator[list[_Choice]]:
    if (layout := part.layout) is None or part.kind == "var":
        return
    for name in () if part.is_constant else layout.unordered:
        field = part.parts[at := layout.compared.index(layout.names.index(name))]
        if factorial(min(len(field.parts), 8)) > _MOST_ORDERS:
            raise _too_many()
        places: list[Path] = [(at, index) for index in range(len(field.parts))]
        yield [_Choice(partial(_permuted, list(each), places), {}) for each in permutations(places)][1:]
    found = (_swap(part.value, each) for each in swaps if each.cls is type(part.value))
    yield list(filter(None, found))


def _swap(value: object, swap: Commutative) -> _Choice | None:
    places, presets = [swap.first, swap.second], Presets()
    try:
        if _at(value, swap.first) is _at(value, swap.second):
            return None
    except IndexError:  # A hole stands above one of the places.
        return None
    if swap.entry is not None:
        probe = _replaced(value, {swap.first: Hole(" first"), swap.second: Hole(" second")})
        if (found := match(probe, swap.entry)) is None:
            return None
        presets = {name: term for name, term in found.items() if not name.startswith(" ")}
    return _Choice(partial(_permuted, places[::-1], places), presets)


def _reordered(parts: list[Part], choices: list[tuple[Part, _Choice]]) -> object:
    values: dict[Part, Any] = {}

    def value_of(part: Part) -> Any:
        return values.get(part.first or part, part.value)

    for part in post_order(parts[:1], lambda each: each.parts):
        children = list(map(value_of, part.parts))
        if part.kind != "var" and any(x is not y.value for x, y in zip(children, part.parts, strict=True)):
            values[part] = rebuilt(part.value, children)
        for each in (choice for owner, choice in choices if owner is part):
            values[part] = each.reorder(value_of(part))
    return value_of(parts[0])


def _permuted(sources: list[Path], targets: list[Path], value: object) -> object:
    return _replaced(value, {to: _at(value, source) for source, to in zip(sources, targets, strict=True)})


def _replaced(value: object, new: dict[Path, object]) -> object:
    """With new parts at these paths. All at once, since a class might not take the values in between."""
    for prefix in sorted({path[:at] for path in new for at in range(len(path))}, key=len, reverse=True):
        holder = _at(value, prefix)
        new[prefix] = rebuilt(holder, [new.get((*prefix, i), x) for i, x in enumerate(_parts(holder))])
    return new[()]


def _at(value: object, path: Path) -> object:
    for index in path:
        value = _parts(value)[index]
    return value


def _parts(value: object) -> Sequence[Any]:
    return () if is_hole(value) else counted_parts(value, layout_of(type(value)))[1]


def _path(part: Part) -> Path:
    indices = []
    while part.parent:
        indices.append(part.index)
        part = part.parent
    return tuple(indices[::-1])


def _too_many() -> StructureError:
    return StructureError(
        f"a pattern may match in at most {_MOST_ORDERS:,} orders; take the rest in a function"
    )
