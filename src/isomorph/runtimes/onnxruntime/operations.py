"""`Operations`: describes an ONNX model's nodes to `check`, and knows the levels of its quantised values."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from isomorph import ir
from isomorph.compare.graphs.dialect import Dialect
from isomorph.formats.onnx.operators.traits import Trait, traits
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.runtimes.onnxruntime.graphs import traits_of
from isomorph.runtimes.onnxruntime.interpreter import Step
from isomorph.runtimes.runner import Operation, is_float
from isomorph.weights.dtypes import is_integer, value_range
from isomorph.weights.lazy import Array

if TYPE_CHECKING:
    from isomorph.runtimes.onnxruntime.precision import Widening


class Operations:
    """`parts` are the calls and constants of the loaded model, and `tensors` its stored ones by name.

    `nodes` are the protos of the main graph, in order, and `everything` those at any depth.
    """

    def __init__(
        self,
        dialect: Dialect,
        parts: Sequence[Any],
        tensors: Mapping[str, Array],
        nodes: Sequence[pb.NodeProto],
        everything: Sequence[pb.NodeProto],
    ) -> None:
        self._dialect, self._tensors = dialect, tensors
        self._calls = {x.name: x for x in parts if isinstance(x, ir.CNode) and not dialect.projection(x)}
        # The scale, zero point and type of each value that is quantised as a whole, as its users take it.
        self.levels: dict[str, tuple[float, int, str]] = {}
        for node in everything:
            for position in filter(traits_of(node).levels.__contains__, range(len(node.input))):
                name, *names = [*node.input[position:], "", "", ""][:3]
                scale = tensors.get(names[0])
                zero = tensors.get(names[1]) if names[1] else np.zeros((), np.uint8)
                if scale is not None and zero is not None and scale.size == zero.size == 1:
                    self.levels[name] = float(scale.item()), int(zero.item()), zero.dtype.name
        for node in reversed(nodes if self.levels else ()):
            if traits_of(node).has(Trait.LAYOUT | Trait.PICKS) and node.output[0] in self.levels:
                self.levels.setdefault(node.input[0], self.levels[node.output[0]])

    def describe(self, step: Step, constants: Mapping[str, Array], widening: "Widening | None") -> Operation:
        """`constants` are the stored tensors of the main graph."""
        node, row, call = step.node, traits(step.operator), self._calls.get(step.results[0])
        tensors = [constants[name] for name in step.operands if name in constants]
        is_quantised = self._dialect.is_quantised(step.operator)
        return Operation(
            node.op_type,
            step.operands,
            step.results,
            self._dialect.module(call) if call else "",
            partial(self._label, node.op_type, call, is_quantised) if call else None,
            only_moves=row.has(Trait.LAYOUT),
            only_sizes=row.unread == 0 and not row.has(Trait.RANDOM),
            takes_weight=step.has_graphs
            or any(each.size > 1 and (is_float(each) or each.itemsize == 1) for each in tensors),
            is_quantised=is_quantised and (not widening or widening.keeps_rounding(node)),
            sorts=node.op_type == "TopK",
            bounds=self._bounds(node) if widening else None,
        )

    def scale_and_zero(self, node: pb.NodeProto, name: str, values: Mapping[str, Any]) -> tuple[float, float]:
        """Of one result of a node. The scale is 0 for a value that is not quantised as a whole."""
        if node.op_type == "DynamicQuantizeLinear" and name == node.output[0] and all(node.output):
            return values[node.output[1]].item(), values[node.output[2]].item()
        return self.levels.get(name, (0, 0, ""))[:2]

    def _bounds(self, node: pb.NodeProto) -> tuple[float, float] | None:
        """The range of the levels that a node gives or dequantises."""
        name = node.input[0] if node.op_type == "DequantizeLinear" else node.output[0]
        scale, zero, dtype = self.levels.get(name, (0, 0, ""))
        if not is_integer(dtype) or name in self._tensors:
            return None
        low, high = sorted((each - zero) * scale for each in value_range(dtype))
        return low, high

    def _label(self, operator: str, call: ir.CNode, is_quantised: bool, in_full: bool) -> str:
        dialect = self._dialect
        constants = [x.value for x in call.inputs[1:] if isinstance(x, ir.ValueNode) and not is_quantised]
        numbers = [
            dialect.value(each)
            for each in constants
            if isinstance(each, ir.TensorValue) and not each.shape and is_float(each.value)
        ]
        if not in_full:
            return f"{operator}({', '.join(numbers)})" if numbers else operator
        attributes = dialect.digest(call) or ", ".join(
            f"{key}={dialect.value(each)}" for key, each in sorted(dialect.attributes(call).items())
        )
        head = f"{operator}<{attributes}>" if attributes else operator
        return f"{head}({', '.join(['...', *numbers])})"
