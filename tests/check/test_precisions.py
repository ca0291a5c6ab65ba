"""A narrow output does not loosen the tolerance of the others."""

import numpy as np
import pytest

from isomorph import models
from tests.check.twins import KINDS, built, dense, normal
from tests.formats.onnx.models import model

X, W = normal(4, 32), normal(32, 32) / np.float32(32**0.5)
IO = "(float[N, 32] x) => (float[N, 32] y, float[N, 32] z)"
MIXED = "(float[N, 32] x) => (float[N, 32] y, float16[N, 32] z)"


def mixed(factor=1.0):
    return model("t = Tanh(x)  y = Mul(t, k)  z = Cast<to=10>(t)", MIXED, k=np.float32(factor))


def port(factor=1.0):
    return lambda x: (np.tanh(x) * np.float32(factor), np.tanh(x).astype(np.float16))


@pytest.mark.parametrize("order", [1, -1])
def test_against_a_function(order):
    assert models.check(*(mixed(), port())[::order])
    pair = (mixed(), port(1.005))[::order]
    assert (result := models.check(*pair)).reason == "unknown" and result.to_json()["tolerance"] == 1e-4
    assert "has error 0.5%, cosine 1 (tolerance 0.01%, for float32)" in str(result)
    assert models.check(*pair, precision="float32").reason == "fault"
    assert models.check(*pair, precision="float16") and models.check(*pair, tolerance=0.01)


def test_a_chosen_output():
    assert not models.check(mixed(), port(1.005), outputs=["y"])
    assert models.check(mixed(), port(1.005), outputs=["z"])


def test_a_fault_that_only_a_probe_shows():
    result = models.check(mixed(), lambda x: port(1.005 if len(x) == 1 else 1)(x))
    assert result.reason == "fault" and "at N=1" in str(result)


@pytest.mark.parametrize("inner", [{}, {"t": np.tanh(X)}, {"t": np.tanh(X), "h": X.astype(np.float16)}])
def test_against_another_program_s_file(inner, tmp_path):
    y, z = port()(X)
    np.savez(path := tmp_path / "a.npz", **{"input/x": X, "output/y": y, "output/z": z}, **inner)
    assert models.check(path, mixed()) and not models.check(path, mixed(1.005))


def test_a_module_and_its_recording(tmp_path):
    torch = pytest.importorskip("torch")

    class Mixed(torch.nn.Module):
        def forward(self, x):
            return x.tanh(), x.tanh().half()

    models.record(Mixed(), path := tmp_path / "a.safetensors", inputs=(X,))
    for a, inputs in ((Mixed(), (X,)), (path, None)):
        assert models.check(a, port(), inputs=inputs) and not models.check(a, port(1.005), inputs=inputs)


@pytest.mark.parametrize("kind", KINDS)
def test_only_what_a_narrow_layer_feeds_is_loosened(kind):
    body, weights = dense(kind, "x", "z", W)
    b = built(f"{body}  y = Tanh(x)", IO, **weights)
    assert models.check(lambda x: (np.tanh(x), x @ W), b, allow_rounding=0.3)
    assert not models.check(lambda x: (np.tanh(x) * np.float32(1.005), x @ W), b, allow_rounding=0.3)


def test_a_float16_output_beside_a_quantised_one():
    (first, ours), (second, theirs) = dense("float16", "x", "y", W), dense("dynamic", "x", "z", W)
    b = built(f"{first}  {second}", IO, **ours, **theirs)
    assert models.check(lambda x: (x @ W, x @ W), b)
    assert "(tolerance 1%, for float16)" in str(result := models.check(lambda x: (x @ W * 1.05, x @ W), b))
    assert not result


LOOP = "y = Loop(one, , x) <body = b (int64 i, bool c, float[N, 32] v) => (bool d, float[N, 32] u) {%s}>"


@pytest.mark.parametrize(
    "steps",
    [
        "f = Cast<to=1>(half)  y = MatMul(x, f)",
        LOOP % "d = Identity(c)  m = MatMul(v, w)  h = Cast<to=10>(m)  u = Cast<to=1>(h)",
    ],
)
def test_rounding_that_no_inner_value_shows(steps):
    b = model(f"{steps}  z = Cast<to=10>(x)", MIXED, w=W, half=W.astype(np.float16), one=np.int64(1))
    result = models.check(lambda x: (x @ W, x), b)
    assert result and result.outputs[0].error > 1e-4


def test_integers_beside_a_calibrated_layer():
    def with_limit(kind, limit):
        body, weights = dense(kind, "x", "z", W)
        io = "(float[N, 32] x) => (int64[N, 32] y, float[N, 32] z)"
        return built(f"{body}  i = Cast<to=7>(x)  y = Min(i, limit)", io, limit=np.int64(limit), **weights)

    assert models.check(with_limit("float32", 9), with_limit("qdq", 9))
    assert models.check(with_limit("float32", 9), with_limit("qdq", 1)).reason == "fault"
