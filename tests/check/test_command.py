"""`isomorph check`: its exit codes, JSON and page."""

import json
import os
from pathlib import Path

from isomorph import models
from tests.check.networks import network
from tests.onnx.models import model


def test_exit_codes_and_text(run):
    a, b = network(), network(epsilon=1)
    assert run("check", a, a) == (0, f"{models.check(a, a)}\n", "")
    assert run("check", a, b) == (1, f"{models.check(a, b)}\n", "")
    assert run("check --quiet", a, b) == (1, "", "")
    assert run("check", a, b"") == (2, "", "isomorph: b.onnx: the file is empty\n")
    assert sorted(os.listdir()) == ["a.onnx", "b.onnx"]


def test_json(run):
    a, b = network(), network(scaled=1)
    document = json.loads(run("check --json", a, b)[1])
    assert document == models.check(a, b).to_json()
    assert list(document) == ["agree", "tolerance", "outputs", "suspects", "notes"]
    [suspect] = document["suspects"]
    assert suspect | {"error": round(suspect["error"], 3)} == {
        "left": "d1",
        "right": "d1",
        "module": "layer.1.dense",
        "error": 0.25,
    }


def test_the_page_plots_each_inner_value(run):
    for b, status in ((network(), 0), (network(epsilon=1), 1)):
        assert run("check --html page.html", network(), b)[0] == status
        page = Path("page.html").read_text()
        assert page.count("<circle") >= 16 and ("<summary>1. layer.1.norm" in page) == bool(status)


def test_names_stay_text(run):
    a, b = model("y = Relu(x)"), model("y = Neg(x)")
    for proto in (a, b):
        proto.graph.node[0].name = "/<script>\x1b[2J/Op"
        proto.graph.node[0].output[0] = proto.graph.output[0].name = "<script>\x1b[2J"
    status, output, _ = run("check --html page.html", a, b)
    assert status == 1 and "<script>" in output and "\x1b" not in output
    assert "<script>" not in Path("page.html").read_text() + models.check(a, b)._repr_html_()


def test_no_model_is_overwritten(run):
    for flag in ("--html", "--save-inputs"):
        status, _, errors = run(f"check {flag} b.onnx", network(), network())
        assert status == 2 and "would overwrite a model" in errors
        assert Path("b.onnx").read_bytes() == network().SerializeToString()


def test_without_the_extra(run, monkeypatch):
    monkeypatch.setattr("isomorph.formats.onnx.format.find_spec", lambda name: name == "onnx" or None)
    message = "isomorph: running ONNX models needs the extra [check]: pip install onnxruntime\n"
    assert run("check", network(), network()) == (2, "", message)
