"""`GraphBuilder`, for writing graphs in Python, with branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from isomorph.ir.checks import as_tuple, wrong
from isomorph.ir.graph import CNode, FuncGraph, Parameter
from isomorph.ir.immediates import NoneValue
from isomorph.ir.values import Primitive


class GraphBuilder:
    """One graph under construction: ``GraphBuilder("f", "x", "y")``. A parameter is a name or a `Parameter`.

    A builder stands for its graph as a callee, an argument or a result, also before it is finished. So
    recursion is a call of the builder, and a closure is a builder that uses the nodes of another.

    >>> from isomorph import ir
    >>> f = ir.GraphBuilder("double", "x")
    >>> print(f.returns(f.call("mul", *f.parameters, 2, name="y")))
    graph @double(%x) {
      %y = mul(%x, 2)
      return %y
    }
    """

    def __init__(self, name: str = "", *parameters: str | Parameter) -> None:
        self.graph = FuncGraph([Parameter(p) if isinstance(p, str) else p for p in parameters], name=name)
        self.parameters = self.graph.parameters

    def call(self, callee: object, *arguments: object, name: str = "") -> CNode:
        """A call in this graph. A str as the callee names a `Primitive`; plain values become constants."""
        callee = Primitive(callee) if isinstance(callee, str) else callee
        return CNode(self.graph, [_operand(item) for item in (callee, *arguments)], name)

    def returns(self, output: object) -> FuncGraph:
        """Set the output, and give the finished graph."""
        if hasattr(self.graph, "output"):
            raise ValueError(f"the graph {self.graph.name!r} has its output already")
        self.graph.output = NoneValue() if output is None else _operand(output)  # type: ignore[misc, assignment]
        return self.graph

    def if_(
        self,
        condition: object,
        then: Callable[[GraphBuilder], object],
        otherwise: Callable[[GraphBuilder], object],
        name: str = "",
    ) -> CNode:
        """``switch(condition, then, otherwise)()``. Each branch gets a builder and returns its result."""
        branches = self._block("then", then), self._block("else", otherwise)
        return self.call(self.call("switch", condition, *branches), name=name)

    def while_(
        self,
        initial: Iterable[object],
        test: Callable[..., object],
        step: Callable[..., Iterable[object]],
        result: Callable[..., object],
        name: str = "",
    ) -> CNode:
        """A loop over as many variables as `initial` has values: a header graph that the body calls last.

        Each function gets a builder and the variables. `step` returns their next values, and `result` the
        value of the loop once `test` is false.
        """
        for role, function in (("test", test), ("step", step), ("result", result)):
            _check_callable(role, function)
        start = as_tuple(initial, "the initial values of a loop")
        header = GraphBuilder(self._named("while"), *[f"v{i}" for i in range(len(start))])
        variables = header.parameters

        def again(body: GraphBuilder) -> CNode:
            values = as_tuple(step(body, *variables), "the next values of a loop")
            if len(values) != len(start):
                raise ValueError(f"the loop has {len(start)} variables, but its step returns {len(values)}")
            return body.call(header, *values)

        header.returns(header.if_(test(header, *variables), again, lambda after: result(after, *variables)))
        return self.call(header, *start, name=name)

    def _block(self, role: str, write: Callable[[GraphBuilder], object]) -> FuncGraph:
        _check_callable(f"{role} branch", write)
        block = GraphBuilder(self._named(role))
        return block.returns(write(block))

    def _named(self, role: str) -> str:
        # Only the first part is kept, or names would grow with the depth of nesting.
        return f"{self.graph.name.partition('__')[0]}__{role}" if self.graph.name else role


def _operand(item: object) -> object:
    return item.graph if isinstance(item, GraphBuilder) else item


def _check_callable(role: str, function: object) -> None:
    if not callable(function):
        raise wrong(f"the {role}", "a function that takes a GraphBuilder", function)
