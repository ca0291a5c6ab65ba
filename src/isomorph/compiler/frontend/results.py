"""What the result of a call may share with other values, judged before the call is translated."""

import ast
from types import FunctionType, ModuleType

import numpy as np

from isomorph.compiler import primitives
from isomorph.compiler.errors import CompileError
from isomorph.compiler.frontend.flow import Flow
from isomorph.compiler.frontend.outside import MISSING, name_reader
from isomorph.compiler.frontend.sharing import Gives, Sharing
from isomorph.compiler.frontend.syntax import Definition, definition_of

# Array methods that are the NumPy function of the same name, and make a new array.
REDUCING_METHODS = ("sum", "mean", "max", "min", "dot", "clip")
VIEWING_METHODS = ("reshape", "transpose")

_FRESH = (
    *(abs, float, int, bool, len, range, np.shape, np.ndim, np.size, np.where, np.concatenate),
    *(np.array, np.zeros, np.ones, np.zeros_like, np.ones_like),
    *[getattr(np, name) for name in REDUCING_METHODS],
)
_SELECTING = (min, max, sum, tuple, list, enumerate, zip, reversed)


class Results:
    def __init__(self) -> None:
        self._summaries: dict[FunctionType, Gives] = {}

    def sharing(
        self, function: FunctionType, definition: Definition, flow: Flow, hidden: set[str], owned: set[str]
    ) -> Sharing:
        """`hidden` are the variables of enclosing functions, and `function` supplies the other names."""
        variables = hidden | definition.locals
        return Sharing(definition, flow, owned, lambda callee: self._gives(function, variables, callee))

    def _gives(self, function: FunctionType, variables: set[str], node: ast.expr) -> Gives:
        if isinstance(node, ast.Call):
            # Gradients are always new objects.
            mode = getattr(_resolve(function, variables, node.func), "_compiles", None)
            return Gives.NOTHING if mode == "grad" else Gives.ANYTHING
        callee = _resolve(function, variables, node)
        if callee is MISSING and isinstance(node, ast.Attribute):
            if node.attr in VIEWING_METHODS:
                return Gives.RECEIVER
            return Gives.NOTHING if node.attr in REDUCING_METHODS else Gives.ANYTHING
        if isinstance(callee, np.ufunc) or any(callee is fresh for fresh in _FRESH):
            return Gives.NOTHING
        if any(callee is selecting for selecting in _SELECTING):
            return Gives.ARGUMENTS
        if wrapped := getattr(callee, "_compiled_from", None):
            return Gives.NOTHING if wrapped[1] == "grad" else Gives.ANYTHING
        if callable(callee) and (binding := primitives.lookup(callee)):
            if binding.operation.name.startswith("math."):
                return Gives.NOTHING
            return Gives.ARGUMENTS if binding.operation.name.startswith("np.") else Gives.ANYTHING
        return self._summary(callee) if isinstance(callee, FunctionType) else Gives.ANYTHING

    def _summary(self, function: FunctionType) -> Gives:
        if function not in self._summaries:
            self._summaries[function] = Gives.ANYTHING  # For recursion.
            try:
                definition = definition_of(function)
            except CompileError:
                return Gives.ANYTHING  # Translating the call reports it.
            if not self.sharing(function, definition, Flow(definition), set(), set()).returns_outside:
                self._summaries[function] = Gives.NOTHING
            elif not function.__defaults__ and not function.__kwdefaults__:
                flow = Flow(definition)
                owned = {place for name in definition.parameters for place in (name, f"{name}[]")}
                if not self.sharing(function, definition, flow, set(), owned).returns_outside:
                    self._summaries[function] = Gives.ARGUMENTS
        return self._summaries[function]


def _resolve(function: FunctionType, variables: set[str], node: ast.expr) -> object:
    if isinstance(node, ast.Name) and node.id not in variables:
        return name_reader(function, node.id)()
    if isinstance(node, ast.Attribute):
        owner = _resolve(function, variables, node.value)
        if isinstance(owner, ModuleType | type):
            return getattr(owner, node.attr, MISSING)
    return MISSING
