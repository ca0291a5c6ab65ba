"""`Trace`: what one run of a model computed inside, with a sketch of each value."""

from collections.abc import Collection

import numpy as np

from isomorph.check.measures import MASKED
from isomorph.check.padding import Padding
from isomorph.runtimes.runner import Feeds, Observable, Operation, is_float
from isomorph.runtimes.sampling import positions
from isomorph.structure.tensors.labels import dtype_name
from isomorph.structure.tensors.mapped import release
from isomorph.structure.tensors.scratch import Scratch
from isomorph.weights.lazy import Array, Shape

_SKETCH = 1024


class Trace:
    """Runs a model node by node. With `keep` it holds all the values, the later ones on disk.

    `sample_size` is that of a recording on either side.
    """

    def __init__(
        self,
        runner: Observable,
        feeds: Feeds,
        padding: Padding,
        outputs: Collection[str],
        keep: bool,
        sample_size: int | None,
    ) -> None:
        self._sample_size = sample_size
        self.runner, self.feeds, self.padding = runner, feeds, padding
        # Of the values that depend on the inputs, in the order of the run.
        self.producers: dict[str, Operation] = {}
        self.constants: dict[str, Operation] = {}  # Of the others.
        self.weighted: set[str] = set()  # The values that a constant tensor of floats has gone into.
        self.sizes: set[str] = set()  # Those that depend on nothing but the shapes of others.
        self.contents: dict[str, object] = {}  # Of each: its size, and for integers a hash of them too.
        self.shapes: dict[str, tuple[int, ...]] = {}  # This and the next three hold only the floats.
        self.sketches: dict[str, Array] = {}
        self.dtypes: dict[str, str] = {}
        self.noise: dict[str, float] = {}  # The error that rounding to its quantised levels explains.
        self._output_names = outputs
        self._arrays: dict[str, Array] = {}
        self._padded: dict[Shape, Array | None] = {}  # A run has many values, of few shapes.
        self._scratch = Scratch() if keep and not sample_size else None
        self.outputs = runner.observe(feeds, self._visit)

    def may_pair(self, name: str) -> bool:
        """Not an inner value that only rearranges another, since two exporters may do that differently."""
        return name in self._output_names or not self.producers[name].only_moves

    def sketch_like(self, name: str, other: "Trace", theirs: str) -> Array:
        """The sketch of a value, without what is padded in the other's, which may have another shape."""
        padded, sketch = other._padded_sample(other.shapes[theirs]), self.sketches[name]
        return sketch if padded is None else np.where(padded, 0, sketch)

    def array(self, name: str) -> Array:
        kept = self._arrays[name]
        array = np.array(kept)
        release(kept)
        return array

    def _sample(self, array: Array, stored: Array | None = None) -> Array:
        if stored is not None and stored.size:
            return stored
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat  # `flat` is the slower.
        return np.asarray(flat[positions(array.size, self._sample_size or _SKETCH)])

    def _padded_sample(self, shape: Shape) -> Array | None:
        if shape not in self._padded:
            padded = self.padding.in_inner_value(shape)
            self._padded[shape] = None if padded is None else self._sample(padded)
        return self._padded[shape]

    def _visit(self, node: Operation, name: str, array: Array, step: float) -> None:
        if not any(each in self.producers or each in self.feeds for each in node.operands):
            self.constants[name] = node
            return
        self.producers[name] = node
        data = [each for each in node.operands if each in self.producers or each in self.feeds]
        takes_weight = node.takes_weight or any(
            self.constants[each].takes_weight for each in node.operands if each in self.constants
        )
        if node.only_sizes or (self.sizes.issuperset(data) and not takes_weight and not is_float(array)):
            self.sizes.add(name)
        elif takes_weight or not self.weighted.isdisjoint(data):
            self.weighted.add(name)
        integers = None
        if array.dtype.kind in "biu" and self._sample_size:
            integers = self._sample(array, node.sample).astype(np.float32).tobytes()
        elif array.dtype.kind in "biu":
            integers = array.astype(np.int64).tobytes()
        self.contents[name] = array.size, integers and hash(integers)
        if not is_float(array) or array.dtype.kind == "c" or not array.size:
            return
        self.shapes[name], self.dtypes[name] = array.shape, dtype_name(array.dtype)
        sketch = self._sample(array, node.sample).astype(np.float64)
        counts = np.abs(sketch) <= MASKED
        if (padded := self._padded_sample(array.shape)) is not None:
            counts &= ~padded
        self.sketches[name] = sketch = np.where(counts, sketch, 0).astype(np.float32)
        if step and (size := float(np.sqrt(np.square(sketch, dtype=np.float64).mean()))):
            self.noise[name] = step / 12**0.5 / size
        if self._scratch is not None and self.may_pair(name):
            raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            self._arrays[name] = (
                self._scratch.keep(raw.size, lambda: [raw]).view(array.dtype).reshape(array.shape)
            )
