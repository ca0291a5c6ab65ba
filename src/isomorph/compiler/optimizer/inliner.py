"""One pass of the optimiser: inlining, with peephole rules and value numbering applied as it goes.

The pass builds a new program from the root. It inlines calls, simplifies each new call, and reuses an equal
one. What the new program never reaches is dead, and is left behind. One old node may get many copies, one for
each place where its graph is inlined, so this is not an `ir.analysis.cloning.Copier`.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from isomorph import ir
from isomorph.compiler.errors import CompileError, Location, locations
from isomorph.compiler.graphs import KeyRemapper, emit, finish, graph_in, mentioned
from isomorph.compiler.operations import primitive_name
from isomorph.compiler.optimizer.peephole import simplified
from isomorph.ir.analysis.mentions import Mentions
from isomorph.structure.traversal import post_order

_SMALL = 40  # Calls, with those of nested graphs. A larger graph is inlined only if it is used once.
_DEEPEST = 40  # Inlined calls inside one another, in one pass.
_GROWTH, _ALLOWANCE = 4, 5_000  # Inlining stops at _GROWTH * the old number of calls + _ALLOWANCE.


@dataclass(eq=False)
class _Target:
    """A new graph under construction, with its value-numbering table: its calls so far, by their inputs."""

    graph: ir.FuncGraph
    outer: _Target | None
    calls: dict[tuple[ir.GraphNode, ...], ir.GraphNode] = field(default_factory=dict)


@dataclass(eq=False)
class _Frame:
    """One copy of an old graph's body: into a graph of its own, or inlined into another.

    `values` and `closures` map the old nodes and nested graphs to their copies. `inlining` lists the graphs
    that are being inlined around it.
    """

    graph: ir.FuncGraph | None
    outer: _Frame | None  # The frame of the enclosing graph.
    target: _Target | None
    inlining: tuple[ir.FuncGraph, ...] = ()
    values: dict[ir.GraphNode, ir.GraphNode] = field(default_factory=dict)
    closures: dict[ir.FuncGraph, ir.GraphNode] = field(default_factory=dict)

    def of(self, graph: ir.FuncGraph | None) -> _Frame:
        """The enclosing frame that copies `graph`, or the outermost if there is none."""
        frame = self
        while frame.graph is not graph and frame.outer is not None:
            frame = frame.outer
        return frame


class InliningPass:
    """Rebuilds the program of `root` once. After `run`, `changed` tells whether anything was simplified."""

    def __init__(self, root: ir.FuncGraph) -> None:
        self._analysis = analysis = ir.Analysis(root)
        self._calls = {graph: analysis.calls(graph) for graph in analysis.graphs}
        mentions = {graph: mentioned(analysis, graph) for graph in analysis.graphs}
        self._uses = Counter(graph for each in mentions.values() for graph in each)
        # Loop breakers, the targets of back edges: every recursion passes through one, so inlining all other
        # graphs comes to an end.
        self._loop_breakers: set[ir.FuncGraph] = set()
        post_order([root], mentions.__getitem__, on_cycle=self._loop_breakers.add)
        self._sizes = sizes = {graph: len(calls) for graph, calls in self._calls.items()}
        for graph in post_order(analysis.graphs, analysis.children):
            sizes[graph] += sum(sizes[child] for child in analysis.children(graph))
        self._budget = _GROWTH * sum(map(len, self._calls.values())) + _ALLOWANCE
        self._remapper = KeyRemapper(analysis)
        # A check for shared memory must see two arrays where Python has two.
        self._reuses = not any(
            primitive_name(c) == "unobserved" for each in self._calls.values() for c in each
        )
        self._held = Mentions(passive=False)
        self._constants: dict[ir.Value, ir.ValueNode] = {}
        # For each new graph: the old one, and the frame that it captures from.
        self._origins: dict[ir.FuncGraph, tuple[ir.FuncGraph, _Frame]] = {}
        self.changed = False

    def run(self) -> ir.FuncGraph:
        """Return the new root. A graph's body is copied only once the new program is seen to need it."""
        root = self._closure(self._analysis.root, _Frame(None, None, None))
        pending = [root]
        seen = set(pending)
        while pending:
            node = pending.pop()
            needed = node.inputs if isinstance(node, ir.CNode) else ()
            if (graph := graph_in(node)) in self._origins and graph is not None:
                old, outer = self._origins[graph]
                frame = _Frame(old, outer, _Target(graph, outer.target), outer.inlining)
                needed = (finish(graph, self._body(frame, graph.parameters)).output,)
            fresh = [each for each in dict.fromkeys(needed) if each not in seen]
            seen.update(fresh)
            pending += fresh
        result = graph_in(root)
        assert result is not None
        return result

    def _body(self, frame: _Frame, arguments: tuple[ir.GraphNode, ...]) -> ir.GraphNode:
        """Copy the calls of the frame's graph, with `arguments` for its parameters. Return its new output."""
        assert frame.graph is not None
        frame.values.update(zip(frame.graph.parameters, arguments, strict=True))
        for call in self._calls[frame.graph]:
            inputs = tuple(self._value(node, frame) for node in call.inputs)
            frame.values[call] = self._call(frame, inputs, call.name, locations.get(call))
        return self._value(frame.graph.output, frame)

    def _value(self, node: ir.GraphNode, frame: _Frame) -> ir.GraphNode:
        if not isinstance(node, ir.ValueNode):
            return frame.of(self._analysis.owner(node)).values[node]
        value = node.value
        if isinstance(value, ir.FuncGraph):
            return self._closure(value, frame.of(self._analysis.parent(value)))
        if not self._held.inside(value):
            return self._constant(self._remapper.remap(value))
        if not isinstance(value, ir.ValueSequence):
            raise CompileError(f"cannot optimise a graph that stands inside a {type(value).__name__}")
        maker = "make_tuple" if isinstance(value, ir.ValueTuple) else "make_list"
        return self._make(frame, None, maker, *[self._value(ir.ValueNode(item), frame) for item in value])

    def _constant(self, value: ir.Value) -> ir.ValueNode:
        if value not in self._constants:
            self._constants[value] = ir.ValueNode(value)
        return self._constants[value]

    def _closure(self, old: ir.FuncGraph, outer: _Frame) -> ir.GraphNode:
        """The constant for the copy of `old` that captures from `outer`. Its body is left for `run`."""
        if old not in outer.closures:
            new = ir.FuncGraph([ir.Parameter(p.name, p.abstract) for p in old.parameters], name=old.name)
            self._origins[new] = old, outer
            outer.closures[old] = self._constant(new)
        return outer.closures[old]

    def _call(
        self, frame: _Frame, inputs: tuple[ir.GraphNode, ...], name: str, at: Location | None
    ) -> ir.GraphNode:
        """The node for a call with these new inputs: an earlier equal one, a simpler one, or a new call."""
        callee, arguments = inputs[0], inputs[1:]
        assert frame.target is not None
        if self._reuses and (known := frame.target.calls.get(inputs)) is not None:
            self.changed = True
            return known
        result: ir.GraphNode | ir.Value | None = None
        if (graph := graph_in(callee)) is not None:
            result = self._inlined(graph, arguments, frame)
        elif isinstance(callee, ir.ValueNode) and isinstance(callee.value, ir.Primitive):
            if not callee.value.attributes:
                result = simplified(callee.value.name, arguments, partial(self._make, frame, at))
            # An enclosing graph's call of a primitive can be reused. Its call of a graph may not have
            # returned yet.
            outer = frame.target.outer if self._reuses else None
            while result is None and outer is not None and arguments:
                result, outer = outer.calls.get(inputs), outer.outer
        if result is None:
            self._budget -= 1
            result = emit(frame.target.graph, *inputs, name=name, at=at)
        else:
            self.changed = True
        result = frame.target.calls[inputs] = (
            self._constant(result) if isinstance(result, ir.Value) else result
        )
        return result

    def _make(self, frame: _Frame, at: Location | None, name: str, *arguments: ir.GraphNode) -> ir.GraphNode:
        return self._call(frame, (self._constant(ir.Primitive(name)), *arguments), "", at)

    def _inlined(
        self, graph: ir.FuncGraph, arguments: tuple[ir.GraphNode, ...], caller: _Frame
    ) -> ir.GraphNode | None:
        """The result of inlining a call of `graph`, or None if it should stay a call."""
        old, outer = self._origins[graph]
        if old in self._loop_breakers or old in caller.inlining or len(old.parameters) != len(arguments):
            return None
        if self._budget <= 0 or len(caller.inlining) >= _DEEPEST:
            return None
        # A function among the arguments becomes known, which `grad` may be waiting for.
        if self._sizes[old] > _SMALL and self._uses[old] > 1 and not any(map(graph_in, arguments)):
            return None
        return self._body(_Frame(old, outer, caller.target, (*caller.inlining, old)), arguments)
