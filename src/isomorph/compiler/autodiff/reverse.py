"""Reverse-mode differentiation by source transformation, with closures as backpropagators.

Each graph gets a forward graph that returns `(result, back)`. The closure `back` takes the result's gradient
and returns `(env, d_parameter...)`, where the environment `env` holds the gradients of the graph's free
variables, each under a key. There is no tape, and the output is an ordinary program, which can be
differentiated again. See Pearlmutter and Siskind, "Reverse-Mode AD in a Functional Framework: Lambda the
Ultimate Backpropagator" (2008).

`seed` is the gradient 1 of the result. An absent gradient is a symbolic zero, which needs no shape. In the
rules, `unbroadcast` sums over broadcast axes, and at the end `materialize` gives the gradient the argument's
form.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from itertools import compress

from isomorph import ir
from isomorph.compiler.autodiff.activity import active_nodes
from isomorph.compiler.errors import CompileError, locations
from isomorph.compiler.frontend import Program, read_program
from isomorph.compiler.graphs import KeyRemapper, branches_of, emit, finish, graph_in, if_of
from isomorph.compiler.operations import OPERATIONS, Rule, primitive_name

_ANYTHING = ir.AbstractScalar(ir.types.Anything())
# A graph that ends in an `if` gets a `back` for each branch, unless it has more calls than this to repeat.
_REPEATED_CALLS = 40


@cache
def _read_rule(rule: Rule) -> Program:
    return read_program(rule, lift=False)


class ReverseMode:
    """Builds the forward graph of each graph in `analysis`, and leaves them in `forward`.

    `seeds` are the parameters to differentiate by. `outside` gives the nodes to use in place of the root's
    free variables.
    """

    def __init__(
        self,
        analysis: ir.Analysis,
        seeds: Sequence[ir.Parameter],
        outside: Mapping[ir.GraphNode, ir.GraphNode],
    ) -> None:
        self.analysis = analysis
        self.active = active_nodes(analysis, seeds)
        self.values: dict[ir.GraphNode, ir.GraphNode] = dict(outside)
        self.results: dict[ir.CNode, ir.CNode] = {}  # The `(result, back)` of each call that has one.
        self.rules: dict[Rule, Program] = {}  # Users' rules, which may read globals that change.
        self._decompositions: dict[tuple[Rule, tuple[bool, ...]], ir.FuncGraph] = {}
        self._remapper = KeyRemapper(analysis)
        self._keys: dict[ir.GraphNode, ir.ValueNode] = {}
        # All graphs come first and are linked afterwards, so that recursion resolves.
        self.forward: dict[ir.FuncGraph, ir.FuncGraph] = {}
        for graph in analysis.graphs:
            parameters = [ir.Parameter(parameter.name) for parameter in graph.parameters]
            self.values.update(zip(graph.parameters, parameters, strict=True))
            self.forward[graph] = ir.FuncGraph(parameters, name=f"{graph.name}_forward")
        pending = [graph for graph in analysis.graphs if analysis.parent(graph) is None]
        for graph in pending:
            self._build(graph)
            pending += analysis.children(graph)

    def value(self, node: ir.GraphNode) -> ir.GraphNode:
        """The node that computes the primal value of `node` in the forward graphs."""
        if (graph := graph_in(node)) is not None:
            return ir.ValueNode(self.forward[graph])
        if isinstance(node, ir.ValueNode) and (new := self._remapper.remap(node.value)) is not node.value:
            return ir.ValueNode(new)
        return self.values.get(node, node)

    def key(self, node: ir.GraphNode) -> ir.ValueNode:
        """The environment key for the gradient of `node`. Its writer and its reader get the same one."""
        if node not in self._keys:
            self._keys[node] = ir.ValueNode(ir.SymbolicKeyInstance(self.value(node), _ANYTHING))
        return self._keys[node]

    def rule_graph(self, rule: Rule, is_built_in: bool) -> ir.FuncGraph:
        if is_built_in:
            return _read_rule(rule).graph
        if rule not in self.rules:
            self.rules[rule] = read_program(rule, lift=False)
        return self.rules[rule].graph

    def _build(self, graph: ir.FuncGraph) -> None:
        forward, calls = self.forward[graph], self.analysis.calls(graph)
        ending = if_of(graph.output) if calls and calls[-1] is graph.output else None
        if ending is None or len(calls) > _REPEATED_CALLS or len(self.analysis.users(graph.output)) > 1:
            ending = None
        for call in calls[:-1] if ending else calls:
            self._call(forward, call, [self.value(node) for node in call.inputs])
        if ending is None:
            finish(forward, self._result(graph, forward, calls, None))
            return
        # Each branch gets its own `back`, which knows the closure that ran, so the optimiser can remove
        # its environment.
        arms = []
        for branch in ending[1:]:
            arm = ir.FuncGraph([], name=f"{branch.name}_arm")
            self._call(arm, calls[-1], [self.value(ir.ValueNode(branch))])
            arms.append(finish(arm, self._result(graph, arm, calls, branch)))
        choice = emit(forward, "switch", self.value(ending[0]), *arms, at=locations.get(calls[-1]))
        finish(forward, emit(forward, choice))

    def _call(self, forward: ir.FuncGraph, call: ir.CNode, inputs: list[ir.GraphNode]) -> None:
        at = locations.get(call)
        if (name := primitive_name(call)) is not None:
            self.values[call] = emit(forward, *inputs, name=call.name, at=at)
            if call in self.active and name in OPERATIONS and (steps := OPERATIONS[name].decomposition):
                self.results[call] = emit(forward, self._decomposition(steps, call), *inputs[1:], at=at)
        else:
            self.results[call] = emit(forward, *inputs, at=at)
            self.values[call] = emit(forward, "getitem", self.results[call], 0, name=call.name, at=at)

    def _decomposition(self, decomposition: Rule, call: ir.CNode) -> ir.FuncGraph:
        """The forward graph of a primitive's decomposition, for the operands that are active in `call`."""
        wanted = tuple(node in self.active for node in call.inputs[1:])
        if (decomposition, wanted) not in self._decompositions:
            graph = _read_rule(decomposition).graph
            transform = ReverseMode(ir.Analysis(graph), list(compress(graph.parameters, wanted)), {})
            self._decompositions[decomposition, wanted] = transform.forward[graph]
        return self._decompositions[decomposition, wanted]

    def _result(
        self, graph: ir.FuncGraph, forward: ir.FuncGraph, calls: list[ir.CNode], branch: ir.FuncGraph | None
    ) -> ir.CNode:
        """The pair `(result, back)` that a forward graph returns."""
        back = _Backward(self, graph, branch).build(calls)
        return emit(forward, "make_tuple", self.value(graph.output), back)


