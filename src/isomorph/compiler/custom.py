"""Users' own primitives."""

import inspect
import os
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from isomorph import ir
from isomorph.compiler.operations import OPERATIONS, Operation, Rule, define


def primitive(
    fn: Callable[..., Any],
    *,
    infer: Callable[..., ir.Abstract] | None = None,
    grad: Rule | Sequence[Rule | None] | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Make `fn` a primitive: compiled code calls the result without reading it. It must have no side effects.

    `infer` maps the arguments' abstracts to the result's. `grad` has a rule for each argument, or None for
    one with no gradient: `rule(d, out, *arguments)` is compiled, and gives that argument's gradient.
    """
    rules = None if grad is None else (grad,) if callable(grad) else tuple(grad)
    for role, given in (("fn", fn), ("infer", infer), *(("grad", rule) for rule in rules or ())):
        if not callable(given) and (given is not None or role == "fn"):
            raise TypeError(f"{role} must be a function, not {given!r}")
    label = name or getattr(fn, "__name__", "primitive").strip("<>")
    for rule in filter(inspect.isfunction, rules or ()):
        taken = rule.__code__.co_argcount - 2
        if taken != len(rules or ()):
            raise TypeError(
                f"a gradient rule of {label} takes (d, out) and {taken} arguments, but grad= has "
                f"{len(rules or ())} rules; give one rule, or None, for each argument"
            )
    if name is None:  # Another process must not take its own primitive of that label for this one.
        label += f"_{os.urandom(8).hex()}"
    # The name is all that a graph holds, so a second primitive of one name must not pass for the first.
    names = (label if number == 1 else f"{label}_{number}" for number in count(1))
    unique = next(each for each in names if each not in OPERATIONS and each not in ("grad", "value_and_grad"))
    return define(Operation(unique, fn, rules, infer=infer, takes_zero=False))
