"""`cache`: a disk cache whose key is a snapshot of the function and its arguments."""

import functools
import inspect
import logging
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, Generic, ParamSpec, TypeVar

from isomorph.caching import entries, upkeep
from isomorph.caching.arguments import Binder
from isomorph.caching.explain import nearest, summary, without_secrets
from isomorph.caching.miss import Miss, NotStored
from isomorph.caching.recording.facts import changes, confirmed
from isomorph.caching.recording.recorder import replay
from isomorph.caching.snapshot.bytecode import form_of
from isomorph.caching.snapshot.inputs import Declared, FilePath, declare
from isomorph.caching.snapshot.walk import Declares, Snapshot
from isomorph.caching.variables import MISSING
from isomorph.structure import StructureError, fingerprint
from isomorph.structure.printing import brief, escaped
from isomorph.structure.storage import dumps

P = ParamSpec("P")
R = TypeVar("R")

_log = logging.getLogger("isomorph.cache")


def cache(
    folder: FilePath,
    *,
    files: Iterable[FilePath] = (),
    env: Iterable[str] = (),
    ignore: Iterable[str] = (),
    allow: Iterable[str] = (),
    max_bytes: int | None = None,
) -> "Callable[[Callable[P, R]], Cached[P, R]]":
    """A decorator that keeps a function's results in `folder`, under its `Code` and its arguments.

    The files and variables that a call reads are recorded, and a hit checks them. `files` and `env` add to
    those. `ignore` has parameters, and globals as "module.name". A call that uses the clock, the network or
    another program is stored only if `allow` has "time", "network" or "subprocess". Past `max_bytes`, the
    folder's least recently used entries are removed.

    >>> import isomorph as iso
    >>> @iso.cache("squares")
    ... def square(x):
    ...     return x * x
    >>> square(3), square.explain(3), square.explain(4)
    (9, 'hit', 'miss: argument x: 3 -> 4')
    """
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"cache takes a folder, as in @cache('build/cache'), not {brief(folder, 60)}")
    if max_bytes is not None and not (isinstance(max_bytes, int | float) and max_bytes >= 0):
        raise ValueError(f"max_bytes= takes a number of bytes, not {max_bytes!r}")
    root, declared = os.path.abspath(os.path.expanduser(folder)), declare(files, env, ignore, allow)
    return lambda function: Cached(function, root, declared, max_bytes)


