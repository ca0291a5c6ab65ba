"""Walking and rewriting any value."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias, TypeVar, overload

from isomorph.structure import _engine
from isomorph.structure._engine import NodeLayout, take_apart
from isomorph.structure.classes.flat import rows_of
from isomorph.structure.collector import collector_paused
from isomorph.structure.errors import StructureError
from isomorph.structure.naming import qualified_name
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
    if order not in ("pre", "post"):
        raise ValueError(f"the order is 'pre' or 'post', not {order!r}")
    return _engine.Walker(root, order == "post", of, prune, paths)


def rewrite(root: object, fn: Callable[[Any], object], *, of: Classes = None) -> Any:
    """Replace each distinct node by `fn(node)`, children first. What did not change is the same object.

    `fn` sees the old target of an edge that closes a cycle. The edge is relinked afterwards.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> iso.rewrite(Add(Add("x", 0), "y"), lambda add: add.a if add.b == 0 else add, of=Add)
    Add(a='x', b='y')
    """
    return rewritten(root, fn, of, with_old=False)


def rewrite_to_fixed_point(
    root: object, fn: Callable[[Any], object], *, of: Classes = None, limit: int = 100
) -> Any:
    """Rewrite until a pass returns the very object that it was given, in at most `limit` passes.

    >>> import isomorph as iso
    >>> iso.rewrite_to_fixed_point([12, 40], lambda n: n if n % 2 else n // 2, of=int)
    [3, 5]
    """
    for _ in range(limit):
        previous, root = root, rewrite(root, fn, of=of)
        if root is previous:
            return root
    raise StructureError(
        f"no fixed point within {limit} passes; `fn` must return a node itself when it has nothing to change"
    )


def rewritten(
    root: object, fn: Callable[..., object], of: Classes, with_old: bool, keeps_equal: bool = False
) -> Any:
    """`rewrite` with options. With `with_old`, `fn` gets the original node and then the rebuilt one.

    With `keeps_equal`, a field that counts keeps its value even if a foreign class's constructor changes it.
    """
    if not callable(fn):
        raise TypeError(f"rewriting takes a function, not {fn!r}")
    result, links = _engine.rewrite_once(root, fn, of, with_old, keeps_equal)
    return relinked(result, links) if links else result


@collector_paused()
def relinked(root: object, links: dict[int, Any]) -> Any:
    """Point the back edges at the new targets, which rebuilds all that leads to those edges."""
    flat = _engine.flatten(root, False, None, links)
    holders: list[list[int]] = [[] for _ in flat.values]
    for number, _, refs in rows_of(flat):
        for ref in refs:
            if not ref & 1:
                holders[ref >> 1].append(number)
    kept, stale = flat.values, flat.relinked
    while stale:  # Quicker than `reachable`, since `kept` is the record of what has been seen.
        number = stale.pop()
        if kept[number] is not None:
            kept[number] = None
            stale += holders[number]
    kinds = [(cls, layout, layout.names) for cls, layout in flat.kinds]
    return _engine.assemble(kinds, flat.leaves, flat.codes, flat.count, flat.root, kept)


def replace(node: T, /, **changes: object) -> T:
    """A new node with some fields changed. The class's checks run again.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> iso.replace(Add(1, 2), b=3)
    Add(a=1, b=3)
    """
    cls = type(node)
    layout = _engine.layout_of(cls)
    if isinstance(layout, NodeLayout):
        names, values = tuple(f.name for f in layout.fields), layout.field_values(node)
    elif layout.shape == "record" and not layout.opaque:
        layout, values, _ = take_apart(node)
        names = layout.names
    else:
        raise TypeError(f"replace takes a node with fields, not a {qualified_name(cls)}")
    for name in changes:
        if name not in names:
            raise TypeError(f"{cls.__name__} has no field {name!r}")
    parts = [changes.get(name, value) for name, value in zip(names, values, strict=True)]
    if isinstance(layout, NodeLayout):
        return layout.from_values(parts)  # type: ignore[no-any-return]
    return _engine.build_value(cls, layout, names, parts, False, (values, changes) if changes else None)  # type: ignore[no-any-return]
