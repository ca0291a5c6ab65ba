"""Runs shape inference through a model, with a number in place of each symbolic size.

Numbers need no algebra, and a declared size that is wrong for one valid input is wrong.
"""

import re
from collections import defaultdict
from collections.abc import Generator, Hashable, Mapping
from typing import Any, TypeAlias

from isomorph import ir
from isomorph.formats.onnx.names import ATTRIBUTE_REF, output_count
from isomorph.formats.onnx.read.shapes.results import results, short_length
from isomorph.formats.onnx.read.shapes.rules import common
from isomorph.formats.onnx.read.shapes.tensor import FREE, INT32, INT64, Site, Tensor
from isomorph.formats.onnx.read.tensors import Dense, element_type
from isomorph.formats.onnx.read.wiring import Body, Constant, Graph, OnnxCall, OnnxValue, ValueInfo
from isomorph.programs.errors import cannot_decide

# A function is inferred anew for each list of operands, so a few that call each other could ask for any time.
_MAX_CALLS_IN_FUNCTIONS = 1_000_000

_Operands: TypeAlias = tuple[Tensor | None, ...]
# Yields each call of a function with its operands, and is sent the results. Returns its own results.
_Frame: TypeAlias = Generator[tuple[ir.Primitive, _Operands], list[Tensor], list[Tensor]]


class Inference:
    """One run, which holds each `value_info` to what it infers.

    The symbolic sizes take the `numbers` in turn, but for those that `sizes` sets.
    """

    def __init__(
        self, main: Body, functions: Mapping[str, Body], numbers: range, sizes: Mapping[Hashable, int]
    ) -> None:
        self._functions, self._numbers, self._given = functions, numbers, sizes
        # The number for each size that is free: by its name, or else by its place.
        self.samples: dict[Hashable, int] = {}
        self.decided_by_data: set[int] = set()  # The samples that are no input's.
        self.wrong: set[ValueInfo] = set()  # In the element type, the rank or a fixed size.
        self.unproven: set[ValueInfo] = set()  # With a size that was not inferred, and is taken on trust.
        # For each symbolic size, the numbers that it has stood for, and where.
        self.named: dict[str, dict[int, set[ValueInfo]]] = defaultdict(lambda: defaultdict(set))
        self._constants: dict[Constant, Tensor] = {}
        self._results: dict[tuple[object, _Operands], list[Tensor]] = {}
        self._checked: dict[tuple[int, Tensor], tuple[Tensor, bool, bool, list[tuple[str, int]]]] = {}
        self._run(main)

    def size(self, key: Hashable) -> int:
        sample = self.samples.setdefault(key, self._numbers[len(self.samples)])
        return self._given.get(key, sample)

    def _run(self, main: Body) -> None:
        stack: list[tuple[Any, _Frame]] = [(None, self._frame(main, None, {}))]
        sent: Any = None
        budget = _MAX_CALLS_IN_FUNCTIONS
        while stack:
            try:
                callee, operands = key = stack[-1][1].send(sent)
            except StopIteration as stop:
                sent = self._results[stack.pop()[0]] = stop.value
                continue
            if (sent := self._results.get(key)) is None:
                body = self._functions[callee.name]
                if (budget := budget - len(body.calls)) < 0:
                    raise cannot_decide("its functions call each other too often to check their value_info")
                stack.append((key, self._frame(body, operands, callee.attributes)))

    def _frame(self, body: Body, arguments: _Operands | None, bound: Mapping[str, ir.Value]) -> _Frame:
        inputs: dict[OnnxValue, Tensor | None] = {}
        made: dict[OnnxCall, list[Tensor]] = {}

        def known(value: OnnxValue | None) -> Tensor | None:
            if value is None:
                return None
            if value.call:
                return made[value.call][value.index]
            return self._constant(value.constant) if value.constant else inputs.get(value)

        for graph in body.graphs():
            if graph is body.graph and arguments is not None:
                inputs |= zip(graph.inputs, arguments, strict=False)
            else:
                inputs |= zip(graph.inputs, self._inputs(graph), strict=True)
        for call in body.calls:
            operands = tuple(map(known, call.inputs))
            if call.subgraphs:
                branches = [list(map(known, graph.outputs)) for _, graph in call.subgraphs]
                found = self._all_sampled(_of_subgraphs(call, operands, branches), call)
            elif call.operator.is_function:
                attributes = {**call.operator.defaults, **_bind(call, bound)}
                found = yield ir.Primitive(call.operator.name, attributes), operands
                found = [*found, *[Tensor()] * output_count(call.attributes)]
            else:
                found = self._of_operator(call, operands, bound)
            made[call] = found = found.copy()
            for info in body.value_info.get(call, ()):
                found[info.value.index] = self._check(info, found[info.value.index])
        for info in body.value_info.get(None, ()):
            if info.value.call in made or info.value in inputs:
                self._check(info, known(info.value) or Tensor())
        return [known(each) or Tensor() for each in body.graph.outputs]

    def _of_operator(
        self, call: OnnxCall, operands: _Operands, bound: Mapping[str, ir.Value]
    ) -> list[Tensor]:
        if not bound and (found := self._results.get((call.callee, operands))):
            return found
        found = results(call.operator.name, Site(_bind(call, bound), operands, output_count(call.attributes)))
        if not bound and not any(map(_needs_samples, found)):  # The layers of a model repeat each other.
            self._results[call.callee, operands] = found
        return self._all_sampled(found, call)

    def _inputs(self, graph: Graph) -> list[Tensor]:
        tensors = []
        for value, declared, default in zip(graph.inputs, graph.input_types, graph.defaults, strict=True):
            element, shape = tensor_type(declared.abstract)
            if shape is not None:
                shape = tuple(n if isinstance(n, int) else self.size(n) if n else FREE for n in shape)
            # Exporters infer shapes from an input's default.
            contents = self._constant(default.constant).contents if default and default.constant else None
            tensor = Tensor(element, FREE if shape is None and element else shape, contents, not default)
            tensors.append(self._sampled(tensor, value))
        return tensors

    def _constant(self, constant: Constant) -> Tensor:
        if constant not in self._constants:
            stored, tensor = constant.tensor, Tensor(None, constant.tensor.shape)
            if isinstance(stored, Dense):
                is_short = short_length(stored.shape) is not None and stored.data.dtype.kind in "bif"
                contents = tuple(stored.array().reshape(-1).tolist()) if is_short else None
                tensor = Tensor(element_type(stored.data_type), stored.shape, contents)
            self._constants[constant] = tensor
        return self._constants[constant]

    def _all_sampled(self, found: list[Tensor], call: OnnxCall) -> list[Tensor]:
        before = len(self.samples)
        found = [self._sampled(each, (call, i)) for i, each in enumerate(found)]
        self.decided_by_data.update(self._numbers[before : len(self.samples)])
        return found

    def _sampled(self, tensor: Tensor, place: Hashable) -> Tensor:
        """With numbers for what the input data decides: sizes, and integers that may become sizes."""
        if not _needs_samples(tensor):
            return tensor
        if FREE in tensor.shape:
            shape = (self.size((place, i)) if n is FREE else n for i, n in enumerate(tensor.shape))
            return tensor._replace(shape=tuple(shape))
        length = short_length(tensor.shape) or 0
        return tensor._replace(contents=tuple(self.size((place, i)) for i in range(length)))

    def _check(self, info: ValueInfo, inferred: Tensor) -> Tensor:
        """Record how the two agree. Returns `inferred`, with what it lacks taken from `info`."""
        key = id(info.type), inferred
        if key not in self._checked:
            self._checked[key] = self._merged(info.type, inferred)
        merged, is_wrong, is_unproven, names = self._checked[key]
        if is_wrong:
            self.wrong.add(info)
        if is_unproven:
            self.unproven.add(info)
        for name, size in names:
            self.named[name][size].add(info)
        return merged

    def _merged(
        self, declared: ir.Abstract, inferred: Tensor
    ) -> tuple[Tensor, bool, bool, list[tuple[str, int]]]:
        element, shape = tensor_type(declared)
        is_wrong = bool(element and inferred.element and element != inferred.element)
        merged = inferred._replace(element=inferred.element or element)
        if shape is None:
            return merged, is_wrong, False, []
        sizes = [None] * len(shape) if inferred.shape is None else inferred.shape
        if sizes is FREE or len(sizes) != len(shape):
            return merged, True, False, []
        pairs = list(zip(shape, sizes, strict=True))
        is_wrong |= any(isinstance(said, int) and size not in (said, None) for said, size in pairs)
        names = [(said, size) for said, size in pairs if isinstance(said, str) and size is not None]
        trusted = [
            size if size is not None else self.size(said) if said in self.samples else said
            for said, size in pairs
        ]
        merged = merged._replace(shape=tuple(each if isinstance(each, int) else None for each in trusted))
        return merged, is_wrong, inferred.shape is None or None in sizes, names


