"""A model or a graph as text that depends only on what counts."""

import re
from collections.abc import Mapping
from typing import Any

from blake3 import blake3

from isomorph import ir
from isomorph.ir.base import quoted
from isomorph.ir.text.spelling import Text
from isomorph.ir.text.writer import Writer
from isomorph.onnx import Model


def canonical_lines(program: Model | ir.FuncGraph) -> list[str]:
    if isinstance(program, Model):
        return _model_lines(program)
    writer = _CanonicalWriter({program: "main"})
    writer.write(program)
    return writer.lines()


def _model_lines(model: Model) -> list[str]:
    functions = sorted(model.functions.items())
    labels: dict[Any, str] = {model.graph: "main"} | {function.graph: name for name, function in functions}
    if model.input_names is not None:
        labels |= zip(model.graph.parameters, model.input_names, strict=True)
    writer = _CanonicalWriter(labels)
    writer.write(model.graph)

    lines = _opsets(model.opsets, "")
    for i, (parameter, default) in enumerate(zip(model.graph.parameters, model.input_defaults, strict=True)):
        name = "" if model.input_names is None else f"{quoted(model.input_names[i])} "
        suffix = "" if default is None else f" = {writer.write(default.value).operand}"
        lines.append(f"input {name}as {writer.write(parameter).bare}{suffix}")
    for i, abstract in enumerate(model.output_types):
        name = str(i) if model.output_names is None else quoted(model.output_names[i])
        lines.append(f"output {name}" + ("" if abstract is None else f": {writer.write(abstract).bare}"))
    for name, function in functions:
        lines.append(f"function {quoted(name)} as {writer.write(function.graph).bare}")
        lines += _opsets(function.opsets, "  ")
        for key, value in sorted(function.attributes.items()):
            suffix = "" if value is None else f" = {writer.write(value).operand}"
            lines.append(f"  attribute {quoted(key)}{suffix}")
    return [*lines, "", *writer.lines()]


def _opsets(opsets: Mapping[str, int | None], indent: str) -> list[str]:
    return [f"{indent}opset {quoted(domain)} {version}" for domain, version in sorted(opsets.items())]


def _tag(text: str) -> str:
    return blake3(text.encode()).hexdigest(2)


class _CanonicalWriter(Writer):
    """Names a call after itself and its operands alone, so that an edit renames only its neighbours.

    A running number would change every later line, and so would a hash of all that is upstream.
    """

    def __init__(self, labels: dict[Any, str]) -> None:
        super().__init__(full=False)
        self._labels = labels
        self._signatures: dict[ir.GraphNode, str] = {}

    def label(
        self, item: ir.Parameter | ir.CNode | ir.ValueNode | ir.FuncGraph | ir.Dim, parts: list[Text]
    ) -> str:
        if not isinstance(item, ir.CNode):
            fallback = {ir.Parameter: "arg", ir.FuncGraph: "subgraph", ir.Dim: "d"}.get(type(item), "")
            return self._labels.get(item, fallback)
        callee = getattr(item.inputs[0], "value", None)
        operator = re.sub(r"\W+", "_", callee.name) if isinstance(callee, ir.Primitive) else "call"
        # Attributes are left out, so that changing one changes one line.
        constants = [
            part.bare
            for node, part in zip(item.inputs[1:], parts[1:], strict=True)
            if isinstance(node, ir.ValueNode) and not isinstance(node.value, ir.FuncGraph)
        ]
        own = self._signatures[item] = " ".join([operator, *constants])
        around = [_tag(self._signatures[node]) for node in item.inputs if node in self._signatures]
        return f"{operator}_{_tag(' '.join([own, *around]))}"

    def label_for_long(self, text: str) -> str:
        return f"const_{_tag(text)}"
