"""`gradients=True`: a backward pass is checked like a forward one."""

import copy

import pytest

from isomorph import models
from tests.check.decoders import IDS, Port, decoder
from tests.check.test_pytorch import X, network, spoilt, to_onnx
from tests.formats.pt2.exporting import module, torch

nn = torch.nn


def swish(backward):
    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x.sigmoid()

        @staticmethod
        def backward(context, gradient):
            (x,) = context.saved_tensors
            return gradient * backward(x, x.sigmoid())

    return module("return s.apply_swish(x)", apply_swish=Swish.apply)


@pytest.mark.parametrize(
    "wrong", [lambda x, s: s, lambda x, s: -s * (1 + x * (1 - s)), lambda x, s: s * (1 + x * (1.01 - s))]
)
def test_a_custom_function_with_a_wrong_backward(wrong):
    a = spoilt(network(), "layers.2.act", nn.SiLU())
    sound = spoilt(a, "layers.2.act", swish(lambda x, s: s * (1 + x * (1 - s))))
    assert models.check(a, sound, inputs=(X,), gradients=True)
    b = spoilt(a, "layers.2.act", swish(wrong))
    assert models.check(a, b, inputs=(X,))
    result = models.check(a, b, inputs=(X,), gradients=True)
    assert (result.reason, result.suspects[0].module) == ("fault", "layers.2.act")
    assert "in SwishBackward" in str(result)
    assert all(each.grad is None for each in (*a.parameters(), *b.parameters()))


def test_parameters_pair_by_value_and_a_note_lists_the_rest():
    b = Port(a := decoder())
    result = models.check(a, b, inputs={"input_ids": IDS}, outputs=["logits"], gradients=True)
    assert result and "the gradient of model.layers.1.mlp.up_proj.weight" in [x.name for x in result.outputs]
    assert "blocks.0.qkv.weight, blocks.1.qkv.weight, blocks.2.qkv.weight of B have no partner" in str(result)


def test_a_lost_gradient_of_a_parameter():
    b = copy.deepcopy(a := network())
    layer = b.layers[1].up
    layer.forward = lambda x: nn.functional.linear(x, layer.weight.detach(), layer.bias)
    result = models.check(a, b, inputs=(X,), gradients=True)
    assert "the gradient of layers.1.up.weight" in str(result).splitlines()[0]
    assert result.suspects[0].module == "layers.1.up"


def test_a_parameter_that_only_one_model_trains():
    b = copy.deepcopy(a := network())
    b.layers[1].up.weight.requires_grad_(False)
    for pair in ((a, b), (b, a), (a, copy.deepcopy(b).bfloat16())):
        result = models.check(*pair, inputs=(X,), gradients=True)
        assert result.reason == "fault" and "the gradient of layers.1.up.weight" in str(result)
    assert models.check(b, copy.deepcopy(b), inputs=[(X,), (-X,)], gradients=True)
    assert models.check(b, copy.deepcopy(b).bfloat16(), inputs=[(X,), (-X,)], gradients=True)


def test_a_jax_port_need_not_freeze_what_its_original_does():
    jax = pytest.importorskip("jax")
    a = nn.Linear(16, 16)
    a.weight.requires_grad_(False)
    weight, bias = (jax.numpy.asarray(each.detach().numpy()) for each in a.parameters())
    port = jax.jit(lambda x: x @ weight.T + bias)
    result = models.check(a, port, inputs=(X,), gradients=True)
    assert result and "A does not train weight" in str(result) and "no partner" not in str(result)
    assert models.check(port, a, inputs=(X,), gradients=True).reason == "fault"
    lossy = jax.jit(lambda x: x @ weight.T + jax.lax.stop_gradient(bias))
    assert models.check(a, lossy, inputs=(X,), gradients=True).reason == "fault"


def test_gradients_in_16_bits():
    a = spoilt(network(), "layers.2.act", nn.SiLU())
    assert models.check(a, copy.deepcopy(a).bfloat16(), inputs=(X,), gradients=True)
    b = spoilt(a, "layers.2.act", swish(lambda x, s: s * (1 + x * (1.05 - s)))).bfloat16()
    assert models.check(a, b, inputs=(X,), gradients=True).suspects[0].module == "layers.2.act"


