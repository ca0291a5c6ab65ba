"""`ElementwiseFunction`: an activation or a scaling, compared by its values and not by its spelling."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from isomorph.structure.tensors.labels import told_apart
from isomorph.weights.lazy import Array
from isomorph.weights.relation import have_same_numbers
from isomorph.weights.weight import Weight

# Dense where activations bend, and far enough both ways to show an epsilon or the bound of a clip.
_POSITIVE = np.concatenate([np.logspace(-16, 6, 89), np.logspace(8, 38, 16), np.linspace(0.07, 8, 39)])
_POINTS = np.concatenate([-_POSITIVE, [0], _POSITIVE])
# Rounding its constants to single precision moves a function by up to this much, relative to its value and,
# where terms cancel, to its argument. GELU and its tanh form differ by far more.
_RELATIVE, _CANCELLATION = 1e-5, 1e-14
# Softmax gives no share to a score that is lowered by this much or more. BERT's masks add just this.
MASKING = -1e4


class ElementwiseFunction(NamedTuple):
    """A function by its values at fixed points, and the operations and constants that gave them."""

    samples: Array
    recipe: int = 0  # A hash of the operations, without the constants.
    constants: tuple[Weight, ...] = ()

    @property
    def factor(self) -> float | None:
        """The constant that it multiplies by, or None if it is no plain scaling."""
        factor = float(self.samples[-1] / _POINTS[-1])
        return factor if 0 < abs(factor) < 1e100 and _close(self.samples, factor * _POINTS) else None

    @property
    def is_mask(self) -> bool:
        """Whether it turns an attention mask into a bias: 1 into 0, and 0 into `MASKING` or less."""
        return bool(self.samples[_POINTS == 1][0] == 0 and self.samples[_POINTS == 0][0] <= MASKING)

    def clipped(self, low: float, high: float) -> "ElementwiseFunction":
        return ElementwiseFunction(
            np.clip(self.samples, low, high), hash((self.recipe, "clip")), self.constants
        )


IDENTITY = ElementwiseFunction(_POINTS)


def erf(x: Array) -> Array:
    return np.array([math.erf(each) for each in x.tolist()])


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def gelu(x: Array) -> Array:
    return np.asarray(x * (1 + erf(x / math.sqrt(2))) / 2)


def tanh_gelu(x: Array) -> Array:
    return np.asarray(x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2)


_NAMED: dict[str, Callable[[Array], Array]] = {
    "no activation": lambda x: x,
    "ReLU": lambda x: np.maximum(x, 0),
    "ReLU6": lambda x: np.clip(x, 0, 6),
    "GELU": gelu,
    "the tanh form of GELU": tanh_gelu,
    "SiLU": lambda x: x * sigmoid(x),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
}


def compose(
    function: Callable[..., Array], name: Hashable, operands: Sequence[ElementwiseFunction | Weight]
) -> ElementwiseFunction:
    """`function` applied to operands that are scalars, or functions of one and the same variable."""
    if function in (np.add, np.multiply):  # The order of their operands is no part of the recipe.
        operands = sorted(operands, key=_recipe)
    values = [
        each.samples if isinstance(each, ElementwiseFunction) else each.numbers().item() for each in operands
    ]
    # A constant that two operands have inherited is listed once.
    constants = {
        id(constant): constant
        for each in operands
        for constant in (each.constants if isinstance(each, ElementwiseFunction) else (each,))
    }
    with np.errstate(all="ignore"):
        samples = np.asarray(function(*values), np.float64)
    return ElementwiseFunction(samples, hash((name, *map(_recipe, operands))), tuple(constants.values()))


def _recipe(operand: ElementwiseFunction | Weight) -> int:
    return operand.recipe if isinstance(operand, ElementwiseFunction) else 1


def agree(a: ElementwiseFunction, b: ElementwiseFunction) -> bool:
    """Whether two functions are equal, or differ only by the rounding of their constants."""
    if a.samples.tobytes() == b.samples.tobytes() or _close(a.samples, b.samples):
        return True
    if a.recipe != b.recipe or len(a.constants) != len(b.constants):
        return False
    return all(map(have_same_numbers, a.constants, b.constants))


def difference(a: ElementwiseFunction, b: ElementwiseFunction) -> str:
    """A few words on how two functions differ, or "" if there is no short way to say it."""
    if (before := a.factor) and (after := b.factor):
        return f"factor {number_change(before, after)}"
    if (old := _name(a)) and (new := _name(b)):
        return f"{old} -> {new}"
    gone, come = (
        [x.numbers().item() for x in ours if not any(have_same_numbers(x, y) for y in theirs)]
        for ours, theirs in ((a.constants, b.constants), (b.constants, a.constants))
    )
    return f"constant {number_change(gone[0], come[0])}" if len(gone) == len(come) == 1 else ""


def number_change(before: float, after: float) -> str:
    """`before -> after`, with few digits but enough to tell the two apart."""
    texts = f"{before:.4g}", f"{after:.4g}"
    return " -> ".join(texts if texts[0] != texts[1] else map(repr, told_apart(before, after)))


def _name(function: ElementwiseFunction) -> str:
    with np.errstate(all="ignore"):
        return next((name for name, each in _NAMED.items() if _close(function.samples, each(_POINTS))), "")


def _close(a: Array, b: Array) -> bool:
    with np.errstate(all="ignore"):
        near = np.abs(a - b) - _RELATIVE * np.abs(a) <= _CANCELLATION * np.abs(_POINTS)
        return bool((near | (a == b) | (np.isnan(a) & np.isnan(b))).all())
