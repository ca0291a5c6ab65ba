"""`OnnxRunner`: ONNX's side of the seam that `check` runs models through."""

import copy
import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from isomorph import ir
from isomorph.formats.onnx.names import operator_name
from isomorph.formats.onnx.operators.traits import Trait
from isomorph.formats.onnx.read.load import load_with_proto
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.formats.onnx.view import view
from isomorph.programs.program import Place
from isomorph.runtimes.onnxruntime.graphs import (
    Rule,
    live_nodes,
    name_of,
    nested,
    operands,
    rewritten,
    traits_of,
)
from isomorph.runtimes.onnxruntime.interpreter import Interpreter, Step, StepError
from isomorph.runtimes.onnxruntime.linking import linked
from isomorph.runtimes.onnxruntime.operations import Operations
from isomorph.runtimes.onnxruntime.sessions import Session, aligned, data_type_of, provider_named, type_proto
from isomorph.runtimes.onnxruntime.uses import Uses
from isomorph.runtimes.onnxruntime.weights import stored_tensors, weights
from isomorph.runtimes.runner import (
    Feeds,
    Operation,
    Precision,
    Replaceable,
    Replacer,
    RunError,
    StoredWeight,
    Widenable,
    is_float,
    narrowest,
)
from isomorph.runtimes.text import tokenizer_in
from isomorph.structure import AccessPath
from isomorph.structure.terms.walking import walk
from isomorph.weights.dtypes import value_range
from isomorph.weights.lazy import Array

# Importing `onnx` takes a quarter of a small check, so what needs it waits until a model is rewritten.
if TYPE_CHECKING:
    from isomorph.runtimes.onnxruntime.precision import Widening

_NARROW: dict[int, Precision] = {pb.TensorProto.FLOAT16: "float16", pb.TensorProto.BFLOAT16: "bfloat16"}
# A rewritten model takes larger constants as inputs, so they are not copied. Smaller ones may decide shapes.
_MOST_EMBEDDED = 1024
# A Loop may never end on some inputs. It gets so many times the slowest run so far, or these seconds.
_PATIENCE, _LEAST_PATIENCE = 1000, 10
_WITH_TF32 = "CUDA", "Tensorrt"  # These providers multiply float32 in it by default.


