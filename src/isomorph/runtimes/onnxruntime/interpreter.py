"""Runs a model one node at a time, so that any inner value can be read or replaced.

Each node gets a tiny session, which all nodes of one operator, attributes and types share. Weights are passed
as inputs, so they are never copied, and a value is freed after its last use.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, repeat
from typing import Any

import numpy as np

from isomorph.formats.onnx.names import operator_name
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.runtimes.onnxruntime.graphs import (
    Rule,
    copied,
    live_nodes,
    name_of,
    operands,
    rewritten,
    subgraphs,
)
from isomorph.runtimes.onnxruntime.sessions import Session, aligned, type_proto
from isomorph.runtimes.runner import Feeds, Operation, RunError
from isomorph.structure.tensors.mapped import check_unchanged, release
from isomorph.weights.lazy import Array


class Step:
    """A node, with what each run of it needs to know."""

    def __init__(self, node: pb.NodeProto) -> None:
        self.node, self.operator, self.has_graphs = node, name_of(node), bool(subgraphs(node))
        self.operands, self.results = tuple(operands(node)), tuple(filter(None, node.output))
        self.operation: Operation | None = None  # The observer may keep its description here.
        # By the types of its operands: the session, and what that calls them.
        self.sessions: dict[object, tuple[Session, list[str]]] = {}


# Gets each step after it has run, the main graph's step that holds it, and all values, which it may change.
StepObserver = Callable[[Step, Step, dict[str, Any]], None]


class StepError(RunError):
    """A node has failed."""

    def __init__(self, step: Step, error: RunError) -> None:
        super().__init__(f"at {step.node.op_type} {step.results[0]}, {error}", error.is_about_inputs)
        self.step = step


class Interpreter:
    """`header` is a model without a graph: its version, opsets and functions. `rule` rewrites each node.

    The `unaligned` constants may lie at any address.
    """

    def __init__(
        self,
        header: pb.ModelProto,
        nodes: list[pb.NodeProto],
        outputs: list[str],
        constants: Mapping[str, Array],
        unaligned: Container[str],
        folder: str | None,
        rule: Rule | None,
    ) -> None:
        self._header, self._nodes, self._outputs = header, nodes, outputs
        self._constants, self._unaligned, self._folder, self._rule = constants, unaligned, folder, rule
        self._functions = {operator_name(each.domain, each.name, each.overload) for each in header.functions}
        self._steps: list[Step] = []  # Made on the first run.
        self._sessions: dict[object, Session] = {}
        self._types: dict[str, str] = {}  # Of the inner values, as onnxruntime spells them.

    def run(
        self, feeds: Feeds, observe: StepObserver, branches: set[tuple[str, str]], in_bodies: bool = False
    ) -> dict[str, Any]:
        """The outputs. An If goes on in the branch that it takes, which is added to `branches`.

        With `in_bodies`, so does a Loop in its body, and a call in its function.
        """
        self._steps = self._steps or list(map(Step, self._nodes))
        values: dict[str, Any] = {**self._constants, **{name: aligned(x) for name, x in feeds.items()}}
        uses = Counter(self._outputs) + _uses(self._steps)
        pending: list[Iterator[Step]] = [iter(self._steps)]
        while pending:
            step = next(pending[-1], None)
            if step is None:
                pending.pop()
                continue
            if len(pending) == 1:
                outer = step
            inner: list[pb.NodeProto] = []
            if step.operator == "If":
                label = "then_branch" if values[step.operands[0]].item() else "else_branch"
                branches.add((step.results[0], label))
                inner = _branch(step.node, label)
            elif in_bodies and step.operator in self._functions:
                inner = self._function(step)
            elif in_bodies and step.operator == "Loop":
                pending.append(_iterations(step.node, values, uses))
                continue
            elif step.operator != "Constant" or step.results[0] not in feeds:  # Else it is a default.
                values.update(self._evaluate(step, values))
                observe(step, outer, values)
            if steps := list(map(Step, inner)):
                uses.update(_uses(steps))
                pending.append(iter(steps))
            for name in step.operands:
                uses[name] -= 1
                if name in self._constants:
                    release(self._constants[name])
                elif not uses[name]:
                    values.pop(name, None)
        return {name: values[name] for name in self._outputs}

    def _evaluate(self, step: Step, values: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
        if step.operator == "Identity":
            self._types[step.results[0]] = self._types.get(step.operands[0], "")
            return [(step.results[0], values[step.operands[0]])]
        taken = {name: values[name] for name in step.operands}
        for name, value in taken.items():
            check_unchanged(value)
            # A rule may put another operator before the one that reads at any address.
            taken[name] = value if name in self._unaligned and not self._rule else aligned(value)
        types = tuple(
            x.dtype if isinstance(x, np.ndarray) else self._types.get(name) for name, x in taken.items()
        )
        try:
            if types not in step.sessions:
                step.sessions[types] = self._session(step, taken, types)
            session, names = step.sessions[types]
            made = session.run(dict(zip(names, taken.values(), strict=True)), step.has_graphs)
        except RunError as error:
            raise StepError(step, error) from error
        self._types.update(zip(step.results, session.types.values(), strict=True))
        return zip(step.results, made, strict=True)

    def _session(self, step: Step, taken: Mapping[str, Any], types: object) -> tuple[Session, list[str]]:
        """One that runs this step, and its names for the operands."""
        nodes = rewritten([step.node], self._rule) if self._rule else [copied(step.node)]
        # A subgraph knows outer values by their names. Any other node can do with numbers.
        mentioned = dict.fromkeys([*taken, *(name for each in nodes for name in each.output if name)])
        names = {name: name if step.has_graphs else str(i) for i, name in enumerate(mentioned)}
        for each in nodes:
            each.ClearField("name"), each.ClearField("doc_string"), each.ClearField("metadata_props")
            each.input[:] = [names.get(name, "") for name in each.input]
            each.output[:] = [names.get(name, "") for name in each.output]
        if (key := (*(each.SerializeToString() for each in nodes), types)) not in self._sessions:
            inputs = [
                pb.ValueInfoProto(name=names[name], type=type_proto(value, self._types.get(name)))
                for name, value in taken.items()
            ]
            model = self._model(step, nodes, inputs, [names[name] for name in step.results])
            self._sessions[key] = Session(model.SerializeToString(), "node", self._folder)
        return self._sessions[key], [names[name] for name in taken]

    def _model(
        self,
        step: Step,
        nodes: Sequence[pb.NodeProto],
        inputs: Sequence[pb.ValueInfoProto],
        outputs: Sequence[str],
    ) -> pb.ModelProto:
        model = pb.ModelProto()
        model.CopyFrom(self._header)
        if step.operator not in self._functions and not step.has_graphs:
            del model.functions[:]
        results = [pb.ValueInfoProto(name=name) for name in outputs]
        model.graph.CopyFrom(pb.GraphProto(node=nodes, name="node", input=inputs, output=results))
        return model

    def _function(self, call: Step) -> list[pb.NodeProto]:
        """The nodes of a call, named after it."""
        from onnx import inliner

        inputs = [pb.ValueInfoProto(name=name) for name in call.operands]
        results = call.results
        nodes = live_nodes(
            inliner.inline_local_functions(self._model(call, [call.node], inputs, results)).graph
        )
        own = {name for node in nodes for name in node.output if name} - set(results)

        def renamed(node: pb.NodeProto) -> list[pb.NodeProto]:
            for names in (node.input, node.output):
                names[:] = [f"{results[0]}/{name}" if name in own else name for name in names]
            return [node]

        return rewritten(nodes, renamed)


def _uses(steps: Sequence[Step]) -> Counter[str]:
    return Counter(name for step in steps for name in step.operands)


def _branch(fork: pb.NodeProto, label: str) -> list[pb.NodeProto]:
    graph = next(each.g for each in fork.attribute if each.name == label)
    results = zip(graph.output, fork.output, strict=True)
    return live_nodes(graph) + [
        pb.NodeProto(op_type="Identity", input=[inner.name], output=[outer])
        for inner, outer in results
        if outer
    ]


def _iterations(loop: pb.NodeProto, values: dict[str, Any], uses: Counter[str]) -> Iterator[Step]:
    """The nodes of a Loop's body, for each turn. It reads their results from `values` once they have run."""
    [body] = subgraphs(loop)
    steps, results = list(map(Step, live_nodes(body))), [each.name for each in body.output]
    turns, goes_on, *state = (values.get(name) for name in [*loop.input, "", ""][: len(body.input)])
    scanned = []
    for turn in count() if turns is None else range(turns.item()):
        if goes_on is not None and not goes_on.item():
            break
        given = np.array(turn, np.int64), np.array(True), *state
        values.update(zip((each.name for each in body.input), given, strict=True))
        uses.update(_uses(steps) + Counter(results))
        yield from steps
        goes_on, *made = (values[name] for name in results)
        state, rest = made[: len(state)], made[len(state) :]
        scanned.append(rest)
    columns = map(np.stack, zip(*scanned, strict=True)) if scanned else repeat(np.zeros(0, np.float32))
    values.update(zip(loop.output, chain(state, columns), strict=False))
