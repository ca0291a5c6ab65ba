"""IR text that depends only on structure: its names are made up, and large tensors are digests."""

import re
from typing import Any

from blake3 import blake3

from isomorph.ir.graph import CNode, FuncGraph, Parameter, ValueNode
from isomorph.ir.shapes import Dim
from isomorph.ir.text.spelling import Text
from isomorph.ir.text.writer import Writer
from isomorph.ir.values import Primitive


def _tag(text: str) -> str:
    return blake3(text.encode()).hexdigest(2)


class CanonicalWriter(Writer):
    """Names a call after itself and its operands alone, so that an edit renames only its neighbours.

    A running number would change every later line, and so would a hash of all that is upstream.
    `labels` has the names that do count, such as those of a model's inputs.
    """

    def __init__(self, labels: dict[Any, str]) -> None:
        super().__init__(full=False)
        self._labels = labels
        self._signatures: dict[object, str] = {}

    def label(self, item: Parameter | CNode | ValueNode | FuncGraph | Dim, parts: list[Text]) -> str:
        if not isinstance(item, CNode):
            fallback = {Parameter: "arg", FuncGraph: "subgraph", Dim: "d"}.get(type(item), "")
            return self._labels.get(item, fallback)
        callee = getattr(item.inputs[0], "value", None)
        operator = re.sub(r"\W+", "_", callee.name) if isinstance(callee, Primitive) else "call"
        # Attributes are left out, so that changing one changes one line.
        constants = [
            part.bare
            for node, part in zip(item.inputs[1:], parts[1:], strict=True)
            if isinstance(node, ValueNode) and not isinstance(node.value, FuncGraph)
        ]
        own = self._signatures[item] = " ".join([operator, *constants])
        around = [_tag(self._signatures[node]) for node in item.inputs if node in self._signatures]
        return f"{operator}_{_tag(' '.join([own, *around]))}"

    def label_for_long(self, text: str) -> str:
        return f"const_{_tag(text)}"
