"""A bottom-up fold with its own stack, so that no operation recurses on the depth of a value."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeAlias, TypeVar

from isomorph.structure import CycleError
from isomorph.structure.printing import brief

T = TypeVar("T")
R = TypeVar("R")
# None marks an item in progress. A finished item is kept, or its address could be reused.
Memo: TypeAlias = dict[Hashable, tuple[T, R] | None]


def fold(
    root: T,
    parts: Callable[[T], Iterable[T]],
    build: Callable[[T, list[R]], R],
    key: Callable[[T], Hashable] = id,
    memo: Memo[T, R] | None = None,
) -> R:
    """Return ``build(root, results for parts(root))``, building items of one key only once.

    With a `memo`, that holds across calls.
    """
    seen = {} if memo is None else memo
    if finished := seen.get(key(root)):
        return finished[1]
    seen[key(root)] = None
    stack: list[tuple[T, Iterator[T], list[R]]] = [(root, iter(parts(root)), [])]
    while True:
        item, pending, results = stack[-1]
        for part in pending:
            part_key = key(part)
            if part_key not in seen:
                seen[part_key] = None
                stack.append((part, iter(parts(part)), []))
                break
            finished = seen[part_key]
            if finished is None:
                raise CycleError(f"{brief(part)} contains itself")
            results.append(finished[1])
        else:
            result = build(item, results)
            seen[key(item)] = (item, result)
            stack.pop()
            if not stack:
                return result
            stack[-1][2].append(result)
