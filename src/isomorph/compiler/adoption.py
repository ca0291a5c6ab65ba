"""Takes in a graph that was built or read from text, and gives it the form that the front end's own have."""

from typing import Any

import numpy as np

from isomorph import ir
from isomorph.compiler.errors import CompileError, locations
from isomorph.compiler.graphs import KeyRemapper, emit, finish
from isomorph.compiler.operations import OPERATIONS, TRANSFORMS
from isomorph.compiler.primitives.bindings import operand_count
from isomorph.ir.analysis.mentions import Mentions
from isomorph.ir.graph import primitive_of
from isomorph.structure.traversal import fold

# The widths that Python's own numbers do not have.
_DTYPES = {ir.types.from_dtype(code): np.dtype(code) for code in "bhiBHIQef"}


def adopt(root: ir.FuncGraph) -> ir.FuncGraph:
    """A checked copy of a program, with primitives only as callees, and no graph inside a constant."""
    ir.verify(root)
    return _Adopter(ir.Analysis(root)).graphs[root]


class _Adopter:
    """Copies the graphs of `analysis` into `graphs`, outer ones first, so that what they capture is ready."""

    def __init__(self, analysis: ir.Analysis) -> None:
        self.graphs: dict[ir.FuncGraph, ir.FuncGraph] = {}
        self._nodes: dict[ir.GraphNode, ir.GraphNode] = {}
        self._keys, self._held = KeyRemapper(analysis), Mentions(passive=False)
        for old in analysis.graphs:
            new = self.graphs[old] = ir.FuncGraph(
                [ir.Parameter(p.name) for p in old.parameters], name=old.name
            )
            self._nodes.update(zip(old.parameters, new.parameters, strict=True))
        pending = [graph for graph in analysis.graphs if analysis.parent(graph) is None]
        for old in pending:
            for call in analysis.calls(old):
                self._nodes[call] = self._call(call)
            finish(self.graphs[old], self._node(old.output, self.graphs[old]))
            pending += analysis.children(old)

    def _call(self, call: ir.CNode) -> ir.CNode:
        graph, given = self.graphs[call.graph], len(call.inputs) - 1
        callee, primitive = call.inputs[0], primitive_of(call)
        try:
            wanted = None if primitive is None else _operand_count(primitive)
            if isinstance(callee, ir.ValueNode) and isinstance(callee.value, ir.FuncGraph):
                wanted = len(callee.value.parameters)
            if wanted not in (None, given):
                raise CompileError(
                    f"{callee} takes {wanted} operand{'' if wanted == 1 else 's'}, not {given}"
                )
            operands = [self._node(node, graph) for node in call.inputs[1:]]
            head = self._node(callee, graph) if primitive is None else callee
        except CompileError as error:
            raise CompileError(f"{error.message}, in {call} of @{graph.name}", locations.get(call)) from None
        return emit(graph, head, *operands, name=call.name, at=locations.get(call))

    def _node(self, node: ir.GraphNode, graph: ir.FuncGraph) -> ir.GraphNode:
        if not isinstance(node, ir.ValueNode):
            return self._nodes[node]
        return fold(node.value, _parts, lambda value, parts: self._constant(value, parts, graph))

    def _constant(self, value: ir.Value, parts: list[ir.GraphNode], graph: ir.FuncGraph) -> ir.GraphNode:
        match value:
            case ir.FuncGraph():
                return ir.ValueNode(self.graphs[value])
            case ir.Primitive():
                count = _operand_count(value)
                if count is None:
                    raise CompileError(f"{value.name} takes any number of operands, so it can only be called")
                wrapper = ir.FuncGraph([ir.Parameter("x") for _ in range(count)], name=value.name)
                return ir.ValueNode(finish(wrapper, emit(wrapper, value, *wrapper.parameters)))
            case ir.ValueTuple() if all(type(part) is ir.ValueNode for part in parts):
                if not self._held.inside(value) and not any(isinstance(x, ir.Primitive) for x in value):
                    return ir.ValueNode(self._keys.remap(value))  # An argnum must stay a constant.
            case ir.IntImm() | ir.UIntImm() | ir.FloatImm() if value.type in _DTYPES:
                return emit(graph, "getitem", ir.TensorValue(np.array(value.value, _DTYPES[value.type])), ())
        if maker := _MAKERS.get(type(value)):
            return emit(graph, maker, *parts)
        if not isinstance(value, _RUNNABLE):
            raise CompileError(f"a constant of the class {type(value).__name__} cannot be run")
        return ir.ValueNode(self._keys.remap(value))


_MAKERS: dict[type, str] = {
    ir.ValueTuple: "make_tuple",
    ir.ValueList: "make_list",
    ir.ValueDictionary: "make_dict",
    ir.ValueSlice: "make_slice",
}
_RUNNABLE = (
    *(ir.BoolImm, ir.IntImm, ir.FloatImm, ir.StringImm, ir.NoneValue, ir.TensorValue),
    *(ir.EnvInstance, ir.SymbolicKeyInstance),
)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, ir.ValueDictionary):
        return [part for key, item in value.value for part in (ir.make_value(key), item)]
    if isinstance(value, ir.ValueSlice):
        return [value.start, value.stop, value.step]
    return list(value.value) if isinstance(value, ir.ValueSequence) else []


def _operand_count(primitive: ir.Primitive) -> int | None:
    if primitive.name not in OPERATIONS and primitive.name not in TRANSFORMS:
        raise CompileError(f"there is no primitive named {primitive.name}")
    if primitive.attributes:
        raise CompileError(f"the primitive {primitive.name} takes operands, and no attributes")
    return 2 if primitive.name in TRANSFORMS else operand_count(OPERATIONS[primitive.name])