class _Backward:
    """Builds one backpropagator, `back`, by visiting the calls of the graph `primal` in reverse.

    If `primal` ends in an `if`, `branch` may give the graph that this is known to have chosen.
    """

    def __init__(self, transform: ReverseMode, primal: ir.FuncGraph, branch: ir.FuncGraph | None) -> None:
        self._transform, self._primal, self._branch = transform, primal, branch
        self._graph = ir.FuncGraph([ir.Parameter("d")], name=f"{primal.name}_back")
        self._terms: defaultdict[ir.GraphNode, list[ir.GraphNode]] = defaultdict(list)
        self._zero = emit(self._graph, "zero")

    def build(self, calls: list[ir.CNode]) -> ir.FuncGraph:
        graph = self._graph
        self._contribute(self._primal.output, graph.parameters[0])
        for call in reversed(calls):
            if call in self._terms:
                self._propagate(call, self._total(call))
        gradients = [self._total(parameter) for parameter in self._primal.parameters]
        env: ir.GraphNode = ir.ValueNode(ir.newenv)
        for captured in list(self._terms):
            env = emit(graph, "env_setitem", env, self._transform.key(captured), self._total(captured))
        return finish(graph, emit(graph, "make_tuple", env, *gradients))

    def _total(self, node: ir.GraphNode) -> ir.GraphNode:
        """Remove the terms that were collected for the gradient of `node`, and return their sum."""
        name = f"d_{getattr(node, 'name', '')}".rstrip("_")
        terms = self._terms.pop(node, None) or [self._zero]
        return reduce(lambda a, b: emit(self._graph, "grad_add", a, b, name=name), terms)

    def _is_active(self, node: ir.GraphNode) -> bool:
        return (graph_in(node) or node) in self._transform.active

    def _contribute(self, node: ir.GraphNode, gradient: ir.GraphNode) -> None:
        """Add a term to the gradient of `node`."""
        if (closure := graph_in(node)) is not None:
            self._distribute([closure], gradient)
        elif self._is_active(node):
            self._terms[node].append(gradient)

    def _distribute(self, closures: Sequence[ir.FuncGraph], env: ir.GraphNode) -> None:
        """Pass `env`, the gradient of one of these closures, on to the variables that they capture."""
        transform = self._transform
        captured = [node for graph in closures for node in transform.analysis.total_free_variables(graph)]
        for node in dict.fromkeys(filter(self._is_active, captured)):
            self._terms[node].append(emit(self._graph, "env_getitem", env, transform.key(node), self._zero))

    def _propagate(self, call: ir.CNode, d: ir.GraphNode) -> None:
        """Pass `d`, the gradient of `call`, on to its inputs."""
        graph, transform, name = self._graph, self._transform, primitive_name(call)
        inputs = list(call.inputs)
        if name not in (None, "switch"):
            d = emit(graph, "settle", d)
        if name is None or call in transform.results:  # A graph, or a primitive with a decomposition.
            if self._branch is not None and call is self._primal.output:
                inputs = [ir.ValueNode(self._branch)]
            gradients = emit(graph, emit(graph, "getitem", transform.results[call], 1), d)
            for position, node in enumerate(inputs):
                self._contribute(node, emit(graph, "getitem", gradients, position))
        elif (branches := branches_of(call)) is not None:
            self._distribute(branches[1:], d)  # The closure that was not chosen wrote nothing.
        elif name == "switch":
            condition = transform.value(inputs[1])
            self._contribute(inputs[2], emit(graph, "switch", condition, d, self._zero))
            self._contribute(inputs[3], emit(graph, "switch", condition, self._zero, d))
        elif name in ("make_tuple", "make_list"):
            for position, node in enumerate(inputs[1:]):
                self._contribute(node, emit(graph, "getitem", d, position))
        elif name == "make_dict":
            self._propagate_dict(inputs[1::2], inputs[2::2], d)
        else:
            self._apply_rules(call, name, d)

    def _propagate_dict(self, keys: list[ir.GraphNode], items: list[ir.GraphNode], d: ir.GraphNode) -> None:
        graph = self._graph
        for key in filter(self._is_active, keys):
            self._contribute(key, emit(graph, "key_gradient", self._transform.value(key)))
        keys = [self._transform.value(key) for key in keys]
        literal = [key.value for key in keys if isinstance(key, ir.ValueNode)]
        distinct = len(set(literal)) == len(keys)
        for position, (key, item) in enumerate(zip(keys, items, strict=True)):
            gradient = emit(graph, "getitem", d, key)
            if not distinct:  # The last value for a key is the one that counts.
                overwritten = emit(graph, "contains", emit(graph, "make_tuple", *keys[position + 1 :]), key)
                gradient = emit(graph, "switch", overwritten, self._zero, gradient)
            self._contribute(item, gradient)

    def _apply_rules(self, call: ir.CNode, name: str, d: ir.GraphNode) -> None:
        transform, at = self._transform, locations.get(call)
        operation = OPERATIONS.get(name)
        if operation is None or operation.gradients is None:
            raise CompileError(f"the primitive {name} has no gradient", at)
        out, *arguments = [transform.value(node) for node in (call, *call.inputs[1:])]
        graph = self._graph
        if not operation.takes_zero:
            d = emit(graph, "materialize", d, out)
        for position, (node, rule) in enumerate(zip(call.inputs[1:], operation.gradients, strict=False)):
            if rule is None or not self._is_active(node):
                continue
            rule_graph = transform.rule_graph(rule, is_built_in=operation.takes_zero)
            if operation.packs_operands:
                operands = emit(graph, "make_tuple", *arguments)
                gradient = emit(graph, rule_graph, d, out, name, position, operands, at=at)
            elif operation.dense:
                # The rule must not see a matrix whose result is unused, where it may fail or give NaN.
                a, *options = arguments
                picked = emit(graph, "picked_matrices", d, out, a)
                skip, run = ir.FuncGraph([], self._zero, "skip"), ir.FuncGraph([], name="rule")
                stacks = [emit(run, "with_stand_ins", each, picked) for each in (out, a)]
                whole = emit(run, rule_graph, emit(run, "materialize", d, out), *stacks, *options, at=at)
                finish(run, emit(run, "only_matrices", emit(run, "unbroadcast", whole, a), a, picked))
                gradient = emit(graph, emit(graph, "switch", emit(graph, "is_", picked, False), skip, run))
            else:
                gradient = emit(graph, rule_graph, d, out, *arguments, at=at)
            self._contribute(node, gradient)
