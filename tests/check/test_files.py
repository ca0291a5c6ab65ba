"""An ONNX file is read without its weights being copied, and runs as its proto does."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from isomorph import models
from isomorph.structure.tensors.mapped import MAY_MAP_MODELS

pytest.importorskip("onnxruntime")


def written(path, dtype=np.float32, factor=1.0):
    """Large enough to be mapped."""
    weight = np.random.default_rng(0).normal(0, 0.03, (1500, 1500)) * factor
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y, z = (helper.make_tensor_value_info(name, element, [2, 1500]) for name in "xyz")
    bias = numpy_helper.from_array(np.ones(1500, dtype), "bias")
    branch = helper.make_graph([helper.make_node("Add", ["h", "bias"], ["z"])], "branch", [], [z], [bias])
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], "/dense/MatMul"),
        helper.make_node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch),
    ]
    constants = (
        numpy_helper.from_array(weight.astype(dtype), "w"),
        numpy_helper.from_array(np.array(True), "flag"),
    )
    graph = helper.make_graph(nodes, path.stem, [x], [y], constants)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


@pytest.mark.parametrize("may_map", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_file_gives_the_report_of_its_proto(tmp_path, dtype, may_map):
    # The names differ in length, and so do the offsets of the weights.
    paths = written(tmp_path / "a.onnx"), written(tmp_path / "bb.onnx", dtype, 1.25)
    token = MAY_MAP_MODELS.set(may_map)
    try:
        result = models.check(*paths)
    finally:
        MAY_MAP_MODELS.reset(token)
    assert result.suspects[0].module == "dense"
    assert str(result) == str(models.check(*map(onnx.load, paths)))


def test_float32_needs_no_import_of_onnx(tmp_path):
    paths = written(tmp_path / "a.onnx"), written(tmp_path / "b.onnx", factor=1.25)
    code = "import sys; from isomorph import models; assert not models.check(*sys.argv[1:]); "
    subprocess.run([sys.executable, "-c", code + "assert 'onnx' not in sys.modules", *paths], check=True)


@pytest.mark.parametrize("name", ["b", "bb", "bbb", "bbbb"])
def test_the_command_runs_weights_where_they_lie(tmp_path, name, run, monkeypatch):
    """At each offset, and behind a symbolic link into another folder, as in a hub's cache."""
    from isomorph.runtimes.onnxruntime.runner import OnnxRunner

    (tmp_path / "blobs").mkdir()
    written(tmp_path / "a.onnx")
    (tmp_path / "link.onnx").symlink_to(written(tmp_path / "blobs" / name, factor=1.25))
    monkeypatch.setattr(OnnxRunner, "_file", lambda _: pytest.fail("the whole file was loaded"))
    status, output, _ = run("check a.onnx link.onnx")
    assert status == 1 and "scaled by 1.25" in output


def test_a_link_to_a_name_that_is_no_utf_8(tmp_path, run):
    target = written(tmp_path / "a.onnx").rename(tmp_path / "\udcff")
    (tmp_path / "link.onnx").symlink_to(target)
    assert run("check link.onnx link.onnx")[0] == 0


def test_external_data_lies_beside_a_link(tmp_path, run):
    model = onnx.load(written(tmp_path / "a.onnx"))
    for branch in model.graph.node[1].attribute:
        onnx.external_data_helper.set_external_data(bias := branch.g.initializer[0], "bias.bin")
        bias.ClearField("raw_data")
    (tmp_path / "a.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "a.onnx").symlink_to(tmp_path / "a.onnx")
    for value, folder in enumerate((tmp_path, tmp_path / "new")):
        np.full(1500, value, np.float32).tofile(folder / "bias.bin")
    status, output, _ = run("check a.onnx new/a.onnx")
    assert status == 1 and "optimiser" not in output
