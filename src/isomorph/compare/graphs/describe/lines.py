"""Names and lines of text for the vertices of one graph."""

from collections import Counter
from collections.abc import Iterable

from isomorph import ir
from isomorph.compare.graphs.dialect import Spelling
from isomorph.compare.graphs.edits import Vertex
from isomorph.compare.graphs.index import GraphIndex
from isomorph.report.records import Line

# What to mark in a line: a position in the call's inputs, an attribute, or one of the two below.
Token = int | str | tuple[str] | None
RESULT, TYPE = ("result",), ("type",)

_OPERANDS_SHOWN = 12
_SCOPES_SHOWN = 16
_LONGEST_FOLDER = 200


def _folder(name: str) -> str:
    """Exporters name a value by the path of its module, which would fill the line."""
    return name[: name.rfind("/") + 1] if name.startswith("/") and name.count("/") > 1 else ""


def _relative(name: str, folder: str) -> str:
    """Within a folder, a long name from outside it keeps only its end."""
    if name.startswith(folder):
        return name.removeprefix(folder) or name
    outer = _folder(_folder(name)[:-1])
    return f".../{name.removeprefix(outer)}" if outer else name


def common_folder(names: Iterable[str]) -> str:
    """The folder that saves the most text."""
    saved: Counter[str] = Counter()
    for name in names:
        folder = _folder(name[:_LONGEST_FOLDER])
        while folder:
            saved[folder] += len(folder)
            folder = _folder(folder[:-1])
    return max(saved, key=saved.__getitem__, default="")


class Speller:
    """One side of a comparison, in its own words."""

    def __init__(self, index: GraphIndex, spelling: Spelling) -> None:
        self.index = index
        self.spelling = spelling

    def name(self, node: Vertex | ir.GraphNode) -> str:
        if isinstance(node, ir.ValueNode):
            if isinstance(node.value, ir.FuncGraph):
                return self.name(node.value)
            return self.spelling.constant(node)
        if isinstance(node, ir.FuncGraph):
            holder = None if node is self.index.root else self.index.holder(node)
            if holder and isinstance(holder[0], ir.CNode):
                return self.spelling.graph_label(holder[0], holder[1]) or f"@{node.name or '_'}"
            return f"@{node.name or '_'}"
        if isinstance(node, ir.CNode):
            if self.spelling.returns(node):
                return "return"
            return self.spelling.sigil + (node.name or str(self.index.numbers.get(node, "_")))
        assert isinstance(node, ir.Parameter)
        return node.name

    def operator(self, call: ir.CNode) -> str:
        return self.spelling.operator(call) or self.name(call.inputs[0])

    def noun(self, node: Vertex | ir.ValueNode) -> str:
        """What kind of thing it is: an operator, or a word such as "weight"."""
        if isinstance(node, ir.CNode):
            return self.operator(node)
        if isinstance(node, ir.Parameter):
            return self.spelling.parameter_noun
        return "graph" if isinstance(node, ir.FuncGraph) else self.spelling.constant_noun(node)

    def scope(self, vertex: Vertex) -> tuple[str, ...]:
        """What encloses the vertex, outermost first. Of a very deep nest, only the inner levels."""
        names: list[str] = []
        graph = vertex if isinstance(vertex, ir.FuncGraph) else self.index.owner(vertex)
        while graph is not None and graph is not self.index.root:
            if len(names) >= 2 * _SCOPES_SHOWN:
                names.append("...")
                break
            names.append(self.name(graph))
            held = self.index.holder(graph)
            if held is None:
                break
            holder, position = held
            if isinstance(holder, ir.CNode) and self.spelling.graph_label(holder, position):
                names.append(self.name(holder))
            inner, graph = graph, holder if isinstance(holder, ir.FuncGraph) else self.index.owner(holder)
            if graph is inner:
                break
        return (*self.spelling.outer_scope(), *reversed(names))

    def line(self, vertex: Vertex, token: Token = None, folder: str = "") -> Line:
        """Names are given relative to `folder`; without one, operands are relative to the result."""
        if isinstance(vertex, ir.CNode):
            parts = self._call(vertex, token, folder)
        elif isinstance(vertex, ir.Parameter):
            parts = [(vertex.name, RESULT)]
            if vertex.abstract is not None:
                parts += [(": ", None), (self.spelling.abstract(vertex.abstract), TYPE)]
        else:
            names = [each.name for each in vertex.parameters]
            parts = [(f"{self.name(vertex)}({', '.join(names[:_OPERANDS_SHOWN])}", None)]
            parts.append((", ...)" if len(names) > _OPERANDS_SHOWN else ")", None))
            if not (isinstance(vertex.output, ir.CNode) and self.spelling.returns(vertex.output)):
                parts += [(" returns ", None), (self.name(vertex.output), 0)]
        text, mark = "", None
        for part, label in parts:
            if token is not None and label == token:
                mark = (len(text), len(text) + len(part))
            text += part
        return Line(text, mark)

    def _call(self, call: ir.CNode, token: Token, folder: str) -> list[tuple[str, Token]]:
        spelling = self.spelling
        if spelling.returns(call):
            return [("return ", None), *self._operands(call, token, folder)]
        names = spelling.results(call, self.index.users(call)) or [self.name(call)]
        own = folder or _folder(self.name(call))
        results = ", ".join(
            [_relative(names[0], folder), *(_relative(name, _folder(names[0])) for name in names[1:])]
        )
        parts: list[tuple[str, Token]] = [(results, RESULT), (" = ", None), (self.operator(call), 0)]
        shown = {key: spelling.value(value) for key, value in spelling.attributes(call).items()}
        # The caret needs something to point at, so the changed attribute is spelled even at its default.
        if isinstance(token, str) and token not in shown and (default := spelling.default(call, token)):
            shown[token] = default
        for i, key in enumerate(sorted(shown)):
            parts += [(f"{', ' if i else '<'}{key}=", None), (shown[key], key)]
        return [*parts, (">(" if shown else "(", None), *self._operands(call, token, own), (")", None)]

    def _operands(self, call: ir.CNode, token: Token, folder: str) -> list[tuple[str, Token]]:
        count = len(call.inputs)
        first = 1
        if isinstance(token, int) and token > _OPERANDS_SHOWN:
            first = token - _OPERANDS_SHOWN // 2
        last = min(count, first + _OPERANDS_SHOWN)
        items: list[tuple[str, Token]] = [("...", None)] * (first > 1)
        items += [(_relative(self.name(call.inputs[i]), folder), i) for i in range(first, last)]
        items += [("...", None)] * (last < count)
        return [part for item in items for part in (item, (", ", None))][:-1]
