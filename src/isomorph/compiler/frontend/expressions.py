"""Translates expressions. One that short-circuits becomes a `switch` between two graphs."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType

import numpy as np

from isomorph import ir
from isomorph.compiler.frontend.aliasing import REDUCING_METHODS, VIEWING_METHODS
from isomorph.compiler.frontend.emitter import Closure, Static, Value, new_graph
from isomorph.compiler.frontend.externals import SCALARS
from isomorph.compiler.frontend.liveness import CHECKED
from isomorph.compiler.frontend.scope import Scope, signature_of
from isomorph.compiler.frontend.syntax import BINARY
from isomorph.compiler.graphs import finish
from isomorph.compiler.operations import primitive_name

_UNARY: dict[type[ast.AST], str] = {ast.USub: "neg", ast.UAdd: "pos", ast.Not: "not_", ast.Invert: "invert"}
_COMPARISONS: dict[type[ast.AST], str] = {
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Is: "is_",
    ast.IsNot: "is_not",
}


def _is_namespace(value: Value) -> bool:
    return isinstance(value, Static) and isinstance(value.value, ModuleType | type)


def _is_singleton(value: Value) -> bool:
    return isinstance(value, Static) and (value.value is None or type(value.value) is bool)


class Expressions(Scope):
    """The layer of the translator that handles expressions. A `name` labels the node that is made."""

    def is_visible(self, node: ast.AST) -> bool:
        """Whether the object of this argument, or of this update in place, may have a live alias."""
        raise NotImplementedError

    def block_graph(self, role: str, parameters: Sequence[str] = ()) -> ir.FuncGraph:
        """A new graph for a branch or a part of a loop, named after the function and its `role`."""
        return new_graph(f"{self.definition.name}__{role}", [name.strip("<>") for name in parameters])

    def switch(self, test: Value, then: ir.FuncGraph, otherwise: ir.FuncGraph, name: str = "") -> ir.CNode:
        return self.emit(self.emit("switch", test, ir.ValueNode(then), ir.ValueNode(otherwise)), name=name)

    def expression(self, node: ast.expr, name: str = "") -> Value:
        with self.at(node):
            return self.close(self._expression(node, name))

    def operand(self, node: ast.expr) -> ir.GraphNode:
        with self.at(node):
            return self.node(self.close(self._expression(node, "")))

    def closure(self, node: ast.FunctionDef | ast.Lambda, name: str) -> Closure:
        definition, arguments = self.definition.nested[node], node.args
        defaults = [self.expression(default) for default in arguments.defaults]
        keywords = {
            parameter.arg: self.expression(default)
            for parameter, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
            if default
        }
        return Closure(name or definition.name, definition, signature_of(definition, defaults, keywords))

    def _expression(self, node: ast.expr, name: str) -> Value:
        match node:
            case ast.Constant():
                if type(node.value) not in SCALARS:
                    raise self.error(f"the constant {ast.unparse(node)} is not supported in compiled code")
                return Static(node.value)
            case ast.Name():
                return self.look_up(node.id)
            case ast.Lambda():
                return self.closure(node, name)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return Static(-number)
            case ast.UnaryOp():
                return self.emit(_UNARY[type(node.op)], self.operand(node.operand), name=name)
            case ast.BinOp():
                return self._arithmetic(node, name)
            case ast.BoolOp():
                return self._logic(isinstance(node.op, ast.And), node.values, name)
            case ast.Compare():
                return self._compare(self.expression(node.left), node.ops, node.comparators, name)
            case ast.IfExp():
                test = self.operand(node.test)
                then, otherwise = (partial(self.operand, arm) for arm in (node.body, node.orelse))
                return self._choose(test, then, otherwise, name, is_returned=node in self.definition.returned)
            case ast.Tuple() | ast.List():
                kind = "make_tuple" if isinstance(node, ast.Tuple) else "make_list"
                return self.emit(kind, *map(self.operand, node.elts), name=name)
            case ast.Dict():
                parts = [part for pair in zip(node.keys, node.values, strict=True) for part in pair if part]
                return self.emit("make_dict", *map(self.operand, parts), name=name)
            case ast.Slice():
                bounds = node.lower, node.upper, node.step
                return self.emit("make_slice", *[self.operand(b) if b else Static(None) for b in bounds])
            case ast.Subscript():
                return self.emit("getitem", self.operand(node.value), self.operand(node.slice), name=name)
            case ast.Attribute():
                return self._attribute(self.expression(node.value), node.attr, name)
        assert isinstance(node, ast.Call), "a Definition has no other expressions"
        return self._call(node, name)

    def _arithmetic(self, node: ast.BinOp, name: str) -> Value:
        # A long sum leans left, and would use up the stack.
        chain = [node]
        while isinstance(left := chain[-1].left, ast.BinOp):
            chain.append(left)
        value = self.operand(left)
        for step in reversed(chain):
            with self.at(step):
                label = name if step is node else ""
                value = self.emit(BINARY[type(step.op)], value, self.operand(step.right), name=label)
        return value

    def _choose(
        self,
        test: Value,
        then: Callable[[], Value],
        otherwise: Callable[[], Value],
        name: str,
        is_returned: bool = False,
    ) -> Value:
        """Emit a conditional whose arms are written by `then` and `otherwise`."""
        graphs = self.block_graph("then"), self.block_graph("else")
        before, has_checks = self.variables[CHECKED], False
        for graph, write in zip(graphs, (then, otherwise), strict=True):
            self.variables[CHECKED] = Static(None)
            with self.inside(graph):
                finish(graph, self.checked(write()))
            has_checks |= not isinstance(self.variables[CHECKED], Static)
        self.variables[CHECKED] = before
        choice = self.switch(test, *graphs, name=name)
        return self._keep_alive(choice) if has_checks and not is_returned else choice

    def _keep_alive(self, call: ir.CNode) -> ir.CNode:
        """Make `call` run even if its result is unused."""
        self.require(self.emit("is_", call, Static(None)))
        return call

    def _logic(self, conjunction: bool, operands: Sequence[ast.expr], name: str = "") -> Value:
        first = self.operand(operands[0])
        if len(operands) == 1:
            return first
        branches = [lambda: self._logic(conjunction, operands[1:]), lambda: first]
        then, otherwise = branches if conjunction else branches[::-1]
        return self._choose(first, then, otherwise, name)

    def _compare(
        self, left: Value, ops: Sequence[ast.cmpop], rest: Sequence[ast.expr], name: str = ""
    ) -> Value:
        op, right = ops[0], self.expression(rest[0])
        label = name if len(ops) == 1 else ""
        if isinstance(op, ast.Is | ast.IsNot) and not (_is_singleton(left) or _is_singleton(right)):
            raise self.error(
                "'is' can only compare with None, True or False: compiled values have no identity"
            )
        if isinstance(op, ast.In):
            test = self.emit("contains", right, left, name=label)
        elif isinstance(op, ast.NotIn):
            test = self.emit("not_", self.emit("contains", right, left), name=label)
        else:
            test = self.emit(_COMPARISONS[type(op)], left, right, name=label)
        if len(ops) == 1:
            return test
        return self._choose(test, lambda: self._compare(right, ops[1:], rest[1:]), lambda: test, name)

    def _attribute(self, owner: Value, attribute: str, name: str = "") -> Value:
        if isinstance(owner, Static) and _is_namespace(owner):
            return self.member(owner.value, attribute)
        self.library.externals.attributes.add(attribute)
        if attribute in ("shape", "ndim", "size", "dtype"):
            return self.emit(attribute, owner, name=name)
        if attribute == "T":
            return self.call(Static(np.transpose), [owner], {}, name=name)
        raise self.error(f"the attribute {attribute!r} is not supported in compiled code")

    def callee(self, node: ast.expr) -> tuple[Value, list[Value]]:
        """The function, and the receiver if it is an array's method."""
        with self.at(node):
            if isinstance(node, ast.Call):
                return self._call(node, "", called=True), []
            if not isinstance(node, ast.Attribute):
                return self.close(self._expression(node, ""), called=True), []
            owner = self.expression(node.value)
            if _is_namespace(owner):
                return self._attribute(owner, node.attr), []
            if node.attr in (*REDUCING_METHODS, *VIEWING_METHODS):
                self.library.externals.attributes.add(node.attr)
                return Static(getattr(np, node.attr)), [owner]
            raise self.error(f"the method {node.attr!r} is not supported in compiled code")

    def _call(self, node: ast.Call, name: str, called: bool = False) -> Value:
        callee, receiver = self.callee(node.func)
        known = callee.value if isinstance(callee, Static) else None
        if any(known is iterator for iterator in (enumerate, zip, reversed)):
            raise self.error(f"{ast.unparse(node.func)}() is only supported as what a 'for' loops over")
        # In `grad(f)(x)` only numbers come out, so `f` is gone when the call ends.
        transient = called and getattr(known, "_compiles", None) in ("grad", "value_and_grad")
        arguments = []
        for argument in node.args:
            with self.at(argument):
                arguments.append(self.close(self._expression(argument, ""), transient=transient))
        if receiver and len(arguments) > 1 and (known is np.reshape or known is np.transpose):
            arguments = [self.emit("make_tuple", *arguments)]
        named = {keyword.arg or "": keyword.value for keyword in node.keywords}
        keywords = {key: self.expression(value) for key, value in named.items()}
        given: list[tuple[int | str, ast.expr]] = [*enumerate(node.args), *named.items()]
        spare = (key for key, argument in given if not self.is_visible(argument))
        result = self.call(callee, [*receiver, *arguments], keywords, spare, name)
        if not isinstance(result, ir.CNode) or primitive_name(result):
            return result
        must_run = self.translator.effects.note_call(self.definition, result)
        return self._keep_alive(result) if must_run and node not in self.definition.returned else result
