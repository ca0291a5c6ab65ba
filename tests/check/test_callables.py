"""Functions and wrapped modules: what they are given, and that they are left as they were."""

import functools
import inspect
import threading
from dataclasses import dataclass

import numpy as np
import pytest

from isomorph import models
from tests.check.test_pytorch import X, network, spoilt, to_onnx
from tests.formats.pt2.exporting import linear, module, torch

nn = torch.nn


def test_numpy_functions_give_verdicts_and_say_how_to_look_inside():
    x = X.numpy()
    assert models.check(np.tanh, lambda x: np.sinh(x) / np.cosh(x), inputs=(x,))
    result = models.check(np.tanh, np.sin, inputs=(x,))
    assert result.reason == "unknown" and "save input/NAME" in str(result)
    assert models.check(np.tanh, np.sin, inputs=(x,), precision="float32").reason == "fault"


def test_a_declared_precision_sets_the_tolerance():
    net = network().eval()
    narrow = network().eval().half()

    def engine(x):
        return np.array(narrow(torch.from_numpy(x).half()).tolist(), np.float32)

    assert models.check(to_onnx(net), engine).reason == "unknown"
    assert models.check(to_onnx(net), engine, precision="float16")


def test_each_run_gets_copies_of_a_nest():
    seen = []

    def function(batch, scale, flag=None):
        seen.append((type(batch["x"][0]), scale, flag))
        return batch["x"].pop().mul_(scale)

    inputs = {"flag": None, "scale": 2, "batch": {"x": [x := X.clone()]}}
    assert models.check(
        function, lambda batch, scale, flag: batch["x"][0] * 2, inputs=inputs, outputs=["output"]
    )
    assert set(seen) == {(torch.Tensor, 2, None)} and torch.equal(x, X) and inputs["batch"]["x"] == [x]


def test_the_arrays_in_any_result_are_outputs():
    @dataclass
    class Result:
        scores: object
        cache: object

    class Cache:
        def __init__(self, x):
            self.keys, self.length = [x], 3

    def model(factor):
        return lambda x: Result(x.exp(), Cache(x * factor))

    result = models.check(model(2), model(3), inputs=(X,))
    names = ["scores", "cache.keys[0]", "the counter cache.length"]
    assert not result and [each.name for each in result.outputs] == names
    assert models.check(model(2), model(3), inputs=(X,), outputs=["scores"])
    with pytest.raises(models.ModelError, match="A has no such output; it has scores, cache"):
        models.check(model(2), model(3), inputs=(X,), outputs=["logits"])


def test_a_function_s_places_are_its_lines():
    weight = linear(0, 16).weight.detach()

    def original(x):
        hidden = x @ weight
        gated = hidden * hidden.sigmoid()
        return gated @ weight

    def port(x):
        return nn.functional.gelu(x @ weight) @ weight

    line = inspect.getsourcelines(original)[1] + 2
    assert models.check(original, port, inputs=(X,)).suspects[0].module == f"test_callables.py:{line}"


def test_a_function_s_own_tensors_are_widened():
    def model(weight, scale=1.0):
        return lambda x: (x.to(weight.dtype) @ weight).tanh() * scale

    weight = linear(0, 16).weight.detach()
    narrow = weight.bfloat16()
    assert models.check(model(weight), model(narrow), inputs=(X,))
    assert models.check(model(weight), model(narrow, 1.01), inputs=(X,)).reason == "fault"
    assert narrow.dtype == torch.bfloat16


def test_a_function_that_leaves_pytorch_is_not_looked_into():
    result = models.check(torch.tanh, lambda x: torch.from_numpy(np.sin(x.numpy())), inputs=(X,))
    assert result.reason == "unknown" and "B shows only its outputs" in str(result)


class Adapter(nn.Module):
    """Hands everything on, as PEFT's wrappers do."""

    def __init__(self, inner):
        super().__init__()
        self.base_model = inner

    def forward(self, *arguments, **keywords):
        return self.base_model(*arguments, **keywords)


@pytest.mark.parametrize(
    "wrap", [functools.partial(torch.compile, backend="eager"), nn.DataParallel, Adapter]
)
def test_keywords_stay_keywords_through_a_wrapper(wrap):
    net, y = module("return x - y if y is not None else x + z", "x, y=None, z=None"), X.flip(0)
    assert models.check(net, wrap(net), inputs={"y": y, "x": X})
    assert models.check(wrap(net), to_onnx(net, (X, {"z": y}), input_names=["x", "z"]))


