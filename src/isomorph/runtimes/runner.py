"""The seam between `check` and whatever runs models.

A `Runtime` opens a model as a `Runner`, which need only run. `check` locates faults as far as the runner is
also `Observable` or `Replaceable`, and tells them from rounding if it is `Widenable`. One that is
`Differentiable` has gradients to compare.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeGuard

import numpy as np

from isomorph.programs.program import Program
from isomorph.report.records import Findings
from isomorph.structure import Map
from isomorph.structure.tensors.labels import dtype_name
from isomorph.weights.dtypes import is_inexact
from isomorph.weights.lazy import Array
from isomorph.weights.weight import Weight

Precision = Literal["float32", "tf32", "float16", "bfloat16", "quantised"]
Feeds = Mapping[str, Array]
Outputs = Mapping[str, Any]
Tokenizer = Callable[[str, bool], list[int]]  # The flag says whether to add tokens such as the first.
GRADIENT = "the gradient of "
# From the widest to the narrowest, with the default tolerance for the outputs.
TOLERANCES: dict[Precision, float] = {
    "float32": 1e-4,
    "tf32": 1e-2,
    "float16": 1e-2,
    "bfloat16": 5e-2,
    "quantised": 1e-1,
}


class Settings(NamedTuple):
    """What the user has said of how to run one model."""

    has_tensors: bool = False  # Whether the given inputs hold PyTorch's tensors.
    precision: Precision | None = None  # What it computes in, if that cannot be seen.
    provider: str | None = None  # Of onnxruntime.


class RunError(Exception):
    """The model does not load or does not run. The message is one line."""

    def __init__(self, message: str, is_about_inputs: bool, is_lacking: bool = False) -> None:
        super().__init__(message)
        self.is_lacking = is_lacking  # Whether a kernel or memory is missing, which is no fault of the model.
        self.is_about_inputs = is_about_inputs and not is_lacking  # Whether other inputs might do.
        self.operation: Operation | None = None  # The one that failed, where that is known.


# What an input is for. A mask holds 1 for what is seen and 0 for padding; a bias holds 0 and a low number.
# An index picks from a value whose length is not known.
Role = Literal["", "mask", "bias", "position", "length", "index", "cache"]


class Port(NamedTuple):
    """An input of a model."""

    name: str
    dtype: np.dtype[Any] | None  # None if it is no tensor.
    shape: tuple[int | str | None, ...] | None  # A str is a symbolic size, and None an unknown size or rank.
    limit: int | None = None  # The length of the shortest table that it indexes.
    is_optional: bool = False
    is_unused: bool = False  # Whether nothing follows from it, so that an optimiser may drop it.
    is_absent: bool = False  # Whether it only stands in for such an input of the other model.
    role: Role = ""  # As far as its uses tell.
    past_axis: int = -2  # The axis along which a cache grows.
    is_positive: bool = False  # Whether it is a size, an index or a divisor, which must be small and above 0.
    default: Array | None = None


class StoredWeight(NamedTuple):
    """A constant of floats as the model uses it, under the name that operations know it by."""

    name: str
    weight: Weight  # Dequantised if need be. Without a tensor if its numbers are not known.
    is_plain: bool = True  # Whether it is stored as it is used, so that other numbers can take its place.
    is_table: bool = False  # Whether rows are picked from it, so that a run may miss some.


class Operation(NamedTuple):
    """One call of an operator that has run. Its operands and results go by their names."""

    operator: str
    operands: tuple[str, ...]
    results: tuple[str, ...]
    module: str = ""
    # What reports call it, if not by its operator. The argument says whether to spell out the attributes.
    label: Callable[[bool], str] | None = None
    only_moves: bool = False  # Whether it only reshapes, transposes or copies.
    only_sizes: bool = False  # Whether it reads only the shape of its operand.
    takes_weight: bool = False
    is_quantised: bool = False
    sorts: bool = False  # Whether it gives the sorted elements of its first operand, and then their indices.
    # The calibrated range of its first result. Only a widened run, which does not clip, reports it.
    bounds: tuple[float, float] | None = None
    sample: Array | None = None  # If only so much is known of its result, whose array then holds zeros.

    def spelled(self, in_full: bool = True) -> str:
        return self.label(in_full) if self.label else self.operator


# Takes each result of each operation: its name, its value, and if that was dequantised, the size of a step.
Observer = Callable[[Operation, str, Array, float], object]
# The same, but an array that it returns takes the value's place.
Replacer = Callable[[Operation, str, Array, float], Array | None]


class Mismatch(NamedTuple):
    """A setting that makes two models behave differently, by its name in each."""

    left: str
    right: str
    words: str
    shows_in_outputs: bool = False  # A tokenizer does not, since both models get the same ids.


class Review(NamedTuple):
    """What two models' files show without a run. A changed weight is a fault, and so is each mismatch."""

    findings: Findings
    mismatches: Sequence[Mismatch]
    doubt: str = ""  # What could not be compared.
    leads: Sequence[Mismatch] = ()  # These may be sound. They are the first suspects if a run finds a fault.
    token_count: int | None = None  # If a model has further logits, they belong to no token.


