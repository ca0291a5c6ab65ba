"""Reports on a small transformer in plain JAX."""

import re

import numpy as np
import pytest

from isomorph import models
from tests.formats.jaxpr.tracing import jax, trace

jnp = jax.numpy
WIDTH, HEADS, HIDDEN = 8, 2, 12


def weights(layers):
    """The same number gives the same layer in every model."""

    def layer(number):
        rng = np.random.default_rng(number)
        shapes = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {"up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
        return {name: rng.normal(size=shape).astype("f4") for name, shape in shapes.items()}

    return {"embed": np.eye(16, WIDTH, dtype="f4"), "layers": [layer(number) for number in layers]}


def norm(x):
    return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)


def block(p, x, activation):
    with jax.named_scope("attention"):
        h = norm(x)
        q, k, v = ((h @ p[name]).reshape(len(x), HEADS, -1) for name in "qkv")
        scores = jnp.where(jnp.tri(len(x), dtype=bool), jnp.einsum("qhd,khd->hqk", q, k), -1e9)
        x = x + jnp.einsum("hqk,khd->qhd", jax.nn.softmax(scores), v).reshape(x.shape) @ p["o"]
    with jax.named_scope("mlp"):
        return x + activation(norm(x) @ p["up"]) @ p["down"]


def traced(layers, activations=None, as_arguments=False):
    """Its weights are constants, or else its first argument."""

    def forward(params, tokens):
        x = jnp.take(params["embed"], tokens, axis=0)
        for i, p in enumerate(params["layers"]):
            with jax.named_scope(f"layers/{i}"):
                x = block(p, x, (activations or {}).get(i, jax.nn.relu))
        return norm(x) @ params["embed"].T

    params, tokens = weights(layers), np.arange(5)
    if as_arguments:
        return jax.jit(forward).trace(params, tokens)
    return jax.jit(lambda tokens: forward(params, tokens)).trace(tokens)


def entries(diff):
    return re.findall(r"^ *\d+\. (.*)", str(diff), re.MULTILINE)


@pytest.mark.parametrize("as_arguments", [False, True])
def test_a_changed_activation_is_one_entry_with_its_place(as_arguments):
    base = traced(range(2), None, as_arguments)
    diff = models.diff(base, traced(range(2), {1: jax.nn.silu}, as_arguments))
    assert entries(diff) == ["changed  layers.1.mlp, operator relu -> silu"]
    assert re.search(r"in test_reports.py:\d+\n +a: relu_1 = relu\(dot_general_\d+\)\n", str(diff))
    [entry] = entries(models.diff(base, traced(range(2), {0: jax.nn.gelu}, as_arguments)))
    assert entry.startswith("changed  layers.0.mlp, replaced relu with ")


def test_one_more_layer_is_one_entry():
    base = traced([0, 1])
    assert entries(models.diff(base, traced([0, 1, 2]))) == ["added    layers.2"]
    assert entries(models.diff(traced([0, 2, 1]), base)) == ["removed  layers.1"]
    diff = models.diff(*(traced(range(layers), as_arguments=True) for layers in (2, 3)))
    [entry] = entries(diff)
    assert entry.startswith("added    layers.2, ") and "interface  6 inputs added" in str(diff)


def test_only_the_functions_of_jax_are_taken_for_operators():
    def messages(a, b):
        return [change.message for change in models.diff(trace(a), trace(b))]

    assert messages("return jax.nn.silu(x)", "return jax.nn.softplus(x)") == ["operator silu -> softplus"]
    own = "def {0}(t): return jnp.{1}(t)\nreturn jax.jit({0})(x)"
    assert messages(own.format("g", "sin"), own.format("h", "cos")) == ["operator sin -> cos"]


def test_a_float32_parameter_prints_as_its_shortest_decimal():
    def program(recall):
        return jax.make_jaxpr(lambda x: jax.lax.approx_max_k(x, 2, recall_target=np.float32(recall)))(
            jnp.ones(8)
        )

    assert "recall_target float32(0.9) -> float32(0.8)" in str(models.diff(program(0.9), program(0.8)))
