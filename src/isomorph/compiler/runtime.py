"""The trampoline that runs generated code, so that the depth of calls takes none of Python's stack.

A function that may recurse is a generator. It yields each call that it waits for and returns a call in tail
position. The waiting calls are kept in a list here.
"""

from types import GeneratorType
from typing import Any

from isomorph.structure.collector import collector_paused

MAX_CALL_DEPTH = 5_000_000
_SHALLOW = 2_000


def drive(running: Any) -> Any:
    """Run a call to its end and return the result. `running` is a generator, or already the result."""
    if type(running) is not GeneratorType:
        return running
    waiting: list[Any] = []
    result = _run(running, waiting, _SHALLOW)
    if waiting:
        with collector_paused():  # Generated code makes no cycles, only many frames to scan.
            result = _run(result, waiting, MAX_CALL_DEPTH)
    if waiting:
        raise RecursionError(f"compiled calls are nested more than {MAX_CALL_DEPTH:,} deep")
    return result


def _run(running: Any, waiting: list[Any], limit: int) -> Any:
    """The result; or, once more than `limit` calls are waiting, the call that is to start next."""
    value = None
    while True:
        try:
            inner = running.send(value)
        except StopIteration as stop:
            value = stop.value
            if type(value) is GeneratorType:
                running, value = value, None
            elif waiting:
                running = waiting.pop()
            else:
                return value
        else:
            waiting.append(running)
            running, value = inner, None
            if len(waiting) > limit:
                return running
