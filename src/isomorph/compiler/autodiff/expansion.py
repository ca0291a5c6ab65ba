"""Replaces each use of `grad` in a program by the graphs that compute it, innermost first."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from isomorph import ir
from isomorph.compiler.autodiff.reverse import ReverseMode
from isomorph.compiler.errors import CompileError, Location, locations
from isomorph.compiler.frontend import Program
from isomorph.compiler.graphs import branches_of, emit, finish, graph_in
from isomorph.compiler.operations import TRANSFORMS, Operation, define, primitive_name
from isomorph.compiler.optimizer import optimize
from isomorph.ir.analysis.cloning import Copier
from isomorph.structure.traversal import reachable

_ONE = np.float64(1)
_CHECKS = ("raise", "unobserved", "unobserved_whole")


def _seed(result: Any) -> Any:
    """The gradient of a result with respect to itself."""
    if type(result) is float or type(result) is int or type(result) is bool:
        return 1.0
    if type(result) is np.float64:
        return _ONE
    if not isinstance(result, np.ndarray | np.generic) or result.size != 1 or result.dtype.kind not in "biuf":
        what = (
            f"an array of shape {result.shape} and dtype {result.dtype}" if hasattr(result, "dtype") else None
        )
        raise TypeError(
            f"grad needs a function that returns one real number, not {what or type(result).__name__}"
        )
    return np.ones(result.shape, result.dtype if result.dtype.kind == "f" else float)[()]


def _contents(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()


def _require_data(value: Any) -> Any:
    """`value`, unless it holds a function: one that arrives only at run time has no forward graph."""
    for part in reachable([value], _contents, key=id):
        if callable(part):
            raise CompileError(
                "a differentiated function uses a function that is only chosen as the program runs; "
                "make that choice inside the differentiated function"
            )
    return value


define(Operation("seed", _seed))
define(Operation("require_data", _require_data, (lambda d, out, value: d,)))


def expand_gradients(graph: ir.FuncGraph, simplify: bool) -> tuple[ir.FuncGraph, list[Program]]:
    """Return the graph without `grad`, and the users' gradient rules that were built into it.

    With `simplify`, the program is optimised before each round of expansion. Without it, that happens only
    where it takes inlining to find the functions to differentiate.
    """
    rules: list[Program] = []
    inlined = False
    while True:
        analysis = ir.Analysis(graph)
        sites = _gradient_calls(analysis)
        if not sites:
            return graph, rules
        targets = {site: ir.Analysis(f) for site in sites if (f := graph_in(site.inputs[1])) is not None}
        ready = {
            site: inner
            for site, inner in targets.items()
            if isinstance(site.inputs[2], ir.ValueNode) and not _gradient_calls(inner)
        }
        # Inlining shows which functions `grad` is given, and which ones those call.
        needs_inlining = not ready or any(_calls_unknown(each) and _captured(each) for each in ready.values())
        if not inlined and (simplify or needs_inlining):
            graph, inlined = optimize(graph), True
            continue
        if not ready:
            site = next((site for site in sites if site not in targets), sites[0])
            raise CompileError(
                "grad needs a function and an argnum that are known before the program runs, "
                "and cannot be used in a recursion that it differentiates",
                locations.get(site),
            )
        replacements: dict[ir.CNode, ir.GraphNode] = {}
        for site, inner in ready.items():
            replacements |= _expand(site, inner, analysis, rules)
        splicer = _Splicer(replacements)
        graph, inlined = splicer.copy(graph), False
        splicer.finish()


def _gradient_calls(analysis: ir.Analysis) -> list[ir.CNode]:
    return [
        call
        for graph in analysis.graphs
        for call in analysis.calls(graph)
        if primitive_name(call) in TRANSFORMS
    ]


def _calls_unknown(analysis: ir.Analysis) -> bool:
    """Whether the program has an indirect call, other than that of an `if`."""
    callees = (call.inputs[0] for graph in analysis.graphs for call in analysis.calls(graph))
    return any(not isinstance(callee, ir.ValueNode) and not branches_of(callee) for callee in callees)


def _captured(analysis: ir.Analysis) -> list[ir.Parameter | ir.CNode]:
    return analysis.total_free_variables(analysis.root)


def _expand(
    site: ir.CNode, inner: ir.Analysis, program: ir.Analysis, rules: list[Program]
) -> dict[ir.CNode, ir.GraphNode]:
    """The replacements for one call of `grad`. `inner` analyses the function that it differentiates."""
    at, target = locations.get(site), inner.root
    argnum = site.inputs[2]
    assert isinstance(argnum, ir.ValueNode)
    positions = _positions(ir.get_value(argnum.value), target, at)
    with_value = primitive_name(site) == "value_and_grad"
    replacements: dict[ir.CNode, ir.GraphNode] = {}
    users = program.users(site)
    for user in users:
        # A function among the arguments must be transformed too, so it is built into the target.
        if not isinstance(user, ir.CNode) or user.inputs[0] is not site:
            continue
        arguments = user.inputs[1:]
        if any(map(graph_in, arguments)) and len(arguments) == len(target.parameters):
            bound = ir.FuncGraph([ir.Parameter(p.name) for p in target.parameters], name=target.name)
            inputs = [a if graph_in(a) else p for a, p in zip(arguments, bound.parameters, strict=True)]
            finish(bound, emit(bound, target, *inputs, at=at))
            again = emit(user.graph, site.inputs[0], bound, argnum, at=at)
            data = [None if graph_in(argument) else argument for argument in arguments]
            replacements[user] = emit(user.graph, again, *data, name=user.name, at=locations.get(user))
    if len(replacements) < len(users):
        replacements[site] = ir.ValueNode(_gradient_graph(inner, positions, with_value, rules, at))
    return replacements


def _positions(argnum: object, target: ir.FuncGraph, at: Location | None) -> int | tuple[int, ...]:
    """`argnum`, checked and counted from the front."""
    count = len(target.parameters)

    def checked(each: object) -> int:
        if type(each) is not int or not -count <= each < count:
            raise CompileError(f"argnum is {argnum!r}, but {target.name} has {count} parameters", at)
        return each % count

    return tuple(map(checked, argnum)) if isinstance(argnum, tuple) else checked(argnum)


def _gradient_graph(
    inner: ir.Analysis,
    positions: int | tuple[int, ...],
    with_value: bool,
    rules: list[Program],
    at: Location | None,
) -> ir.FuncGraph:
    """The graph of `grad(inner.root)`: it runs the forward graph, and then `back` on a gradient of 1."""
    target = inner.root
    graph = ir.FuncGraph([ir.Parameter(p.name) for p in target.parameters], name=f"grad_{target.name}")
    given = graph.parameters
    wanted = positions if isinstance(positions, tuple) else (positions,)
    guarded: dict[ir.GraphNode, ir.GraphNode] = {}
    if _calls_unknown(inner):  # A function from outside would be called without having been transformed.
        guarded = {node: emit(graph, "require_data", node, at=at) for node in (*_captured(inner), *given)}
    transform = ReverseMode(inner, [target.parameters[i] for i in wanted], guarded)
    rules += transform.rules.values()
    both = emit(graph, transform.forward[target], *[guarded.get(p, p) for p in given])
    value = emit(graph, "getitem", both, 0)
    gradients = emit(graph, emit(graph, "getitem", both, 1), emit(graph, "seed", value, at=at))
    parts = [
        emit(graph, "materialize", emit(graph, "settle", emit(graph, "getitem", gradients, i + 1)), given[i])
        for i in wanted
    ]
    result = emit(graph, "make_tuple", *parts) if isinstance(positions, tuple) else parts[0]
    if any(primitive_name(call) in _CHECKS for each in inner.graphs for call in inner.calls(each)):
        result = emit(graph, "after", value, result)  # A gradient that is always 0 has no use for the value.
    return finish(graph, emit(graph, "make_tuple", value, result) if with_value else result)


class _Splicer(Copier):
    """Copies a whole program with some calls replaced. The replacements use the original's nodes.

    Unlike `isomorph.rewrite`, it keeps source locations, and goes into the replacements.
    """

    def __init__(self, replacements: Mapping[ir.CNode, ir.GraphNode]) -> None:
        super().__init__()
        self._replaced = replacements

    def keeps(self, item: Any) -> bool:
        if type(item) is ir.ValueNode:
            return type(item.value) not in (ir.FuncGraph, ir.SymbolicKeyInstance)
        return type(item) is ir.Parameter  # Parameters move to the copy, since the original is dropped.

    def parts(self, item: Any) -> Sequence[Any]:
        if type(item) is ir.CNode and item in self._replaced:
            return (self._replaced[item],)
        return (item.value.node,) if _holds_key(item) else super().parts(item)

    def build(self, item: Any, old: Sequence[Any], new: list[Any]) -> Any:
        if type(item) is ir.CNode:
            return new[0] if item in self._replaced else emit(*new, name=item.name, at=locations.get(item))
        if _holds_key(item):  # Each constant gets a key object of its own. Saved files show such sharing.
            return ir.ValueNode(ir.SymbolicKeyInstance(new[0], item.value.abstract))
        return super().build(item, old, new)


def _holds_key(item: Any) -> bool:
    return type(item) is ir.ValueNode and type(item.value) is ir.SymbolicKeyInstance