def test_what_has_no_gradients_is_refused():
    with pytest.raises(models.ModelError, match="takes PyTorch and JAX, and B is neither"):
        models.check(net := network(), to_onnx(net), gradients=True)


def test_inference_mode_is_left():
    a = spoilt(network(), "layers.2.act", nn.SiLU())
    b, narrow = spoilt(a, "layers.2.act", swish(lambda x, s: s)), copy.deepcopy(a).bfloat16()
    with torch.inference_mode():
        assert models.check(a, narrow, inputs=(X,), gradients=True)
        assert models.check(a, b, inputs=(X,), gradients=True).suspects[0].module == "layers.2.act"
        assert not models.check(nn.SiLU(), lambda x: x * x.sigmoid().detach(), inputs=(X,), gradients=True)
        with pytest.raises(models.ModelError, match="tensors from inference mode"):
            models.check(a, copy.deepcopy(a), inputs=(X,), gradients=True)


def test_gradients_that_are_all_zero_decide_nothing():
    detached = module("return x.detach().tanh()")
    with pytest.raises(models.ModelError, match="all gradients of A are zero"):
        models.check(detached, detached, inputs=(X,), gradients=True)
    assert models.check(detached, nn.Tanh(), inputs=(X,), gradients=True).reason == "fault"


@pytest.mark.parametrize("x", [X, torch.complex(X, X.flip(0))], ids=["real", "complex"])
def test_both_parts_of_a_complex_number_count(x):
    a = module("return torch.fft.fft(x)")
    b = module("y = torch.fft.fft(x)\nreturn torch.complex(y.real, y.imag.detach())")
    assert models.check(a, a, inputs=(x,), gradients=True)
    assert models.check(a, b, inputs=(x,), gradients=True).reason == "fault"


def test_complex_gradients_of_jax_are_pytorch_s():
    jax = pytest.importorskip("jax")
    for x in (X, torch.complex(X, X.flip(0))):
        assert models.check(lambda x: x * x * 1j, jax.jit(lambda x: x * x * 1j), inputs=(x,), gradients=True)


@pytest.mark.parametrize("layer", [lambda: nn.Linear(16, 16), lambda: nn.LayerNorm(16)])
def test_names_that_shift_when_a_layer_is_dropped(layer):
    torch.manual_seed(0)
    layers = [layer() for _ in range(3)]
    a = nn.Sequential(layers[0], nn.Dropout(), layers[1], nn.Dropout(), layers[2])
    b = copy.deepcopy(nn.Sequential(*layers))
    for pair in ((a, b), (b, a)):
        result = models.check(*pair, inputs=(X,), gradients=True)
        assert result and "no partner" not in str(result)


def test_equal_parameters_whose_gradients_are_swapped():
    def model(body):
        return module(body, p=nn.Parameter(torch.ones(16)), q=nn.Parameter(torch.ones(16)))

    a, b = model("return s.p * x + s.q * x.sin()"), model("return s.q * x + s.p * x.sin()")
    assert models.check(a, b, inputs=(X,), gradients=True).reason == "fault"


def test_a_backward_pass_that_calls_backward_decides_nothing():
    from torch.utils.checkpoint import checkpoint

    class Recomputed(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.x = x.detach().requires_grad_()
            return net(x)

        @staticmethod
        def backward(context, gradient):
            with torch.enable_grad():
                net(context.x).backward(gradient)
            return context.x.grad

    net = network()
    net.layers[0].up.bias.grad = kept = torch.ones(32)
    assert models.check(net, lambda x: checkpoint(net, x, use_reentrant=False), inputs=(X,), gradients=True)
    for b in (lambda x: checkpoint(net, x, use_reentrant=True), lambda x: Recomputed.apply(x)):
        with pytest.raises(models.ModelError, match=r"^cannot decide: .*use_reentrant=False"):
            models.check(net, b, inputs=(X,), gradients=True)
    assert [each.grad for each in net.parameters() if each.grad is not None] == [kept] and (kept == 1).all()


def test_a_python_float_among_the_outputs():
    net = module("return x.tanh(), x.sum().item()")
    assert models.check(net, net, inputs=(X,), gradients=True)
