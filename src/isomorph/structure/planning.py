"""The order of work that copying and pickling have in common.

`copy` and `pickle` recurse only into what their memo lacks. So each is fed a value from the bottom up,
and keeps its own rules for sharing, for cycles and for classes that we know nothing of.
"""

import copyreg
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias

from isomorph.structure._engine import NodeBase, layout_of
from isomorph.structure.errors import StructureError
from isomorph.structure.key import StructuralKey
from isomorph.structure.map import Map

Reader: TypeAlias = Callable[[Any], Iterable[object]]
# The actions of a plan.
OPEN = "open"  # Put an empty node in the memo, so that a cycle can come back to it.
FILL = "fill"  # Give it its fields. They are complete by now, and may be hashed.
WHOLE = "whole"  # Hand over a value that is built in one go; its parts are in the memo.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__deepcopy__")
# The hooks that these packages supply keep every field.
_FAITHFUL = frozenset({"builtins", "types", "dataclasses", "ast", "_ast", "attr", "msgspec", "pydantic"})


def field_values(node: Any) -> tuple[Any, ...]:
    return type(node).__layout__.field_values(node)  # type: ignore[no-any-return]


def is_singleton(node: Any) -> bool:
    return bool(type(node).__layout__.kind == "singleton")


def _entry_parts(mapping: Mapping[object, object]) -> Iterable[object]:
    return chain.from_iterable(list(mapping.items()))


def _stored(record: Any) -> Iterable[object]:
    """What the instance holds. Its layout may show computed values, which no copy would contain."""
    state: Any = object.__getstate__(record)
    stores = state if type(state) is tuple else (state,)
    items = tuple.__iter__(record) if isinstance(record, tuple) else ()
    return [*items, *(value for store in stores if store for value in store.values())]


_CONTAINERS: dict[type, Reader] = {
    **dict.fromkeys((tuple, list, set, frozenset, deque), tuple),
    **dict.fromkeys((dict, Map, OrderedDict, Counter, defaultdict), _entry_parts),
    slice: attrgetter("start", "stop", "step"),
    StructuralKey: lambda key: (key.key,),
}


def _reader(cls: type) -> Reader | None:
    """How to find the parts of an instance. None leaves it to `copy` or `pickle` altogether."""
    if cls in _CONTAINERS:
        return _CONTAINERS[cls]
    if cls in copyreg.dispatch_table or not all(_is_faithful(cls, hook) for hook in _HOOKS):
        return None  # It may leave out a part that cannot be copied.
    if issubclass(cls, NodeBase):
        return field_values
    try:
        layout = layout_of(cls)
    except StructureError:
        return None
    return _stored if layout.shape == "record" and not layout.opaque else None


def _is_faithful(cls: type, hook: str) -> bool:
    owner = next((base for base in cls.__mro__ if hook in vars(base)), object)
    module = str(getattr(vars(owner).get(hook), "__module__", None) or owner.__module__)
    return module == f"{__package__}.node" or module.partition(".")[0] in _FAITHFUL


class Planner:
    """Orders the work for one memo, and remembers what it has dealt with for as long as that memo lives."""

    def __init__(self) -> None:
        self.seen: dict[int, object] = {}
        self._readers: dict[type, Reader | None] = dict.fromkeys(ATOMS)

    def plan(
        self, root: object, parts: Iterable[object], opened: Callable[[object], bool]
    ) -> Iterator[tuple[str, Any]]:
        """The actions that put `parts` in the memo. After OPEN, `opened` says whether the node was new."""
        seen, readers = self.seen, self._readers
        seen[id(root)] = root
        stack: list[tuple[str, object, Iterator[object]]] = [(WHOLE, root, iter(parts))]
        while stack:
            for part in stack[-1][2]:
                cls = type(part)
                if cls not in readers:
                    readers[cls] = _reader(cls)
                read = readers[cls]
                if read is None or id(part) in seen:
                    continue
                seen[id(part)] = part
                action = WHOLE
                if read is field_values and not is_singleton(part):
                    yield OPEN, part
                    if not opened(part):
                        continue
                    action = FILL
                stack.append((action, part, iter(read(part))))
                break
            else:
                action, done, _ = stack.pop()
                if stack:
                    yield action, done
