"""Walking any value: all its distinct nodes, or the children and fields of one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias, TypeVar, overload

from isomorph.structure import _engine
from isomorph.structure._engine import Layout, take_apart
from isomorph.structure.naming import qualified_name
from isomorph.structure.parts import parts_of
from isomorph.structure.paths import AccessPath

T = TypeVar("T")
Classes: TypeAlias = type | tuple[type, ...] | None
Order: TypeAlias = Literal["pre", "post"]
Prune: TypeAlias = Callable[[Any], object] | None


@overload
def walk(
    root: object, order: Order = ..., *, of: type[T], prune: Prune = ..., paths: Literal[False] = ...
) -> Iterator[T]: ...
@overload
def walk(
    root: object, order: Order = ..., *, of: Classes = ..., prune: Prune = ..., paths: Literal[False] = ...
) -> Iterator[Any]: ...
@overload
def walk(
    root: object, order: Order = ..., *, of: Classes = ..., prune: Prune = ..., paths: Literal[True]
) -> Iterator[tuple[AccessPath, Any]]: ...
def walk(
    root: object, order: Order = "post", *, of: Classes = None, prune: Prune = None, paths: bool = False
) -> Iterator[Any]:
    """Yield each distinct node once: instances of Node classes and foreign classes, or of those in `of`.

    The walk does not go below a node for which `prune` is true. With `paths`, it yields (path, node).

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> list(iso.walk(Add(Add(1, 2), 3)))
    [Add(a=1, b=2), Add(a=Add(a=1, b=2), b=3)]
    >>> list(iso.walk(Add(Add(1, 2), 3), of=int, paths=True))
    [(<root>.a.a, 1), (<root>.a.b, 2), (<root>.b, 3)]
    """
    check_options(order, prune)
    return _engine.Walker(root, order == "post", of, prune, paths)


def classes_with(test: Callable[[Layout], bool]) -> type:
    """For `of=`: the classes whose layout passes a test, and those whose fields vary by instance."""

    class Tested(type):
        def __subclasscheck__(cls, other: type) -> bool:
            return (layout := _engine.layout_of(other)).dynamic or test(layout)

    return Tested("Tested", (), {})


def check_options(order: Order, prune: Prune) -> None:
    if order not in ("pre", "post"):
        raise ValueError(f"the order is 'pre' or 'post', not {order!r}")
    if prune is not None and not callable(prune):
        raise TypeError(f"prune= takes a function, not {prune!r}")


def children(node: object) -> list[Any]:
    """The nodes directly below a node or a container, in order. Containers in between are passed through.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> iso.children(Add([Add(1, 2), 3], Add(Add(4, 5), 6)))
    [Add(a=1, b=2), Add(a=Add(a=4, b=5), b=6)]
    """
    found = []
    entered: dict[int, object] = {}  # A container that is shared, or holds itself, is entered once.
    pending = parts_of(node)[::-1]
    while pending:
        part = pending.pop()
        if _engine.counts_as_node(part):
            found.append(part)
        elif id(part) not in entered:
            entered[id(part)] = part
            pending += reversed(parts_of(part))
    return found


def fields(node: object) -> list[tuple[str, Any]]:
    """The `(name, value)` pairs of a node's fields, without the ignored ones.

    >>> import isomorph as iso
    >>> class Const(iso.Node):
    ...     value: int
    ...     line: int = iso.field(role="ignore")
    >>> iso.fields(Const(1, line=10))
    [('value', 1)]
    """
    layout, values, _ = take_apart(node)
    if layout.shape not in ("node", "record"):
        raise TypeError(f"fields takes a node, not a {qualified_name(type(node))}")
    return [(layout.names[i], values[i]) for i in layout.compared]
