"""Makes separate edits in a model, and checks that a report lists exactly those."""

import random
from collections import Counter, defaultdict

import numpy as np
import onnx
from onnx import helper, numpy_helper

import isomorph as iso
from isomorph import ir
from isomorph.onnx import load
from tests.onnx.disguise import disguise

UNARY = ("Relu", "Sigmoid", "Tanh", "Neg", "Abs", "Sqrt", "Erf", "Identity")
BINARY = ("Add", "Sub", "Mul", "Div")
KINDS = ("insert", "remove", "replace", "attribute", "weight", "swap", "rewire")


class Editor:
    """Edits are separate: none touches a node that is, or is next to, a node that another touches."""

    def __init__(self, model, seed):
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        self.random = random.Random(seed)
        graph = self.model.graph
        self.nodes = [node for node in graph.node if node.op_type != "Constant"]
        self.tensors = {tensor.name: tensor for tensor in graph.initializer}
        self.tensors |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
        self.producer = {name: i for i, node in enumerate(self.nodes) for name in node.output}
        self.users = defaultdict(list)
        for i, node in enumerate(self.nodes):
            for name in node.input:
                self.users[name].append(i)
        self.outputs = {output.name for output in graph.output}
        self.touched = set()
        self.expected = Counter()  # Of (kind, the name in the original); an added node has none.
        self.made = []

    def edit(self, count):
        for _ in range(count):
            kind = self.random.choice(KINDS)
            for _ in range(300):
                at = self.random.randrange(len(self.nodes))
                if at not in self.touched and getattr(self, kind)(self.nodes[at], at):
                    self.made.append((kind, self.nodes[at].op_type, self.nodes[at].output[0]))
                    break
        return self.model

    def claim(self, *places):
        if self.touched.intersection(places):
            return False
        for at in places:
            node = self.nodes[at]
            self.touched |= {at, *(self.producer[name] for name in node.input if name in self.producer)}
            self.touched |= {user for name in node.output for user in self.users[name]}
        return True

    def computed_inputs(self, node):
        return [i for i, name in enumerate(node.input) if name in self.producer]

    def redirect(self, old, new):
        for user in self.users[old]:
            inputs = self.nodes[user].input
            inputs[:] = [new if name == old else name for name in inputs]

    def insert(self, node, at):
        old = node.output[0]
        if not self.users[old] or not self.claim(at, *self.users[old]):
            return False
        self.redirect(old, f"{old}/inserted")
        self.model.graph.node.append(helper.make_node(self.random.choice(UNARY), [old], [f"{old}/inserted"]))
        self.expected["added", None] += 1
        return True

    def remove(self, node, at):
        name = node.output[0]
        if self.computed_inputs(node) != [0] or self.outputs.intersection(node.output):
            return False
        if any(self.users[other] for other in node.output[1:]) or not self.claim(at):
            return False
        self.redirect(name, node.input[0])  # Which leaves the node dead.
        self.expected["removed", name] += 1
        return True

    def replace(self, node, at):
        family = UNARY if node.op_type in UNARY else BINARY if node.op_type in (*BINARY, "Sum") else ()
        if not family or not self.claim(at):
            return False
        node.op_type = self.random.choice([op for op in family if op != node.op_type])
        self.expected["changed", node.output[0]] += 1
        return True

    def attribute(self, node, at):
        numeric = [a for a in node.attribute if a.type in (a.INT, a.INTS, a.FLOAT)]
        if not numeric or not self.claim(at):
            return False
        attribute = self.random.choice(numeric)
        if attribute.type == attribute.INT:
            attribute.i += 1
        elif attribute.type == attribute.INTS:
            attribute.ints[self.random.randrange(len(attribute.ints))] += 1
        else:
            attribute.f += 0.25
        self.expected["changed", node.output[0]] += 1
        return True

    def weight(self, node, at):
        names = [name for name in node.input if name in self.tensors and self.tensors[name].dims]
        if not names or not self.claim(*self.users[names[-1]]):
            return False
        tensor = self.tensors[names[-1]]
        array = np.array(numpy_helper.to_array(tensor))
        array.flat[self.random.randrange(array.size)] += 1 if array.dtype.kind != "f" else 0.25
        if array.tobytes() == numpy_helper.to_array(tensor).tobytes():
            return False
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        self.expected["changed", names[-1]] += 1
        return True

    def swap(self, node, at):
        if node.op_type not in (*BINARY, "Sum", "Concat", "MatMul") or len(set(node.input[:2])) < 2:
            return False
        if not self.claim(at):
            return False
        node.input[0], node.input[1] = node.input[1], node.input[0]
        self.expected["changed", node.output[0]] += 1
        return True

    def rewire(self, node, at):
        # The old operand must stay in use, or its nodes would be removed too.
        shared = [
            i for i in self.computed_inputs(node) if set(self.users[node.input[i]]) - self.touched - {at}
        ]
        earlier = [i for i in range(max(at - 40, 0), at) if self.users[self.nodes[i].output[0]]]
        if not shared or not earlier:
            return False
        position, source = self.random.choice(shared), self.random.choice(earlier)
        old, new = node.input[position], self.nodes[source].output[0]
        if new in node.input or not self.claim(at, source, self.producer[old]):
            return False
        node.input[position] = new
        self.expected["changed", node.output[0]] += 1
        return True


def listed(changes, original):
    """The kind of each change, and the name that the original gives to what changed."""
    found = Counter()
    for change in changes:
        name = None
        if change.left is not None:
            value = original
            for step in change.left.to_steps():
                value = (
                    value[step.key] if step.kind == iso.AccessKind.ARRAY_ITEM else getattr(value, step.key)
                )
                if isinstance(value, ir.CNode | ir.ValueNode) and value.name:
                    name = value.name
        found[change.kind, name] += 1
    return found


def trial(proto, original, seed):
    """The editor, and the report on its edited, renamed and shuffled copy of `proto`."""
    editor = Editor(proto, seed)
    while not editor.made:
        editor.edit(editor.random.randint(1, 10))
    return editor, iso.diff(original, load(disguise(editor.model, seed)))
