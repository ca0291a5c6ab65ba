"""The dialect of traced programs: it hides how they are encoded in the IR (see `model.py`)."""

from collections.abc import Mapping

from isomorph import ir
from isomorph.compare.graphs.dialect import Dialect, is_small
from isomorph.formats.traced.model import AFTER, MAKE_TUPLE, OPERAND, TUPLE_GETITEM, Origin, TracedProgram
from isomorph.ir.graph import primitive_of
from isomorph.ir.shapes import shape_text
from isomorph.structure.tensors.labels import short_name

# Which result of a call its `after` is.
_MOMENT = -1


class TracedDialect(Dialect):
    """The dialect of one program."""

    sigil = ""
    parameter_noun = "input"
    names_graphs_by_role = True

    def __init__(self, program: TracedProgram) -> None:
        self._origins = program.source.origins
        self._weights = frozenset(program.source.weights)
        self.output_names = program.outputs
        self._state = frozenset(program.graph.parameters[len(program.inputs) :])

    def projection(self, call: ir.CNode) -> tuple[ir.CNode, int] | None:
        name = callee(call).name
        if name not in (TUPLE_GETITEM, AFTER):
            return None
        match call.inputs:
            case (_, ir.CNode() as producer, ir.ValueNode(value=ir.IntImm(value=position))):
                return producer, position
            case (_, ir.CNode() as producer):
                return producer, _MOMENT
        return None

    def returns(self, call: ir.CNode) -> bool:
        return callee(call).name == MAKE_TUPLE

    def follows(self, call: ir.CNode) -> bool:
        last = primitive_of(call.inputs[-1])
        return last is not None and last.name == AFTER

    def is_builtin(self, call: ir.CNode) -> bool:
        return self.origin(call).is_library

    def is_weight(self, node: ir.ValueNode) -> bool:
        return node in self._weights

    def origin(self, call: ir.CNode) -> Origin:
        return self._origins.get(call.name) or Origin()

    def module(self, call: ir.CNode) -> str:
        return self.origin(call).module

    def source_line(self, call: ir.CNode) -> str:
        return self.origin(call).line

    def noun(self, parameter: ir.Parameter) -> str:
        return "buffer" if parameter in self._state else "input"

    def is_of_module(self, parameter: ir.Parameter) -> bool:
        return parameter in self._state

    def value(self, value: ir.Value) -> str:
        match value:
            case ir.AnyValue():
                return "_"
            case ir.TensorValue(shape=(), value=array):
                return str(array[()])
            case ir.TensorValue(value=array) if is_small(value):
                return f"[{', '.join(map(str, array))}]"
            case ir.ElidedTensor(element=element, shape=shape):
                return self.abstract(ir.AbstractTensor(element, shape))
            case ir.Primitive(name="device", attributes=held):
                return f"{held['type']}:{held['index']}".removesuffix(":None")
            case ir.ValueTuple() if OPERAND in value.value:
                return super().value(value).replace(str(OPERAND), "_")
        return super().value(value)

    def abstract(self, abstract: ir.Abstract | None) -> str:
        if isinstance(abstract, ir.AbstractTensor):
            return short_name(str(abstract.element).lower()) + shape_text(abstract.shape)
        if isinstance(abstract, ir.AbstractScalar) and abstract.value is not OPERAND:
            return f"the constant {self.value(abstract.value)}"
        return super().abstract(abstract)

    def operator(self, call: ir.CNode) -> str:
        return "return" if self.returns(call) else self.origin(call).function or callee(call).name

    def attributes(self, call: ir.CNode) -> Mapping[str, ir.Value]:
        return {key: value for key, value in callee(call).attributes.items() if value is not OPERAND}

    def attribute(self, call: ir.CNode, key: str) -> tuple[str, str | None]:
        value = callee(call).attributes.get(key, self.default(call, key))
        if not isinstance(value, ir.Value):
            return key, value
        return key, "an operand" if value is OPERAND else self.value(value)


def callee(call: ir.CNode) -> ir.Primitive:
    primitive = primitive_of(call)
    assert primitive is not None
    return primitive
