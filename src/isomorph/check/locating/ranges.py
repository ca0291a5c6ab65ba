"""Values that leave their range: past float16's largest number, or past what a quantiser was calibrated for.

Such a value is a fault only if it harms the outputs, since a `tanh` may absorb an infinity. So the widened
model runs with that alone put back.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from isomorph.report.check.records import Evidence, Suspect
from isomorph.runtimes.runner import Feeds, Operation, Replaceable
from isomorph.weights.dtypes import value_range
from isomorph.weights.lazy import Array

_TRIED_ALONE = 8  # Each takes a run.
_HIGHEST = value_range("float16")[1]


def overflowing(b: Replaceable, feeds: Feeds) -> set[str]:
    """The names of the float16 values that hold an infinity, in B as it is."""
    names = set()

    def note(operation: Operation, name: str, array: Array, step: float) -> None:
        if array.dtype == np.float16 and np.isinf(array).any():
            names.add(name)

    b.replace(feeds, note, in_bodies=True)
    return names


def out_of_range(
    wide: Replaceable,
    feeds: Feeds,
    overflows: Collection[str],
    may_clip: bool,
    harms: Callable[[Mapping[str, Any]], bool],
) -> list[Evidence]:
    """The first step whose range alone `harms` the outputs, if all ranges together do."""
    found: dict[str, tuple[float, Evidence]] = {}  # With how much a range clips, negated.

    def run(only: str | None) -> bool:
        def limit(operation: Operation, name: str, array: Array, step: float) -> Array | None:
            bounds = operation.bounds if may_clip and name == operation.results[0] else None
            if only not in (None, name) or not array.size or not (name in overflows or bounds):
                return None
            low, high = bounds or (-_HIGHEST, _HIGHEST)
            if not (beyond := ((array < low) | (array > high)) & np.isfinite(array)).any():
                return None
            new = np.clip(array, low, high) if bounds else np.where(beyond, np.copysign(np.inf, array), array)
            peak = array[beyond][np.abs(array[beyond]).argmax()]
            past = (
                f"its calibrated range of {low:.3g} to {high:.3g}" if bounds else f"float16's {_HIGHEST:,.0f}"
            )
            loss = float(np.linalg.norm(new - array) / np.linalg.norm(array)) if bounds else 0.0
            suspect = Suspect(None, name, operation.module or None, loss or None, "overflow")
            title = f"{operation.operator} reaches {peak:.2g}, past {past}".replace("e+0", "e")
            found.setdefault(name, (-loss, Evidence.titled(suspect, title, b=operation.spelled())))
            return np.asarray(new, array.dtype)

        outputs = wide.replace(feeds, limit, in_bodies=True)
        return bool(found) and harms(outputs)

    if not (overflows or may_clip) or not run(None):
        return []
    names = sorted(found, key=lambda name: found[name][0])
    return [found[next((name for name in names[:_TRIED_ALONE] if run(name)), names[0])][1]]
