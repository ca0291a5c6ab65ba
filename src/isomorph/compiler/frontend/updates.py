"""Translates updates in place: the variable gets a changed copy, after a check that nothing can tell."""

import ast
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from isomorph import ir
from isomorph.compiler.frontend.aliasing import OUTSIDE, AliasAnalysis, parse_place
from isomorph.compiler.frontend.desugar import Update
from isomorph.compiler.frontend.emitter import Closure, Static, Value
from isomorph.compiler.frontend.expressions import Expressions
from isomorph.compiler.frontend.externals import ATOMS
from isomorph.compiler.frontend.methods import CHANGES, UFUNC_METHODS
from isomorph.compiler.frontend.syntax import BINARY
from isomorph.compiler.operations import primitive_name
from isomorph.compiler.primitives.updates import OBSERVED


class Updates(Expressions):
    """The layer of the translator that handles `x += y`, `x[i] = y`, `x.append(y)` and their like."""

    # For each enclosing loop, the values that it takes its items from.
    iterated: list[Sequence[Value]]

    def exact_aliasing(self) -> AliasAnalysis:
        raise NotImplementedError

    def augment(self, node: ast.AugAssign, name: str) -> None:
        old: Value = self.operand(node.target)
        if self.is_visible(node):
            others = None
            # Elsewhere `parse` writes the blunt check, which stored fingerprints include.
            if self.library.externals.lift or self.definition.has_updates:
                others = self._values(self.exact_aliasing().observers[node].itself)
            if others is None:
                old = check = self.emit("unshared", old)
            else:
                check = self.emit("unobserved_whole", old, self.emit("make_tuple", *others))
            self._run(check)
        new = self.emit(BINARY[type(node.op)], old, self.operand(node.value))
        self.variables[name] = self.emit("augment", new, old, name=name)

    def update(self, node: Update) -> None:
        operands = [self.operand(each) for each in node.operands]
        whole = self.operand(node.old)
        keys = [self.operand(key) for key in node.path]
        is_keyed = node.how is None or isinstance(node.how, ast.operator)
        has_views = self._check(node, whole, keys, operands)
        steps = keys[:-1] if is_keyed else keys
        parts = [whole]
        for key in steps:
            parts.append(self.emit("getitem", parts[-1], key))
        if isinstance(node.how, ast.operator):
            item = self.emit("getitem", parts[-1], keys[-1])
            operands = [self.emit("augment", self.emit(BINARY[type(node.how)], item, *operands), item)]
        new: Value
        if is_keyed:
            new = self.emit("setitem", parts[-1], keys[-1], *operands)
        else:
            new = self.call(Static(self._change(node.how)), [parts[-1], *operands], {})
        for part, key in reversed(list(zip(parts, steps, strict=False))):
            new = self.emit("replace_item", part, key, new)
        self.variables[node.target.id] = self.emit("succeeding", new, whole) if has_views else new

    def _change(self, how: Any) -> object:
        if isinstance(how, str):
            return CHANGES[how]
        is_method = isinstance(how, ast.Attribute) and how.attr == "at"
        found = self.expression(how.value if is_method else how)
        known = found.value if isinstance(found, Static) else None
        if is_method and isinstance(known, np.ufunc) and (known, "at") in UFUNC_METHODS:
            return UFUNC_METHODS[known, "at"]
        if not is_method and any(known is each for each in CHANGES):
            return CHANGES[known]
        raise self.error(f"{ast.unparse(how)} is not supported in compiled code")

    def _check(self, node: Update, whole: Value, keys: Sequence[Value], operands: Sequence[Value]) -> bool:
        """Emit the check that `node` needs, if any. Return whether views of the variable may live on."""
        observers = self.exact_aliasing().observers[node]
        others = self._values(observers.itself)
        if others is None or any(whole is each for each in others):
            raise self.error(OBSERVED)
        has_views = bool(others)
        reach = "item" if node.how is None else "both" if isinstance(node.how, ast.operator) else "whole"
        inner = self._values(observers.inside) if node.is_deep else []
        if observers.may_exist(node):
            held = [keys, [*others, *(inner or ())], operands]
            path, seen, stored = (self.emit("make_tuple", *each) for each in held)
            self._run(
                self.emit("unobserved", whole, path, Static(reach), seen, stored, Static(inner is None))
            )
        return has_views

    def _run(self, check: ir.CNode) -> None:
        self.require(check)
        self.translator.effects.checking.append(self.definition)
        self.translator.effects.compares_memory |= primitive_name(check) != "unshared"

    def _values(self, places: Collection[str]) -> list[Value] | None:
        """The values at these places. None if some of them cannot be looked at when the program runs."""
        found: dict[int, Value] = {}
        for place in sorted(places):
            if place == OUTSIDE:
                return None
            kind, name = parse_place(place)
            values: Sequence[Value]
            if kind == "argument":
                values = [self.arguments[name]]
            elif kind == "items":
                values = self.iterated[int(name)]
            elif kind == "name":
                base, _, attribute = name.partition(".")
                values = [owner := self.look_up(base)]
                if isinstance(owner, Static) and attribute in getattr(owner.value, "__dict__", ()):
                    values = [self.member(owner.value, attribute)]
            else:
                values = [self.variables[name]] if name in self.variables else []
            for value in values:
                if isinstance(value, ir.GraphNode):
                    found[id(value)] = value
                elif not _holds_nothing(value):
                    return None
        return list(found.values())


def _holds_nothing(value: Value) -> bool:
    """Whether a compile-time value is sure to hold no array, list or dict."""
    if isinstance(value, Closure):  # What it captures is looked at apart.
        defaults = [p.default for p in value.signature.parameters.values() if p.default is not p.empty]
        return all(isinstance(each, Static) and _holds_nothing(each) for each in defaults)
    if not isinstance(value, Static):
        return False
    return type(value.value) in ATOMS
