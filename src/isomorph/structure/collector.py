"""Keeps the cycle collector out of work that makes many objects and no garbage."""

import contextlib
import gc
import os
import threading
from collections.abc import Callable, Iterator

SLOW_THRESHOLD = 20_000  # New objects between two collections. CPython's own is 700 or 2,000.
_pausing: set[int] = set()  # The threads that will turn the collector on again.


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Turn the collector off meanwhile. Its repeated scans of the new objects would double the time."""
    if not gc.isenabled():
        yield
        return
    thread = threading.get_ident()
    _pausing.add(thread)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        _pausing.discard(thread)


def slow_collector() -> Callable[[], None]:
    """Collect less often, until the function that this returns is called.

    This is for work that calls the user's code, whose garbage a pause would let grow without bound.
    """
    threshold = gc.get_threshold()[0]
    if not 0 < threshold < SLOW_THRESHOLD:
        return lambda: None

    def restore() -> None:
        if gc.get_threshold()[0] == SLOW_THRESHOLD:  # Otherwise someone has chosen another meanwhile.
            gc.set_threshold(threshold)

    gc.set_threshold(SLOW_THRESHOLD)
    return restore


def _resume_after_fork() -> None:
    """A thread that paused the collector does not live on in the child."""
    if _pausing - {threading.get_ident()}:
        _pausing.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_after_fork)
