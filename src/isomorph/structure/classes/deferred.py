"""The layouts that are made on demand, since their classes are slow to import or have no public name.

Each table is made when a class of its package is first met, or when a file names one.
"""

import functools
import operator
import sys
import types
import typing
from collections.abc import Callable
from importlib import import_module
from typing import Any

from isomorph.structure._engine import Layout
from isomorph.structure.classes.callables import is_operator
from isomorph.structure.classes.standard import IDENTITY, by_position, opaque, read_namespace, with_attributes
from isomorph.structure.errors import StructureError, UnsupportedTypeError

Table = list[tuple[type, Layout]]


def _arrays() -> Table:
    from array import array

    def read(value: Any) -> tuple[object, ...]:
        return value.typecode, value.tolist()

    return [(array, opaque("array.array", "typecode items", by_position, read, frozen=False, opaque=False))]


def _namespaces() -> Table:
    from argparse import Namespace

    def rebuild(cls: Any, /, **fields: object) -> object:
        vars(namespace := cls()).update(fields)
        return namespace

    return [
        (
            Namespace,
            Layout("argparse.Namespace", "record", read=read_namespace, dynamic=True, rebuild=rebuild),
        )
    ]


def _patterns() -> Table:
    import re

    def rebuild(_: type, /, pattern: Any, flags: Any) -> object:
        return re.compile(pattern, flags)

    return [(re.Pattern, opaque("re.Pattern", "pattern flags", rebuild))]


def _rebuild_partial(cls: Any, /, func: Any, args: Any, keywords: Any) -> object:
    # A file may name NumPy's classes, and calling this one would write to a path that the file chooses.
    if getattr(func, "__name__", None) == "memmap":
        raise StructureError("a partial of numpy.memmap cannot be loaded")
    return cls(func, *args, **keywords)


def _partials() -> Table:
    layout = with_attributes("functools.partial", "func args keywords", _rebuild_partial, opaque=False)
    return [(functools.partial, layout)]


def _read_proxy(proxy: object) -> tuple[object, ...]:
    import gc

    return (gc.get_referents(proxy)[0],)  # Its class decides whether order counts.


def _read_alias(alias: Any) -> tuple[object, ...]:
    if getattr(alias, "__unpacked__", False):
        raise UnsupportedTypeError(f"cannot tell what {alias!r} is made of; write it with typing.Unpack")
    origin, arguments = typing.get_origin(alias), typing.get_args(alias)
    if isinstance(alias, types.GenericAlias):
        return origin, arguments
    if origin is typing.Annotated:  # Which is a class in some versions, and a form in others.
        return None, arguments
    # `List[int]` has the origin `list`, and would come back as `list[int]`.
    return vars(typing).get(vars(alias).get("_name") or "", origin), arguments


def _rebuild_alias(cls: Any, /, origin: Any, args: Any) -> object:
    origin = typing.Annotated if origin is None else origin
    if not isinstance(origin, type) and type(origin).__module__ != "typing":
        raise StructureError("the origin of a generic alias must be a class or a form of typing")
    if issubclass(cls, types.GenericAlias):
        return cls(origin, args)
    return origin[args[0] if len(args) == 1 else args]


def _rebuild_union(cls: Any, /, args: Any) -> object:
    is_operator_form = cls is types.UnionType and cls is not typing.Union
    return functools.reduce(operator.or_, args) if is_operator_form else typing.Union[args]  # noqa: UP007


def _read_form(form: Any) -> tuple[object, ...]:
    if vars(typing).get(name := form._name) is not form:
        raise UnsupportedTypeError(f"{form!r} is not one of the forms in typing")
    return (name,)


def _rebuild_form(cls: type, /, name: Any) -> object:
    if type(form := vars(typing).get(name)) is not cls:
        raise StructureError(f"this Python has no typing.{name} of that kind")
    return form


def _rebuild_reference(cls: Any, /, arg: Any, module: Any) -> object:
    return cls(arg, module=module)


def _types() -> Table:
    t: Any = typing
    aliases = {
        "types.GenericAlias": list[int],
        "types.CallableAlias": Callable[..., int],
        "typing.Alias": t.List[int],
        "typing.AnnotatedAlias": t.Annotated[int, 0],
        "typing.CallableAlias": t.Callable[..., int],
        "typing.LiteralAlias": t.Literal[0],
        "typing.UnpackAlias": t.Unpack[tuple[int]],
    }
    forms = {
        "typing.Form": t.Optional,
        "typing.AliasForm": t.List,
        "typing.CallableForm": t.Callable,
        "typing.LiteralForm": t.Literal,
        "typing.TupleForm": t.Tuple,
    }
    unions = {"typing.Union": t.Optional[int], "types.UnionType": int | None}  # One class from Python 3.14.
    read_reference = operator.attrgetter("__forward_arg__", "__forward_module__")
    return [
        *[
            (type(each), opaque(name, "origin args", _rebuild_alias, _read_alias))
            for name, each in aliases.items()
        ],
        *[(type(each), opaque(name, "name", _rebuild_form, _read_form)) for name, each in forms.items()],
        *[
            (type(each), opaque(name, "args", _rebuild_union, lambda u: (u.__args__,)))
            for name, each in unions.items()
        ],
        (t.ForwardRef, opaque("typing.ForwardRef", "arg module", _rebuild_reference, read_reference)),
        (
            types.MappingProxyType,
            opaque("types.MappingProxyType", "mapping", by_position, _read_proxy, opaque=False),
        ),
    ]


def _from(module: str) -> Callable[[], Table]:
    return lambda: import_module(f"isomorph.structure.scientific.{module}").LAYOUTS


# By the start of a class's qualified name, or of a layout's name.
_TABLES: dict[tuple[str, ...], Callable[[], Table]] = {
    ("array.",): _arrays,
    ("argparse.",): _namespaces,
    ("re.",): _patterns,
    ("functools.",): _partials,
    ("types.", "typing.", "annotationlib.", "collections.abc.", "builtins.mappingproxy"): _types,
    ("numpy.random.",): _from("generators"),
    ("pandas.",): _from("frames"),
    ("scipy.sparse.",): _from("sparse"),
}


@functools.cache
def _table(starts: tuple[str, ...]) -> Table:
    return _TABLES[starts]()


def _table_for(name: str) -> Table:
    return next((_table(starts) for starts in _TABLES if name.startswith(starts)), [])


def deferred_layout(cls: type) -> Layout | None:
    if is_operator(cls):
        return IDENTITY
    module = str(cls.__module__)
    table = _table_for(f"{module}.{cls.__name__}") if module in sys.modules else []
    return next((layout for each, layout in reversed(table) if each is cls), None)


def deferred_class(name: str) -> type | None:
    """The class of the layout with this name."""
    return next((cls for cls, layout in _table_for(name) if layout.name == name), None)
