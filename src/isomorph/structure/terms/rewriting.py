"""Rewriting any value.

The keys of mappings are rewritten too. An edge that closes a cycle is relinked afterwards, so one change
rebuilds the whole cycle. `replace` does not relink what refers to the old node, such as a graph's calls.

A changed node is rebuilt through its class's `__new__`, as classes/conversions.py describes. If that
simplifies it to something that `of` does not select, the callback does not see it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

from isomorph.structure import _engine
from isomorph.structure._engine import NodeLayout, RuleSet, ScopeView, take_apart
from isomorph.structure.classes.flat import rows_of
from isomorph.structure.collector import collector_paused
from isomorph.structure.errors import StructureError
from isomorph.structure.naming import qualified_name
from isomorph.structure.terms.walking import Classes, Order, Prune, check_options

T = TypeVar("T")
N = TypeVar("N")


class RuleCallback:
    """The base of `Rule` and `Rules`: a callback that the engine runs by itself."""

    _set: RuleSet

    def __call__(self, node: object) -> Any:
        return self._set(node)


@overload
def rewrite(
    root: T,
    fn: Callable[[N], object],
    *,
    of: type[N],
    order: Order = ...,
    prune: Prune = ...,
    scope: Literal[False] = ...,
) -> T: ...
@overload
def rewrite(
    root: T,
    fn: Callable[[Any], object],
    *,
    of: tuple[type, ...] | None = ...,
    order: Order = ...,
    prune: Prune = ...,
    scope: Literal[False] = ...,
) -> T: ...
@overload
def rewrite(
    root: T, fn: Callable[[N, ScopeView], object], *, of: type[N], prune: Prune = ..., scope: Literal[True]
) -> T: ...
@overload
def rewrite(
    root: T,
    fn: Callable[[Any, ScopeView], object],
    *,
    of: tuple[type, ...] | None = ...,
    prune: Prune = ...,
    scope: Literal[True],
) -> T: ...
def rewrite(
    root: object,
    fn: Callable[..., object],
    *,
    of: Classes = None,
    order: Order = "post",
    prune: Prune = None,
    scope: bool = False,
) -> Any:
    """Replace each distinct node by `fn(node)`, children first. What did not change is the same object.

    With `order="pre"`, parents come first, and the rewrite goes on into each replacement. It does not go
    below a node for which `prune` is true. `fn` sees the old target of an edge that closes a cycle.

    With `scope=True` the binders are first made distinct, and `fn(node, scope)` can ask for
    `scope.binder(variable)`. Without it, a binder may capture what a function returns.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> iso.rewrite(Add(Add("x", 0), "y"), lambda add: add.a if add.b == 0 else add, of=Add)
    Add(a='x', b='y')
    """
    check_options(order, prune)
    if scope and order == "pre":
        raise ValueError(
            "scope=True needs order='post', so that a binder's value is rewritten before its uses"
        )
    declarations = None
    if scope and not isinstance(fn, RuleCallback):  # Rules follow the scopes by themselves.
        from isomorph.structure.terms.variables import with_distinct_binders  # Which imports this module.

        root, declarations = with_distinct_binders(root)
    return rewritten(root, fn, of, False, top_down=order == "pre", prune=prune, declarations=declarations)


def rewrite_to_fixed_point(
    root: T, fn: Callable[[Any], object], *, of: Classes = None, limit: int = 100
) -> T:
    """Rewrite until a pass returns the very object that it was given, in at most `limit` passes.

    For rules it revisits only what has changed, and they may fire `limit` times for each node of the input.

    >>> import isomorph as iso
    >>> iso.rewrite_to_fixed_point([12, 40], lambda n: n if n % 2 else n // 2, of=int)
    [3, 5]
    """
    for _ in range(limit):
        previous, is_unfinished = root, True
        if isinstance(fn, RuleCallback):
            root, links, is_unfinished = _engine.rewrite_once(root, fn._set, of, limit=limit)
            root = relinked(root, links) if links else root
        else:
            root = rewritten(root, fn, of, with_old=False)
        if root is previous or not is_unfinished:
            return root
    advice = "`fn` must return a node itself when it has nothing to change"
    why = f"{fn!r} keeps firing" if isinstance(fn, RuleCallback) else advice
    raise StructureError(f"no fixed point within {limit} passes; {why}")


def rewritten(
    root: object,
    fn: Callable[..., object],
    of: Classes,
    with_old: bool,
    keeps_equal: bool = False,
    top_down: bool = False,
    prune: Prune = None,
    declarations: dict[int | str, object] | None = None,
) -> Any:
    """`rewrite` with options. With `with_old`, `fn` gets the original node and then the rebuilt one.

    With `keeps_equal`, a field that counts keeps its value even if a foreign class's constructor changes it.
    """
    if not callable(fn):
        raise TypeError(f"rewriting takes a function, not {fn!r}")
    fn = fn._set if isinstance(fn, RuleCallback) else fn
    result, links, _ = _engine.rewrite_once(
        root, fn, of, with_old, keeps_equal, top_down, prune, declarations
    )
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
    """A new node with some fields changed. The class's conversions and checks run again.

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
        return layout.replaced(node, changes)  # type: ignore[no-any-return]
    if layout.shape != "record" or layout.opaque:
        raise TypeError(f"replace takes a node with fields, not a {qualified_name(cls)}")
    layout, values, _ = take_apart(node)
    for name in changes:
        if name not in layout.names:
            raise TypeError(f"{cls.__name__} has no field {name!r}")
    parts = [changes.get(name, value) for name, value in zip(layout.names, values, strict=True)]
    edit = (values, changes) if changes else None
    return _engine.build_value(cls, layout, layout.names, parts, False, edit)  # type: ignore[no-any-return]