class OnnxRunner(Replaceable, Widenable):
    """Holds the model's value, and its nodes without their weights."""

    def __init__(self, source: str | pb.ModelProto, is_text: bool, provider: str | None) -> None:
        model, proto, raw_data = load_with_proto(source)
        self._source, graph = proto if is_text else source, proto.graph  # onnxruntime reads no text.
        self.name, self.is_file = (source, True) if isinstance(source, str) else ("", False)
        self._folder = os.path.dirname(os.path.abspath(source)) if isinstance(source, str) else None
        # Hubs keep the ONNX files in a folder of their own.
        self.tokenizer = tokenizer_in([Path(self._folder), Path(self._folder).parent] if self._folder else ())
        self._program = self.program = view(Place(model, AccessPath.root()))
        self._dialect = self.program.dialect
        parts: list[Any] = list(walk(model, of=(ir.CNode, ir.ValueNode)))
        self._tensors = stored_tensors(parts)
        own = {each.name for each in graph.initializer} | {
            name for each in graph.node if each.op_type == "Constant" for name in each.output
        }
        self._constants = {name: array for name, array in self._tensors.items() if name in own}
        for tensor, raw in zip(graph.initializer, raw_data, strict=False):
            if raw is not None and tensor.name not in self._constants:  # It becomes a node.
                tensor.raw_data = bytes(raw)
        self._nodes = live_nodes(graph, self._constants)
        self._uses = Uses(self._nodes, self._tensors)
        self.inputs = self._uses.ports(graph)
        self._interface = pb.GraphProto(name="model", input=graph.input)
        self._outputs = [each.name for each in graph.output]
        functions = [
            each
            for each in proto.functions
            if operator_name(each.domain, each.name, each.overload) in model.functions  # Only those in use.
        ]
        self._header = pb.ModelProto(
            ir_version=max(proto.ir_version, 4), opset_import=proto.opset_import, functions=functions
        )
        bodies = [node for each in self._header.functions for node in each.node]
        self._everything = everything = list(nested([*self._nodes, *bodies]))
        random = {node.op_type for node in everything if traits_of(node).has(Trait.RANDOM)}
        self.random_operators = sorted(random - {"Dropout"})
        self.forks = {next(filter(None, node.output)) for node in everything if node.op_type == "If"}
        self.precision, self.has_float16 = self._precision(graph, everything, parts)
        self._operations = Operations(self._dialect, parts, self._tensors, self._nodes, everything)
        self._has_loop = any(node.op_type == "Loop" for node in everything)
        self._patience: float | None = None
        self._session: Session | None = None
        self._widening: Widening | None = None
        self._rule: Rule | None = None  # Rewrites each node. Without one, the model runs as its file has it.
        if self.has_float16:
            from isomorph.runtimes.onnxruntime.precision import rounding

            self._rule = partial(rounding, functions=model.functions)
        self._unaligned = self._uses.unaligned()
        self._linked: bytes | None = None
        if isinstance(source, str) and not self._rule:
            self._linked = linked(proto, raw_data, os.path.realpath(source), self._unaligned)
        self._start(self._rule)
        self._provider: str | None = None
        self._uncompiled: OnnxRunner | None = None
        if provider:
            self._uncompiled, self._provider = copy.copy(self), provider_named(provider)
            if self._provider.startswith(_WITH_TF32):
                self.precision = narrowest(self.precision, "tf32")

    def _start(self, rule_in_functions: Rule | None) -> None:
        self._running_header = header = copy.deepcopy(self._header)
        if rule_in_functions:
            for function in header.functions:
                nodes = rewritten(function.node, rule_in_functions)
                del function.node[:], function.value_info[:]
                function.node.extend(nodes)
        self._interpreter = Interpreter(
            header, self._nodes, self._outputs, self._constants, self._unaligned, self._folder, self._rule
        )

    def run(self, feeds: Feeds) -> dict[str, Any]:
        self._session = self._session or self._whole_session()
        if self._rule and not self._provider:
            feeds = {name: x for name, x in self._constants.items() if x.size > _MOST_EMBEDDED} | dict(feeds)
        start = time.perf_counter()
        outputs = self._session.run(_aligned(feeds), may_be_long=True, seconds=self._patience)
        if self._has_loop:
            self._patience = max(self._patience or _LEAST_PATIENCE, _PATIENCE * (time.perf_counter() - start))
        return dict(zip(self._session.types, outputs, strict=True))

    def run_optimised(self, feeds: Feeds, may_saturate: bool = True) -> dict[str, Any] | None:
        if self._provider:  # Then every run is.
            return None
        session = Session(self._file(), "shipped" if may_saturate else "unsaturated", self._folder)
        # A copy, or each output would keep the session's whole arena alive.
        return dict(zip(session.types, copy.deepcopy(session.run(_aligned(feeds), True)), strict=True))

    def uncompiled(self) -> "OnnxRunner | None":
        return self._uncompiled

    def close(self) -> None:
        self._session = None
        if self._uncompiled:
            self._uncompiled.close()

    def thresholds(self, feeds: Feeds) -> Collection[int]:
        return self._uses.thresholds([name for name in feeds if "position" in name.lower()])

    def weights(self) -> Sequence[StoredWeight]:
        return list(weights(self._program, self._everything, self._tensors, self._uses))

    def widened(self, taken: Mapping[str, Array]) -> "OnnxRunner":
        from isomorph.runtimes.onnxruntime.precision import Widening, widen_type

        wide = copy.copy(self._uncompiled or self)
        wide._constants = {
            name: taken.get(name, each.astype(np.float32) if _is_16_bits(each) else each)
            for name, each in self._constants.items()
        }
        wide._rule = wide._widening = rule = Widening(self._tensors, self._uses.fixed(), taken)
        wide._interface, wide._session = copy.deepcopy(self._interface), None
        for info in wide._interface.input:
            widen_type(info.type)
        wide._start(Widening({}, (), {}))
        quantised = (node for node in self._everything if traits_of(node).has(Trait.QUANTISED))
        has_ranges = not self._uses.fixed().issuperset(self._operations.levels)
        wide.precision = "quantised" if has_ranges or any(map(rule.keeps_rounding, quantised)) else "float32"
        return wide

    def replace(self, feeds: Feeds, replacer: Replacer, in_bodies: bool = False) -> dict[str, Any]:
        exact: dict[str, Array] = {}  # The replacements of quantised values, before they were rounded.

        def observe(step: Step, outer: Step, values: dict[str, Any]) -> None:
            operation, proto = self._operation(step), step.node
            if step is not outer and not operation.module:
                operation = operation._replace(module=self._operation(outer).module)
            if proto.op_type == "DequantizeLinear" and proto.input[0] in exact:
                values[proto.output[0]] = exact.pop(proto.input[0]).astype(values[proto.output[0]].dtype)
            for name in operation.results:
                if not isinstance(array := values[name], np.ndarray):
                    replacer(operation, name, np.zeros(0), 0)  # What flows through it can still be followed.
                    continue
                is_rounded = array.dtype.kind in "iu"
                has_levels = is_rounded or self._widening
                scale, zero = self._operations.scale_and_zero(proto, name, values) if has_levels else (0, 0)
                shown = (array.astype(np.float32) - zero) * np.float32(scale) if scale else array
                new = replacer(operation, name, shown, abs(scale) if is_rounded else 0)
                if new is not None and scale and is_rounded:
                    exact[name], levels = new, np.rint(np.nan_to_num(new) / scale) + zero
                    values[name] = np.asarray(levels.clip(*value_range(array.dtype.name)), array.dtype)
                elif new is not None:
                    values[name] = np.asarray(new / np.float32(scale) + zero) if scale else new

        try:
            return self._interpreter.run(feeds, observe, set(), in_bodies)
        except StepError as error:
            error.operation = self._operation(error.step)
            raise

    def branches(self, feeds: Feeds) -> set[tuple[str, str]]:
        taken: set[tuple[str, str]] = set()
        self._interpreter.run(feeds, lambda *_: None, taken, in_bodies=True)
        return taken

    def _whole_session(self) -> Session:
        if self._provider:
            return Session(self._file(), "shipped", self._folder, self._provider)
        if self._rule:
            return Session(self._rewritten(self._rule), "whole", self._folder)
        if self._linked:
            with suppress(RunError):  # Some paths may hold no external data. Any other error comes again.
                return Session(self._linked, "whole", os.path.dirname(os.path.realpath(self.name)))
        return Session(self._file(), "whole", self._folder)

    def _file(self) -> str | bytes:
        return self._source if isinstance(self._source, str) else self._source.SerializeToString()

    def _rewritten(self, rule: Rule) -> bytes:
        from onnx import numpy_helper

        model = copy.deepcopy(self._running_header)
        graph = model.graph
        graph.CopyFrom(self._interface)
        declared = {each.name for each in graph.input}
        for name, array in self._constants.items():
            if array.size <= _MOST_EMBEDDED:
                graph.initializer.append(numpy_helper.from_array(array, name))
            elif name not in declared:
                graph.input.append(pb.ValueInfoProto(name=name, type=type_proto(array, None)))
        for node in rewritten(self._nodes, rule):
            if node.op_type == "Constant" and node.output[0] in declared:  # The default of an input.
                graph.initializer.append(node.attribute[0].t)
                graph.initializer[-1].name = node.output[0]
            else:
                graph.node.append(node)
        # Old files list even their unused weights among the inputs.
        used = {*self._outputs, *(name for node in self._nodes for name in operands(node))}
        idle = {port.name for port in self.inputs or () if port.is_optional and port.name not in used}
        needed = [each for each in graph.input if each.name not in idle]
        del graph.input[:]
        graph.input.extend(needed)
        graph.output.extend(pb.ValueInfoProto(name=name) for name in self._outputs)
        return bytes(model.SerializeToString())

    def _precision(
        self, graph: pb.GraphProto, nodes: Sequence[pb.NodeProto], parts: Sequence[Any]
    ) -> tuple[Precision, bool]:
        """The narrowest type that the model computes in, and whether it has float16 at all."""
        types = {each.type.tensor_type.elem_type for each in graph.input}
        types |= {
            each.i for node in nodes if node.op_type == "Cast" for each in node.attribute if each.name == "to"
        }
        arrays = [
            each.value.value
            for each in parts
            if isinstance(each, ir.ValueNode) and isinstance(each.value, ir.TensorValue)
        ]
        types |= set(map(data_type_of, {array.dtype for array in arrays}))
        names = {pb.TensorProto.DataType.Name(each) for each in types & set(pb.TensorProto.DataType.values())}
        is_quantised = any(name.startswith(("FLOAT8", "FLOAT6", "FLOAT4")) for name in names) or any(
            self._dialect.is_quantised(name_of(node)) for node in nodes
        )
        narrow = (_NARROW[each] for each in types & _NARROW.keys())
        return "quantised" if is_quantised else narrowest("float32", *narrow), "FLOAT16" in names

    def _operation(self, step: Step) -> Operation:
        step.operation = step.operation or self._operations.describe(step, self._constants, self._widening)
        return step.operation


def _aligned(feeds: Feeds) -> Feeds:
    return {name: aligned(each) for name, each in feeds.items()}


def _is_16_bits(array: Array) -> bool:
    return is_float(array) and array.itemsize == 2
