"""`OnnxCall`: one node as its definition sees it."""

from collections.abc import Callable, Sequence
from typing import Any

from isomorph import ir
from isomorph.formats.onnx.names import EMPTY_LIST, OUTPUTS, output_count
from isomorph.programs.canonical.builder import StepBuilder, integers, number
from isomorph.programs.canonical.shapes import Integers
from isomorph.programs.canonical.steps import Edge, Lowered
from isomorph.structure import structural_hash
from isomorph.weights.weight import Weight

# Takes the call and then its operands, and gives its result, or a list of them.
Definition = Callable[..., Lowered | list[Any]]

# These choose a precision or a spelling. A change to one is still listed, as an edit of the node.
_IMMATERIAL = frozenset(
    {"accuracy_level", "allowzero", "consumed_inputs", "momentum", "saturate", "stash_type", OUTPUTS}
)
# What a definition raises for a node that it does not cover. Nodes are not validated, so their operands and
# attributes may be of any number and kind.
NOT_COVERED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


class OnnxCall:
    """A node's attributes, and the builder.

    A definition's result is used only if it has read every attribute, so an unknown one is never ignored.
    """

    def __init__(self, build: StepBuilder, primitive: ir.Primitive, opset: int | None) -> None:
        self.build, self.name, self.opset = build, primitive.name, opset
        self.attributes, self.outputs = primitive.attributes, output_count(primitive.attributes)
        self.unread = set(self.attributes) - _IMMATERIAL

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        return _plain(self.attributes[name]) if name in self.attributes else default

    def number(self, name: str, default: float) -> Weight:
        return number(self.get(name, default))

    def expect(self, **values: object) -> None:
        """Raise unless these attributes have these values, their defaults, which are all that is covered."""
        if any(self.get(name, value) != value for name, value in values.items()):
            raise ValueError("an attribute is not at its default")

    def integers(self, name: str, operand: Lowered | None) -> Integers:
        """A list that older opsets give as an attribute, and newer ones as an operand.

        Empty if neither does.
        """
        return tuple(self.get(name, ())) if operand is None else integers(operand)

    def known(self, name: str, operand: Lowered | None) -> list[int]:
        found = self.integers(name, operand)
        if found is None or None in found:
            raise ValueError("the list depends on a shape")
        return [each for each in found if each is not None]

    def settings(self, **defaults: object) -> str:
        """Reads all remaining attributes into one text, less those whose every item is at its default."""
        values = {name: self.get(name) for name in sorted(self.unread)}
        items = {name: set(each) if isinstance(each, tuple) else {each} for name, each in values.items()}
        return repr({name: each for name, each in values.items() if items[name] != {defaults.get(name)}})


def padded(operands: Sequence[Lowered | None], count: int) -> list[Lowered | None]:
    """The operands, with None for each optional one that is left off the end."""
    if len(operands) > count:
        raise ValueError("there are too many operands")
    return [*operands, *[None] * (count - len(operands))]


def data(value: Lowered | None) -> Edge:
    if not isinstance(value, Edge):
        raise ValueError("the operand is no data")
    return value


def weight(value: Lowered | None) -> Weight:
    if not isinstance(value, Weight):
        raise ValueError("the operand is no constant")
    return value


def _plain(value: ir.Value) -> Any:
    match value:
        case ir.IntImm() | ir.FloatImm() | ir.StringImm():
            return value.value
        case ir.ValueTuple():
            return tuple(map(_plain, value))
        case ir.TensorValue():
            return Weight.of(value.value, structural_hash(value))
        case ir.Primitive(name=name) if name == EMPTY_LIST:
            return ()
    raise ValueError("the attribute is no plain value")
