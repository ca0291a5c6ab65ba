"""All that an instance holds, including what `structural_equal` ignores."""

import io
import os
import sys
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from math import copysign
from types import GetSetDescriptorType, MappingProxyType, MemberDescriptorType
from typing import Any, NamedTuple

from isomorph.caching.digests import file_digest
from isomorph.caching.snapshot.nodes import Summary
from isomorph.caching.snapshot.releases import release_of
from isomorph.caching.snapshot.tensors import Memory, tensor_reader
from isomorph.structure import Node, UnsupportedTypeError, fingerprint
from isomorph.structure._engine import CACHED_HASH_SLOT, Layout
from isomorph.structure.classes.deferred import deferred_layout
from isomorph.structure.classes.enums import EXACT_COPIES
from isomorph.structure.classes.hooks import attributes_used
from isomorph.structure.classes.records import hidden_base
from isomorph.structure.classes.standard import standard_layout
from isomorph.structure.naming import is_instance_of, qualified_name
from isomorph.structure.tensors import tensor_layout
from isomorph.structure.tensors.labels import tensor_label

PLAIN = frozenset({type(None), bool, int, float, type(...), str, bytes})
CONTAINERS = tuple, list, dict, set, frozenset


class State(NamedTuple):
    """The parts of one value. Only the order of `members` does not count."""

    attributes: Sequence[tuple[str, Any]] = ()
    items: Sequence[Any] = ()
    entries: Sequence[tuple[Any, Any]] = ()
    members: Collection[Any] = ()


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their instances take no part in a result.
_INERT = _names("""
    logging.Logger logging.Handler _thread.lock _thread.RLock threading._RLock
    threading.Condition threading.Semaphore multiprocessing.synchronize.SemLock asyncio.locks.Lock
""")
# Classes written in C whose descriptors show all of their state.
_TRANSPARENT = _names("""
    builtins.property builtins.staticmethod builtins.classmethod builtins.method builtins.slice builtins.cell
    builtins.super functools.partial types.SimpleNamespace collections.defaultdict collections.deque ast.AST
    _struct.Struct _thread._local typing.TypeVar typing.TypeVarTuple typing.ParamSpec typing.ParamSpecArgs
    typing.ParamSpecKwargs typing.TypeAliasType functools._lru_cache_wrapper msgspec.Struct
    builtins.sentinel msgspec._core.Factory msgspec._core.StructConfig msgspec.structs.StructConfig
""")
# These have no state but the name of a method or attribute, and the object or class that it belongs to.
_BOUND = _names("""
    builtins.builtin_function_or_method builtins.method-wrapper builtins.method_descriptor
    builtins.wrapper_descriptor builtins.classmethod_descriptor builtins.getset_descriptor
    builtins.member_descriptor
""")
# The attributes in which the classes of a package keep what follows from the rest.
_DERIVED = {
    "enum": _names("_inverted_"),
    "functools": _names("_method_cache"),
    "isomorph.compiler": _names("_versions _arity"),
    "isomorph.structure.map": _names("_hash"),
    "isomorph.structure.node": _names(CACHED_HASH_SLOT),
    "isomorph.structure.terms.analysis": _names("_key"),
    "isomorph.structure.terms.rules": _names("_set _fill"),
    "numpy": _names("_ufunc _mmap"),
    "scipy.sparse": _names("_has_canonical_format _has_sorted_indices"),
    "sympy": _names("_mhash _assumptions"),
    "typing": _names("evaluate_bound evaluate_constraints evaluate_default evaluate_value"),
    "attr": _names("_attrs_cached_hash"),
}


def _read_stream(stream: Any) -> State:
    """What a function could read from it. A stream that is only for output has nothing but its name."""
    name = getattr(stream, "name", None)
    name = name if isinstance(name, str | bytes | os.PathLike) else None  # Not a descriptor's number.
    if stream.closed or not stream.readable():
        return State([("name", name)])
    try:
        if isinstance(stream, io.StringIO | io.BytesIO):
            content: object = stream.getvalue()
        elif (
            name is not None
            and os.path.isfile(name)
            and os.path.samestat(os.stat(name), os.fstat(stream.fileno()))
        ):
            stream.flush()
            content = Summary("a file", file_digest(os.fsdecode(name)))
        else:
            raise io.UnsupportedOperation
        options = [(option, getattr(stream, option, None)) for option in ("encoding", "errors")]
        return State([("name", name), ("content", content), ("position", stream.tell()), *options])
    except OSError:
        kind = qualified_name(type(stream))
        raise UnsupportedTypeError(f"cannot tell what this {kind} would give when read") from None


