"""The words for one family of graphs."""

from collections.abc import Mapping, Sequence

from isomorph import ir
from isomorph.compare.graphs.edits import Vertex
from isomorph.compare.tensors import tensor_label
from isomorph.ir.base import render
from isomorph.ir.graph import primitive_of

_WIDTH = 80
_ELEMENTS_SHOWN = 8


def is_small(value: ir.Value) -> bool:
    """Whether `Spelling.value` shows all of it."""
    if not isinstance(value, ir.TensorValue):
        return len(render(value, limit=_WIDTH)) <= _WIDTH
    return len(value.shape) <= 1 and sum(value.shape) <= _ELEMENTS_SHOWN


class Spelling:
    """Spells plain `ir` graphs. A front end subclasses it to hide how it encodes its programs."""

    # What stands before the name of a call.
    sigil = "%"
    parameter_noun = "parameter"

    def value(self, value: ir.Value) -> str:
        if isinstance(value, ir.TensorValue) and not is_small(value):
            return tensor_label(value.value)
        return render(value, limit=_WIDTH)

    def constant(self, node: ir.ValueNode) -> str:
        """A constant where it is an operand."""
        return node.name or self.value(node.value)

    def constant_noun(self, node: ir.ValueNode) -> str:
        return "constant"

    def abstract(self, abstract: ir.Abstract | None) -> str:
        return "no type" if abstract is None else render(abstract, limit=_WIDTH)

    def operator(self, call: ir.CNode) -> str | None:
        """None if the callee is not a primitive, and so is spelled like an operand."""
        primitive = primitive_of(call)
        return None if primitive is None else primitive.name

    def attributes(self, call: ir.CNode) -> Mapping[str, ir.Value]:
        """The attributes that a line shows."""
        primitive = primitive_of(call)
        return {} if primitive is None else primitive.attributes

    def attribute(self, call: ir.CNode, key: str) -> tuple[str, str | None]:
        """What a message calls this attribute, and its value; None if the call has none."""
        value = self.attributes(call).get(key)
        return key, None if value is None else self.value(value)

    def default(self, call: ir.CNode, key: str) -> str | None:
        """What leaving this attribute out means, if that is known."""
        return None

    def results(self, call: ir.CNode, users: Sequence[Vertex]) -> list[str] | None:
        """The names left of the equals sign, if there is more than the call's own."""
        return None

    def returns(self, call: ir.CNode) -> bool:
        """Whether the call only gathers the results of its graph."""
        return False

    def graph_label(self, holder: ir.CNode, position: int) -> str | None:
        """The role of the nested graph that stands at this position of a call."""
        return None

    def outer_scope(self) -> tuple[str, ...]:
        """What encloses the root."""
        return ()

    def verb(self, removed: Sequence[str], added: Sequence[str]) -> str | None:
        """A better word than "replaced" for putting these operators in the place of those."""
        return None
