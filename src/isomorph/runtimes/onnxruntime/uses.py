"""`Uses`: what the nodes of an ONNX model say of its inputs and its constants."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from isomorph.formats.onnx.operators.traits import Trait
from isomorph.formats.onnx.read.tensors import numpy_dtype
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.runtimes.onnxruntime.graphs import attribute, name_of, nested, subgraphs, traits_of
from isomorph.runtimes.runner import Port, Role
from isomorph.structure.traversal import reachable
from isomorph.weights.lazy import Array

_MOVES = Trait.RETYPES | Trait.LAYOUT | Trait.PICKS
_DIVISIONS = "Div", "Mod"
# With these a model sets a size or a position against a number. A window is often added, and then compared.
_COMPARISONS = {"Add", "Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min"}
_COMPARISONS |= {"Mod", "Sub"}
_LENGTH_AXES = 0, 1, -2  # Along the others, a slice most often splits features.
_READ_ANYWHERE = ("Gather", 0), ("Gemm", 1), ("MatMul", 1)
# An operand, with its position among those of its node.
_Use = tuple[pb.NodeProto, int]


class Uses:
    """The producer and the users of each value, at any depth. `constants` are the stored tensors by name."""

    def __init__(self, nodes: Sequence[pb.NodeProto], constants: Mapping[str, Array]) -> None:
        self._nodes, self._constants = list(nested(nodes))[::-1], constants  # Operands come first.
        self._users: dict[str, list[_Use]] = defaultdict(list)
        self._producers: dict[str, pb.NodeProto] = {}
        for node in self._nodes:
            self._producers |= dict.fromkeys(node.output, node)
            for position, name in enumerate(node.input):
                self._users[name].append((node, position))

    def ports(self, graph: pb.GraphProto) -> list[Port]:
        graphs = [graph, *(each for node in self._nodes for each in subgraphs(node))]
        outputs = {output.name for each in graphs for output in each.output}
        defaults = {each.name for each in graph.initializer}
        return [self._port(info, info.name in defaults, info.name in outputs) for info in graph.input]

    def is_table(self, name: str) -> bool:
        return any(
            position == 0 and traits_of(node).has(Trait.PICKS)
            for node, position in self._after(name, Trait.RETYPES | Trait.LAYOUT)
        ) or any(
            position == table for node, position in self._users[name] for _, table in traits_of(node).lookups
        )

    def unaligned(self) -> set[str]:
        """The constants that onnxruntime reads at any address, since it only packs them or copies rows."""
        return {
            name
            for name, array in self._constants.items()
            if array.dtype == np.float32
            and all((name_of(node), position) in _READ_ANYWHERE for node, position in self._users[name])
        }

    def fixed(self) -> set[str]:
        """The names of the values that follow from constants alone."""
        names = {"", *self._constants}
        for node in self._nodes:
            if names.issuperset(node.input) and not subgraphs(node) and not traits_of(node).has(Trait.RANDOM):
                names.update(node.output)
        return names - {""}

    def thresholds(self, positions: Sequence[str]) -> set[int]:
        """The numbers that a size, or one of the inputs that are `positions`, is set against."""

        def passes(node: pb.NodeProto, position: int) -> bool:
            row = traits_of(node)
            return (row.data is None or position in row.data) and not (
                row.has(Trait.LAYER) or position in row.indices
            )

        sizes = [node.output[0] for node in self._nodes if traits_of(node).has(Trait.MEASURES)]
        compared = [
            node for node, _ in self._reach([*sizes, *positions], passes) if node.op_type in _COMPARISONS
        ]
        arrays = [self._constant(name) for node in compared for name in node.input]
        arrays += [self._constant(name) for x in self._nodes if x.op_type == "Trilu" for name in x.input[1:]]
        starts = (self._constant(name) for x in self._nodes if x.op_type == "Slice" for name in x.input[1:2])
        arrays += [each[each < 0] for each in starts if each is not None]  # The last so many.
        # Positions may also be counted from a mask, so any integer that is compared may be a length.
        tests = (node for node in self._nodes if node.op_type in _COMPARISONS or node.op_type == "TopK")
        arrays += [
            x
            for node in tests
            for name in node.input
            if (x := self._constant(name)) is not None and x.dtype.kind == "i"
        ]
        for node in (each for each in self._nodes if each.op_type == "Slice" and len(each.input) > 3):
            axes = self._constant(node.input[3])
            if axes is not None and axes.size == 1 and axes.item() in _LENGTH_AXES:  # The first so many.
                arrays.append(self._constant(node.input[2]))
        numbers = [abs(each.item()) for each in arrays if each is not None and each.size == 1]
        numbers += [attribute(node, "local_window_size", 0) for node in self._nodes]
        return {int(each) for each in numbers if np.isfinite(each)}

    def _port(self, info: pb.ValueInfoProto, is_optional: bool, is_output: bool) -> Port:
        name, tensor = info.name, info.type.tensor_type
        if not info.type.HasField("tensor_type"):
            return Port(name, None, None)
        dtype, shape = numpy_dtype(tensor.elem_type), [_size(each) for each in tensor.shape.dim]
        limits = [
            table.shape[attribute(node, "axis", 0)]
            for node, position in self._after(name, _MOVES)
            for indices, at in traits_of(node).lookups
            if indices == position
            and (table := self._constant(node.input[at], Trait.RETYPES)) is not None
            and -table.ndim <= attribute(node, "axis", 0) < table.ndim
        ]
        channels = [
            kernel.shape[1] * attribute(node, "group", 1)
            for node, position in self._after(name, Trait.RETYPES)
            if position == 0
            and (at := traits_of(node).kernel)
            and (kernel := self._constant(node.input[at], Trait.RETYPES)) is not None
            and kernel.ndim > 1
        ]
        if channels and len(shape) > 1:  # Some exporters leave even the number of colours symbolic.
            shape[1] = channels[0]
        declared = tuple(shape) if tensor.HasField("shape") else None
        is_fixed = declared is not None and all(isinstance(size, int) for size in declared)
        is_measured = all(position == traits_of(node).unread for node, position in self._users[name])
        is_integer = dtype.kind in "iu"
        growing = [
            attribute(node, "axis", 0)
            for node, position in self._after(name, Trait.RETYPES)
            if node.op_type == "Concat" and position == 0 and len(shape) > 2 and not is_integer
            if any(each in self._producers for each in node.input[1:])
        ]
        axes = [axis for axis in growing if abs(axis) < len(shape) and type(shape[axis]) is not int]
        return Port(
            name,
            dtype,
            declared,
            min(limits, default=None),
            is_optional,
            is_unused=not is_output and (not self._users[name] or (is_fixed and is_measured)),
            role="cache" if axes else "" if limits else self._role(name, is_integer, len(shape)),
            past_axis=axes[0] if axes else -2,
            is_positive=self._is_positive(name, is_integer),
            default=self._constants.get(name) if is_optional else None,
        )

    def _role(self, name: str, is_integer: bool, rank: int) -> Role:
        for node, position in self._after(name, _MOVES):
            row, users = traits_of(node), [user.op_type for user, _ in self._users[node.output[0]]]
            first = self._constant(node.input[0])
            if position in row.masks or (
                node.op_type == "Add" and "Softmax" in users and rank > 2 and not is_integer
            ):
                return "mask" if is_integer else "bias"
            if is_integer and node.op_type == "Cast" and attribute(node, "to", 0) == pb.TensorProto.BOOL:
                return "mask"
            if (
                node.op_type == "Sub"
                and first is not None
                and (first == 1).all()
                and self._feeds_softmax(node)
            ):
                return "mask"
        uses = self._after(name, _MOVES)
        return "index" if is_integer and any(at in traits_of(node).indices for node, at in uses) else ""

    def _feeds_softmax(self, node: pb.NodeProto) -> bool:
        """Whether its result is scaled, and then goes into attention."""
        uses = list(self._reach(node.output, lambda each, _: traits_of(each).has(_MOVES | Trait.BROADCASTS)))
        return any(each.op_type in ("Mul", "Where") for each, _ in uses) and any(
            each.op_type == "Softmax" or position in traits_of(each).masks for each, position in uses
        )

    def _is_positive(self, name: str, is_integer: bool) -> bool:
        def passes(node: pb.NodeProto, position: int) -> bool:
            row = traits_of(node)
            keeps_numbers = row.has(_MOVES | Trait.BROADCASTS | Trait.SAME_SHAPE) or node.op_type == "Concat"
            return keeps_numbers and not row.has(Trait.LAYER) and row.results != ("bool",)

        for node, position in self._reach([name], passes):
            row = traits_of(node)
            if row.data is None:
                if is_integer or node.op_type == "Range":
                    return True
            elif (
                position not in row.data and node.op_type not in ("NonMaxSuppression", "NonZero", "Unique")
            ) or (is_integer and (position in row.indices or (position == 1 and node.op_type in _DIVISIONS))):
                return True
        return False

    def _after(self, name: str, through: Trait) -> Iterator[_Use]:
        """The uses of a value, and of what such operators make of it."""
        return self._reach([name], lambda node, position: position == 0 and traits_of(node).has(through))

    def _reach(self, names: Sequence[str], passes: Callable[[pb.NodeProto, int], bool]) -> Iterator[_Use]:
        def results(name: str) -> list[str]:
            return [each for use in self._users[name] if passes(*use) for each in use[0].output if each]

        return (use for name in reachable(names, results) for use in self._users[name])

    def _constant(self, name: str, through: Trait = Trait.RETYPES | Trait.LAYOUT) -> Array | None:
        """The stored tensor that a value is, but for such operators."""
        while name not in self._constants and name in self._producers:
            if not traits_of(self._producers[name]).has(through):
                break
            name = self._producers[name].input[0]
        return self._constants.get(name)


def _size(dimension: pb.TensorShapeProto.Dimension) -> int | str | None:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    return dimension.dim_param if dimension.dim_param.strip("?") else None