class Runner(ABC):
    """A model that is ready to run."""

    name = ""  # What messages call it.
    is_file = False  # Whether that is its path.
    # None if its inputs are known only from the other model, or from the arrays that the user gives.
    inputs: Sequence[Port] | None = None
    default_inputs: Sequence[Port] | None = None  # Those to generate if neither model declares any.
    precision: Precision = "float32"  # This and the next three may be known only after the first run.
    knows_precision = True  # If not, an error may be rounding at any precision.
    is_opaque = False  # Whether it has turned out to compute where its abilities do not reach.
    has_float16 = False  # Whether it may overflow, whatever its narrowest type is.
    doubt = ""  # Of a widened model: why it may compute something else than the plain one does.
    program: Program | None = None  # If it can be compared by structure too.
    random_operators: Sequence[str] = ()
    names_outputs = True  # If not, they go by position, unless one model has all of the other's names.
    can_write = False  # Whether it could write to its inputs, so that it counts if only the other one does.
    can_assign = True  # If it can write: whether it could also add an entry to an argument.
    is_functional = False  # Whether it has returned JAX's arrays. Such code assigns, and writes into none.
    has_spare_outputs = False  # Whether only those count that the other model has too.
    tokenizer: Tokenizer | None = None
    passage: str | None = None  # The text to judge rounding on, if the user gives none.
    recorded: Sequence[Any] = ()  # Of a recording: the only arguments that it runs on, as users give them.
    versions: Mapping[str, str] = Map()  # Of a recording: those of the libraries that made it.

    @abstractmethod
    def run(self, feeds: Feeds) -> dict[str, Any]:
        """The outputs, with no optimiser, and each value rounded to its type. Raises `RunError`."""

    def run_optimised(self, feeds: Feeds, may_saturate: bool = True) -> dict[str, Any] | None:
        """The outputs as the model will give them once it ships, if the runtime has an optimiser.

        An x86 processor without VNNI clips the sums of 8-bit products, unless `may_saturate` is off.
        """
        return None

    def review(self, other: "Runner", is_b: bool, text: Sequence[str]) -> Review | None:
        """If it knows how the other model converts to it. B is asked first, and before either is widened."""
        return None

    def uncompiled(self) -> "Runner | None":
        """If `run` goes through a compiler or a provider: the model without that, as it is observed."""
        return None

    def miscompiled(self, feeds: Feeds, differ: Callable[[Any, Any], bool]) -> str:
        """The smallest module whose outputs `differ` once it is compiled alone. "" if there is none."""
        return ""

    def thresholds(self, feeds: Feeds) -> Collection[int]:
        """The numbers that the model compares or clamps a size or a position with."""
        return ()

    def close(self) -> None:  # noqa: B027
        """Free what is kept between runs. It may still be run afterwards."""


class Observable(Runner):
    """A runner that can show its inner values. Two such give suspects, where the error jumps."""

    forks: Collection[str] = ()  # The first result of each operation that chooses between branches.
    sample_size: int | None = None  # If its operations give samples in place of their results.
    lacks_operations = False  # Whether it shows only some values, and not what they follow from.

    @abstractmethod
    def observe(self, feeds: Feeds, observer: Observer) -> dict[str, Any]:
        """The outputs, after showing each inner tensor to `observer`. Raises `RunError`."""

    def branches(self, feeds: Feeds) -> set[tuple[str, str]]:
        """The branches that run on these inputs, each as the last two parts of a change's scope."""
        return set()


class Replaceable(Observable):
    """A runner that can go on with other inner values. That shows each step's own error."""

    @abstractmethod
    def replace(self, feeds: Feeds, replacer: Replacer, in_bodies: bool = False) -> dict[str, Any]:
        """The outputs, with each inner tensor replaced by what `replacer` gives for it. Raises `RunError`.

        With `in_bodies` it also sees inside loops and functions, where a name may stand for many values.
        """

    def observe(self, feeds: Feeds, observer: Observer) -> dict[str, Any]:
        def keep(*shown: Any) -> None:
            observer(*shown)

        return self.replace(feeds, keep)


class Widenable(Runner):
    """A runner that can take its rounding away. What then still differs from the other model is a fault."""

    @abstractmethod
    def weights(self) -> Sequence[StoredWeight]:
        """Its parameters, buffers and constants of floats. A tied one stands under each of its names."""

    @abstractmethod
    def widened(self, taken: Mapping[str, Array]) -> Runner:
        """The model in float32, with no quantised activations, and these numbers for its plain weights.

        Its inner values keep their names. Its `precision` is "float32", unless some rounding had to stay, or
        it has calibrated ranges, which may have stood for a Clip.
        """


class Differentiable(Widenable):
    """A runner that can give gradients."""

    def frozen(self) -> Collection[str] | None:
        """The parameters that it does not train. None if it has no way to mark them."""
        return None

    @abstractmethod
    def backward(self, cotangents: Mapping[str, str]) -> Runner:
        """The model's forward and backward pass as a model, with the same abilities.

        `cotangents` names, for some outputs, the further feed that holds their cotangent. The new outputs are
        the gradients of the float inputs and of the parameters, each under `GRADIENT` and the name of that
        feed or weight. A tied weight has one, under its first name. An operation of the backward pass belongs
        to the module of the one that it differentiates.
        """


class Runtime(ABC):
    """One entry of the registry of runtimes. Whatever is slow to import waits for `open`."""

    @abstractmethod
    def accepts(self, source: object, settings: Settings) -> bool:
        """Whether it runs `source`, which is a `File`, a `Folder` or a model in memory."""

    @abstractmethod
    def open(self, source: Any, settings: Settings) -> Runner:
        """The model, ready to run. A `ValueError` says why it is not."""


def shows_inner_values(runner: Runner) -> TypeGuard[Observable]:
    return isinstance(runner, Observable) and not runner.is_opaque


def is_float(array: Array) -> bool:
    return is_inexact(dtype_name(array.dtype))


def narrowest(*precisions: Precision) -> Precision:
    return max(precisions, key=TOLERANCES.__getitem__)