def is_standard_output(value: object) -> bool:
    return value is sys.stdout or value is sys.stderr or value is sys.__stdout__ or value is sys.__stderr__


def is_standard_input(value: object) -> bool:
    return value is sys.stdin or value is sys.__stdin__


def is_constant(value: Any) -> bool:
    """Whether its name identifies an object that cannot be read: a sentinel, or a function in C."""
    try:
        return (
            callable(value)
            or type(value).__basicsize__ == object.__basicsize__
            or type(value.__reduce__()) is str
        )
    except Exception:
        return False


def _read_pickled(value: Any) -> State:
    """For a class written in C, the parts that its author hands to `pickle`. Nothing is pickled."""
    try:
        parts = value.__reduce_ex__(4)
    except Exception:
        parts = None
    if type(parts) is not tuple:
        raise UnsupportedTypeError(f"cannot tell what a {qualified_name(type(value))} is made of")
    return State(items=[*parts[:3], *[list(more or ()) for more in parts[3:5]]])


def _read_exception(error: BaseException) -> State:
    causes = [("__cause__", error.__cause__), ("__context__", error.__context__)]
    return State([("args", error.args), *causes], _read_pickled(error).items)


def _read_fields(layout: Layout, value: Any) -> State:
    """A value of a library, as the engine reads it, and what the engine leaves out."""
    assert layout.read is not None
    names, _, parts = layout.read(value) if layout.dynamic else (layout.names, (), layout.read(value))
    fields = list(zip(names, parts, strict=True))
    if layout.name.startswith("pandas."):
        fields = [(name, _columns(part) if name == "values" else part) for name, part in fields]
    if layout.name in ("pandas.DataFrame", "pandas.Series"):
        fields.append(("flags", value.flags.allows_duplicate_labels))
    elif layout.name == "pandas.MultiIndex":
        fields.append(("all levels", tuple(value.levels)))
    elif layout.name == "numpy.generic" and value.dtype.kind in "fc":
        fields.append(("signs", (copysign(1, value.real), copysign(1, value.imag))))  # Also of a NaN.
    return State(fields)


def _columns(part: Any) -> Any:
    """By their elements. Which of them share memory is up to pandas, and varies with how a frame was made."""
    if type(part) is tuple:
        return tuple(map(_columns, part))
    if is_instance_of(part, "numpy", "ndarray"):
        return (
            tuple(part.tolist()) if part.dtype.hasobject else Summary(tensor_label(part), fingerprint(part))
        )
    return part


def _assigned_by_user(cls: type) -> set[str]:
    """The attributes that the methods of the user's own classes among its bases assign."""
    own = [base for base in cls.__mro__ if not release_of(base.__module__)]
    return {
        name for base in own for each in vars(base).values() for name in attributes_used(each, "STORE_ATTR")
    }


def _read_atom(copy: Callable[[Any], object], value: Any) -> State:
    return State(items=[copy(value)])


def _read_context_variable(variable: Any) -> State:
    try:
        return State([("value", variable.get())])
    except LookupError:
        return State()


# How to read what a base class written in C holds. A subclass's own methods might hide some of it.
_CONTENTS: dict[Any, Callable[[Any], State]] = {
    **{cls: partial(_read_atom, copy) for cls, copy in EXACT_COPIES.items()},
    tuple: lambda value: State(items=list(tuple.__iter__(value))),
    list: lambda value: State(items=list.copy(value)),
    deque: lambda value: State(items=list(deque.__iter__(value))),
    dict: lambda value: State(entries=list(dict.items(value))),
    OrderedDict: lambda value: State(entries=list(OrderedDict.items(value))),
    set: lambda value: State(members=list(set.__iter__(value))),
    frozenset: lambda value: State(members=list(frozenset.__iter__(value))),
    memoryview: lambda view: State(
        items=[view.tobytes(), view.format, view.shape, view.strides, view.readonly]
    ),
    weakref.ref: lambda value: State(items=[weakref.ref.__call__(value)]),
    **dict.fromkeys(map(type, ({}.keys(), {}.values(), {}.items())), lambda view: State(items=list(view))),
    "builtins.frozendict": lambda value: State(entries=list(value.items())),
    "itertools.count": lambda value: State([("next", repr(value))]),
    "_contextvars.ContextVar": _read_context_variable,
}


