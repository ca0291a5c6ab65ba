import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from isomorph.cli import main
from isomorph.onnx import load
from isomorph.structure import fingerprint
from tests.onnx.models import function, holding, model


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command on models saved as a.onnx and b.onnx; give its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(command, *protos):
        files = ["a.onnx", "b.onnx"][: len(protos)]
        for file, proto in zip(files, protos, strict=True):
            Path(file).write_bytes(proto if isinstance(proto, bytes) else proto.SerializeToString())
        return main([*command.split(), *files]), *capsys.readouterr()

    return run


def python(*args, **options):
    return subprocess.run([sys.executable, *args], text=True, **({"capture_output": True} | options))


def test_same(run):
    assert run("diff", model("t = Neg(x) y = Abs(t)"), model("y = Abs(u) u = Neg(x)")) == (0, "same\n", "")


def test_a_difference_names_the_node_in_each_file(run):
    a, b = model("t = Softmax(x) y = Abs(t)"), model("y = Abs(u) u = Softmax<axis=2>(x)")
    report = "different: Softmax: axis -1 -> 2\n  a.onnx: t = Softmax(x)\n  b.onnx: u = Softmax<axis=2>(x)\n"
    assert run("diff", a, b) == (1, report, "")


def calling(op):
    return model("y = local.F(x)", functions=function(f"F (p) => (r) {{ r = {op}(p) }}"))


def body(inputs):
    return model(f"y = local.Op<body = g ({inputs}) => (x) {{}}>()")


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (model("y = Neg(x)"), model("y = Abs(x)"), ["operator Neg -> Abs", "y = Abs(x)"]),
        (model("y = Conv(x, x)"), model("y = Conv<strides=[2]>(x, x)"), ["strides all 1 -> (2,)"]),
        (model("y = Neg(x)"), model("t = Abs(x) y = Neg(t)"), ["operand 1: x", "-> t = Abs(x)"]),
        (model("y = Split(x)"), model("y, z = Split(x)"), ["Split: outputs (none) -> (true, true)"]),
        (model("y = Sum(x)"), model("y = Sum(x, x)"), ["operand 2: (none) -> x"]),
        (model("t = Neg(x) y = Sub(t, t)"), model("t = Neg(x) u = Neg(x) y = Sub(t, u)"), ["y = Sub(t, u)"]),
        (
            holding(np.float32([[1, 2]])),
            holding(np.float32([[1, 3]])),
            ["w: float32[1, 2] first at [0, 1]: 2.0 -> 3.0"],
        ),
        (holding(1.5), holding(2.5), ["1.5 -> 2.5"]),
        (holding(np.array(["a"], object)), holding(np.array(["b"], object)), ["b'a' -> b'b'"]),
        (holding([1]), holding([1.0]), ["int64[1] -> float64[1]"]),
        (model("y = Neg(x)"), model("y = Neg(x)", opset=17), ["opset of domain '': 18 -> 17"]),
        (
            model("y = Neg(x)"),
            model("y = Neg(z)", "(float[2] z) => (float[2] y)"),
            ["name of input 0: x -> z"],
        ),
        (model("y = Neg(x)"), model("y = Neg(x)", "(float[3] x) => (float[2] y)"), ["input 0: x", "2", "3"]),
        (model("y = Neg(x)"), model("y = Neg(x)", "(float[2] x) => (float[N] y)"), ["type of output 0", "N"]),
        (
            model("y = Neg(x)"),
            model("y = Neg(x)", "(float[2] x, z) => (float[2] y)"),
            ["input 1: (none) -> z"],
        ),
        (model("y = Neg(x)"), model("y = Neg(x)", "(float[2] x) => (y, x)"), ["return y, x"]),
        (calling("Neg"), calling("Abs"), ["in local::F: r = Abs(p)"]),
        (calling("Neg"), model("y = local.F(x)"), ["function 'local::F'", "(none)"]),
        (body("float[2] p"), body("float[3] q"), ["p: ", "q: "]),
    ],
)
def test_differences_are_put_in_words(run, a, b, words):
    status, out, err = run("diff", a, b)
    assert (status, err) == (1, "")
    assert all(word in out for word in words), out
    assert run("diff", b, a)[::2] == (1, "")


def test_flags(run):
    a, b = holding([1.0]), model("z = Add(x, w)", "(float[2] x) => (float[2] z)", w=[2.0])
    for flags, status in [
        ("", 1),
        ("--skip-weights", 1),
        ("--ignore-io-names", 1),
        ("--skip-weights --ignore-io-names", 0),
    ]:
        assert run(f"diff --quiet {flags}", a, b) == (status, "", "")
        assert len(set(re.findall(r"iso1-\w+", run(f"hash {flags}", a, b)[1]))) == 1 + status


def test_hash_goes_on_after_a_bad_file(run):
    proto = model("y = Neg(x)")
    line = f"{fingerprint(load(proto))}  b.onnx\n"
    assert run("hash", b"", proto) == (2, line, "isomorph: a.onnx: the file is empty\n")


def test_bad_files(run):
    good, external = holding([1.0]), holding([1.0])
    onnx.external_data_helper.set_external_data(external.graph.initializer[0], "gone.bin")
    external.graph.initializer[0].ClearField("raw_data")
    for bad, cause in [
        (b"", "empty"),
        (good.SerializeToString()[:30], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (good.SerializeToString() + b"\xf8\x07\x01", "cannot decide"),
        (external, "'gone.bin': No such file"),
    ]:
        status, out, err = run("diff", good, bad)
        assert (status, out) == (2, "")
        assert re.fullmatch(f"isomorph: b.onnx: .*{cause}.*\n", err)
    assert run("diff gone.onnx", good) == (2, "", "isomorph: gone.onnx: No such file or directory\n")
    assert run("diff .", good) == (2, "", "isomorph: .: Is a directory\n")


def test_control_characters_are_escaped(run):
    a = model("t = Neg(x) y = Abs(t)")
    a.graph.node[0].output[0] = a.graph.node[1].input[0] = "\x1b[2J\né\u202e"
    assert "a.onnx: \\x1b[2J\\né\\u202e = Neg(x)\n" in run("diff", a, model("t = Exp(x) y = Abs(t)"))[1]


def test_without_onnx_it_says_what_to_install(run, monkeypatch):
    proto = model("y = Neg(x)")
    monkeypatch.setitem(sys.modules, "onnx", None)
    status, _, err = run("hash", proto)
    assert (status, err) == (
        2,
        "isomorph: reading ONNX models needs the onnx package: pip install 'isomorph[onnx]'\n",
    )


def test_help_imports_neither_onnx_nor_numpy():
    result = python("-X", "importtime", "-m", "isomorph", "--help")
    assert result.returncode == 0
    assert "diff" in result.stdout
    assert not re.search(r"\| +(onnx|numpy)$", result.stderr, re.MULTILINE)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk(tmp_path):
    onnx.save(model("y = Neg(x)"), tmp_path / "a.onnx")
    with open("/dev/full", "w") as full:
        streams = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        result = python("-m", "isomorph", "hash", tmp_path / "a.onnx", **streams)
    assert (result.returncode, result.stderr) == (
        2,
        "isomorph: cannot write the output: No space left on device\n",
    )


def test_the_demo():
    result = python(Path(__file__).parents[2] / "examples" / "demo.py")
    assert result.returncode == 0, result.stderr
    assert "\nsame\n" in result.stdout
    assert "different: MaxPool: strides (2, 2) -> (1, 2)" in result.stdout
