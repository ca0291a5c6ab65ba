"""`Blamer`: puts a step down to a module, by what the diff knows or by where the two models part."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

from isomorph.check.locating.pairing import EQUAL, sketch_error
from isomorph.check.locating.steps import MeasuredStep, Span, constants_of
from isomorph.check.locating.traces import Trace
from isomorph.report.records import Findings, Tier, View


class Blame(NamedTuple):
    step: MeasuredStep
    module: str
    remark: str = ""
    is_weight: bool = False


class Blamer:
    """`found` is the structural diff, and `names` give B's name for each value that plays the same role."""

    def __init__(self, a: Trace, b: Trace, found: Findings, names: Mapping[str, str]) -> None:
        self._a, self._b, self._names = a, b, names
        self._modules = {each.module for each in self._a.producers.values()}
        self._edits: tuple[dict[str, View], dict[str, View]] = {}, {}
        for view in (change._view for change in found.changes):
            for edits, side in zip(self._edits, (view.a, view.b), strict=True):
                if side.name and view.tier in (Tier.WEIGHT, Tier.EDIT):
                    edits.setdefault(side.name, view)

    def _parting(self, step: MeasuredStep) -> tuple[list[str], list[str]]:
        """The values of a step that may be at fault, in each model."""
        a, b = self._a, self._b
        ours, theirs = telling_values(a, step.a), telling_values(b, step.b)
        for name in step.a.values:  # An edited operator whose integers differ, such as an ArgMax.
            other = self._names.get(name, "")
            if (
                name in self._edits[0]
                and name not in a.shapes
                and b.contents.get(other, a.contents[name]) != a.contents[name]
            ):
                return [name], [other]
        # One model may go on from a value that is the other's result.
        equal = [i for i, name in enumerate(ours[:-1]) if sketch_error(a, b, name, step.pair.right) <= EQUAL]
        return ours[equal[-1] + 1 :] if equal else ours, theirs

    def blame(self, step: MeasuredStep) -> Blame:
        """The module of a step, and what the diff knows of it."""
        ours, theirs = self._parting(step)
        constants = constants_of(self._a, Span(ours, []))
        views = [self._edits[0][name] for name in (*constants, *ours) if name in self._edits[0]]
        views = views or [self._edits[1][name] for name in theirs if name in self._edits[1]]
        if weights := [view for view in views if view.tier == Tier.WEIGHT]:
            worst = max(weights, key=lambda view: view.error)
            words = ": ".join(filter(None, (f"weight {worst.a.name} has changed", worst.remark)))
            return Blame(step, worst.module, words, is_weight=True)
        if modules := Counter(
            filter(None, (view.group.module if view.group else view.module for view in views))
        ):
            module = modules.most_common(1)[0][0]
            is_whole = any(view.group and view.group.is_module for view in views)
            return Blame(
                step, module, f"only {'A' if views[0].a.name else 'B'} has this module" if is_whole else ""
            )
        nodes = [self._a.producers[name] for name in ours] + [self._b.producers[name] for name in theirs]
        paths = [node.module.split(".") for node in nodes if node.module and not node.only_moves]
        if any(each.runner.lacks_operations for each in (self._a, self._b)):  # Any node may be at fault.
            shared = [parts[0] for parts in takewhile(lambda x: len({*x}) == 1, zip(*paths, strict=False))]
            return Blame(step, ".".join(shared or next(iter(paths), [])))
        # A module that does nothing in A, as Dropout should, is known only to B.
        first, *rest = (self._b.producers[name].module for name in theirs)
        is_extra = first not in self._modules or self._goes_on_in_b(step, theirs[0])
        if first and is_extra and self._modules.issuperset(rest) and any(rest):
            return Blame(step, first)
        # The first node whose result B does not have is where the two part.
        return Blame(step, ".".join(next(iter(paths), [])))

    def _goes_on_in_b(self, step: MeasuredStep, name: str) -> bool:
        """Whether this value of B changes what is the result of its module in A, by more than a cast."""
        a, node = self._a, self._b.producers[name]
        if node.only_moves or any(a.producers[each].module == node.module for each in step.a.values):
            return False
        results = [each for each in step.a.inputs if a.producers[each].module == node.module]
        return any(step.allowed < sketch_error(a, self._b, each, name) < math.inf for each in results)


def telling_values(trace: Trace, span: Span) -> list[str]:
    """The values of a span that a weight has gone into, or all if there are none.

    A mask that only one model computes in this way lies in many spans, and is seldom the cause.
    """
    return [name for name in span.values if name in trace.weighted] or span.values
