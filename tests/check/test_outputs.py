"""What counts as an output, and how the outputs of each run pair up."""

from collections import namedtuple
from dataclasses import make_dataclass
from itertools import combinations, permutations
from types import SimpleNamespace

import numpy as np
import pytest

from isomorph import models
from tests.check.decoders import decoder, torch
from tests.check.test_pytorch import to_onnx
from tests.check.twins import normal

X = normal(3, 8)
KINDS = pytest.mark.parametrize("kind", [np.array, torch.tensor])


def check(a, b, inputs=None, **options):
    return models.check(a, b, inputs=inputs, precision="float32", **options)


def flagged(factor):
    return lambda x, aux: {"y": x * 2} | ({"aux": x * factor} if aux else {})


@KINDS
@pytest.mark.parametrize("flags", [(False, True), (True, False)])
def test_outputs_pair_on_each_run(kind, flags):
    inputs = [(kind(X), flag) for flag in flags]
    assert [each.name for each in check(flagged(3), flagged(3), inputs).outputs] == ["y", "aux"]
    assert check(flagged(3), lambda x, aux: (x * 2, x * 3) if aux else x * 2, inputs)
    assert check(flagged(3), flagged(4), inputs).reason == "fault"
    assert check(flagged(3), flagged(4), inputs, outputs=["aux"]).reason == "fault"
    assert check(flagged(3), flagged(4), inputs, outputs=["y"])


@KINDS
def test_another_number_of_outputs_on_a_later_run(kind):
    inputs, pair = [(kind(X[:2]),), (kind(X),)], (lambda x: list(x * 2), lambda x: list(x[:2] * 2))
    assert "it gives 2 outputs, and not 3" in str(result := check(*pair, inputs))
    assert result.reason == check(*pair[::-1], inputs).reason == "fault"


def test_gradients_need_the_same_outputs_on_each_run():
    with pytest.raises(models.ModelError, match="one at a time"):
        check(flagged(3), flagged(3), [(torch.tensor(X), x) for x in (True, False)], gradients=True)


def caching(*places):
    def run(x, cache, step):
        if places[step] is not None:
            cache[:, places[step]] = x
        return x * 2

    return run


@KINDS
def test_an_input_that_both_write_counts(kind, tmp_path):
    inputs = [{"x": kind(X), "cache": kind(np.zeros((3, 4, 8), np.float32)), "step": n} for n in (0, 1)]
    assert check(caching(0, 1), caching(0, 1), inputs) and check(caching(0, None), caching(0, None), inputs)
    assert "the written input cache" in str(result := check(caching(0, 1), caching(0, 2), inputs))
    assert result.reason == check(caching(0, 1), caching(0, None), inputs).reason == "fault"
    assert check(caching(0, 1), caching(0, 2), inputs, outputs=["output"])
    models.record(caching(0, 1), path := tmp_path / "a.safetensors", inputs=inputs)
    assert check(path, caching(0, 1)) and not check(path, caching(0, 2))


@KINDS
@pytest.mark.parametrize(
    "assign",
    [
        lambda state, x: state.update(keys=x),
        lambda state, x: state.update(values=x),
        lambda state, x: state["layers"].append(x),
        lambda state, x: state["sums"].append(float(x.sum())),
        lambda state, x: setattr(state["cache"], "keys", x),
    ],
)
def test_what_both_assign_inside_an_argument_counts(kind, assign):
    def model(factor):
        return lambda x, state: (assign(state, x * factor), x * 2)[1]

    state = {"keys": kind(X), "layers": [], "sums": [1.0], "cache": SimpleNamespace(keys=kind(-X))}
    assert check(model(2), model(2), inputs := (kind(X), state))
    assert "the written input 1." in str(result := check(model(2), model(3), inputs))
    assert result.reason == "fault" and state["layers"] == []
    for pair in permutations((model(2), lambda x, state: x * 2)):
        assert check(*pair, inputs).reason == "fault"


