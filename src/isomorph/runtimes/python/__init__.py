"""Runs any callable, such as a NumPy port or another engine's session. Only its outputs are seen."""

from typing import Any

from isomorph.runtimes.calls import (
    has_jax_arrays,
    in_one_line,
    like_given,
    output_arrays,
    outputs_of,
    with_writes,
)
from isomorph.runtimes.runner import Feeds, Runner, Runtime, Settings


class Python(Runtime):
    """Takes any callable, so it is asked last."""

    def accepts(self, source: object, settings: Settings) -> bool:
        return callable(source)

    def open(self, source: Any, settings: Settings) -> Runner:
        return CallableRunner(source, settings)


class CallableRunner(Runner):
    """Gives the callable the kind of array that the user gave."""

    names_outputs, can_write = False, True

    def __init__(self, function: Any, settings: Settings) -> None:
        self._function = function
        self.precision, self.knows_precision = settings.precision or "float32", bool(settings.precision)

    def run(self, feeds: Feeds) -> dict[str, Any]:
        with in_one_line():
            values = {name: like_given(feeds, name) for name in feeds}
            outputs = outputs_of(self._function, feeds, values)
            self.is_functional = has_jax_arrays(outputs)
            return output_arrays(with_writes(outputs, feeds, values))
