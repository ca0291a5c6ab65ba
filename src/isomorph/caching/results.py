"""Checks that a result comes back from a saved file as it is."""

from collections.abc import Iterator
from typing import Any

from isomorph.caching.snapshot.tensors import placement
from isomorph.structure import (
    AccessPath,
    CycleError,
    StructureError,
    UnsupportedTypeError,
    get_first_structural_mismatch,
    structural_equal,
)
from isomorph.structure._engine import ABSENT, flatten, layout_of, take_apart
from isomorph.structure.naming import qualified_name
from isomorph.structure.parts import KEYED, entries, is_leaf
from isomorph.structure.printing import brief
from isomorph.structure.storage import dumps, loads
from isomorph.structure.storage.classes import Finder, Namer
from isomorph.structure.traversal import reachable


def round_trip(result: object, classes: list[type]) -> Any:
    """The copy of `result` that a hit would give. If that would differ, a StructureError with the path."""
    try:
        copy = loads(dumps(result), types=classes)
    except StructureError:
        raise
    except ValueError as error:
        raise _unknown_class(result, classes) or StructureError(str(error)) from error
    try:
        mismatch = get_first_structural_mismatch(result, copy)
        place = mismatch[0] if mismatch else None
    except CycleError:  # Saved files keep such cycles, though equality refuses them.
        place = next((path for part, path in _parts(result) if layout_of(type(part)).kind == "var"), None)
    if place is not None:
        part, cause = place.resolve(result), "would not come back"
        if layout_of(type(part)).kind == "var":
            cause = "is a free variable, and would come back as a new one"
        raise StructureError(f"{brief(part, 60)} {cause}")._at(place)
    if any(layout.opaque for _, layout in flatten(result).kinds):
        _check_tensors(result, copy)
    return copy


def _check_tensors(result: object, copy: object) -> None:
    # The members of a set may come in another order, but none of those has a placement to lose.
    ours, theirs = ([(p, path) for p, path in _parts(each) if placement(p)] for each in (result, copy))
    for (tensor, path), (other, _) in zip(ours, theirs, strict=True):
        for (name, before), (_, after) in zip(placement(tensor), placement(other), strict=True):
            if not structural_equal(before, after):
                cause = (
                    f"this tensor's {name} is {brief(before, 60)}, and would come back as {brief(after, 60)}"
                )
                raise StructureError(cause)._at(path)


def _unknown_class(result: object, classes: list[type]) -> StructureError | None:
    namer, finder = Namer(), Finder(classes)
    for part, path in _parts(result):
        cls = part if isinstance(part, type) else type(part)
        layout = layout_of(type(part))
        try:
            if cls is part or layout.shape != "identity":
                finder.find(*(namer.of_class(cls) if cls is part else namer.of_instances(cls, layout)))
        except ValueError:
            return UnsupportedTypeError(
                f"a hit could not find the class {qualified_name(cls)}, which neither the function nor its "
                "arguments reach; name it in the function, or pass it to isomorph.register"
            )._at(path)
    return None


def _parts(value: object) -> Iterator[tuple[Any, AccessPath]]:
    """Each value that a file would hold, with its path."""

    def inner(located: tuple[Any, AccessPath]) -> list[tuple[Any, AccessPath]]:
        layout, fields, items = take_apart(located[0])
        path = located[1]
        if is_leaf(layout):
            return []
        found = [(part, path.attr(name)) for name, part in zip(layout.names, fields, strict=True)]
        if layout.shape in KEYED:
            found += [(part, path.map_item(pair[0])) for pair in entries(layout, items) for part in pair]
        else:
            found += [(item, path.array_item(at)) for at, item in enumerate(items)]
        return [pair for pair in reversed(found) if pair[0] is not ABSENT]

    return reachable([(value, AccessPath.root())], inner, lambda located: id(located[0]))
