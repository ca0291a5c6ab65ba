"""The layouts of tvm-ffi's objects, and so of TVM's TIR and Relax, from their reflection."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from operator import attrgetter
from typing import Any

import tvm_ffi
from tvm_ffi import core

from isomorph.structure._engine import Layout, layout_of
from isomorph.structure.classes.hooks import Reading
from isomorph.structure.classes.standard import BUILT_IN, opaque
from isomorph.structure.errors import UnsupportedTypeError
from isomorph.structure.fields import Kind, Role
from isomorph.structure.irs._tvm_fields import FieldReader, array_items, handle_if_shared, plain
from isomorph.structure.tensors import tensor_layout

_UNIQUE = 5
# By `TVMFFISEqHashKind`. 4 is a tree that tvm-ffi skips if both sides are one object. Here it is walked.
_KINDS: dict[int, Kind] = {1: "tree", 2: "var", 3: "dag", 4: "tree", _UNIQUE: "singleton"}
_ROLES: dict[str | None, Role | None] = {
    None: None,
    "def": "def",
    "def-pattern": "def",
    "def-simple": "def-simple",
}
# The classes with an equality of their own that we know: the fields that it visits, in order, and those
# that it leaves out. A field that another release adds is in neither, and counts.
_OWN_EQUALITY = {
    "ir.GlobalVar": ("name_hint", "ty"),
    "ir.IRModule": ("attrs global_infos functions", "global_var_map_ source_map"),
    "relax.expr.SeqExpr": ("blocks ty body", ""),
    "relax.expr.VarBinding": ("value var", ""),
    "tirx.PrimFunc": ("attrs params ret_type body", "ty"),
}
# Singletons that a registry holds under these fields, which therefore name them in any process.
_REGISTERED = {"ir.Op": "name", "target.TargetKind": "name", "ffi.Enum": "_int_index _str_index"}
# A message only names these, since a report shows their lines of TVMScript.
_LONG = {"ir.Expr", "relax.expr.Binding", "relax.expr.BindingBlock", "tirx.Stmt"}

_handle = core.CObject.__chandle__


class _Metadata(ctypes.Structure):
    """`TVMFFITypeMetadata` of c_api.h."""

    _fields_ = (
        ("doc", ctypes.c_void_p * 2),
        ("creator", ctypes.c_void_p),
        ("size", ctypes.c_int32),
        ("kind", ctypes.c_int32),
    )


class _TypeInfo(ctypes.Structure):
    """`TVMFFITypeInfo` of c_api.h."""

    _fields_ = (
        ("index_and_depth", ctypes.c_int32 * 2),
        ("key", ctypes.c_void_p * 2),
        ("ancestors", ctypes.c_void_p),
        ("key_hash", ctypes.c_uint64),
        ("counts", ctypes.c_int32 * 2),
        ("fields_and_methods", ctypes.c_void_p * 2),
        ("metadata", ctypes.POINTER(_Metadata)),
    )


_type_info = ctypes.CFUNCTYPE(ctypes.POINTER(_TypeInfo), ctypes.c_int32)(("TVMFFIGetTypeInfo", tvm_ffi.LIB))


class _Address(int):
    """Where an object lies that equals only itself."""

    def __repr__(self) -> str:
        return hex(self)


_Address.__qualname__ = "<a singleton that no registry names>"  # So fingerprints refuse it.
_ADDRESS = opaque("tvm_ffi:address", "value", None, lambda address: (int(address),), named=False)


def _entries(mapping: Any) -> dict[object, object]:
    try:
        entries = {plain(key): plain(value) for key, value in mapping.items()}
    except (TypeError, ValueError):  # From a key's own `__hash__` or `__eq__`.
        entries = {}
    if len(entries) != len(mapping):
        raise UnsupportedTypeError(f"Python cannot tell the keys of this {type(mapping).__name__} apart")
    return entries


def _container(name: str, shape: str, read: Callable[[Any], object]) -> Layout:
    return Layout(f"tvm_ffi:{name}", shape, read=read, identity=handle_if_shared)


_VALUES: dict[type, Layout] = {
    core.String: BUILT_IN[str],
    core.Bytes: BUILT_IN[bytes],
    core.Device: opaque("tvm_ffi:Device", "type index", None, lambda d: (d.dlpack_device_type(), d.index)),
    tvm_ffi.dtype: opaque("tvm_ffi:dtype", "name", None, lambda dtype: (str(dtype._tvm_ffi_dtype),)),
    tvm_ffi.Shape: opaque("tvm_ffi:ffi.Shape", "sizes", None, lambda shape: (tuple(map(int, shape)),)),
    tvm_ffi.Array: _container("ffi.Array", "sequence", array_items),
    tvm_ffi.List: _container("ffi.List", "sequence", partial(map, plain)),
    tvm_ffi.Map: _container("ffi.Map", "mapping", _entries),
    tvm_ffi.Dict: _container("ffi.Dict", "mapping", _entries),
    _Address: _ADDRESS,
}


def tvm_layout(cls: Any) -> Layout | None:
    if issubclass(cls, core.Tensor):
        return tensor_layout(core.Tensor)
    if base := next((base for base in cls.__mro__ if base in _VALUES), None):
        return _VALUES[base]
    info = getattr(cls, "__tvm_ffi_type_info__", None)
    if info is None:
        return None
    # A subclass that only Python knows is, to TVM, the class that it derives from.
    is_alias = info.type_cls not in (None, cls) and issubclass(cls, info.type_cls)
    return layout_of(info.type_cls) if is_alias else _reflected(info.type_index)


@cache  # Several Python classes may wrap one type.
def _reflected(index: int) -> Layout:
    lineage: list[Any] = [core._type_index_to_type_info(index)]
    while lineage[0].parent_type_info is not None:
        lineage.insert(0, lineage[0].parent_type_info)
    key = lineage[-1].type_key
    metadata = _type_info(index).contents.metadata
    code = metadata.contents.kind if metadata else 0
    remedy = "describe it with isomorph.register(cls, structure=...)"
    if code not in _KINDS or any(info.fields is None for info in lineage):
        raise UnsupportedTypeError(f"tvm-ffi defines no structural equality for {key}; {remedy}")
    declared = {field.name: field for info in lineage for field in info.fields}
    if len(declared) != sum(len(info.fields) for info in lineage):
        raise UnsupportedTypeError(f"{key} has two fields of one name; {remedy}")
    names = [name for name, field in declared.items() if field.c_structural_eq != "ignore"]
    has_hook = code != _UNIQUE and core._lookup_type_attr(index, "__s_equal__") is not None
    if has_hook:
        visited, dropped = map(str.split, _OWN_EQUALITY.get(key, ("", "")))
        if not visited or not declared.keys() >= set(visited):
            raise UnsupportedTypeError(f"{key} has an equality of its own, __s_equal__; {remedy}")
        names = visited + [name for name in names if name not in visited + dropped]
    registered = next((_REGISTERED[info.type_key] for info in lineage if info.type_key in _REGISTERED), "")
    names = registered.split() or names
    if unknown := {declared[name].c_structural_eq for name in names if not registered} - _ROLES.keys():
        raise UnsupportedTypeError(f"{key} has a field with the unknown role {unknown.pop()!r}; {remedy}")

    roles = [_ROLES.get(declared[name].c_structural_eq) for name in names]
    read: Callable[[Any], Any] = FieldReader(index, [declared[name] for name in names])
    is_dynamic = has_hook and key == "relax.expr.VarBinding"
    if is_dynamic:
        read = partial(_read_binding, read, tuple(names), tuple(roles))
    elif has_hook and key == "ir.IRModule":
        names, roles, read = ["global_vars", *names], ["def", *roles], partial(_read_module, read)
    elif code == _UNIQUE and not registered:
        names, roles, read = ["address"], [None], lambda value: (_Address(_handle(value)),)
    kind = _KINDS[code]
    label: Callable[[Any], str] | None = None
    if kind in ("var", "singleton"):
        label = next((attrgetter(name) for name in ("name", "name_hint") if name in declared), None)
    elif key in ("ir.IntImm", "ir.FloatImm"):
        label = attrgetter("value")
    elif any(info.type_key in _LONG for info in lineage):
        label = _elided
    return Layout(
        f"tvm_ffi:{key}",
        "record",
        kind=kind,
        names=tuple(names),
        roles=tuple(roles),
        read=read,
        dynamic=is_dynamic,
        foreign=True,
        label=label,
        identity=handle_if_shared if kind == "tree" else _handle,
    )


def _elided(value: object) -> str:
    return f"{type(value).__name__}(...)"


def _read_binding(
    read: Callable[[Any], Any], names: tuple[str, ...], roles: tuple[Role | None, ...], binding: object
) -> Reading:
    """The value comes before its variable, unless it is a function, which may call itself."""
    values = read(binding)
    if values[0].__tvm_ffi_type_info__.type_key != "relax.expr.Function":
        return names, roles, values
    return names[::-1], roles[::-1], values[::-1]


def _read_module(read: Callable[[Any], Any], module: object) -> tuple[object, ...]:
    """All global variables are defined first, and functions are paired by their names."""
    attrs, infos, functions, *rest = read(module)
    variables = {str(variable.name_hint): variable for variable in functions}
    if len(variables) != len(functions):
        raise UnsupportedTypeError("this IRModule has two functions of one name")
    return variables, attrs, infos, {name: functions[each] for name, each in variables.items()}, *rest
