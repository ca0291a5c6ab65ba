"""Tells installed code from the user's own, and finds the release that it belongs to."""

import os
import sys
from functools import cache, lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from blake3 import blake3

from isomorph.caching.digests import file_digest
from isomorph.caching.snapshot.distributions import owners, release_name
from isomorph.caching.snapshot.nodes import Installed
from isomorph.structure import UnsupportedTypeError
from isomorph.structure.classes.callables import callable_name
from isomorph.structure.classes.records import HEAP_TYPE, IMMUTABLE_TYPE
from isomorph.structure.naming import found_by_name, qualified_name

PYTHON = f"{sys.implementation.name} {sys.version.split()[0]}"
_TORCH_NAMESPACES = ("aten", "prim", "prims", "quantized", "quantized_decomposed", "c10d", "mkldnn")


def release_of(module: object) -> str | None:
    """Such as "numpy 2.4.6", for a module or the name of a loaded one. None for the user's own code."""
    module = sys.modules.get(module) if type(module) is str else module
    return release_in(vars(module)) if issubclass(type(module), ModuleType) else None


def release_in(space: dict[str, Any]) -> str | None:
    """As `release_of`, by the globals of a module."""
    package = str(space.get("__name__")).partition(".")[0]
    top = getattr(sys.modules.get(package), "__dict__", {})
    file, version = space.get("__file__"), top.get("__version__")
    if type(file) is not str or os.sep not in file:  # A module that is made in memory goes with its package.
        file = top.get("__file__")
    return release_at(package, file if type(file) is str else None, version if type(version) is str else None)


@cache
def release_at(package: str, file: str | None, loaded_version: str | None = None) -> str | None:
    """As `release_of`, by the file of one of a package's modules."""
    if package == "__main__":
        return None
    if file is None or os.sep not in file:
        return PYTHON if package in sys.stdlib_module_names else None
    path = Path(file).absolute()
    if package in sys.stdlib_module_names and _is_standard(path):
        return PYTHON
    if release := next(filter(None, map(release_name, owners(path, package))), None):
        # The package may have been upgraded on disk since this process loaded it.
        is_known = loaded_version is None or f" {loaded_version} " in f"{release} "
        return release if is_known else f"{release} (loaded as {loaded_version})"
    if package == "isomorph":  # From a checkout.
        return f"isomorph {_own_digest()}"
    # Machine code cannot be followed, so the user's own extension counts as its file.
    return f"{package} {file_digest(path)}" if file.endswith(tuple(EXTENSION_SUFFIXES)) else None


def _is_standard(path: Path) -> bool:
    """False for a module of the user's that has the name of a standard one."""
    library = Path(os.__file__).parent
    return "site-packages" not in path.parts[len(library.parts) :] and (
        path.is_relative_to(library) or path.parent.name in ("lib-dynload", "DLLs")
    )


def is_installed(name: str) -> bool:
    """Whether a file or a folder is part of the standard library or of a distribution."""
    path = Path(name)
    return path.is_absolute() and (_is_standard(path) or any(owners(path)))


@cache
def _own_digest() -> str:
    sources = sorted(Path(__file__).parents[2].rglob("*.p[xy]*"))
    return blake3(b"".join(path.read_bytes() for path in sources if path.suffix != ".pyc")).hexdigest()[:32]


def release_of_function(function: FunctionType) -> str | None:
    """By the module whose globals it has. Its `__module__` may be that of a function that it wraps."""
    space = function.__globals__
    name = space.get("__name__", "")
    return release_in(space) if getattr(sys.modules.get(name), "__dict__", None) is space else None


def _is_foreign(cls: type) -> bool:
    """Whether a class is not the user's. Those of Cython's functions name a module that has no file."""
    return bool(release_of(cls.__module__)) or str(cls.__module__).startswith("_cython_")


def by_name(thing: Any) -> Installed | None:
    """A module, class, function or other callable of installed code, if its name says which it is."""
    cls = type(thing)
    if issubclass(cls, ModuleType):
        name, release = vars(thing).get("__name__"), release_of(thing)
    elif issubclass(cls, type):
        name, release = qualified_name(thing), release_of(thing.__module__)
        if thing.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) != HEAP_TYPE:  # Written in C, and perhaps hidden.
            # An extension may name a module that does not exist, or none, which reads as `builtins`.
            is_astray = not release or (release is PYTHON and thing.__flags__ & HEAP_TYPE)
            held = by_variable(thing) if is_astray and not found_by_name(thing) else None
            return held or Installed(name, release or "")
        release = release if release and found_by_name(thing) else None
    elif cls is FunctionType:
        if not release_of_function(thing):
            return None
        name, found = qualified_name(thing), sys.modules.get(thing.__module__)
        release = release_of(found)
        for part in thing.__qualname__.split("."):
            found = getattr(found, "__dict__", {}).get(part)
        # Users may have registered cases with a singledispatch.
        release = release if found is thing and "registry" not in vars(thing) else None
    elif callable(thing) and _is_foreign(cls) and (name := callable_name(thing)):
        if name.startswith("torch.ops.") and name.split(".")[2] not in _TORCH_NAMESPACES:
            raise UnsupportedTypeError(f"cannot tell what code the custom operator {name} runs")
        homes = name.rpartition(".")[0], getattr(thing, "__module__", None), name.partition(".")[0]
        release = next(filter(None, map(release_of, homes)), None)
    else:
        return None
    return Installed(name, release) if name and release else None


def global_generator(value: object) -> Installed | None:
    """The generator behind the functions of `random` or of `numpy.random`."""
    for module, name in (("random", "_inst"), ("numpy.random.mtrand", "_rand")):
        if getattr(sys.modules.get(module), name, None) is value:
            return Installed(f"{module}.{name}", release_of(module) or "")
    return None


def by_variable(value: object) -> Installed | None:
    """A value such as a sentinel, by the first global of an installed module that holds it."""
    for module, name in _globals_by_address(len(sys.modules)).get(id(value), ()):
        if vars(module).get(name) is value and (release := release_of(module)):
            return Installed(f"{module.__name__}.{name}", release)
    return None


@lru_cache(maxsize=1)
def _globals_by_address(_modules_loaded: int) -> dict[int, list[tuple[ModuleType, str]]]:
    places: dict[int, list[tuple[ModuleType, str]]] = {}
    for module in list(sys.modules.values()):
        if type(module) is ModuleType:
            for name, value in list(vars(module).items()):
                if type(value) not in (str, int, FunctionType, ModuleType) and name != "_":
                    places.setdefault(id(value), []).append((module, name))
    return places
