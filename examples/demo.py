"""Compare ResNet-50 with a disguised copy and with an edited one, through the `isomorph` command."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

ORIGINAL = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light" / "light_resnet50.onnx"


def disguise(model: onnx.ModelProto) -> None:
    """Rename every computed value but the outputs, and shuffle the nodes."""
    graph = model.graph
    outputs = {output.name for output in graph.output}
    inner = [name for node in graph.node for name in node.output if name not in outputs]
    renamed = {name: f"v{i}" for i, name in enumerate(inner)}
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    nodes = list(graph.node)
    random.Random(0).shuffle(nodes)
    del graph.node[:]
    graph.node.extend(nodes)


def edit(model: onnx.ModelProto) -> None:
    """Change the stride of the one max pool, and put a Neg before the softmax."""
    pool = next(node for node in model.graph.node if node.op_type == "MaxPool")
    next(attribute for attribute in pool.attribute if attribute.name == "strides").ints[0] = 1
    softmax = next(node for node in model.graph.node if node.op_type == "Softmax")
    model.graph.node.append(onnx.helper.make_node("Neg", [softmax.input[0]], ["negated"]))
    softmax.input[0] = "negated"


def diff(folder: str, other: str) -> int:
    print(f"\n$ isomorph diff resnet50.onnx {other}", flush=True)
    return subprocess.run(
        [sys.executable, "-m", "isomorph", "diff", "resnet50.onnx", other], cwd=folder
    ).returncode


def main() -> int:
    model = onnx.load(ORIGINAL)
    print(f"resnet50.onnx   {len(model.graph.node)} nodes, from the onnx package")
    print("disguised.onnx  the same, with its values renamed and its nodes shuffled")
    print("edited.onnx     the disguised copy, with one stride changed and one node inserted")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "resnet50.onnx"))
        disguise(model)
        onnx.save(model, Path(folder, "disguised.onnx"))
        edit(model)
        onnx.save(model, Path(folder, "edited.onnx"))
        codes = [diff(folder, "disguised.onnx"), diff(folder, "edited.onnx")]
    if codes != [0, 1]:
        print(f"\nExpected the exit codes [0, 1], got {codes}.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
