"""Puts the members of a set in an order that other processes find too. A tie only costs a miss."""

from collections.abc import Collection, Mapping
from types import FunctionType, ModuleType
from typing import Any

from isomorph.caching.snapshot.bytecode import form_of
from isomorph.caching.snapshot.state import PLAIN, Reader, State
from isomorph.structure import StructuralKey, StructureError, fingerprint
from isomorph.structure.naming import qualified_name

_DEPTH, _BREADTH = 3, 16


def ordered(members: Collection[Any], met: Mapping[int, tuple[Any, int, object]]) -> list[Any]:
    """`met` has, by address and second in each tuple, the numbers of the values that the walk has met."""
    if all(type(member) is str for member in members):
        return sorted(members)
    readers: dict[type, Reader] = {}

    def outline(value: Any, depth: int) -> str:
        cls = type(value)
        if cls in PLAIN:
            return fingerprint(value)
        if cls is FunctionType:
            return fingerprint(form_of(value.__code__).body)
        if issubclass(cls, type | ModuleType):
            return str(value.__name__)
        try:
            reader = readers[cls] = readers.get(cls) or Reader(cls, None)
            state = reader(value) if depth and cls is not StructuralKey else State()
        except StructureError:
            state = State()
        parts = [*[part for _, part in state.attributes[:_BREADTH]], *state.items[:_BREADTH]]
        return f"{cls.__name__}({','.join([outline(part, depth - 1) for part in parts])})"

    def tie_break(value: Any) -> tuple[int, str]:
        if id(value) in met:
            return met[id(value)][1], ""
        try:
            return -1, fingerprint(value, map_free_vars=True)
        except StructureError:
            return -1, qualified_name(value) if isinstance(value, type | FunctionType) else ""

    groups: dict[str, list[Any]] = {}
    for member in members:
        groups.setdefault(outline(member, _DEPTH), []).append(member)
    for group in groups.values():
        if len(group) > 1:
            group.sort(key=tie_break)
    return [member for key in sorted(groups) for member in groups[key]]
