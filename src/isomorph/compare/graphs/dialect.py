"""`Dialect`: how a family of graphs encodes its programs in the IR, and what it calls things."""

from collections.abc import Mapping, Sequence

from isomorph import ir
from isomorph.ir.base import render
from isomorph.ir.graph import primitive_of
from isomorph.structure.tensors.labels import tensor_label

# What the matcher pairs. Constants are no vertices: they are part of the label of the call that uses them.
Vertex = ir.CNode | ir.Parameter | ir.FuncGraph

LONG_LIST = 12  # A list of more items is summarised, like a tensor.
_WIDTH = 80
_ELEMENTS_SHOWN = 8


def is_small(value: ir.Value) -> bool:
    """Whether a value is small enough for `Dialect.value` to show all of it."""
    if not isinstance(value, ir.TensorValue):
        return len(render(value, limit=_WIDTH)) <= _WIDTH
    return len(value.shape) <= 1 and sum(value.shape) <= _ELEMENTS_SHOWN


class Dialect:
    """The dialect of plain `ir` graphs. A format overrides what is different in its own.

    The first few members decide what is matched and tolerated. The others only choose words.
    """

    # Whether the parameters of the root are paired by name, where the names allow it.
    named_inputs = False
    # The names of the operands of the call that gathers the root's results, if those names count.
    output_names: Sequence[str] = ()
    # What stands before the name of a call.
    sigil = "%"
    names_graphs_by_role = False  # Whether the constant that holds a nested graph is called, say, "body".
    parameter_noun = "parameter"

    def projection(self, call: ir.CNode) -> tuple[ir.CNode, int] | None:
        """If the call only picks one result of another call: that call and the position. It is no vertex."""
        return None

    def returns(self, call: ir.CNode) -> bool:
        """Whether the call only gathers the results of its graph."""
        return False

    def follows(self, call: ir.CNode) -> bool:
        """Whether the call's last operand is no data, but a call with an effect, after which it runs."""
        return False

    def is_builtin(self, call: ir.CNode) -> bool:
        """Whether the call's graphs are a function of the framework, which its users take for an operator."""
        return False

    def is_weight(self, node: ir.ValueNode) -> bool:
        """Whether a constant is learned data, to which a tolerance applies."""
        return False

    def module(self, call: ir.CNode) -> str:
        """The path of the module that made a call, such as "encoder.layer.3.output.dense", or ""."""
        return ""

    def source_line(self, call: ir.CNode) -> str:
        """The line of the user's code that made a call, such as "model.py:12", or ""."""
        return ""

    def noun(self, parameter: ir.Parameter) -> str:
        """What to call a parameter."""
        return self.parameter_noun

    def is_of_module(self, parameter: ir.Parameter) -> bool:
        """Whether a parameter of the root is some module's tensor, and so comes and goes with its calls."""
        return False

    def folder(self, name: str) -> str:
        """The start of a name that lines may leave out among its neighbours, or "". Also a folder's parent.

        Exporters name values like files, so "/encoder/layer.0/Add" is in "/encoder/layer.0/".
        """
        return name[: name.rfind("/", 0, -1) + 1] if name.startswith("/") and "/" in name[1:-1] else ""

    def value(self, value: ir.Value) -> str:
        if isinstance(value, ir.TensorValue) and not is_small(value):
            return tensor_label(value.value)
        return render(value, limit=_WIDTH)

    def type(self, value: ir.Value) -> str:
        return (
            tensor_label(value.value)
            if isinstance(value, ir.TensorValue)
            else render(value.type, limit=_WIDTH)
        )

    def constant(self, node: ir.ValueNode) -> str:
        """How a constant is written as an operand."""
        return node.name or self.value(node.value)

    def abstract(self, abstract: ir.Abstract | None) -> str:
        return "no type" if abstract is None else render(abstract, limit=_WIDTH)

    def operator(self, call: ir.CNode) -> str | None:
        """The name of the call's operator, or None if the callee is no primitive."""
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

    def default(self, call: ir.CNode, key: str) -> ir.Value | str | None:
        """What leaving this attribute out means, as a value or in words, if that is known."""
        return None

    def digest(self, call: ir.CNode) -> str | None:
        """A few words that stand for all the attributes of a call whose attributes are a model's data."""
        return None

    def results(self, call: ir.CNode, users: Sequence[Vertex]) -> list[str] | None:
        """The names left of the equals sign, if there is more than the call's own."""
        return None

    def graph_label(self, holder: ir.CNode, position: int) -> str | None:
        """The role of the nested graph that stands at this position of a call."""
        node = holder.inputs[position]
        return node.name if self.names_graphs_by_role and isinstance(node, ir.ValueNode) else None

    def outer_scope(self) -> tuple[str, ...]:
        """The names of what encloses the root graph, such as its function."""
        return ()

    def is_quantised(self, operator: str) -> bool:
        """Whether an operator works on quantised values."""
        return False
