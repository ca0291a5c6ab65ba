"""Stand-ins for locks that a forked process would inherit from a thread that it does not have."""

import os
from collections.abc import Callable
from threading import RLock
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class ProcessLock:
    """Its `current` is a reentrant lock. A forked child replaces it, as the thread that held it is gone.

    It is never freed, so make one for a module. What it guards must be whole wherever its holder may stop.
    """

    def __init__(self) -> None:
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self.current = RLock()


class cached_property(Generic[T]):
    """A `functools.cached_property` without its lock, on which a forked child can block in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