def test_autocast_counts_as_its_precision():
    def narrow(net):
        return module("with torch.autocast('cpu', torch.bfloat16): return s.net(x).float()", net=net)

    net = network()
    assert "for bfloat16" in str(result := models.check(net, narrow(net), inputs=(X,))) and result
    faulty = spoilt(net, "layers.1.up", lambda layer: layer.weight.mul_(1.02))
    assert models.check(net, narrow(faulty), inputs=(X,)).suspects[0].module == "layers.1.up"


def test_a_module_gives_what_a_plain_call_gives():
    """Without autograd, the encoder would take a fast path that zeroes the padding."""
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 16, batch_first=True), 1)
    net = module("return s.encoder(x, src_key_padding_mask=pad).mean(1)", "x, pad", encoder=encoder).eval()
    inputs = X, torch.arange(5) >= torch.tensor([[5], [3]])
    assert models.check(net, to_onnx(net, inputs), inputs=inputs)


def test_a_module_that_differentiates():
    body = "x = x.clone().requires_grad_()\nreturn torch.autograd.grad((s.k * x.sin()).sum(), x)[0]"
    assert models.check(module(body, k=1), lambda x: x.cos(), inputs=(X,))
    assert not models.check(module(body, k=1), module(body, k=2), inputs=(X,))


@pytest.mark.parametrize("interruption", [None, ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("run", range(4))
def test_the_module_is_left_as_it_was(interruption, run):
    calls = iter(range(1000))

    def interrupt():
        if next(calls) == run and interruption:
            raise interruption

    body = """
        s.count.add_(1)
        s.rebound = s.rebound + 1
        s.history.append(x)
        s.net.layers[0].up.weight.data.mul_(1.5)
        s.register_forward_hook(lambda *_: None)
        y = s.net(x) * s.count * s.rebound * len(s.history)
        s.interrupt()
        return y
    """
    members = {"count": torch.zeros(()), "rebound": torch.zeros(()), "history": [], "lock": threading.Lock()}
    net = module(body, net=network().bfloat16(), interrupt=interrupt, **members)
    net.net.layers[1].eval()
    modes, tensors = [each.training for each in net.modules()], dict(net.state_dict(keep_vars=True))
    before, random, other = {x: y.clone() for x, y in tensors.items()}, torch.get_rng_state(), nn.Identity()
    try:
        assert models.check(net, other, inputs=(X,)).reason == "fault"
    except (models.ModelError, KeyboardInterrupt):
        assert interruption
    after = net.state_dict(keep_vars=True)
    assert all(after[x] is tensors[x] and torch.equal(after[x], before[x]) for x in before)
    assert modes == [each.training for each in net.modules()] and torch.equal(random, torch.get_rng_state())
    assert not (net.history or net._forward_hooks or nn.modules.module._global_forward_hooks)
    assert torch.is_grad_enabled() and all(each.grad is None for each in net.parameters())


def test_a_module_that_only_a_run_reveals():
    holder = type("Holder", (), {"net": network()})  # In training mode, and on a class.
    result = models.check(lambda x: holder.net(x), spoilt(holder.net, "layers.2.act", nn.ReLU()), inputs=(X,))
    assert result.suspects[0].module == "layers.2.act" and holder.net.training


def test_a_lazy_module_is_refused():
    with pytest.raises(models.ModelError, match="has no weights yet: call it once first"):
        models.check(nn.Sequential(nn.LazyLinear(3)), nn.Identity(), inputs=(X,))


def test_a_function_that_refuses_tensors_gets_arrays(tmp_path):
    def port(factor):
        return lambda x: np.tanh(x.astype(np.float32)) * factor

    models.record(nn.Tanh(), path := tmp_path / "a.safetensors", inputs=(X,))
    assert models.check(nn.Tanh(), port(1), inputs=(X,)) and models.check(path, port(1))
    assert models.check(path, port(2)).reason == "unknown"
    result = models.check(nn.Tanh(), lambda x: x.missing, inputs=(X,))
    assert result.reason == "fault" and "'Tensor' object has no attribute" in str(result)
