"""Free variables, substitution and renaming. Bound and free mean what they do for equality.

Where each variable in question means the same wherever it stands, these are plain rewrites. If it has several
binders, or is both bound and free, or is a name, the value goes through its `Resolution`.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple, TypeVar

from isomorph.structure import _engine
from isomorph.structure._engine import Term, layout_of, symbol_key, take_apart
from isomorph.structure.collector import collector_paused
from isomorph.structure.errors import StructureError
from isomorph.structure.fields import hands_up, is_def, is_pattern
from isomorph.structure.key import StructuralKey
from isomorph.structure.printing import brief, label_of
from isomorph.structure.terms.resolution import Resolution, holds_one_name
from isomorph.structure.terms.rewriting import replace, rewritten
from isomorph.structure.terms.walking import classes_with, walk
from isomorph.structure.traversal import reachable

T = TypeVar("T")


Symbols = dict[int | str, Any]  # Variables by their address, and names by their spelling.


_DEFINING = classes_with(lambda layout: any(map(is_def, layout.roles)))
_VARIABLES = classes_with(lambda layout: layout.kind == "var")


class Variables(NamedTuple):
    """The variables and names of a value that no pattern binds, in order of first use, also inside keys.

    A StructuralKey is a scope of its own, so one variable may be both free and bound.
    """

    free: Symbols
    bound: Symbols  # By a `def` field.
    binders: list[Any]  # What the patterns bind, once for each binder, or more often in a shared subtree.
    is_scoped: bool  # Some class in the value has a pattern, a name or an unordered field.


def variables_of(root: object) -> Variables:
    free: Symbols = {}
    bound: Symbols = {}
    keys: dict[int, object] = {}
    met, binders = _engine.variables(root, False)
    stack = [met]
    while stack:
        for item, is_bound in stack[-1]:
            if type(item) is not StructuralKey:
                (bound if is_bound else free).setdefault(symbol_key(item), item)
            elif id(item) not in keys:
                keys[id(item)] = item
                met, inner = _engine.variables(item.key, item.map_free_vars)
                if inner is not None:
                    binders = binders or []
                    binders += inner
                stack.append(met)
                break
        else:
            stack.pop()
    return Variables(free, bound, binders or [], binders is not None)


def free_vars(root: object) -> list[Any]:
    """The variables that are used where nothing binds them, in order of first use. A name is its `str`.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Lambda(iso.Node):
    ...     param: Var = iso.field(binds="body")
    ...     body: object
    >>> x, y = Var("x"), Var("y")
    >>> iso.free_vars(Lambda(x, [x, y]))
    [Var(name='y')]
    """
    return list(variables_of(root).free.values())


def pinned_by(free: Symbols) -> dict[int, object]:
    """By address, all that free variables hold. Changing any of it would make them other variables."""
    return {id(part): part for part in walk(list(free.values()), of=object)}


@collector_paused()
def refresh(root: T) -> T:
    """An equal value whose bound variables are new objects. What holds none of them is not copied.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Lambda(iso.Node):
    ...     param: Var = iso.field(binds="body")
    ...     body: object
    >>> x = Var("x")
    >>> fresh = iso.refresh(Lambda(x, x))
    >>> fresh.param is x, fresh.param is fresh.body
    (False, True)
    """
    free, bound, binders, _ = variables_of(root)
    fixed = set(map(symbol_key, pinned_by(free).values()))
    fresh = bound.keys() - fixed
    scoped = [symbol_key(each) for each in binders if type(each) is not str]
    if len(distinct := set(scoped)) == len(scoped) and distinct.isdisjoint(fixed | fresh):
        return _renamed(root, fresh | distinct, {})  # type: ignore[no-any-return]
    resolution = Resolution(root)
    pinned = resolution.below(term for term in resolution.unscoped if symbol_key(term.value) in free)
    copied = [term for term in resolution.unscoped if symbol_key(term.value) in fresh]
    copied += [term for term in resolution.binders.values() if type(term.value) is not str]
    return resolution.rebuilt({}, set(copied) - pinned, keeps_equal=True)  # type: ignore[no-any-return]


@collector_paused()
def substitute(root: T, mapping: Mapping[Any, object] | Iterable[tuple[Any, object]]) -> T:
    """Replace free variables, all at once. Binders are renamed where they would capture a variable.

    A name is its `str`. A `str` renames it, and any other value takes the place of the node that is the name.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Lambda(iso.Node):
    ...     param: Var = iso.field(binds="body")
    ...     body: object
    >>> x, y = Var("x"), Var("y")
    >>> iso.substitute(Lambda(x, [x, y]), {y: 1})
    Lambda(param=Var(name='x'), body=[Var(name='x'), 1])
    """
    pairs = list(mapping.items() if isinstance(mapping, Mapping) else mapping)
    for variable, _ in pairs:
        if type(variable) is not str and not _is_variable(variable):
            raise TypeError(f"only a variable or a name can be substituted, not {brief(variable)}")
    free, bound, binders, _ = variables_of(root)
    _refuse_labels([name for name, _ in pairs if type(name) is str and name not in free], free)
    used = {symbol_key(variable): value for variable, value in pairs if symbol_key(variable) in free}
    if not used:
        return root
    _refuse_rebinding(root, used)
    inside = {key: variables_of(value) for key, value in used.items()}
    brought = {key for each in inside.values() for key in each.free}
    taken = free.keys() | bound.keys() | brought
    for key, each in inside.items():
        # A `def` lasts to the end of the value, so one in the replacement could capture later uses.
        if clashing := taken & each.bound.keys():
            used[key] = _renamed(used[key], clashing, {})
        taken |= each.bound.keys()
    # A `str` that comes to stand in a field of names is a name, though it is none by itself.
    brings: dict[int | str, Symbols] = {
        key: {value: value} if type(value) is str else inside[key].free for key, value in used.items()
    }
    binding = set(map(symbol_key, binders))
    if str not in map(type, used) and all(map(binding.isdisjoint, (used, *brings.values()))):
        return _renamed(root, brought & bound.keys(), used)  # type: ignore[no-any-return]
    captured = {key: [each[x] for x in each if x in binding] for key, each in brings.items()}
    return _substituted_in_scopes(root, used, captured, brought & bound.keys())


def _substituted_in_scopes(
    root: T, used: Symbols, captured: Mapping[int | str, list[Any]], fresh: Container[int | str]
) -> T:
    """`captured` has each replacement's free symbols that a pattern binds. `fresh` has `def`s to rename."""
    resolution = Resolution(root)
    brought: dict[int | str, list[Any]] = {}
    for term in resolution.unscoped:
        symbols = captured.get(symbol_key(term.value), [])
        # A dag node or a free variable brings whatever comes to stand in its fields.
        for holder in resolution.above([term]) if symbols else ():
            if holder.sort in ("free", "dag", "local", "name"):
                brought.setdefault(symbol_key(holder.value), []).extend(symbols)
    if brought:
        resolution = Resolution(root, brought)

    replaced: dict[Term, object] = {}
    copied = set()
    for term in resolution.unscoped:
        if symbol_key(term.value) in used:
            replaced[term] = used[symbol_key(term.value)]
        elif symbol_key(term.value) in fresh:
            copied.add(term)
    for term in filter(holds_one_name, resolution.terms) if str in map(type, used) else ():
        name = next(part for part in term.parts if part.sort != "tree")
        if name in replaced and type(replaced[name]) is not str:
            replaced[term] = replaced[name]
            _refuse_new_binder(resolution, term, replaced[name])
    captors = [term for variable, term in resolution.binders.items() if variable.captures] if brought else []
    copied.update(term for term in captors if type(term.value) is not str)
    if names := [term for term in captors if type(term.value) is str]:
        spelled = _new_names([term.value for term in names], [root, list(used.values())])
        replaced |= {term: spelled[term.value] for term in names}
    return resolution.rebuilt(replaced, copied, keeps_equal=False)  # type: ignore[no-any-return]


