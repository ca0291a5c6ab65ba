"""The dialect of JAX programs."""

import re

from isomorph import ir
from isomorph.formats.traced.dialect import TracedDialect
from isomorph.formats.traced.model import TracedProgram
from isomorph.structure.tensors.labels import shortest

# A path two containers deep in an argument, such as `args[0]['layers'][3]`.
_NESTED = re.compile(r"\w+(\[[^]]*\]|\.\w+){3}")


class JaxDialect(TracedDialect):
    """In JAX, the weights of a model are as a rule its inputs, in a tree of their own."""

    def __init__(self, program: TracedProgram) -> None:
        super().__init__(program)
        inputs = zip(program.graph.parameters, program.inputs, strict=True)
        self._nested = frozenset(parameter for parameter, path in inputs if _NESTED.match(path))

    def value(self, value: ir.Value) -> str:
        match value:  # A NumPy scalar in a parameter holds all its digits, since they are in fingerprints.
            case ir.Primitive(
                name="float16" | "float32" as dtype, attributes={"value": ir.StringImm(value=text)}
            ):
                return f"{dtype}({shortest(float(text), dtype)})"
        return super().value(value)

    def type(self, value: ir.Value) -> str:
        is_weak = isinstance(value, ir.FloatImm | ir.IntImm | ir.UIntImm)
        return f"weak {self.abstract(ir.AbstractTensor(value.type, ()))}" if is_weak else super().type(value)

    def is_of_module(self, parameter: ir.Parameter) -> bool:
        return parameter in self._nested
