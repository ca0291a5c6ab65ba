"""From text to graphs: names are resolved first, then each definition is built after what it needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from isomorph.ir.graph import FuncGraph
from isomorph.ir.text.rules import GRAPH_GRAMMAR, Rules
from isomorph.ir.types.parsing import Syntax, error_at, parse_tree, unquoted
from isomorph.structure.collector import collector_paused

if TYPE_CHECKING:
    from lark import Tree

_DEFINITIONS = ("graph", "call", "const", "parameter")


@collector_paused()
def from_text(text: str) -> FuncGraph:
    """Read the first graph of `text`. Bad text is a ValueError that gives the line and the column.

    >>> from isomorph import ir
    >>> f = ir.from_text("graph @f(%x) { %y = neg(%x) %z = add(%y, 1) return %z }")
    >>> print(f.output)
    %z = add(%y, 1)
    """
    from isomorph.ir.text.lines import read_lines  # Its patterns take a while to compile.

    if isinstance(text, str) and (graph := read_lines(text)) is not None:
        return graph
    return read_any_layout(text)


def read_any_layout(text: str) -> FuncGraph:
    """The general reader, by which all that the grammar allows is read, and every error is worded."""
    return _GraphReader(text, parse_tree(text, "text", GRAPH_GRAMMAR)).read()


def _key(token: str) -> str:
    """A name with its sigil and without quotes, so that ``%x`` and ``%"x"`` are one name."""
    try:
        return token[0] + unquoted(token[1:])
    except ValueError as error:
        raise error_at(token, str(error)) from None


def _defined_in(scope: Any) -> dict[str, Any]:
    """The definitions directly inside a graph or the whole text."""
    found: dict[str, Any] = {}
    for item in scope.children:
        if isinstance(item, str):
            continue
        for each in item.children if item.data in ("parameters", "free") else [item]:
            if each.data in _DEFINITIONS and found.setdefault(_key(each.children[0]), each) is not each:
                name, first = each.children[0], found[_key(each.children[0])].children[0]
                raise error_at(each, f"expected a new name, but {name} is defined on line {first.line}")
    return found


class _GraphReader(Rules):
    """Builds graphs from the parse tree of a whole text. Outputs come last, so graphs can be recursive."""

    def __init__(self, text: str, tree: Tree[Any]) -> None:
        super().__init__(text)
        self._tree = tree
        # By the `id` of a parse tree: for a name its definition, and for a definition its enclosing graph.
        self._links: dict[int, Any] = {}
        self._graphs: list[Any] = []
        self._definitions: list[Any] = []

    def read(self) -> FuncGraph:
        if self._tree.children[0].data == "format":
            self.transform(self._tree.children[0])
        self._resolve()
        for definition in self._definitions:
            self.transform(definition)
        for graph in self._graphs:
            output = self.transform(graph.children[-1])
            if output is not None:
                self.transform(graph).output = output
        first: FuncGraph = self.transform(self._graphs[0])
        return first

    def _resolve(self) -> None:
        """A name means the nearest enclosing definition or, failing that, the only one in the text."""
        visible: dict[str, list[Any]] = defaultdict(list)
        anywhere: dict[str, list[Any]] = defaultdict(list)
        distant: list[Any] = []
        stack: list[Any] = [self._tree]
        while stack:
            item = stack.pop()
            if isinstance(item, str):
                continue
            if isinstance(item, dict):
                for key in item:
                    visible[key].pop()
            elif item.data in ("node", "graph_name"):
                if enclosing := visible.get(_key(item.children[0])):
                    self._links[id(item)] = enclosing[-1]
                else:
                    distant.append(item)
            else:
                if item.data in ("graph", "text"):
                    defined = _defined_in(item)
                    for key, definition in defined.items():
                        visible[key].append(definition)
                        anywhere[key].append(definition)
                        self._links[id(definition)] = item
                    self._definitions += defined.values()
                    self._graphs += [item] if item.data == "graph" else []
                    stack.append(defined)
                stack += reversed(item.children)
        for item in distant:
            name = item.children[0]
            found = anywhere[_key(name)]
            if len(found) != 1:
                problem = "is defined in several other graphs" if found else "is not defined"
                raise error_at(item, f"expected a name with one definition, but {name} {problem}")
            self._links[id(item)] = found[0]

    def parts(self, tree: Tree[Any]) -> Iterable[Syntax]:
        match tree.data:
            case "node" | "graph_name":
                return [self._links[id(tree)]]
            case "call":
                return [self._links[id(tree)], *tree.children]
            case "graph":
                # Without its body, which may mention it.
                return tree.children[:2]
        return tree.children

    def node(self, definition: Any) -> Any:
        return definition

    graph_name = node
