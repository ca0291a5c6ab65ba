"""`cache`: a disk cache whose key is a snapshot of the function and its arguments."""

import functools
import inspect
import logging
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, Generic, ParamSpec, TypeVar

from isomorph.caching import entries
from isomorph.caching.arguments import Binder
from isomorph.caching.explain import differences, nearest, summary, without_secrets
from isomorph.caching.results import round_trip
from isomorph.caching.snapshot.bytecode import form_of
from isomorph.caching.snapshot.inputs import Declared, FilePath, declare
from isomorph.caching.snapshot.walk import Declares, Snapshot
from isomorph.caching.variables import MISSING
from isomorph.structure import StructureError, fingerprint
from isomorph.structure.printing import brief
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
    max_bytes: int | None = None,
) -> "Callable[[Callable[P, R]], Cached[P, R]]":
    """A decorator that keeps a function's results in `folder`, under its `Code` and its arguments.

    `files`, `env` and `ignore` are as for `Code`, and `ignore` also takes the names of parameters. Past
    `max_bytes`, the folder's least recently used entries are removed.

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
    root, declared = os.path.abspath(os.path.expanduser(folder)), declare(files, env, ignore)
    return lambda function: Cached(function, root, declared, max_bytes)


def _discard(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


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
        self._declared = declared._replace(ignore=declared.ignore - parameters)
        self._binder = Binder(function, self._name, parameters)

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        counted = self._counted(arguments, keywords)
        snapshot = Snapshot(self.__wrapped__, self._declared, counted)
        path = self._path(snapshot)
        result = entries.read(path, snapshot.classes)
        if result is not MISSING:
            return result  # type: ignore[no-any-return]
        from filelock import FileLock

        with ExitStack() as stack:
            try:
                os.makedirs(self._folder, exist_ok=True)
                stack.enter_context(FileLock(f"{path}.lock"))
                stack.callback(_discard, f"{path}.lock")  # Those who wait open it anew at each attempt.
            except OSError as error:
                self._warn(str(error))
                is_writable = False
            else:
                is_writable = True
                result = entries.read(path, snapshot.classes)  # Whoever held the lock may have written it.
            if result is MISSING:
                if _log.isEnabledFor(logging.INFO):
                    _log.info("%s: %s", self._name, self._explain_miss(snapshot, path))
                result = self.__wrapped__(*self._bound, *arguments, **keywords)
                result = self._checked(result, snapshot)
                if is_writable and (problem := self._store(result, counted, snapshot, path)):
                    self._warn(problem)
        return result  # type: ignore[no-any-return]

    def explain(self, /, *arguments: P.args, **keywords: P.kwargs) -> str:
        """Whether this call would be a hit and, if not, what differs from the nearest entry. Runs nothing."""
        snapshot = Snapshot(self.__wrapped__, self._declared, self._counted(arguments, keywords))
        path = self._path(snapshot)
        is_hit = entries.read(path, snapshot.classes, is_use=False) is not MISSING
        return "hit" if is_hit else self._explain_miss(snapshot, path)

    def clear(self) -> None:
        """Remove this function's entries, those of its earlier versions too."""
        module, body = self._author()
        for path, _ in entries.listing(self._folder):
            header = entries.header_of(path)
            if header is None or header.module == module or header.body == body:  # Not a namesake's.
                entries.remove(path)
        entries.remove_leftovers(self._folder)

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

    def _path(self, snapshot: Snapshot) -> str:
        # A result names its classes in full, so their modules count here, though not in `Code`.
        key = fingerprint((snapshot.root, snapshot.class_names))
        return f"{self._folder}{os.sep}{fingerprint(snapshot.root[-1])[-16:]}-{key[-64:]}.iso"

    def _author(self) -> tuple[str, str]:
        code = getattr(inspect.unwrap(self.__wrapped__), "__code__", None)
        return str(self.__module__), fingerprint(code and form_of(code).body)

    def _checked(self, result: object, snapshot: Snapshot) -> Any:
        try:
            return round_trip(result, snapshot.classes)
        except StructureError as error:
            error.args = (f"cannot cache the result of {self._name}(): {error.args[0]}",)
            raise

    def _store(self, result: object, counted: dict[str, Any], before: Snapshot, path: str) -> str | None:
        """Write an entry, or say why not."""
        try:
            # A hit would not repeat the change. Or a file was edited, and the result is of either version.
            after = Snapshot(self.__wrapped__, self._declared, counted, earlier=before)
            if self._path(after) != path:
                changes = differences(
                    *[without_secrets(each.root, each.variables) for each in (before, after)]
                )
                return (
                    f"what it depends on changed while it ran: {summary(changes)}. "
                    "If the result does not depend on that, name it in ignore="
                )
            snapshot = dumps(without_secrets(before.root, before.variables))
            entries.write(path, entries.Header(os.path.basename(path), *self._author(), snapshot), result)
            if self._max_bytes is not None:
                entries.remove_leftovers(self._folder)
                entries.evict(self._root, self._max_bytes)
        except (OSError, StructureError) as error:
            return str(error)
        return None

    def _warn(self, problem: str) -> None:
        warnings.warn(f"the result of {self._name}() is not cached: {problem}", RuntimeWarning, stacklevel=3)

    def _explain_miss(self, snapshot: Snapshot, path: str) -> str:
        if os.path.exists(path):
            return "miss: the entry is damaged, or its result no longer loads"
        now = without_secrets(snapshot.root, snapshot.variables)
        found = nearest([header.snapshot for header in entries.neighbours(path)], now)
        if found is None:
            return f"miss: {self._name}() has no entries"
        return f"miss: {summary(found) or 'a class has moved to another module'}"
