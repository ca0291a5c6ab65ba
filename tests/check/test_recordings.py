"""Recordings: those that `record` makes, and those that another program writes."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from isomorph import models
from isomorph.cli.commands import main
from isomorph.runtimes.sampling import positions
from tests.check.twins import normal, perceptron

pytest.importorskip("onnxruntime")

GOLDEN = Path(__file__).parent.parent / "golden" / "stored" / "recording.safetensors"
FAULTY = {"between": "h = Erf(first)"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_either_side_or_both_may_be_a_recording():
    models.record(perceptron(), "a.safetensors", runs=2)
    models.record(perceptron(**FAULTY), "b.safetensors", runs=2)
    assert str(models.check("a.safetensors", perceptron())).startswith("agree on 2 inputs: ")
    assert models.check(perceptron(), "a.safetensors") and models.check("a.safetensors", "a.safetensors")
    for a, b in (
        ("a.safetensors", perceptron(**FAULTY)),
        (perceptron(), "b.safetensors"),
        ("a.safetensors", "b.safetensors"),
    ):
        result = models.check(a, b)
        assert (result.reason, result.suspects[0].left) == ("fault", "h")
        assert "where the error jumps" in str(result) and "onnxruntime 1." in str(result)


def test_the_golden_recording_of_format_1():
    assert models.check(GOLDEN, perceptron())
    assert models.check(GOLDEN, perceptron(**FAULTY)).suspects[0].left == "h"
    assert positions(10**6, 4).tolist() == [355700, 542444, 545679, 607535]


def test_the_command_records_and_any_reader_of_safetensors_opens_it():
    onnx.save(perceptron(), "a.onnx")
    assert main(["record", "a.onnx", "a.safetensors", "--dim", "N=7"]) == 0
    assert main(["check", "-q", "a.safetensors", "a.onnx"]) == 0
    assert load_file("a.safetensors")["input/x"].shape == (7, 32)


def test_only_a_recording_is_replaced():
    save_file({"w": normal(3)}, "weights.safetensors")
    with pytest.raises(models.ModelError, match="would overwrite a file that it did not write"):
        models.record(perceptron(), "weights.safetensors")
    with pytest.raises(models.ModelError, match="this is a weight file, which cannot be run"):
        models.check("weights.safetensors", perceptron())
    for seed in (0, 1):
        models.record(perceptron(), "a.safetensors", seed=seed)
    before = Path("a.safetensors").read_bytes()
    with pytest.raises(models.ModelError, match="an input holds a set"):
        models.record(lambda x, flags: x, "a.safetensors", inputs=(normal(3), {1}))
    assert Path("a.safetensors").read_bytes() == before


def test_other_inputs_are_the_fault():
    x = normal(4, 32)
    models.record(perceptron(), "a.safetensors", inputs={"x": x})
    models.record(perceptron(), "b.safetensors", inputs={"x": np.where(np.arange(32) == 5, 0, x)})
    result = models.check("a.safetensors", "b.safetensors")
    assert result.reason == "fault" and "its x differs in 4 of 128 elements, first at [0, 5]" in str(result)


def test_a_nest_of_arguments_comes_back():
    seen = []

    def function(batch, flags):
        seen.append((type(batch["parts"]), flags))
        return {"y": batch["parts"][0] * batch["parts"][1]}

    models.record(
        function, "a.safetensors", inputs=({"parts": (normal(3), normal(3, seed=1))}, [None, "a", 0.5])
    )
    assert models.check("a.safetensors", function)
    assert seen[-1] == seen[0] == (tuple, [None, "a", 0.5])


def test_a_recording_in_16_bits_has_its_tolerance():
    models.record(perceptron("float16"), "a.safetensors")
    assert "for float16" in str(result := models.check(perceptron(), "a.safetensors")) and result
    models.record(perceptron("float16", **FAULTY), "b.safetensors")
    assert models.check(perceptron(), "b.safetensors").reason == "fault"


def dump(path, activation):
    """A port of the perceptron to NumPy, with its own names in another order."""
    x, first, second = normal(6, 32, seed=9), *(normal(32, 32, seed=seed) / 32**0.5 for seed in (1, 2))
    values = {
        "output/out": activation(x @ first) @ second,
        "b": activation(x @ first),
        "z": x @ first,
        "input/in": x,
    }
    np.savez(path, **values) if path.endswith("npz") else save_file(values, path)
    return path


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
def test_a_dump_that_another_program_wrote(suffix):
    sound, faulty = dump(f"a.{suffix}", np.tanh), dump(f"b.{suffix}", np.sin)
    assert models.check(perceptron(), sound) and models.check(sound, perceptron())
    assert models.check(perceptron(), faulty).suspects[0][:2] == ("h", "b")
    assert models.check(faulty, perceptron()).suspects[0][:2] == ("b", "h")
    assert models.check(sound, faulty).suspects[0][:2] == ("b", "b")


def test_a_dump_of_a_port_names_the_module():
    pytest.importorskip("torch")
    from tests.check.test_pytorch import X, network

    net = network()

    def port(path, spoilt):
        x, values = X.numpy(), {"input/x": X.numpy()}
        for number, layer in enumerate(net.layers):
            up, down = (
                (each.weight.numpy(force=True), each.bias.numpy(force=True))
                for each in (layer.up, layer.down)
            )
            hidden = x @ up[0].T + up[1]
            x = x + (hidden * pytest.importorskip("scipy.special").ndtr(hidden)) @ down[0].T + down[1]
            x = (x - x.mean(-1, keepdims=True)) / np.sqrt(
                x.var(-1, ddof=number == spoilt, keepdims=True) + 1e-5
            )
            values[f"block{number}"] = x
        np.savez(path, **values, **{"output/y": x})
        return path

    assert models.check(net, port("a.npz", None))
    assert models.check(net, port("b.npz", 2)).suspects[0].module == "layers.2"


def test_a_module_against_its_recording_from_another_process():
    from tests.check.decoders import changed, decoder

    script = """if True:
        from isomorph import models
        from tests.check.decoders import IDS, decoder
        models.record(decoder(), sys.argv[1], inputs={"input_ids": IDS, "use_cache": False})"""
    path = Path("a.safetensors").absolute()
    subprocess.run(
        [sys.executable, "-c", f"import sys\n{script}", path], check=True, cwd=Path(__file__).parents[2]
    )
    model = decoder("sdpa")
    assert models.check(path, model)
    assert models.check(path, lambda input_ids, use_cache: {"logits": model(input_ids).logits})
    faulty = changed(model, place := "model.layers.1.input_layernorm", variance_epsilon=0.1)
    assert models.check(path, faulty).suspects[0].module == place


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda metadata, arrays: metadata.update({"isomorph.recording": "2"}), "has format 2, .*upgrade"),
        (lambda metadata, arrays: metadata.update(header="{}"), "header is damaged"),
        (lambda metadata, arrays: arrays.pop("output/y"), "lacks output/y"),
        (lambda metadata, arrays: arrays.update(samples=normal(3)), "samples does not fit"),
        (
            lambda metadata, arrays: metadata.update(header=metadata["header"].replace('"dict"', '"list"')),
            "call",
        ),
    ],
)
def test_a_damaged_recording(edit, cause):
    with safe_open(GOLDEN, "numpy") as file:
        metadata, arrays = file.metadata(), load_file(GOLDEN)
    assert json.loads(metadata["header"])["precision"] == "float32"
    edit(metadata, arrays)
    save_file(arrays, "a.safetensors", metadata)
    with pytest.raises(models.ModelError, match=f"^a.safetensors: .*{cause}"):
        models.check("a.safetensors", perceptron())
