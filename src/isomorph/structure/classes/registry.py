"""Finding the layout of a class, and `register`, with which a user overrides what would be found.

`register` refuses only Node classes; Python's built-in values, containers and functions; `OrderedDict`,
`Counter`, `defaultdict`, `deque` and `SimpleNamespace`; and `Map` and `StructuralKey`. `subclasses=True`
passes over dates, times, paths, `Decimal`, `Fraction` and `UUID`, which must be registered one by one.

A subclass of a registered class needs no registration if it has a hook, or is a dataclass or the like. It
inherits the kind and the roles. A class with a built-in base, such as `list`, needs `fields=` or a hook,
because no attribute shows that base's state. Foreign singletons are not interned.
"""

import enum
import types
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from isomorph.structure import _engine
from isomorph.structure._engine import Layout, NodeBase
from isomorph.structure.classes.callables import callable_name
from isomorph.structure.classes.deferred import deferred_layout
from isomorph.structure.classes.enums import enum_layout
from isomorph.structure.classes.hooks import (
    Rebuild,
    attributes_used,
    function_reader,
    hook_reader,
    rebuild_by_hook,
)
from isomorph.structure.classes.libraries import PLAIN, Declaration, declaration, libraries_of
from isomorph.structure.classes.namesakes import claim_name, imitation_test, release_name
from isomorph.structure.classes.records import RecordAccessor, hidden_base
from isomorph.structure.classes.standard import BUILT_IN, IDENTITY, standard_layout
from isomorph.structure.errors import UnsupportedTypeError
from isomorph.structure.fields import Field, Kind, Role, RoleName, check_kind, check_name, role_of
from isomorph.structure.irs import foreign_ir_layout
from isomorph.structure.naming import portable_name, qualified_name
from isomorph.structure.tensors import tensor_layout
from isomorph.structure.traversal import reachable

T = TypeVar("T")


class Registration(NamedTuple):
    """The arguments of one call of `register`."""

    kind: Kind = "tree"
    fields: tuple[str, ...] | None = None
    roles: Mapping[str, Role | None] = types.MappingProxyType({})
    name: str | None = None
    rebuild: Rebuild | None = None
    subclasses: bool | Literal["merged"] = False
    structure: Callable[[Any], object] | None = None
    label: Callable[[Any], str] | None = None
    identity: Callable[[Any], Hashable] | None = None


registrations: WeakKeyDictionary[type, Registration] = WeakKeyDictionary()


def register(
    cls: type[T],
    *,
    kind: Kind = "tree",
    fields: Iterable[str] | None = None,
    roles: Mapping[str, RoleName | Field | None] | None = None,
    name: str | None = None,
    rebuild: Callable[..., T] | None = None,
    subclasses: bool | Literal["merged"] = False,
    structure: Callable[[T], Iterable[tuple[Any, ...]]] | None = None,
    label: Callable[[T], str] | None = None,
    identity: Callable[[T], Hashable] | None = None,
) -> type[T]:
    """Describe a class that is neither a Node nor built in, in place of any layout it has, and return it.

    `fields` names the attributes that make an instance; by default, all that it stores. `rebuild` is
    called with them as keywords to make a new instance when one is rewritten or loaded.
    `structure(instance)` yields the fields as a `__structure__` hook does, and `label(instance)` is how
    reports print one. With `subclasses`, all this holds for them too, and `rebuild` first gets the class.
    If it is "merged" they also count as this class, so `structure` must yield what tells them apart.
    For wrappers that are made anew at each read, those with an equal `identity(instance)` are one object.

    >>> import isomorph as iso
    >>> class Point:
    ...     def __init__(self, x, label):
    ...         self.x, self.label = x, label
    >>> Point = iso.register(Point, roles={"label": "ignore"})
    >>> iso.structural_equal(Point(1, "a"), Point(1, "b"))
    True
    """
    if not isinstance(cls, type):
        raise TypeError(f"register takes a class, not {cls!r}")
    if issubclass(cls, NodeBase) or cls in BUILT_IN:
        raise TypeError(f"{qualified_name(cls)} is described already, and cannot be registered")
    check_kind(kind)
    check_name(name)
    functions = {"rebuild": rebuild, "structure": structure, "label": label, "identity": identity}
    for keyword, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{keyword}= takes a function, not {function!r}")
    if structure is not None and (fields is not None or roles):
        raise ValueError("structure= yields the fields and their roles, so it takes no fields= or roles=")
    if isinstance(subclasses, str) and (subclasses != "merged" or structure is None):
        raise ValueError('subclasses= takes a bool, or "merged" together with structure=')
    names = None if fields is None else tuple(fields)
    if isinstance(fields, str) or not all(type(each) is str for each in names or ()):
        raise TypeError(f"fields= takes a list of attribute names, not {fields!r}")
    if names is not None and len(set(names)) < len(names):
        raise ValueError(f"fields= names an attribute twice: {names!r}")
    spelled = {field_name: role_of(role) for field_name, role in (roles or {}).items()}
    make = _as_rebuild(cls, rebuild, bool(subclasses))
    registration = Registration(kind, names, spelled, name, make, subclasses, structure, label, identity)
    known = _checked_fields(cls, registration)
    layout = _record_layout(cls, registration, registered=True)  # Refuse a bad description now.
    if known is not None and layout is not None and layout.fault is not None:
        raise ValueError(layout.fault)

    if name is not None:
        claim_name(cls, name)
    if cls in registrations and (former := registrations[cls].name) not in (None, name):
        release_name(cls, str(former))
    registrations[cls] = registration
    for affected in reachable([cls], type.__subclasses__, id):
        _engine.forget(id(affected))
    return cls