class Cached(Declares, Generic[P, R]):
    """A function with a disk cache. Made by `cache`."""

    def __init__(
        self, function: Callable[P, R], root: str, declared: Declared, max_bytes: int | None
    ) -> None:
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise TypeError(f"cache decorates a function that returns a value, not {brief(function, 60)}")
        functools.update_wrapper(self, function, updated=())
        self._name = str(getattr(function, "__qualname__", type(function).__qualname__))
        self._root, self._max_bytes, self._bound = root, max_bytes, ()
        self._folder = os.path.join(
            root, re.sub(r"[^\w.]", "", self._name, flags=re.ASCII)[-100:].strip(".") or "_"
        )
        parameters = frozenset(name for name in declared.ignore if "." not in name)
        self._declared = declared._replace(ignore=declared.ignore - parameters, is_recorded=True)
        self._binder = Binder(function, self._name, parameters)

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        counted = self._counted(arguments, keywords)
        snapshot = Snapshot(self.__wrapped__, self._declared, counted)
        stem = self._stem(snapshot)
        result = self._hit(stem, snapshot, counted)
        if result is not MISSING:
            return result  # type: ignore[no-any-return]
        with suppress(OSError):  # Which the write will meet again.
            os.makedirs(self._folder, exist_ok=True)
        with upkeep.locked(f"{entries.path_of(stem)}.lock"):
            result = self._hit(stem, snapshot, counted)  # Whoever held the lock may have written it.
            if result is MISSING:
                if _log.isEnabledFor(logging.INFO):
                    _log.info("%s: %s", self._name, self._explain_miss(snapshot, stem))
                take = functools.partial(Snapshot, self.__wrapped__, self._declared, counted)
                miss = Miss(snapshot, self._declared, take)
                result = miss.run(self.__wrapped__, (*self._bound, *arguments), keywords)
                try:
                    self._store(miss, result := miss.checked(result))
                except (NotStored, OSError, StructureError, UnicodeError) as error:
                    words = f"the result of {self._name}() is not cached: {error}"
                    warnings.warn(words, RuntimeWarning, stacklevel=2)
        return result  # type: ignore[no-any-return]

    def explain(self, /, *arguments: P.args, **keywords: P.kwargs) -> str:
        """Whether this call would be a hit and, if not, what differs from the nearest entry. Runs nothing."""
        snapshot = Snapshot(self.__wrapped__, self._declared, self._counted(arguments, keywords))
        stem = self._stem(snapshot)
        for entry in entries.variants(stem):
            if confirmed(entry.header.facts) is not None and (
                entry.result(snapshot.classes) is not MISSING or (snapshot.unloaded and entry.header.imports)
            ):
                return "hit"
        return self._explain_miss(snapshot, stem)

    def clear(self) -> None:
        """Remove this function's entries, those of its earlier versions too."""
        module, body = self._author()
        for path, _ in upkeep.listing(self._folder):
            entry = entries.read(path)
            if entry is None or entry.header.module == module or entry.header.body == body:  # No namesake's.
                entries.remove(path)
        upkeep.remove_leftovers(self._folder)
        upkeep.remove_outdated.__wrapped__(self._root)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or self._bound:
            return self
        method = object.__new__(type(self))
        vars(method).update(vars(self), _bound=(instance,))
        return method

    def __reduce__(self) -> str | tuple[Any, ...]:
        return (getattr, (*self._bound, self._name.rpartition(".")[2])) if self._bound else self._name

    def __repr__(self) -> str:
        return f"<cached {self._name} in {self._root}>"

    def _counted(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self._binder((*self._bound, *arguments), keywords)
        except TypeError as error:
            raise TypeError(f"{self._name}() {error}") from None

    def _stem(self, snapshot: Snapshot) -> str:
        return f"{self._folder}{os.sep}{fingerprint(snapshot.root[-1])[-16:]}-{snapshot.key}"

    def _author(self) -> tuple[str, str]:
        code = getattr(inspect.unwrap(self.__wrapped__), "__code__", None)
        return str(self.__module__), fingerprint(code and form_of(code).body)

    def _hit(self, stem: str, snapshot: Snapshot, counted: dict[str, Any]) -> Any:
        for slot in range(entries.SLOTS):
            if not (entry := entries.variant(stem, slot)) or (facts := confirmed(entry.header.facts)) is None:
                continue
            header = entry.header
            if snapshot.unloaded and header.imports:
                for name in header.imports:
                    import_module(name)
                snapshot = Snapshot(self.__wrapped__, self._declared, counted)  # For their classes.
            result = entry.result(snapshot.classes)
            if result is not MISSING:
                if facts is not header.facts:
                    entry.refresh(facts)
                entries.touch(entry.path, is_exact=self._max_bytes is not None)
                replay(facts, header.generators)
                return result
        return MISSING

    def _store(self, miss: Miss, result: object) -> None:
        header = entries.Header(
            [each.key for each in miss.snapshots],
            *self._author(),
            facts=miss.facts,
            generators=dumps(miss.generators) if miss.generators else b"",
            imports=miss.imports,
            snapshot=dumps(without_secrets(miss.snapshots[-1].root)),
        )
        size = entries.write(list(dict.fromkeys(map(self._stem, miss.snapshots))), header, result)
        upkeep.remove_outdated(self._root)
        upkeep.account(self._root, size, self._max_bytes)

    def _explain_miss(self, snapshot: Snapshot, stem: str) -> str:
        if changed := next((list(changes(each.header.facts)) for each in entries.variants(stem)), None):
            return f"miss: {escaped(summary(list(dict.fromkeys(changed))))}"
        if os.path.exists(entries.path_of(stem)):
            return "miss: the entry is damaged, or its result no longer loads"
        found = nearest([x.header.snapshot for x in upkeep.neighbours(stem)], without_secrets(snapshot.root))
        if found is None:
            return f"miss: {self._name}() has no entries"
        return f"miss: {summary(found) or 'a class has moved to another module, or a module is not loaded'}"
