"""A whole format, defined outside the package: a network as JSON after the line "toy".

toy
{"version": 1, "author": "me", "table": {"bias": [0.5]}, "layers": [["h", "scale", [2.0]], ["y", "relu"]]}
"""

import json
from pathlib import Path

import numpy as np

import isomorph as iso
from isomorph import ir
from isomorph.programs.format import File, Format
from isomorph.programs.program import Dialect, Fact, Program


class Toy(iso.Node, name="tests.Toy"):
    version: int
    table: dict
    graph: ir.FuncGraph | None
    author: str = iso.field(role="ignore")


class ToyDialect(Dialect):
    sigil = ""

    def is_weight(self, node):
        return isinstance(node.value, ir.TensorValue)


class ToyFormat(Format):
    name, model_class = "toy", Toy

    def sniff(self, source):
        return isinstance(source, File) and source.start.startswith(b"toy\n")

    def load(self, source):
        data = json.loads(Path(source.path).read_bytes().removeprefix(b"toy"))
        graph = ir.FuncGraph([last := ir.Parameter("x")])
        for name, operator, *weights in data["layers"]:
            constants = [ir.ValueNode(np.float32(each), f"{name}.weight") for each in weights]
            last = ir.CNode(graph, [ir.Primitive(operator), last, *constants], name)
        graph.output = last
        table = {name: np.float32(values) for name, values in data["table"].items()}
        return Toy(data["version"], table, graph if data["layers"] else None, data["author"])

    def view(self, root):
        return Program(
            root,
            graph=root.attr("graph") if root.value.graph else None,
            dialect=ToyDialect(),
            weights={name: root.attr("table").lookup(name) for name in root.value.table},
            facts=[Fact("header", "version", root.attr("version"))],
            remarks={"author": root.value.author},
        )