def stored_attributes(cls: type) -> list[tuple[str, Any]]:
    """The descriptors through which the instances of a class show what they store."""
    return [
        (name, member)
        for base in cls.__mro__[:-1]
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType
        or (type(member) is GetSetDescriptorType and qualified_name(base) in _TRANSPARENT)
        if name not in ("__dict__", "__weakref__", "__vectorcalloffset__") and member.__objclass__ is base
    ]


class Reader:
    """Reads the instances of one class. `has_identity` says whether it counts which places share one."""

    def __init__(self, cls: type, memory: Memory | None) -> None:
        bases = {qualified_name(base): base for base in cls.__mro__}
        self._slots: list[tuple[str, Any]] = []
        self._has_dict = False
        self._skipped = {
            name
            for package, names in _DERIVED.items()
            if any(base.startswith(f"{package}.") for base in bases)
            for name in names
        }
        self.caches = [
            name
            for base in cls.__mro__
            for name, member in vars(base).items()
            if type(member) is cached_property
        ]
        self.has_identity = not issubclass(cls, (tuple, frozenset, int, float, str, bytes, MappingProxyType))
        self._content: Callable[[Any], State] | None = None
        self.is_array = "numpy.ndarray" in bases
        self._is_local = "_thread._local" in bases
        layout = standard_layout(cls) or deferred_layout(cls)
        if not _INERT.isdisjoint(bases):
            own = sorted(_assigned_by_user(cls))
            self._content = lambda value: State([(name, getattr(value, name, None)) for name in own])
            self.has_identity = bool(own)
        elif issubclass(cls, io.IOBase):
            is_own = release_of(cls.__module__) is None
            self._content, self._has_dict, self.has_identity = _read_stream, is_own, is_own
        elif not _BOUND.isdisjoint(bases):
            names = ("__name__", "__self__" if hasattr(cls, "__self__") else "__objclass__")
            self._content = lambda value: State([(name.strip("_"), getattr(value, name)) for name in names])
            self.has_identity = False
        elif read := tensor_reader(cls, memory):
            self._content, self._has_dict = lambda value: State(read(value)), cls.__dictoffset__ != 0
        elif (layout := layout or tensor_layout(cls)) and layout.opaque and "scipy" not in layout.name:
            self._content, self.has_identity = partial(_read_fields, layout), not layout.frozen
            self.has_identity &= "pandas.Index" not in bases and "pandas.core.indexes.base.Index" not in bases
        elif cls is MappingProxyType:
            self._content = lambda value: State(items=layout.read(value))  # type: ignore[union-attr, misc]
        else:
            self._describe_record(cls, bases)

    def _describe_record(self, cls: type, bases: dict[str, type]) -> None:
        self._slots = stored_attributes(cls)
        # From Python 3.12, a TypeVar has a dict that it does not show.
        shows_dict = any("__dict__" in vars(base) for base in cls.__mro__)
        self._has_dict = (cls.__dictoffset__ != 0 and shows_dict) or self._is_local
        contents = (_CONTENTS.get(base) or _CONTENTS.get(name) for name, base in bases.items())
        self._content = next(filter(None, contents), None)
        known = (
            b for n, b in bases.items() if n in _TRANSPARENT or b in _CONTENTS or n in _CONTENTS or b is Node
        )
        if hidden_base(cls, next(known, object)) and not issubclass(cls, tuple):
            self._content = _read_exception if issubclass(cls, BaseException) else _read_pickled
        self.has_identity |= self._has_dict or bool(self._slots and not issubclass(cls, tuple))
        if "builtins.method" in bases or "builtins.slice" in bases:
            self.has_identity = False
        elif issubclass(cls, Node):  # Immutable, but `==` and `hash` tell two copies apart unless `eq=True`.
            self.has_identity = cls.__eq__ is object.__eq__ or cls.__layout__.kind != "tree"
            self.has_identity |= any(field.late for field in cls.__layout__.fields)

    def __call__(self, value: Any) -> State:
        attributes = []
        for name, member in self._slots:
            try:
                attributes.append((name, member.__get__(value)))
            except (AttributeError, NameError, ValueError):  # Not assigned, or evaluated lazily in vain.
                continue
        if self._has_dict:
            stored = vars(value) if self._is_local else object.__getattribute__(value, "__dict__")
            attributes += list(stored.items())
        if self._skipped:
            attributes = [pair for pair in attributes if pair[0] not in self._skipped]
        state = self._content(value) if self._content else State()
        return State([*state.attributes, *attributes], state.items, state.entries, state.members)
