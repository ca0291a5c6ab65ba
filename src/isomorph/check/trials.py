"""`Trial`: one set of inputs, what the models give for it, and how far apart that is.

Each run pairs its own outputs, so a flag may add some. It is a fault if the number that B has beyond A's
changes between runs, and for gradients all runs must give the same outputs. The integers in a cache or a
private field count where both models have them, and the other plain values there do not. A write to an input
counts unless the other model has no way to write, as an ONNX graph and a jitted function have none.
Other JAX code can only assign inside its arguments, and an exported or scripted module can add no entry.
"""

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from isomorph.check.inputs.draws import Probe
from isomorph.check.inputs.ports import NAMES_SHOWN, Pairs, for_side, joint
from isomorph.check.measures import Standard, measure
from isomorph.check.padding import Padding
from isomorph.check.ties import Sort, sorts_in, without_ties
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.report.check.records import Measure
from isomorph.report.outline import counted, first_few
from isomorph.runtimes.calls import WRITTEN, Given, Opaque, call_of, is_aside
from isomorph.runtimes.runner import Feeds, Outputs, RunError, Runner, is_float
from isomorph.weights.lazy import Array

Measures = Mapping[str, Measure]  # By the outputs' names in A.

# B may be so many times as far from A as one epsilon in the inputs moves A: it rounds at each step.
_CONDITIONING_MARGIN = 10
_EPSILON = float(np.finfo(np.float32).eps)


class Side(NamedTuple):
    """One of the two models, as it is or widened. A's number is 0."""

    number: int
    runner: Runner
    is_widened: bool = False


class Interface:
    """How the inputs and outputs of two models pair up. A run with other outputs has its own copy."""

    def __init__(self, inputs: Pairs, chosen: Collection[str] = ()) -> None:
        self.inputs, self.ports, self.chosen = inputs, list(map(joint, inputs)), chosen
        self.token_count: int | None = None  # Logits past it belong to no token.
        self.live: Side | None = None  # The model that shows what the masks do: A, unless it is a recording.
        # What each mask that has been tried holds for padding. None if it marks something else.
        self.markers: dict[str, int | None] = {}
        # The rest is known once both models have run on an ordinary input.
        self.all_outputs: list[str] = []  # Of A, chosen or not, but for asides.
        self.asides: Collection[str] = ()  # Those that count, as the ordinary inputs have shown.
        self.surplus: int | None = None  # How many more outputs B has than A, if that must not change.
        self.outputs: Mapping[str, str] = {}
        self.unpaired: Collection[str] = ()  # Those of A's that have no partner, and need none.
        self.scales: Mapping[str, float] = {}  # The size of an output's elements, for a probe's error.
        self.floors: Mapping[str, float] = {}  # The least that any error is measured against.
        self.layouts: dict[str, Callable[[Array], Array]] = {}  # What gives an output of B the layout of A's.

    def require_chosen(self, names: Collection[str]) -> None:
        for choice in self.chosen:
            if not any(_is_within(name, choice) for name in names):
                known = first_few(list(names), NAMES_SHOWN)
                raise ModelError(f"--output {choice}: A has no such output; it has {known}")

    def adapted(self, outputs: Outputs, side: int, feeds: Feeds | None = None) -> Outputs:
        """The chosen outputs of A, or those of B in A's layout. `feeds` stand for inputs left unwritten."""
        known: dict[str, Any] = {name: [] for name in self.asides if name.startswith(WRITTEN)}
        known |= {WRITTEN + name: each for name, each in (feeds or {}).items()} | dict(outputs)
        outputs = {name: each for name, each in outputs.items() if not is_aside(name)}
        outputs |= {name: known[name] for name in self.asides if name in known}
        if self.token_count and "logits" in outputs:
            outputs = {**outputs, "logits": outputs["logits"][..., : self.token_count]}
        if side:
            return {name: self.layouts[name](x) if name in self.layouts else x for name, x in outputs.items()}
        found = {
            name: each
            for name, each in outputs.items()
            if name not in self.unpaired
            and (not self.chosen or any(_is_within(name, x) for x in self.chosen))
        }
        for name, each in found.items():
            if isinstance(each, Opaque):
                raise cannot_decide(f"the output {name} is {each.what}; choose the others with outputs=")
        return found


