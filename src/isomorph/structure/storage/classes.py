"""What a class is called in a file, and finding it again without importing what the file names."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, Literal

from isomorph.structure._engine import Layout, NodeBase, layout_of
from isomorph.structure.classes.deferred import deferred_class, deferred_layout
from isomorph.structure.classes.registry import name_from_library, registered_classes, registrations
from isomorph.structure.classes.standard import BUILT_IN, LIBRARY, standard_layout
from isomorph.structure.errors import StructureError, UnsupportedTypeError
from isomorph.structure.naming import qualified_name
from isomorph.structure.node import DEFINED
from isomorph.structure.tensors import tensor_layout

# Each origin has names of its own, so a class of the user's may be called "tuple".
Origin = Literal["library", "array", "user"]
Name = tuple[Origin, str]

_STANDARD = {layout.name: cls for cls, layout in BUILT_IN.items() if layout.shape != "identity"}
_STANDARD |= {"builtins.object": object, "builtins.type": type}
# The only modules in which a name from a file is looked up, and what a class there must derive from.
_MODULES = {
    "ast": ("ast", "AST"),
    "numpy": ("numpy", "generic", "ndarray", "dtype"),
    "ml_dtypes": ("numpy", "generic"),
    "torch": ("torch", "Tensor"),
}
# Many classes share the layout of an array library's value, so the file names the layout.
_ARRAYS = {
    "numpy.ndarray": ("numpy", "ndarray"),
    "numpy.generic": ("numpy", "float64"),
    "numpy.void": ("numpy", "void"),
    "numpy.dtype": ("numpy", "dtype"),
    "numpy.objects": ("isomorph.structure.tensors.content", "Objects"),
    "numpy.ma.MaskedArray": ("numpy.ma", "MaskedArray"),
    "numpy.ma.masked": ("numpy.ma.core", "MaskedConstant"),
    "torch.nn.Parameter": ("torch.nn", "Parameter"),
    **{f"torch.{name}": ("torch", name) for name in ("Tensor", "dtype", "device", "Size")},
}
_OWN_PACKAGES = ("isomorph.ir", "isomorph.onnx", "isomorph.caching")


def _library_class(name: str) -> type | None:
    if name in _STANDARD:
        return _STANDARD[name]
    if deferred := deferred_class(name):
        return deferred
    module, _, attribute = name.rpartition(".")
    if module in ("collections.abc", "typing"):  # For annotations, such as `Sequence[Any]`.
        found = vars(import_module(module)).get(attribute)
        return found if isinstance(found, type) else None
    if name in LIBRARY:
        return getattr(import_module(module), attribute)  # type: ignore[no-any-return]
    if module not in _MODULES:
        return None
    home, *bases = _MODULES[module]
    found = vars(import_module(module)).get(attribute)  # Not `getattr`, which may import a submodule.
    allowed = tuple(getattr(import_module(home), base) for base in bases)
    return found if isinstance(found, type) and issubclass(found, allowed) else None


def _array_class(name: str) -> type | None:
    if name == "jax.Array":  # The class of real arrays has no public name.
        return type(import_module("jax").device_put(0))
    if name not in _ARRAYS:
        return None
    module, attribute = _ARRAYS[name]
    return getattr(import_module(module), attribute)  # type: ignore[no-any-return]


def _user_name(cls: Any) -> str:
    if issubclass(cls, NodeBase) and (layout := vars(cls).get("__layout__")):
        return str(layout.name)
    given = registrations[cls].name if cls in registrations else None
    return given or name_from_library(cls) or qualified_name(cls)


class Namer:
    """Names the classes of a value that is being saved, and refuses two classes with one name."""

    def __init__(self) -> None:
        self._taken: dict[str, type] = {}

    def of_class(self, cls: type) -> Name:
        if not issubclass(cls, NodeBase):
            layout = standard_layout(cls) or deferred_layout(cls)
            name = qualified_name(cls) if layout is None else layout.name
            if _library_class(name) is cls:
                return "library", name
        name = _user_name(cls)
        if self._taken.setdefault(name, cls) is not cls:
            raise StructureError(f"two different classes are called {name}, and would load as one")
        return "user", name

    def of_instances(self, cls: type, layout: Layout) -> Name:
        layout = layout.base or layout
        if (layout.name in _ARRAYS or layout.name == "jax.Array") and layout is tensor_layout(cls):
            is_parameter = layout.name == "torch.Tensor" and cls.__name__ == "Parameter"
            return "array", "torch.nn.Parameter" if is_parameter else layout.name
        return self.of_class(cls)


class Finder:
    """Finds the classes that a file names. A user's class must be defined already."""

    def __init__(self, types: Iterable[type]) -> None:
        self._given = list(types)
        for cls in self._given:
            if not isinstance(cls, type):
                raise TypeError(f"types= takes classes, not {cls!r}")

    def find(self, origin: Origin, name: str) -> type:
        if origin == "user":
            return self._user_class(name)
        try:
            found = _library_class(name) if origin == "library" else _array_class(name)
        except ImportError as error:
            raise ValueError(f"the file holds a {name}, which needs the {error.name} package") from error
        if found is None:
            raise ValueError(f"the file holds a {name!r}, which this release does not know")
        return found

    def layout(self, cls: type) -> Layout:
        try:
            return layout_of(cls)
        except UnsupportedTypeError as error:
            raise ValueError(f"the file holds instances of {_user_name(cls)}, but we {error}") from None

    def _user_class(self, name: str) -> type:
        for package in _OWN_PACKAGES:
            if name.startswith(f"{package}."):
                import_module("isomorph.caching.code" if package == "isomorph.caching" else package)
        # The qualified name is for a class that has taken a `name=` since it was saved.
        for naming in (_user_name, qualified_name):
            if given := [cls for cls in self._given if naming(cls) == name]:
                return given[-1]
            names = [name] if naming is _user_name else list(DEFINED)
            if nodes := [cls for each in names for cls in _nodes_called(each) if naming(cls) == name]:
                return nodes[-1]
            if registered := [cls for cls in registered_classes() if naming(cls) == name]:
                return registered[-1]
        raise ValueError(
            f"the file holds a {name!r}, which is not known here: import the module that defines it and, "
            "unless it is a Node, register it or pass it in types="
        )


def _nodes_called(name: str) -> list[type]:
    return [cls for each in DEFINED.get(name, [])[:] if (cls := each()) is not None]
