"""Python's operators, and the NumPy functions that share their rules."""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

import math
import operator
from typing import Any

import numpy as np

from isomorph.compiler.operations import OPERATIONS, Operation, Rule, define
from isomorph.compiler.primitives.accumulation import add_gradients
from isomorph.compiler.primitives.bindings import expose, native, operation
from isomorph.compiler.primitives.broadcasting import SEQUENCES, as_real, stretch_to, sum_to, unbroadcast
from isomorph.compiler.primitives.symbolic import ZERO

_PYTHON_NUMBERS = (float, int, bool)


@operation(
    lambda g, out, d, x, last: pad_addend(g, d, x, last),
    template="{0} if type({0}) is type({1}) is float else {f}({0}, {1}, {2})",
)
def addend(d: Any, x: Any, last: bool) -> Any:
    """The gradient of the first or `last` operand `x` of `+`, which may have joined two sequences."""
    if isinstance(d, SEQUENCES) and x is not ZERO:
        return d[len(d) - len(x) :] if last else d[: len(x)]
    return sum_to(d, x)


@operation(lambda h, out, g, d, x, last: addend(h, g, last))
def pad_addend(g: Any, d: Any, x: Any, last: bool) -> Any:
    """The transpose of `addend`: `g`, which is shaped like `x`, padded or broadcast to be like `d`."""
    if g is ZERO or x is ZERO or not isinstance(d, SEQUENCES):
        return ZERO if x is ZERO else stretch_to(g, d)
    padding = (ZERO,) * (len(d) - len(x))
    return (*padding, *g) if last else (*g, *padding)


@operation(
    lambda g, out, d, y: g * y,
    lambda g, out, d, y: unbroadcast(scale(g, d), y),
    template="{0} * {1} if type({0}) is float else {f}({0}, {1})",
)
def scale(d: Any, y: Any) -> Any:
    """`d * y`; but if `d` is the gradient of a sequence repeated `y` times, the sum over the repeats."""
    if not isinstance(d, SEQUENCES):
        return d * y
    total = ZERO
    if d and y is not ZERO and not isinstance(y, SEQUENCES):
        size = len(d) // int(y)
        for start in range(0, len(d), size):
            total = add_gradients(total, d[start : start + size])
    return total


@operation(
    lambda g, out, x, y: unbroadcast(ratio(g, y), x),
    lambda g, out, x, y: unbroadcast(-ratio(g * out, y), y),
)
def ratio(x: Any, y: Any) -> Any:
    """`x / y`, with an infinity or NaN where Python would raise."""
    try:
        return x / y
    except ZeroDivisionError:
        return x * math.copysign(math.inf, y)


def _power_base(d: Any, out: Any, x: Any, y: Any) -> Any:
    return unbroadcast(d * y * power(as_real(x), lowered(x, y)), x)


def _power_exponent(d: Any, out: Any, x: Any, y: Any) -> Any:
    return unbroadcast(d * out * log_base(as_real(x)), y)


@operation(_power_base, _power_exponent)
def power(x: Any, y: Any) -> Any:
    """`x ** y` for a floating `x`, with an infinity where Python would raise."""
    try:
        return x**y
    except (ZeroDivisionError, OverflowError):
        with np.errstate(all="ignore"):
            return float(np.float64(x) ** y)


@operation(None, lambda g, out, x, y: unbroadcast(g, y))
def lowered(x: Any, y: Any) -> Any:
    """`y - 1`, but 0 where `x` and `y` are both 0, so that the slope of `x ** 0` is not `0 * inf`."""
    if type(y) in _PYTHON_NUMBERS and y:
        return y - 1
    x, y = as_real(x), as_real(y)
    return y - 1 + ((x == 0) & (y == 0))


@operation(lambda g, out, x: g / (x + (x == 0)))
def log_base(x: Any) -> Any:
    """`log(x)`, but 0 at 0 and a silent NaN below: the exponent's rule runs even if nobody needs it."""
    if type(x) is float:
        return math.log(x) if x > 0 else 0.0 if x == 0 else math.nan
    with np.errstate(invalid="ignore"):
        return np.log(x + (x == 0))


