"""Counts an import statement that has yet to run by the code that it would run, and runs none of it."""

import dis
import sys
from collections.abc import Collection, Iterator
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name
from inspect import CO_OPTIMIZED
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from isomorph.caching.digests import file_digest
from isomorph.caching.libraries import NOW
from isomorph.caching.snapshot.bytecode import Import
from isomorph.caching.snapshot.definitions import module_members
from isomorph.caching.snapshot.guard import BY_NAME, CLOCK, GUARDED_ATTRIBUTES
from isomorph.caching.snapshot.nodes import ABSENT, Installed, Summary
from isomorph.caching.snapshot.releases import PYTHON, release_at, release_of
from isomorph.structure import fingerprint
from isomorph.structure.traversal import reachable

# What `Code` refuses in a module that it has only read, by the last part of each name.
_GUARDED = {name.rpartition(".")[2]: why for name, why in (BY_NAME | GUARDED_ATTRIBUTES).items()}
_SEES_ALL = frozenset(("*", "getattr", "vars", "__dict__"))


class _Source(NamedTuple):
    """What the code of a module shows."""

    digest: str
    imports: tuple[Import, ...] = ()
    names: frozenset[str] = frozenset()
    texts: tuple[str, ...] = ()
    reads_date: bool = False  # Whether it may do so while it is imported.


class Closure:
    """All that a statement would run. `reached` are the members of loaded modules that this code may read."""

    def __init__(self) -> None:
        self.parts: list[object] = []
        self.reached: list[tuple[str, Any]] = []
        self.texts: list[str] = []
        self.names: set[str] = set()
        self.reads_date = False

    def guarded(self, is_recorded: bool) -> list[tuple[str, str]]:
        """What the guard must hear of. A recorded call is watched, except while these modules load."""
        if is_recorded:
            return [("the date while it imports", CLOCK)] if self.reads_date else []
        names = sorted(self.names & _GUARDED.keys())
        return [(f"{name}, perhaps, in a module that is not imported yet", _GUARDED[name]) for name in names]


class Imports:
    """The imports of one walk. The modules in `as_unloaded` count as unloaded, whether they are or not."""

    def __init__(self, as_unloaded: Collection[str]) -> None:
        self._as_unloaded = as_unloaded
        self.unloaded: dict[str, None] = {}
        self._closures: dict[tuple[str, ...], Closure] = {}

    def loaded(self, statement: Import, space: dict[str, Any]) -> Any:
        """What `__import__` would give, or None if it would have to load something."""
        names = self._needed(statement, space.get("__package__"))
        if not (names and all(map(self._is_loaded, names))):
            return None
        name = resolve_name("." * statement.level + statement.module, space.get("__package__"))
        return sys.modules[name if statement.names else name.partition(".")[0]]

    def closure(self, statement: Import, space: dict[str, Any]) -> Closure:
        needed = self._needed(statement, space.get("__package__"))
        if needed not in self._closures:
            found = self._closures[needed] = Closure()
            found.names.update(statement.names or ())
            loaded = [x for x in reachable(needed, lambda x: self._add(x, found), str) if self._is_loaded(x)]
            found.reached = self._members(loaded, found.names)
        return self._closures[needed]

    def _is_loaded(self, name: str) -> bool:
        return sys.modules.get(name) is not None and name not in self._as_unloaded

    def _needed(self, statement: Import, package: str | None) -> tuple[str, ...]:
        """The modules that a statement loads: the parents, itself, and the names that are submodules."""
        try:
            name = resolve_name("." * statement.level + statement.module, package)
        except ImportError:
            return ()
        parts = name.split(".")
        found = [".".join(parts[: at + 1]) for at in range(len(parts))]
        members = vars(sys.modules[name]) if self._is_loaded(name) else {}
        for each in statement.names or ():
            inner = f"{name}.{each}"
            if inner in self._as_unloaded or (each not in members and spec_of(inner)):
                found.append(inner)
        return tuple(found)

    def _add(self, name: str, closure: Closure) -> list[str]:
        """Gives the modules that this one imports."""
        if self._is_loaded(name):
            if release := release_of(name):
                closure.parts.append(Installed(name, release))
            return []
        self.unloaded[name] = None
        if (spec := spec_of(name)) is None:
            closure.parts.append(ABSENT)
        elif release := _release(name, spec):
            closure.parts.append(Installed(name, release))
        elif spec.has_location:
            source = _source(name, spec)
            place = (
                spec.origin if "__file__" in source.names else "",
                name if "__name__" in source.names else "",
            )
            closure.parts.append(Summary("a module's code", fingerprint((source.digest, place))))
            closure.names |= source.names
            closure.texts += source.texts
            closure.reads_date |= source.reads_date
            package = name if spec.submodule_search_locations is not None else name.rpartition(".")[0]
            return [each for statement in source.imports for each in self._needed(statement, package)]
        return []

    def _members(self, modules: list[str], names: set[str]) -> list[tuple[str, Any]]:
        """Of the user's modules, and of those that they hold in turn."""
        found, sees_all = list[tuple[str, Any]](), not names.isdisjoint(_SEES_ALL)

        def inner(module: ModuleType) -> list[ModuleType]:
            members = [(x, y) for x, y in module_members(module)[1:] if sees_all or x in names]
            found.extend(pair for pair in members if not isinstance(pair[1], ModuleType))
            held = (each for _, each in members if isinstance(each, ModuleType))
            return [x for x in held if not release_of(x) and x.__name__ not in self._as_unloaded]

        list(reachable([sys.modules[name] for name in modules if not release_of(name)], inner, id))
        return found


