"""The base class of a compiler's own nodes.

Only one base of a node class may have fields, and none may have another metaclass, as `abc.ABC` has. Mixins
with methods are fine. Nodes can be weakly referenced, and their `repr` has a bounded length. Only fields
count, so a cache may live in an extra slot. A singleton, or a class with `eq=True`, can have no late field.

Type checkers take every field to be read-only. Typed code assigns a late field with `setattr`, which still
allows only one assignment. If that call is in a typed method, the value's type is checked too.
"""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from functools import cache
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, dataclass_transform
from weakref import WeakValueDictionary, ref

from isomorph.structure import _engine
from isomorph.structure._engine import NodeBase, NodeLayout, fingerprint, structural_equal, structural_hash
from isomorph.structure.classes.hooks import hook_reader, rebuild_by_hook
from isomorph.structure.classes.namesakes import claim_name, imitation_test
from isomorph.structure.errors import StructureError
from isomorph.structure.fields import (
    Field,
    Kind,
    check_kind,
    check_name,
    check_order,
    field,
    hands_up,
    is_pattern,
    take_fields,
)
from isomorph.structure.key import StructuralKey
from isomorph.structure.locks import ProcessLock
from isomorph.structure.naming import qualified_name

if TYPE_CHECKING:
    from inspect import Signature

_assigning = ProcessLock()  # So that of two threads only one assigns a late field.
_interning = ProcessLock()  # So that two threads get one singleton.


def eq_by_structure(self: object, other: object) -> bool:
    return structural_equal(self, other) if type(self) is type(other) else NotImplemented


def hash_by_structure(self: object) -> int:
    return structural_hash(self)


# The node classes of each name, in order of definition. A saved file finds its classes here.
DEFINED: dict[str, list[ref[type]]] = {}


@cache
def _reducer() -> Callable[[object], tuple[Any, ...]]:
    """Imported on first use, but only once: an import statement costs as much as reducing a node."""
    from isomorph.structure.pickling import reduce_node

    return reduce_node


class _Signature:
    """Lets `inspect.signature` and `help` show a node class's fields."""

    def __get__(self, cls: NodeMeta | None, metaclass: type) -> Signature | None:
        from inspect import Parameter, Signature

        if cls is None or cls.__new__ is not Node.__new__:  # type: ignore[comparison-overlap]
            return None
        parameters = []
        optional = False
        for f in sorted(cls.__layout__.fields, key=lambda f: f.kw_only):
            kind = Parameter.KEYWORD_ONLY if f.kw_only else Parameter.POSITIONAL_OR_KEYWORD
            optional = f.maker() is not None or (optional and not f.kw_only)
            default = ... if f.default is _engine.ABSENT else f.default
            parameters.append(Parameter(f.name, kind, default=default if optional else Parameter.empty))
        return Signature(parameters)


class NodeMeta(type):
    """Turns annotations into slots, and gives each class its layout."""

    __layout__: NodeLayout
    __signature__ = _Signature()

    def __new__(
        mcs,
        class_name: str,
        bases: tuple[type, ...],
        namespace: dict[str, Any],
        /,
        *,
        kind: Kind | None = None,
        eq: bool | None = None,
        name: str | None = None,
        **options: Any,
    ) -> NodeMeta:
        check_name(name)
        parents = [base.__layout__ for base in bases if isinstance(base, NodeMeta)]
        if kind is None:
            kind = next((parent.kind for parent in parents if parent.kind != "tree"), "tree")
        check_kind(kind)
        namespace = dict(namespace)
        inherited = {f.name: f for parent in reversed(parents) for f in parent.fields}
        own = take_fields(class_name, namespace) if parents else []
        fields = tuple((inherited | {f.name: f for f in own}).values())
        if len(inherited) > max((len(parent.fields) for parent in parents), default=0):
            raise TypeError(f"{class_name} has two bases with fields, but slots come from one base only")
        check_order(class_name, fields)

        extra_slots = namespace.get("__slots__", ())
        new_slots = [f.name for f in own if f.name not in inherited]
        binds = any(is_pattern(f.role) and not hands_up(f.role) for f in fields)
        if binds and not any(hasattr(base, _engine.CACHED_HASH_SLOT) for base in bases):
            new_slots.append(_engine.CACHED_HASH_SLOT)
        namespace["__slots__"] = (
            *([extra_slots] if isinstance(extra_slots, str) else extra_slots),
            *new_slots,
        )
        namespace.setdefault("__match_args__", tuple(f.name for f in fields if not f.kw_only))
        namespace["__layout__"] = None  # Not the parent's, while `__init_subclass__` runs.
        _choose_equality(namespace, bases, eq)
        cls = super().__new__(mcs, class_name, bases, namespace, **options)
        _check_class(cls, kind, fields)

        layout = _layout(cls, kind, name, fields)
        members = [_member(cls, f.name) for f in fields]
        claim_name(cls, layout.name)
        cls.__layout__ = layout  # Only now, or a file could load as a class that was refused.
        direct = bool(parents) and cls.__new__ is Node.__new__  # type: ignore[comparison-overlap]
        cls.__layout__.attach(cls, fields, members, _interner() if kind == "singleton" else None, direct)
        namesakes = DEFINED.setdefault(layout.name, [])
        namesakes.append(ref(cls, namesakes.remove))
        return cls


def _refuse_class_by_value(layout: NodeLayout) -> NoReturn:
    """Stop cloudpickle, which makes an empty class and sets its attributes later: too late for slots."""
    raise TypeError(
        f"the node class {layout.name} cannot be pickled by value: "
        "define it at the top level of a module that the other process can import, not in __main__"
    )


