"""Free variables, substitution and renaming. Bound and free mean what they do for equality."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from isomorph.structure import _engine
from isomorph.structure._engine import layout_of, take_apart
from isomorph.structure.errors import StructureError
from isomorph.structure.key import StructuralKey
from isomorph.structure.printing import brief
from isomorph.structure.terms.rewriting import replace, rewritten, walk

T = TypeVar("T")


def _variables(root: object) -> tuple[dict[int, Any], dict[int, Any]]:
    """The free and the bound variables by address, in order of first use, also those inside keys.

    A StructuralKey is a scope of its own, so one variable may be both.
    """
    free: dict[int, Any] = {}
    bound: dict[int, Any] = {}
    keys: dict[int, object] = {}
    stack = [iter(_engine.variables(root, False))]
    while stack:
        for item, is_bound in stack[-1]:
            if type(item) is not StructuralKey:
                (bound if is_bound else free).setdefault(id(item), item)
            elif id(item) not in keys:
                keys[id(item)] = item
                stack.append(iter(_engine.variables(item.key, item.map_free_vars)))
                break
        else:
            stack.pop()
    return free, bound


def free_vars(root: object) -> list[Any]:
    """The variables that are first met outside any binding field, in that order.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Lambda(iso.Node):
    ...     param: Var = iso.field(role="def")
    ...     body: object
    >>> x, y = Var("x"), Var("y")
    >>> iso.free_vars(Lambda(x, [x, y]))
    [Var(name='y')]
    """
    return list(_variables(root)[0].values())


def pinned_by_free_vars(root: object) -> dict[int, object]:
    """By address, all that free variables hold. Changing any of it would make them other variables."""
    return {id(part): part for part in walk(free_vars(root), of=object)}


def refresh(root: T) -> T:
    """An equal value whose bound variables are new objects. What holds none of them is not copied.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Lambda(iso.Node):
    ...     param: Var = iso.field(role="def")
    ...     body: object
    >>> x = Var("x")
    >>> fresh = iso.refresh(Lambda(x, x))
    >>> fresh.param is x, fresh.param is fresh.body
    (False, True)
    """
    fresh = _variables(root)[1].keys() - pinned_by_free_vars(root).keys()
    return _renamed(root, dict.fromkeys(fresh), {})  # type: ignore[no-any-return]


def substitute(root: object, mapping: Mapping[Any, object] | Iterable[tuple[Any, object]]) -> Any:
    """Replace free variables, all at once. Binders are renamed where they would capture a variable.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Lambda(iso.Node):
    ...     param: Var = iso.field(role="def")
    ...     body: object
    >>> x, y = Var("x"), Var("y")
    >>> iso.substitute(Lambda(x, [x, y]), {y: 1})
    Lambda(param=Var(name='x'), body=[Var(name='x'), 1])
    """
    pairs = list(mapping.items() if isinstance(mapping, Mapping) else mapping)
    for variable, _ in pairs:
        if not _is_variable(variable):
            raise TypeError(f"only a variable can be substituted, not {brief(variable)}")
    free, bound = _variables(root)
    used = {id(variable): value for variable, value in pairs if id(variable) in free}
    if not used:
        return root
    _refuse_rebinding(root, used)
    inside = {address: _variables(value) for address, value in used.items()}
    brought = {address for value_free, _ in inside.values() for address in value_free}
    taken = free.keys() | bound.keys() | brought
    for address, (_, value_bound) in inside.items():
        # A binding lasts to the end of the value, so one in the replacement could capture later uses.
        if clashing := taken & value_bound.keys():
            used[address] = _renamed(used[address], dict.fromkeys(clashing), {})
        taken |= value_bound.keys()
    return _renamed(root, dict.fromkeys(brought & bound.keys()), used)


def _renamed(root: object, fresh: Mapping[int, object], replacements: Mapping[int, object]) -> Any:
    """Copy the variables whose ids are in `fresh`, and replace those whose ids are in `replacements`."""

    def rename(old: object, new: object) -> object:
        if id(old) in replacements:
            return replacements[id(old)]
        return replace(new) if id(old) in fresh and new is old else new

    if not fresh and not replacements:
        return root
    return rewritten(root, rename, None, with_old=True, keeps_equal=not replacements)


def _is_variable(value: object) -> bool:
    return layout_of(type(value)).kind == "var"


def _refuse_rebinding(root: object, addresses: Mapping[int, object]) -> None:
    """Refuse a variable that is used free and then bound: nothing says where its free uses would resume."""
    binders = []
    for node in walk(root):
        layout = layout_of(type(node))
        if layout.dynamic or "def" in layout.roles or "def-simple" in layout.roles:
            layout, fields, _ = take_apart(node)
            binders += [fields[i] for i in layout.compared if layout.roles[i] is not None]
    for variable in walk(binders, prune=_is_variable):
        if id(variable) in addresses:
            raise StructureError(
                f"cannot substitute {brief(variable)}: it is used free, and later stands in a binding field; "
                "bind a variable of its own there"
            )