@operation()
def sign(x: Any) -> Any:
    """-1.0, 0.0 or 1.0 for each element of `x`, which is a float if `x` is a Python number."""
    if type(x) in _PYTHON_NUMBERS:
        return 1.0 if x > 0 else -1.0 if x < 0 else 0.0 * x
    return np.sign(as_real(x))


def _operator(name: str, template: str, function: Any, ufunc: np.ufunc, *rules: Rule | None) -> None:
    # Two primitives, since they differ on sequences and in the type of a scalar result.
    native(name, function, *rules, template=template)
    native(f"np.{ufunc.__name__}", ufunc, *rules)


def _absolute(d: Any, out: Any, x: Any) -> Any:
    return unbroadcast(d * sign(x), x)


_operator(
    "add",
    "{0} + {1}",
    operator.add,
    np.add,
    lambda d, out, x, y: addend(d, x, False),
    lambda d, out, x, y: addend(d, y, True),
)
_operator(
    "sub",
    "{0} - {1}",
    operator.sub,
    np.subtract,
    lambda d, out, x, y: unbroadcast(d, x),
    lambda d, out, x, y: unbroadcast(-d, y),
)
_operator(
    "mul",
    "{0} * {1}",
    operator.mul,
    np.multiply,
    lambda d, out, x, y: unbroadcast(scale(d, y), x),
    lambda d, out, x, y: unbroadcast(scale(d, x), y),
)
_operator("div", "{0} / {1}", operator.truediv, np.divide, *ratio.gradients or ())
_operator("floordiv", "{0} // {1}", operator.floordiv, np.floor_divide, None, None)
_operator(
    "mod",
    "{0} % {1}",
    operator.mod,
    np.remainder,
    lambda d, out, x, y: unbroadcast(d, x),
    lambda d, out, x, y: unbroadcast(-d * quotient(d, x, y), y),
)
_operator("pow", "{0} ** {1}", operator.pow, np.power, _power_base, _power_exponent)
_operator("neg", "-{0}", operator.neg, np.negative, lambda d, out, x: unbroadcast(-d, x))
_operator("pos", "+{0}", operator.pos, np.positive, lambda d, out, x: unbroadcast(d, x))
_operator("lt", "{0} < {1}", operator.lt, np.less, None, None)
_operator("le", "{0} <= {1}", operator.le, np.less_equal, None, None)
_operator("gt", "{0} > {1}", operator.gt, np.greater, None, None)
_operator("ge", "{0} >= {1}", operator.ge, np.greater_equal, None, None)
_operator("eq", "{0} == {1}", operator.eq, np.equal, None, None)
_operator("ne", "{0} != {1}", operator.ne, np.not_equal, None, None)


@operation()
def quotient(d: Any, x: Any, y: Any) -> Any:
    """`x // y` for the rule of `%`; 0 if `d` is ZERO, as it is when `%` formats a string."""
    return 0.0 if d is ZERO else as_real(x) // as_real(y)


@operation(lambda g, out, d, like, hidden: entries_like(g, d, hidden))
def entries_like(d: Any, like: Any, hidden: Any) -> Any:
    """For `|` on dicts: the entries of `d` at the keys of `like`, with ZERO at those in `hidden`."""
    if not (isinstance(d, dict) and isinstance(like, dict)):
        return ZERO
    return {key: ZERO if key in hidden else d.get(key, ZERO) for key in like}


native("not_", operator.not_, None, template="not {0}")
native("and_", operator.and_, None, None, template="{0} & {1}")
native(
    "or_",
    operator.or_,
    lambda d, out, x, y: entries_like(d, x, y),
    lambda d, out, x, y: entries_like(d, y, ()),
    template="{0} | {1}",
)
native("xor", operator.xor, None, None, template="{0} ^ {1}")
native("invert", operator.invert, None, template="~{0}")
native("contains", operator.contains, None, None, template="{1} in {0}")
# No templates: Python warns of `is` beside a literal.
native("is_", operator.is_, None, None)
native("is_not", operator.is_not, None, None)

expose(define(Operation("abs", abs, (_absolute,))), 1, abs, operator.abs)
native("np.abs", np.abs, _absolute)
native("np.fabs", np.fabs, _absolute)
native("math.fabs", math.fabs, _absolute)
native("math.pow", math.pow, _power_base, _power_exponent)
expose(OPERATIONS["pow"], 2, pow)