def _is_within(name: str, choice: str) -> bool:
    return name == choice or name.startswith((f"{choice}.", f"{choice}["))


class Trial:
    """Remembers each run. `probe` says how the inputs were made, unless the user gave them."""

    def __init__(self, interface: Interface, feeds: Feeds, probe: Probe | None = None) -> None:
        self.interface, self.feeds, self.probe = interface, feeds, probe
        self.is_probe = bool(probe and probe.name)
        self._known: dict[Hashable, Any] = {}

    @property
    def padding(self) -> Padding:
        padding: Padding = self._once("padding", self._padding)
        return padding

    def _padding(self) -> Padding:
        """Whether a mask marks padding is tested once, on the first inputs on which it masks anything.

        It may hold 0 for padding, or 1 as in PyTorch's own attention.
        """
        ports, known, live = self.interface.ports, self.interface.markers, self.interface.live
        for name in (name for name, each in self.feeds.items() if each.ndim in (1, 2) and name not in known):
            options = [Padding(self.feeds, ports, {name: marker}) for marker in (0, 1)]
            mask = self.feeds[name]  # One value throughout would show nothing, in either reading.
            if live and any(options) and (mask.ndim == 1 or mask.min() != mask.max()):
                known[name] = next(
                    (i for i, x in enumerate(options) if x and self._is_padding(x, live)), None
                )
        return Padding(
            self.feeds, ports, {x: y for x, y in known.items() if y is not None and x in self.feeds}
        )

    def _is_padding(self, padding: Padding, live: Side) -> bool:
        with suppress(RunError):
            outputs, run = self.outputs(live), partial(self.run, live)
            # That B makes no use of a mask may be its very fault.
            return padding.is_ignored(outputs, run) and padding.shields(outputs, run, not live.number)
        return False

    def feeds_for(self, side: Side, feeds: Feeds | None = None) -> Feeds:
        feeds = self.feeds if feeds is None else feeds
        return Given(
            for_side(feeds, self.interface.inputs, side.number, side.is_widened), call_of(self.feeds)
        )

    def names(self, side: Side, of_asides: bool = False) -> list[str]:
        """Of all its outputs but the asides, or of only those. Raises `RunError`."""
        return [name for name in self._all_outputs(side) if is_aside(name) == of_asides]

    def outputs(self, side: Side) -> Outputs:
        """Raises `RunError`."""
        if side.number and (surplus := self.interface.surplus) is not None:
            count, expected = len(self.names(side)), len(self.interface.all_outputs) + surplus
            if count != expected:
                raise RunError(
                    f"it gives {counted(count, 'output')}, and not {expected}", is_about_inputs=True
                )
        return self.interface.adapted(self._all_outputs(side), side.number, self.feeds)

    def _all_outputs(self, side: Side) -> Outputs:
        outputs: Outputs = self._once(side, lambda: side.runner.run(self.feeds_for(side)))
        return outputs

    def run(self, side: Side, changes: Feeds | None = None) -> Outputs:
        """A run that is not remembered, with some inputs changed. Raises `RunError`."""
        feeds = {**self.feeds, **(changes or {})}
        return self.interface.adapted(side.runner.run(self.feeds_for(side, feeds)), side.number, feeds)

    def measured(self, a: Side, b: Side, standard: Standard) -> Measures:
        """Of B's own outputs. Raises `RunError`."""
        found: Measures = self._once((a, b, standard), lambda: self.measures(a, self.outputs(b), standard))
        return found

    def measures(self, a: Side, theirs: Outputs, standard: Standard) -> Measures:
        """Of these outputs of B against A's. Padding does not count, nor does the order of ties in a sort."""
        found, ours = {}, self.outputs(a)
        for name, other in self.interface.outputs.items():
            x, y = ours.get(name), theirs.get(other)
            found[name] = self._measure(name, x, y, standard, None)
            padded = None  # Finding it takes a run, which so small an error is not worth.
            if self.padding and (found[name].fails or (found[name].error or 0) > Standard().tolerance / 10):
                padded = self.padded(a, name)
                found[name] = self._measure(name, x, y, standard, padded)
            if found[name].differing:
                found[name] = self._measure(name, x, without_ties(x, y, self._sorts(a)), standard, padded)
        return found

    def excused(self, a: Side, measures: Measures, standard: Standard) -> Measures:
        """With each limit raised by what A's own ill-conditioning explains."""
        found = dict(measures)
        for name, each in measures.items():
            if not each.fails:
                continue
            # Noise breaks ties. That is fair for a sort, whose order is free, and not for ArgMax's rule or a
            # step at zero.
            has_ties = each.differing is not None or (self.probe is not None and self.probe.values == "ties")
            moved = self._varied(a, "scaled" if has_ties and not self._sorts(a) else "noisy")
            if moved is not None and name in moved:
                noise = self._measure(
                    name, self.outputs(a)[name], moved[name], standard, self.padded(a, name)
                )
                if noise.flaw:
                    found[name] = Measure(each.error or 1.0, math.inf)
                else:
                    found[name] = each._replace(limit=each.limit + _CONDITIONING_MARGIN * noise.value)
        return found

    def _measure(self, name: str, a: Any, b: Any, standard: Standard, padded: Array | None) -> Measure:
        scale = (
            self.interface.scales.get(name, 0.0) if self.is_probe else self.interface.floors.get(name, 0.0)
        )
        return measure(a, b, standard.of(name), padded, scale)

    def padded(self, a: Side, name: str) -> Array | None:
        if a.runner.recorded:  # A recording cannot be run on other tokens.
            return self.padding.in_inner_value(np.shape(self.outputs(a).get(name, ())))
        altered = self._varied(a, "padding") if self.padding else None
        return (
            None if altered is None else self.padding.in_output(self.outputs(a).get(name), altered.get(name))
        )

    def _sorts(self, a: Side) -> list[Sort]:
        sorts: list[Sort] = self._once((a, "sorts"), lambda: sorts_in(a.runner, self.feeds_for(a)))
        return sorts

    def _varied(self, a: Side, how: str) -> Outputs | None:
        """A's outputs for inputs that should not matter. None if there are no such, or A fails on them."""

        def run() -> Outputs | None:
            feeds = self.padding.altered() if how == "padding" else self._nudged(how == "noisy")
            try:
                return self.run(a, feeds) if feeds else None
            except RunError:
                return None

        outputs: Outputs | None = self._once((a, how), run)
        return outputs

    def _nudged(self, at_random: bool) -> Feeds:
        """The floats, each moved by an epsilon of its own size, or `at_random` of at least the usual."""
        kept = {
            port.name for port in self.interface.ports if port.role in ("mask", "bias") or port.is_positive
        }
        random, feeds = np.random.default_rng(0), {}
        for name, array in self.feeds.items():
            if is_float(array) and array.dtype.kind != "c" and name not in kept:
                wide = array.astype(np.promote_types(np.float32, f"f{max(array.itemsize, 4)}"))
                size = np.nan_to_num(np.abs(wide), posinf=0)
                # What the user gives is ordinary, whatever its size.
                scale = 1 if self.probe or not size.size else np.median(size)
                noise = random.choice([-1, 1], array.shape) * np.maximum(size, scale) if at_random else size
                feeds[name] = np.asarray(wide + _EPSILON * noise, wide.dtype)
        return feeds

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]