def tensor_type(abstract: ir.Abstract | None) -> tuple[Any, tuple[int | str | None, ...] | None]:
    """The element type and the shape of a tensor, or of the tensors in a sequence or an optional."""
    while isinstance(abstract, ir.AbstractSequence | ir.AbstractOptional):
        abstract = abstract.element
    if not isinstance(abstract, ir.AbstractTensor):
        return None, None
    element = None if abstract.element == ir.types.Anything() else abstract.element
    if abstract.shape is None:
        return element, None
    # A runtime takes a formula for one more name, and a negative size for an unknown one.
    sizes = (n if n is None or isinstance(n, int) else str(n) for n in abstract.shape)
    return element, tuple(None if re.fullmatch(r"-\d+", str(n)) else n for n in sizes)


def _needs_samples(tensor: Tensor) -> bool:
    if tensor.shape is None or tensor.shape is FREE:
        return False
    is_open = tensor.is_data and tensor.contents is None and tensor.element in (INT32, INT64)
    return FREE in tensor.shape or (is_open and short_length(tensor.shape) is not None)


def _bind(call: OnnxCall, bound: Mapping[str, ir.Value]) -> dict[str, ir.Value]:
    """A call's attributes, with each reference to one of its function's replaced by the value."""
    attributes = dict(call.attributes)
    for key, value in call.attributes.items():
        if isinstance(value, ir.Primitive) and value.name == ATTRIBUTE_REF:
            del attributes[key]
            if (name := getattr(value.attributes["name"], "value", "")) in bound:
                attributes[key] = bound[name]
    return attributes


def _of_subgraphs(call: OnnxCall, operands: _Operands, branches: list[list[Any]]) -> list[Tensor]:
    """What an If gives. The results of a loop are unknown."""
    found: list[Tensor] = []
    if call.operator.name == "If" and operands and operands[0] and len(branches) == 2:
        condition = operands[0]
        if condition.contents:  # The attributes are sorted, so `else_branch` is first.
            branches = [branches[bool(condition.contents[0])]]
        for options in zip(*branches, strict=False):
            shape = common([each and each.shape for each in options], FREE if condition.is_data else None)
            found.append(Tensor(options[0] and options[0].element, shape))
    return [*found, *[Tensor()] * output_count(call.attributes)]