def _as_rebuild(cls: type, rebuild: Callable[..., object] | None, subclasses: bool) -> Rebuild | None:
    if rebuild is cls:  # Holding on to it would keep the class alive.
        return lambda cls, /, **fields: cls(**fields)
    if subclasses:
        return rebuild
    return None if rebuild is None else lambda _, /, **fields: rebuild(**fields)


def _checked_fields(cls: type, registration: Registration) -> Container[str] | None:
    """The fields that every instance has, if that is known. The roles must then be among them."""
    if hasattr(cls, "__structure__") and registration.fields is None and registration.roles:
        raise ValueError(f"{qualified_name(cls)} has __structure__, which yields the roles itself")
    declared = declaration(cls)
    known = declared.fields if registration.fields is None and declared else registration.fields
    if registration.subclasses and registration.fields is None:
        known = None
    for field_name in registration.roles:
        if known is not None and field_name not in known:
            raise ValueError(f"roles= names {field_name!r}, which is not a field of {qualified_name(cls)}")
    return known


def registered_classes() -> list[type]:
    """The classes that were registered, each followed by its subclasses if those were too."""
    return [
        each
        for cls, registration in list(registrations.items())
        for each in (reachable([cls], type.__subclasses__, id) if registration.subclasses else [cls])
    ]


def declared_layout(cls: type) -> Layout | None:
    """The layout of a Node class or a registered class."""
    return _engine.layout_of(cls) if issubclass(cls, NodeBase) or cls in registrations else None


def lasting_name(thing: object) -> str | None:
    """What other processes call a class or a built-in function that has no `name=`, if they can tell."""
    if not isinstance(thing, type):
        return callable_name(thing)
    has_metaclass = type(thing) is not type  # As those that a library makes have.
    return (name_from_library(thing) if has_metaclass else None) or portable_name(thing)


def name_from_library(cls: Any) -> str | None:
    """The name of a class that its library makes on demand, which no module reliably holds."""
    return libraries_of(cls)[-1].name(cls)


def _counted_fields(cls: type) -> list[str]:
    """What a class declares and does not ignore, what its constructor takes, and what that sets in public."""
    declared = declaration(cls)
    methods = [vars(base).get(name) for base in cls.__mro__ for name in ("__init__", "__post_init__")]
    stored = [name for method in methods for name in attributes_used(method, "STORE_ATTR") if name[0] != "_"]
    fields = dict.fromkeys(stored) | PLAIN.declare(cls).fields | (declared.fields if declared else {})
    return [name for name, role in fields.items() if role != "ignore"]