def _refuse_new_binder(resolution: Resolution, name: Term, replacement: object) -> None:
    """A name's node may stand directly in a pattern, as a statement. What takes its place must not bind."""
    holders = resolution.holders.get(name, ())
    if any(_has_in_pattern(holder, name) for holder in holders) and _would_bind(replacement):
        raise StructureError(
            f"cannot put {brief(replacement)} in the place of {brief(name.value)}, which stands "
            "directly in a pattern; wrap that in a statement"
        )


def _has_in_pattern(holder: Term, part: Term) -> bool:
    layout = holder.layout
    if layout.shape in ("tuple", "list"):
        return holder.is_pattern
    roles = [layout.roles[i] for i, each in zip(layout.compared, holder.parts, strict=False) if each is part]
    return any(holder.is_pattern if hands_up(role) else is_pattern(role) for role in roles)


def _would_bind(value: object) -> bool:
    """Whether a value is a variable or a declaration, or has one in tuples and lists."""

    def inner(each: Any) -> Iterable[object]:
        return each if type(each) in (tuple, list) else ()

    items = reachable([value], inner, id)
    return any(_is_variable(item) or any(map(hands_up, take_apart(item)[0].roles)) for item in items)


def _new_names(names: list[str], values: object) -> dict[str, str]:
    """For each name `x`, the first of `x_1`, `x_2`, ... that stands nowhere in the values."""
    taken = set(walk(values, of=str))
    spelled = {}
    for name in dict.fromkeys(names):
        spelled[name] = next(new for number in count(1) if (new := f"{name}_{number}") not in taken)
        taken.add(spelled[name])
    return spelled


