"""`copy` and `deepcopy` of nodes at any depth, and the bottom-up order that pickling uses too.

`copy` and `pickle` recurse only into what their memo lacks. So each is fed a value from the bottom up,
and keeps its own rules for sharing, for cycles and for classes that we know nothing of. The shallow values
at the bottom, which are most, are left to recursion.
"""

import copy
import copyreg
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias

from isomorph.structure._engine import NodeBase, fill_copy, is_shallow, layout_of
from isomorph.structure.classes.libraries import LIBRARIES, PLAIN
from isomorph.structure.classes.standard import BUILT_IN
from isomorph.structure.errors import StructureError
from isomorph.structure.key import StructuralKey
from isomorph.structure.node import Node

Reader: TypeAlias = Callable[[Any], Iterable[object]]
# The actions of a schedule.
OPEN = "open"  # Put an empty node in the memo, so that a cycle can come back to it.
FILL = "fill"  # Give it its fields. They are complete by now, and may be hashed.
WHOLE = "whole"  # Hand over a value that is built in one go; its parts are in the memo.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__deepcopy__")
_TRUSTED = frozenset(package for library in (PLAIN, *LIBRARIES) for package in library.packages)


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
    **{cls: _entry_parts for cls, layout in BUILT_IN.items() if layout.shape in ("mapping", "ordered")},
    slice: attrgetter("start", "stop", "step"),
    StructuralKey: lambda key: (key.key,),
}


def _reader(cls: type) -> Reader | None:
    """How to find the parts of an instance. None leaves it to `copy` or `pickle` altogether."""
    if cls in _CONTAINERS:
        return _CONTAINERS[cls]
    if cls in copyreg.dispatch_table or not all(_keeps_every_field(cls, hook) for hook in _HOOKS):
        return None  # It may leave out a part that cannot be copied.
    if issubclass(cls, NodeBase):
        return field_values
    try:
        layout = layout_of(cls)
    except StructureError:
        return None
    return _stored if layout.shape == "record" and not layout.opaque else None


def _keeps_every_field(cls: type, hook: str) -> bool:
    """Whether the class has this hook from Node or from a record library, and not from its author."""
    owner = next((base for base in cls.__mro__ if hook in vars(base)), object)
    module = str(getattr(vars(owner).get(hook), "__module__", None) or owner.__module__)
    return module == "isomorph.structure.node" or module.partition(".")[0] in _TRUSTED


class Scheduler:
    """Puts the parts of values in post-order, for the memo of one `deepcopy` or one pickler.

    It lives as long as that memo, and gives each part once. The order is lazy, since whether a node is
    entered depends on what the memo holds by then.
    """

    def __init__(self) -> None:
        self.seen: dict[int, object] = {}
        self._readers: dict[type, Reader | None] = dict.fromkeys(ATOMS)

    def schedule(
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
                if read is None or id(part) in seen or is_shallow(part):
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


def empty_node(cls: type[NodeBase]) -> Any:
    """A node with no field set. Pickles name this function, so it must stay here."""
    return NodeBase.__new__(cls)


def copy_node(node: Any) -> Any:
    # `__post_init__` is not run again: it has passed these values, and in a cycle some are still empty.
    return node if is_singleton(node) else node.__layout__.fill(empty_node(type(node)), field_values(node))


def _fill_copy(node: Any, memo: dict[int, Any]) -> Any:
    return fill_copy(node, memo, copy.deepcopy, Node.__deepcopy__)


def _copy_parts(root: object, parts: Iterable[object], memo: dict[int, Any]) -> None:
    """Put a copy of all that is below `root` in the memo, so that copying `root` takes no recursion."""
    scheduler = memo.get(id(Scheduler)) or memo.setdefault(id(Scheduler), Scheduler())
    is_new = False

    def opened(node: object) -> bool:
        return is_new

    for action, value in scheduler.schedule(root, parts, opened):
        if action is FILL:
            _fill_copy(value, memo)
        elif action is WHOLE:
            # `deepcopy` would not note a tuple that is its own copy, and would go down it again.
            memo[id(value)] = copy.deepcopy(value, memo)
        elif is_new := id(value) not in memo:
            memo[id(value)] = empty_node(type(value))


def deepcopy_node(node: Any, memo: dict[int, Any]) -> Any:
    if is_singleton(node):
        return node
    memo[id(node)] = empty_node(type(node))
    if not is_shallow(node):
        _copy_parts(node, field_values(node), memo)
    return _fill_copy(node, memo)


def deepcopy_call(root: object, memo: dict[int, Any], parts: Iterable[object], *arguments: object) -> Any:
    """A copy of a value that its class makes from `arguments`, which hold `parts`."""
    _copy_parts(root, parts, memo)
    arguments = copy.deepcopy(arguments, memo)
    return memo[id(root)] if id(root) in memo else type(root)(*arguments)  # A cycle has built it already.