def test_a_write_that_only_one_model_makes(tmp_path):
    plain, in_place, inputs = torch.nn.ReLU(), torch.nn.ReLU(inplace=True), (torch.tensor(X),)
    models.record(plain, path := tmp_path / "a.safetensors", inputs=inputs)
    for pair in ((plain, in_place), (in_place, plain), (path, in_place)):
        assert "fault: the written input 0" in (text := str(check(*pair, inputs))) and "unsure" not in text
        assert f"only {'A' if pair[0] is in_place else 'B'} writes to the input 0" in text
        assert (chosen := check(*pair, inputs, outputs=["output"])) and "writes" not in str(chosen)
    assert check(in_place, to_onnx(plain, inputs), inputs)
    assert check(in_place, in_place, inputs, gradients=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_an_export_can_add_no_entry_to_an_argument():
    class Noting(torch.nn.Module):
        def forward(self, batch):
            batch["h"] = batch["x"] * 2
            return batch["h"]

    def inputs():
        return ({"x": torch.tensor(X)},)

    assert check(Noting(), torch.export.export(Noting(), inputs()), inputs())
    assert check(Noting(), torch.jit.trace(Noting(), inputs(), check_trace=False), inputs())
    plain = torch.export.export(torch.nn.ReLU(), (x := torch.tensor(X),))
    assert check(torch.nn.ReLU(inplace=True), plain, (x,)).reason == "fault"


@KINDS
def test_plain_jax_code_can_assign_but_not_write_into_an_array(kind):
    jnp = pytest.importorskip("jax.numpy")
    for pair in permutations((torch.nn.ReLU(inplace=True), lambda x: jnp.maximum(x, 0))):
        assert check(*pair, (kind(X),))

    def updating(state):
        state["h"] = jnp.tanh(state["h"])
        return state["h"]

    for pair in permutations((updating, lambda state: jnp.tanh(state["h"]))):
        assert "the written input 0.h" in str(result := check(*pair, ({"h": kind(X)},))) and not result


@KINDS
@pytest.mark.parametrize("change", [{"count": 2}, {"label": "dog"}, {"ids": [1, 3]}])
def test_the_plain_fields_of_a_result_count(kind, change):
    def model(**changes):
        return lambda x: SimpleNamespace(y=x * 2, **{"count": 1, "label": "cat", "ids": [1, 2]} | changes)

    assert check(model(), model(), (kind(X),))
    assert check(model(), model(**change), (kind(X),)).reason == "fault"


def test_a_cache_s_counters_count_where_both_have_them():
    class Cache:
        def __init__(self, x, length):
            self.keys, self.length, self.is_offloaded = x * 2, length, False

    assert check(lambda x: Cache(x, 3), lambda x: x * 2, (X,))
    assert check(lambda x: Cache(x, 3), lambda x: Cache(x, 4), (X,)).reason == "fault"


D = torch.distributions


def transformed(transform):
    return lambda x: D.TransformedDistribution(D.Normal(x, 1.0), transform)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (lambda x: D.Normal(x, 1.0), lambda x: D.Laplace(x, 1.0)),
        (lambda x: (D.Normal(x, 1.0), x), lambda x: {"policy": D.Laplace(x, 1.0), "value": x}),
        (lambda x: (D.Normal(x, 1.0), D.Cauchy(x, 1.0)), lambda x: (D.Cauchy(x, 1.0), D.Normal(x, 1.0))),
        (lambda x: D.Independent(D.Normal(x, 1.0), 1), lambda x: D.Independent(D.Laplace(x, 1.0), 1)),
        (transformed(D.ExpTransform()), transformed(D.SigmoidTransform())),
        (transformed(D.AffineTransform(0.0, 2.0)), transformed(D.AffineTransform(0.0, 3.0))),
        (lambda x: SimpleNamespace(y=x, f=torch.relu), lambda x: SimpleNamespace(y=x, f=torch.tanh)),
    ],
)
def test_a_class_with_methods_counts(a, b, tmp_path):
    inputs = [(torch.tensor(X),), (torch.tensor(-X),)]
    assert check(a, a, inputs) and check(a, b, inputs).reason == "fault"
    models.record(a, path := tmp_path / "a.safetensors", inputs=inputs)
    assert check(path, a) and not check(path, b)


def test_a_mere_container_s_class_does_not_count():
    output = pytest.importorskip("transformers.modeling_outputs").BaseModelOutput
    record, pair = make_dataclass("Record", ["y"]), namedtuple("Pair", ["z"])
    kinds = output, record, pair, lambda x: [x], lambda x: (x,), lambda x: {"last_hidden_state": x}
    for a, b in combinations(kinds, 2):
        assert check(lambda x, a=a: a(x * 2), lambda x, b=b: b(x * 2), (torch.tensor(X),))
    normal, laplace = (lambda x: D.Normal(x, 1.0)), (lambda x: D.Laplace(x, 1.0))
    assert check(normal, lambda x: (x, torch.ones_like(x)), (torch.tensor(X),))
    assert check(normal, laplace, (torch.tensor(X),), outputs=["loc", "scale"])


def test_two_folders_with_different_heads(tmp_path):
    decoder().save_pretrained(a := tmp_path / "whole")
    decoder().model.save_pretrained(b := tmp_path / "base")
    with pytest.raises(models.ModelError, match="B lacks logits; --output chooses"):
        models.check(a, b)
    assert models.check(a, b, outputs=["last_hidden_state"])


def scaled(x, k):
    return x * k


def test_recorded_runs_that_differ_in_a_flag(tmp_path):
    models.record(scaled, a := tmp_path / "a.safetensors", inputs=[(X, 1), (X, 2)])
    assert check(a, scaled) and check(scaled, a) and check(a, a) and check(scaled, a, {"x": X, "k": 2})
    assert not check(a, lambda x, k: x * 1)
    models.record(lambda x, k: x * 1, b := tmp_path / "b.safetensors", inputs=(X, 5))
    assert "its argument 1 is 5, and not 1" in str(result := check(a, b)) and result.reason == "fault"


def test_another_program_s_later_runs(tmp_path):
    arrays = {"input/x": X, "output/y": X * 2, "input.1/x": -X, "output.1/y": X * -2}
    np.savez(path := tmp_path / "a.npz", **arrays)
    assert str(check(path, lambda x: x * 2)).startswith("agree on 2 inputs")
    np.savez(path, **arrays | {"output.1/y": X})
    assert not check(lambda x: x * 2, path)
    np.savez(path, **arrays | {"output.2/y": X})
    with pytest.raises(models.ModelError, match=r"under the keys input\.2/NAME"):
        check(path, path)


def test_a_key_that_both_have_pairs_by_name_though_others_go_by_position():
    inputs = (np.arange(3.0),)
    a = lambda x: {"mean": x, "var": x * x}  # noqa: E731
    assert models.check(a, lambda x: {"var": x * x, "mu": x}, inputs=inputs)
    assert not models.check(a, lambda x: {"var": x, "mu": x * x}, inputs=inputs)
