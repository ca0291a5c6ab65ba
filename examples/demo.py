"""Convert MiniLM to 16-bit weights twice, once with a mistake, and have `isomorph` tell which is which.

It downloads the model, 90 MB, from Hugging Face. `python demo.py FOLDER` keeps the three files there.
"""

import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

SPOILT = "/encoder/layer.3/attention/output/dense/MatMul"


def halved(source: str, transposed_at: str | None = None) -> onnx.ModelProto:
    """The model with its matrices stored as float16. That of the node `transposed_at` comes out wrong."""
    model = onnx.load(source)
    graph = model.graph
    wrong = [node.input[1] for node in graph.node if node.name == transposed_at]
    for tensor in graph.initializer:
        if len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT:
            name, matrix = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(matrix.T if name in wrong else matrix, f"{name}_fp16"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    return model


def write_models(folder: Path) -> None:
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, folder / "minilm.onnx")
    onnx.save(halved(source), folder / "half.onnx")
    onnx.save(halved(source, SPOILT), folder / "broken.onnx")


def isomorph(folder: Path, command: str) -> int:
    print(f"\n$ isomorph {command}", flush=True)
    return subprocess.run([sys.executable, "-m", "isomorph", *command.split()], cwd=folder).returncode


def main(folder: Path) -> int:
    write_models(folder)
    print("minilm.onnx  all-MiniLM-L6-v2, as published")
    print("half.onnx    the same, with 16-bit weights")
    print("broken.onnx  that conversion, with one matrix of layer 3 transposed")
    expected = {"check minilm.onnx half.onnx": 0, "check minilm.onnx broken.onnx": 1}
    if not find_spec("onnxruntime"):
        print("\nonnxruntime is not installed, so the models are compared without running them.")
        expected = {"diff minilm.onnx half.onnx": 1}
    expected["diff minilm.onnx broken.onnx"] = 1
    found = {command: isomorph(folder, command) for command in expected}
    if found != expected:
        print(f"\nExpected the exit codes {expected}, got {found}.", file=sys.stderr)
    return int(found != expected)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch)))