def spec_of(name: str) -> ModuleSpec | None:
    """As `importlib.util.find_spec`, which would import the parents."""
    parent, _, last = name.rpartition(".")
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if not parent:
        finders = (getattr(each, "find_spec", None) for each in sys.meta_path)
        return next(filter(None, (find(name, None) for find in finders if find)), None)
    folders = getattr(sys.modules.get(parent), "__dict__", {}).get("__path__")
    folders = folders or getattr(spec_of(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(last, list(folders)) if folders else None


def _release(name: str, spec: ModuleSpec) -> str | None:
    if spec.origin in ("built-in", "frozen"):
        return PYTHON
    return release_at(name.partition(".")[0], spec.origin) if spec.has_location else None


def _source(name: str, spec: ModuleSpec) -> _Source:
    origin = str(spec.origin)
    try:
        return _read(origin, file_digest(origin))
    except (OSError, SyntaxError, ValueError):  # It is in an archive, or has no source, or will not import.
        try:
            return _scan(spec.loader.get_code(spec.name))  # type: ignore[union-attr]
        except Exception as error:
            return _Source(type(error).__name__)


@lru_cache(maxsize=4096)
def _read(path: str, _digest: str) -> _Source:
    """By the code that Python would run, which is stale bytecode if an edit kept the size and the second."""
    return _scan(SourceFileLoader("module", path).get_code("module"))


def _scan(module: Any) -> _Source:
    def inner(code: CodeType) -> Iterator[CodeType]:
        return (each for each in code.co_consts if type(each) is CodeType)

    codes, imports, rows = list(reachable([module], inner, id)), [], []
    for code in codes:
        steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                imports.append(Import(step.argval, steps[at - 1].argval or None, steps[at - 2].argval))
        constants = [None if type(each) is CodeType else each for each in code.co_consts]
        counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
        variables = code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        rows.append((code.co_code, code.co_exceptiontable, constants, counts, variables))
    texts = tuple(each for code in codes for each in code.co_consts if type(each) is str)
    names = {name for code in codes for name in code.co_names} | {
        x for each in imports for x in each.names or ()
    }
    at_import = [x for x in codes if not x.co_flags & CO_OPTIMIZED]
    called = {y.argval for x in at_import for y in dis.get_instructions(x) if y.opname == "LOAD_NAME"}
    at_import += [x for x in codes if x.co_name in called]
    reads_date = any(not NOW.isdisjoint(x.co_names) for x in at_import)
    return _Source(fingerprint(rows), tuple(imports), frozenset(names), texts, reads_date)