_engine.enable_direct_calls(NodeMeta)
copyreg.pickle(NodeLayout, _refuse_class_by_value)


def _choose_equality(namespace: dict[str, Any], bases: tuple[type, ...], eq: bool | None) -> None:
    if eq is not None:
        namespace.setdefault("__eq__", eq_by_structure if eq else object.__eq__)
        namespace.setdefault("__hash__", hash_by_structure if eq else object.__hash__)
    elif "__eq__" in namespace:
        # Python would make the class unhashable, and a DSL's variables must still serve as keys.
        namespace.setdefault("__hash__", next(b for b in bases if isinstance(b, NodeMeta)).__hash__)


def _check_class(cls: Any, kind: Kind, fields: tuple[Field, ...]) -> None:
    if cls.__init__ is not object.__init__:
        raise TypeError(f"{cls.__name__} is a Node and cannot have __init__; use __post_init__ or __new__")
    late = next((f.name for f in fields if f.late), None)
    if late and (kind == "singleton" or cls.__hash__ is hash_by_structure or cls.__eq__ is eq_by_structure):
        reason = "a singleton" if kind == "singleton" else "a class with eq=True"
        raise TypeError(f"{cls.__name__}.{late} cannot be late: {reason} is complete when it is built")


def _member(cls: type, name: str) -> MemberDescriptorType:
    member = next(vars(base)[name] for base in cls.__mro__ if name in vars(base))
    if not isinstance(member, MemberDescriptorType) or member.__name__ != name:
        raise TypeError(f"{cls.__name__}.{name} hides a field; annotate it to give the field a new default")
    return member


def _layout(cls: type, kind: Kind, name: str | None, fields: tuple[Field, ...]) -> NodeLayout:
    common: dict[str, Any] = {"kind": kind, "named": name is not None, "frozen": True}
    common["imitates"] = imitation_test(cls, name)
    name = name or qualified_name(cls)
    if hasattr(cls, "__structure__"):

        def counted(base: type) -> list[str]:
            declared = fields if base is cls else base.__layout__.fields if isinstance(base, NodeMeta) else ()
            return [f.name for f in declared if f.role != "ignore"]

        read = hook_reader(cls, counted)
        return NodeLayout(
            name, "record", read=read, rebuild=rebuild_by_hook(cls), dynamic=True, foreign=True, **common
        )
    names, roles = tuple(f.name for f in fields), tuple(f.role for f in fields)
    layout = NodeLayout(name, "node", names=names, roles=roles, **common)
    if layout.fault is not None:
        raise TypeError(layout.fault)
    return layout


def _interner() -> Callable[[object, tuple[object, ...]], object]:
    """Hash-consing for one singleton class: a function that gives the one live node with these values."""
    instances: WeakValueDictionary[StructuralKey, object] = WeakValueDictionary()

    def intern(node: object, values: tuple[object, ...]) -> object:
        if _engine.constant_hash(values) is None:
            raise StructureError(
                f"the singleton {node!r} may not hold a variable, a dag node or a mutable value"
            )
        key = StructuralKey(values)
        with _interning.current:
            return instances.setdefault(key, node)

    return intern


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
class Node(NodeBase, metaclass=NodeMeta):
    """An immutable node whose fields are the annotations of its class.

    Class options: `kind=` ("tree", "dag", "var" or "singleton") and `eq=True` (structural `==` and
    `hash`), which subclasses inherit, and `name=`, which fingerprints and saved files use.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> Add(1, Add(2, 3))
    Add(a=1, b=Add(a=2, b=3))
    >>> iso.structural_equal(Add(1, 2), Add(1, 2))
    True
    """

    __slots__ = ("__weakref__",)
    __layout__: ClassVar[NodeLayout]

    def __new__(cls, /, *args: Any, **keywords: Any) -> Self:
        if cls.__layout__ is None:
            raise TypeError(f"{cls.__name__} cannot be built before its class statement has ended")
        return cls.__layout__.construct(args, keywords)  # type: ignore[no-any-return]

    if TYPE_CHECKING:

        def __init_subclass__(
            cls, *, kind: Kind = ..., eq: bool = ..., name: str = ..., **options: Any
        ) -> None: ...

    else:  # Hidden from type checkers, which would then allow assigning to any name.

        def __setattr__(self, name: str, value: object) -> None:
            layout = self.__layout__
            at = next((at for at, f in enumerate(layout.fields) if f.late and f.name == name), None)
            if at is None:
                raise AttributeError(f"cannot assign {name!r}: {type(self).__name__} is immutable")
            with _assigning.current:
                if layout.field_values(self)[at] is not _engine.ABSENT:
                    raise AttributeError(f"the late field {type(self).__name__}.{name} is assigned already")
                object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"cannot delete {name!r}: {type(self).__name__} is immutable")

    def __repr__(self) -> str:
        from isomorph.structure.printing import brief_node

        return brief_node(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reducer()(self)

    def __copy__(self) -> Self:
        from isomorph.structure.copying import copy_node

        return copy_node(self)  # type: ignore[no-any-return]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        from isomorph.structure.copying import deepcopy_node

        return deepcopy_node(self, memo)  # type: ignore[no-any-return]

    def __dask_tokenize__(self) -> tuple[str, str]:
        # Free variables are refused, not mapped: Dask would give `x + 1` the result of `y + 1`.
        return "isomorph", fingerprint(self)
