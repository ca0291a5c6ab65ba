"""Keys for a pass that copies a program. The old ones would drag the old program along, unbound."""

from typing import Any

from isomorph import ir
from isomorph.ir.analysis.mentions import parts_of, with_parts
from isomorph.structure.traversal import Memo, fold


class StandIns:
    """Gives the keys of one program's nodes a node each in a graph that is never run. Other keys stay."""

    def __init__(self, analysis: ir.Analysis) -> None:
        self._analysis, self._graphs = analysis, set(analysis.graphs)
        self._holder = ir.FuncGraph((), ir.NoneValue(), "keys")
        self._nodes: dict[ir.GraphNode, ir.CNode] = {}
        self._values: Memo[Any, Any] = {}

    def put_in(self, value: ir.Value) -> ir.Value:
        result: ir.Value = fold(value, _parts, self._rebuilt, memo=self._values)
        return result

    def _rebuilt(self, item: Any, parts: list[Any]) -> Any:
        if not isinstance(item, ir.SymbolicKeyInstance):
            changed = any(new is not old for new, old in zip(parts, _parts(item), strict=True))
            return with_parts(item, parts) if changed else item
        if not self._is_ours(item.node):
            return item
        if item.node not in self._nodes:
            self._nodes[item.node] = ir.CNode(
                self._holder, [ir.Primitive("key")], getattr(item.node, "name", "")
            )
        return ir.SymbolicKeyInstance(self._nodes[item.node], item.abstract)

    def _is_ours(self, node: ir.GraphNode) -> bool:
        return self._analysis.owner(node) in self._graphs


def _parts(item: Any) -> Any:
    return () if isinstance(item, ir.SymbolicKeyInstance | ir.FuncGraph | ir.GraphNode) else parts_of(item)