def describe(cls: type) -> Layout:
    """Make the layout of a class. The engine calls this when it first meets one, and keeps the result."""
    if issubclass(cls, NodeBase):
        layout: Layout | None = vars(cls).get("__layout__")
    elif cls in registrations:
        layout = _record_layout(cls, registrations[cls], registered=True)
    elif issubclass(cls, type):
        layout = IDENTITY
    elif (family := _family(cls)) is not None and standard_layout(cls) is None:
        if registrations[family].subclasses == "merged":
            return _engine.layout_of(family)
        layout = _record_layout(cls, registrations[family]._replace(name=None), registered=True)
    else:
        # The subclass of a variable is a variable, whose fields keep their roles.
        parent = next((registrations[base] for base in cls.__mro__ if base in registrations), Registration())
        inherited = Registration(parent.kind, roles=parent.roles, identity=parent.identity)
        layout = standard_layout(cls) or _record_layout(cls, inherited, False) or tensor_layout(cls)
        layout = layout or foreign_ir_layout(cls) or deferred_layout(cls)
    if layout is None:
        raise UnsupportedTypeError(f"cannot tell what a {qualified_name(cls)} is made of; {_remedy(cls)}")
    # A class with a `name=` has claimed it already.
    is_unnamed = layout.name == qualified_name(cls) and not layout.named
    if is_unnamed or (layout is not IDENTITY and layout is deferred_layout(cls)):
        claim_name(cls, layout.name)
    return layout


def _remedy(cls: type) -> str:
    """What to do about a class that has no layout."""
    if issubclass(cls, types.ModuleType):
        return "take a snapshot of its functions with isomorph.Code"
    remedy = (
        f"describe it with isomorph.register({cls.__name__}, fields=[...]) or give it a __structure__ method"
    )
    is_callable = any("__call__" in vars(base) for base in cls.__mro__)
    return f"take a snapshot of its code and data with isomorph.Code, {remedy}" if is_callable else remedy


def _family(cls: type) -> type | None:
    """The nearest base that was registered with its subclasses."""
    return next(
        (base for base in cls.__mro__ if base in registrations and registrations[base].subclasses), None
    )


def _record_layout(cls: Any, registration: Registration, registered: bool) -> Layout | None:
    """The layout of a class with fields, a hook or enum members. None if nothing says what it is made of."""
    chosen = registration.name or name_from_library(cls)
    name = chosen or qualified_name(cls)
    declared = declaration(cls)
    common: dict[str, Any] = {
        "kind": registration.kind,
        "named": chosen is not None,
        "imitates": imitation_test(cls, registration.name),
        "frozen": declared is not None and declared.frozen,
        "rebuild": registration.rebuild or rebuild_by_hook(cls),
        "dynamic": True,
        "foreign": True,
        "label": registration.label,
        "identity": registration.identity,
    }
    if registration.structure is not None:
        return Layout(name, "record", read=function_reader(registration.structure), **common)
    if registration.fields is not None:
        marked = declared or Declaration({})
        listed = {each: marked.fields.get(each) for each in registration.fields}
        declared = Declaration(listed, overruled=marked.overruled)
    elif hasattr(cls, "__structure__"):
        return Layout(name, "record", read=hook_reader(cls, _counted_fields), **common)
    elif issubclass(cls, enum.Enum):
        return enum_layout(cls, name, named=common["named"], imitates=common["imitates"])
    elif declared is None and not registered:
        return None
    else:
        declared = declared or PLAIN.declare(cls)
        if base := hidden_base(cls, declared.native_base):
            if not registered:
                return None
            raise TypeError(
                f"{qualified_name(cls)} derives from {qualified_name(base)}, whose state no attribute shows; "
                "name all that counts with fields=, or give it a __structure__ method"
            )
    reader = RecordAccessor(cls, declared, registration.roles, listed_only=registration.fields is not None)
    names, roles = tuple(reader.fields), tuple(reader.fields.values())
    return Layout(name, "record", names=names, roles=roles, read=reader, stored=reader.stored, **common)