def _renamed(root: object, fresh: Collection[int | str], replacements: Symbols) -> Any:
    """Copy the variables whose ids are in `fresh`, and replace those whose ids are in `replacements`."""

    def rename(old: object, new: object) -> object:
        if (key := symbol_key(old)) in replacements:
            return replacements[key]
        return replace(new) if key in fresh and new is old else new

    if not fresh and not replacements:
        return root
    return rewritten(root, rename, _VARIABLES, with_old=True, keeps_equal=not replacements)


def _is_variable(value: object) -> bool:
    return layout_of(type(value)).kind == "var"


def _refuse_labels(names: list[str], free: Symbols) -> None:
    """Refuse a `str` that is only what a free variable is called: the caller meant the variable."""
    labels = set(map(label_of, free.values())) if names else ()
    for name in names:
        if name in labels:
            raise TypeError(f"{name!r} is what a variable is called; substitute the variable itself")


def _refuse_rebinding(root: object, addresses: Symbols) -> None:
    """Refuse a variable that is used free and then bound: nothing says where its free uses would resume."""
    binders = []
    node: object
    for node in walk(root, of=_DEFINING):
        layout, fields, _ = take_apart(node)
        binders += [fields[i] for i in layout.compared if is_def(layout.roles[i])]
    for variable in walk(binders, prune=_is_variable):
        if symbol_key(variable) in addresses:
            raise StructureError(
                f"cannot substitute {brief(variable)}: it is used free, and later stands in a binding field; "
                "bind a variable of its own there"
            )


def with_distinct_binders(root: object) -> tuple[Any, Symbols]:
    """An equal value in which no symbol is bound twice, or is also free; and the node that declares each."""
    resolution = Resolution(root)
    taken, clashing = {symbol_key(term.value) for term in resolution.unscoped}, []
    for term in resolution.binders.values():
        clashing += [term] if symbol_key(term.value) in taken else []
        taken.add(symbol_key(term.value))
    if clashing:
        spelled, numbers = set(walk(root, of=str)), defaultdict[str, Iterator[int]](lambda: count(1))
        renamed: dict[Term, object] = {
            term: next(x for number in numbers[term.value] if (x := f"{term.value}_{number}") not in spelled)
            for term in clashing
            if type(term.value) is str
        }
        root = resolution.rebuilt(renamed, set(clashing) - renamed.keys(), keeps_equal=True)
        resolution = Resolution(root)
    declarations = {}
    for term in resolution.binders.values():
        holder = resolution.holders[term][0]
        while holder.layout.shape in ("tuple", "list"):
            holder = resolution.holders[holder][0]
        declarations[symbol_key(term.value)] = holder.value
    return root, declarations
