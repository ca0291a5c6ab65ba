"""Each weight gets a row, whose relation says whether it has come through intact."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from isomorph import models
from isomorph.weights.nearest import nearest
from isomorph.weights.relation import relate
from isomorph.weights.weight import Weight
from tests.formats.onnx.models import model
from tests.programs.converted import floats
from tests.programs.mutations import alarms

W, OTHER = floats(8, 8), floats(8, 8, seed=1)
SCALES = floats(8) + 1
HALF = W.astype(np.float16)


def graph(body, **weights):
    return model(body, "(float[N,8] x) => (y)", opset='"" : 21, "com.microsoft" : 1, "local" : 1', **weights)


def dense(w=W):
    return graph("y = MatMul(x, w)", w=w)


def cast(w):
    return graph("f = Cast<to=1>(v) y = MatMul(x, f)", v=w)


def quantised(w, axis=None, block=0, off_by=0, dtype=np.int8):
    """With a scale for the tensor, for each column or for each block of rows. Zeros get the scale 1."""
    blocks = w.reshape(-1, block, 8) if block else w
    peaks = np.abs(blocks).max(1 if block else axis, keepdims=True)
    scales = np.where(peaks, peaks / ml_dtypes.iinfo(dtype).max, 1).astype(np.float32)
    levels = np.rint(blocks / scales).reshape(w.shape)
    levels[0, 0] -= np.sign(levels[0, 0]) * off_by
    attributes = f"<axis=0, block_size={block}>" if block else ""
    body = f"f = DequantizeLinear{attributes}(v, s) y = MatMul(x, f)"
    return graph(body, v=levels.astype(dtype), s=scales.squeeze())


def with_corner(w, number):
    w = w.copy()
    w[0, 0] = number
    return w


def scaled():
    return graph("m = MatMul(x, w) y = Mul(m, s)", w=W, s=SCALES)


def adapted():
    return graph("d = MatMul(p, q) m = Add(w, d) y = MatMul(x, m)", w=W, p=OTHER[:, :3], q=OTHER[:3])


def biased(bias, scale=None):
    """A quantised layer. With a `scale`, its bias is these levels of 32 bits."""
    levels = np.rint(W / 0.01).astype(np.int8)
    body = "m = DequantizeLinear(v, s) p = MatMul(x, m) "
    if scale is None:
        return graph("p = MatMul(x, w) y = Add(p, b)", w=W, b=bias)
    numbers = {"s": np.float32(0.01), "t": np.float32(scale), "c": np.asarray(bias, np.int32)}
    return graph(body + "b = DequantizeLinear(c, t) y = Add(p, b)", v=levels, **numbers)


def retyped(number, written, dtype, source=np.float32):
    return cast(with_corner(W.astype(source), number)), cast(with_corner(W.astype(dtype), written))


TINY = with_corner(W, 1e-6).astype(ml_dtypes.bfloat16)
CASES = {
    "same": {"renamed": (dense(), graph("m = MatMul(x, v) y = Relu(m)", v=W))},
    "rearranged": {
        "transposed for a Gemm": (dense(), graph("y = Gemm<transB=1>(x, v)", v=W.T)),
        "reshaped": (dense(), graph("m = Reshape(v, shape) y = MatMul(x, m)", v=W.ravel(), shape=[8, 8])),
        "split": (dense(), graph("m = Concat<axis=1>(u, v) y = MatMul(x, m)", u=W[:, :4], v=W[:, 4:])),
        "joined": (
            graph("p = MatMul(x, u) q = MatMul(x, v) y = Div(p, q)", u=W, v=OTHER),
            graph(
                "m = MatMul(x, w) p, q = Split<axis=-1, num_outputs=2>(m) y = Div(p, q)",
                w=np.hstack([W, OTHER]),
            ),
        ),
    },
    "cast": {
        "float16": (dense(), cast(HALF)),
        "bfloat16": (dense(), cast(W.astype(ml_dtypes.bfloat16))),
        "clamped from above": (dense(with_corner(W, -3e38)), cast(with_corner(HALF, -1e4))),
        "clamped from below": (dense(with_corner(W, 1e-12)), cast(with_corner(HALF, 1e-7))),
        "an open bound": (dense(with_corner(W, 3e38)), cast(with_corner(HALF, 65504))),
        "bfloat16 that underflows in float16": (cast(TINY), cast(TINY.astype(np.float16))),
        "rounded by the graph": (graph("h = Cast<to=10>(w) y = MatMul(x, h)", w=W), dense(HALF)),
    },
    "quantised": {
        "per tensor": (dense(), quantised(W)),
        "per channel": (dense(), quantised(W, 0)),
        "a bias in 32 bits": (biased(OTHER[0]), biased(np.rint(OTHER[0] / 1e-4), 1e-4)),
        "a bias below its kernel's rounding": (biased(OTHER[0] / 1e5), biased([0] * 8, 1e-4)),
        "per block": (dense(), quantised(W, block=4, dtype=ml_dtypes.int4)),
    },
    "folded": {
        "a layer scale": (scaled(), dense(W * SCALES)),
        "an adapter": (adapted(), dense(W + OTHER[:, :3] @ OTHER[:3])),
        "the beta of a Gemm": (
            graph("y = Gemm<beta=2.0>(x, x, b)", b=SCALES),
            graph("y = Gemm(x, x, b)", b=2 * SCALES),
        ),
    },
    "changed": {
        "one bit": (dense(), dense(with_corner(W, np.nextafter(W[0, 0], np.float32(9))))),
        "another shape": (dense(), dense(W[:, :4])),
        "beyond the rounding of float16": (dense(), cast(with_corner(HALF, 1.01 * W[0, 0]))),
        "clamped to the other sign": (dense(with_corner(W, -3e38)), cast(with_corner(HALF, 1e4))),
        "1e6 as 1e4 in bfloat16": retyped(1e6, 1e4, ml_dtypes.bfloat16),
        "1e6 as the largest float16": retyped(1e6, 65504, np.float16),
        "1e9 as 1e4 in float32": retyped(1e9, 1e4, np.float32, np.float64),
        "infinity as 1e4": retyped(np.inf, 1e4, np.float16),
        "a variance of 3e4 clamped": retyped(3e4, 1e4, np.float16),
        "1e-8 with the other sign": retyped(1e-8, -1e-8, ml_dtypes.bfloat16),
        "1e-8 raised in bfloat16": retyped(1e-8, 1e-7, ml_dtypes.bfloat16),
        "one channel zeroed in 4 bits": (
            dense(),
            quantised(W * (np.arange(8) != 3), 0, dtype=ml_dtypes.int4),
        ),
        "lost in 8 bits": (dense(W / 1e4), cast((W / 1e4).astype(ml_dtypes.float8_e4m3fn))),
        "overflowed in a plain cast": retyped(1e6, np.inf, np.float16),
        "lost in the levels of an 8-bit float": (
            dense(W / 1e4),
            graph(
                "f = DequantizeLinear(v, s) y = MatMul(x, f)",
                v=(0 * W).astype(ml_dtypes.float8_e4m3fn),
                s=np.float32(1),
            ),
        ),
        "the same bits, which only one graph transposes": (dense(), graph("y = Gemm<transB=1>(x, w)", w=W)),
        "two steps off": (dense(), quantised(W, off_by=2)),
        "zeroed, so with the scale 1": (dense(), quantised(0 * W)),
        "one channel zeroed": (dense(), quantised(W * (np.arange(8) != 3), 0)),
        "one level off on the same scale": (quantised(W), quantised(W, off_by=1)),
    },
    "unchecked": {
        "made by an unknown operator": (dense(), graph("m = local.Unpack(v) y = MatMul(x, m)", v=OTHER[0])),
        "scaled by an unknown operator": (
            dense(),
            graph("y = local.Dense(x, v)", v=(W * 100).astype(np.int8)),
        ),
    },
}


@pytest.mark.parametrize(
    ("relation", "a", "b"),
    [pytest.param(each, *pair, id=f"{each}: {name}") for each in CASES for name, pair in CASES[each].items()],
)
def test_the_relation_of_every_row(relation, a, b):
    for diff in (models.diff(a, b), models.diff(b, a)):
        assert {row.relation for row in diff.weights} == {relation}, str(diff)


@pytest.mark.parametrize(("levels", "scale"), [([0] * 8, 100), (np.sign(OTHER[0]), 100), ([0] * 8, 1e-4)])
def test_a_bias_that_is_lost_in_32_bits_has_changed(levels, scale):
    rows = models.diff(biased(OTHER[0]), biased(levels, scale)).weights
    assert [row.relation for row in rows] == ["quantised", "changed"]


@pytest.mark.parametrize(("factor", "relation"), [(1, "quantised"), (1.06, "changed"), (0.93, "changed")])
def test_coarse_steps_hide_no_factor(factor, relation):
    w = floats(256, 8)
    b = quantised(np.float32(factor) * w, block=32, dtype=ml_dtypes.int4)
    assert [row.relation for row in models.diff(dense(w), b).weights] == [relation]


def test_complex_weights_have_a_tolerance():
    w = np.ones(8, np.complex64)
    for make in (lambda each: {"w": each}, lambda each: graph("y = Add(x, w)", w=each)):
        assert models.diff(make(w), make(w + 1e-6j), atol=1e-5).within_tolerance
        assert not models.diff(make(w), make(w + 1e-4j), atol=1e-5).within_tolerance


def test_a_scale_or_a_shape_is_no_row():
    for _, b in (CASES["quantised"]["per channel"], CASES["rearranged"]["reshaped"]):
        assert [row[:2] for row in models.diff(dense(), b).weights] == [("w", "v")]


def test_a_wrong_folding_is_one_changed_row():
    diff = models.diff(scaled(), graph("y = MatMul(x, v)", v=W * SCALES[:, None]))
    assert [row.right for row in diff.weights if row.relation == "changed"] == ["v"]


@pytest.mark.parametrize(
    ("b", "words", "error"),
    [
        (W.T, "transposed: error", pytest.approx(np.linalg.norm(W - W.T) / np.linalg.norm(W))),
        (np.float32(1.25) * W, "scaled by 1.25: error 25%, cosine 1.00", pytest.approx(0.25)),
        (0 * W, "all zero in B", 1),
        (with_corner(W, np.nan), "NaN", None),
    ],
)
def test_a_changed_weight_says_how(b, words, error):
    diff = models.diff(dense(), dense(b))
    assert list(diff.weights) == [("w", "w", None, "changed", error)]
    assert words in str(diff)


def test_a_weight_without_a_partner():
    a, b = dense(), graph("m = MatMul(x, w) y = PRelu(m, slope)", w=W, slope=SCALES)
    assert models.diff(a, b).weights[1] == (None, "slope", None, "added", None)
    assert models.diff(b, a).weights[1] == ("slope", None, None, "removed", None)


def test_the_summary_names_the_modules_of_unchecked_weights():
    a, b = dense(), CASES["unchecked"]["made by an unknown operator"][1]
    a.graph.node[0].name = "/fc/MatMul"
    assert "unchecked (in fc)" in str(models.diff(a, b))


def layers(*links):
    """Dense layers with these between them, each leading from `m#` to `n#`."""
    body = " ".join(
        f"m# = MatMul(n{i - 1}, w#) {link}".replace("#", str(i)) for i, link in enumerate(links, 1)
    )
    weights = {f"w{i + 1}": floats(8, 8, seed=i) for i in range(len(links))}
    numbers = {"s": np.float32(0.1), "t": np.float32(0.2), "z": np.int8(0)}
    return graph(f"n0 = Neg(x) {body} y = Neg(n{len(links)})", **weights, **numbers)


QUANTISE = "r# = Tanh(m#) q# = QuantizeLinear(r#, s, z) "


@pytest.mark.parametrize(
    ("sound", "faulty"),
    [
        (QUANTISE + "n# = DequantizeLinear(q#, s, z)", QUANTISE + "n# = DequantizeLinear(q#, t, z)"),
        (QUANTISE + "n# = DequantizeLinear(q#, s, z)", QUANTISE + "n# = Cast<to=1>(q#)"),
        tuple(f"r# = Tanh(m#) q# = Cast<to={to}>(r#) n# = Cast<to=1>(q#)" for to in (10, 23)),
    ],
    ids=["read with another scale", "never dequantised", "cast to 4 bits"],
)
def test_a_round_trip_that_changes_the_numbers_is_not_counted_away(sound, faulty):
    a = layers(*["n# = Tanh(m#)"] * 4)
    assert not alarms(models.diff(a, layers(*[sound] * 4)))
    assert alarms(models.diff(a, layers(sound, sound, faulty, sound)))


def relations(a, b):
    return {row.left: row.relation for row in models.diff(a, b).weights}


@pytest.mark.parametrize(("factor", "relation"), [(1, "folded"), (1.005, "changed")])
def test_folding_in_16_bits_hides_no_fine_tuning(factor, relation):
    assert relations(scaled(), cast((factor * W * SCALES).astype(np.float16)))["w"] == relation


def test_two_foldings_of_a_convolution_differ_in_their_last_bits():
    def conv(error):
        kernel, bias = floats(4, 2, 3, 3), with_corner(floats(1, 4), 1e-6)[0]
        kernel, bias = (each + np.float32(error) for each in (kernel, bias))
        return model("y = Conv(x, k, b)", "(float[1,2,5,5] x) => (y)", k=kernel, b=bias)

    assert relations(conv(0), conv(3e-8)) == {"k": "folded", "b": "folded"}
    assert relations(conv(0), conv(1e-5)) == {"k": "changed", "b": "changed"}


def test_only_the_changed_part_of_a_computed_weight_is_blamed():
    b = graph("d = MatMul(p, q) m = Add(w, d) y = MatMul(x, m)", w=W, p=W[:, :3], q=OTHER[:3])
    assert relations(adapted(), b) == {"w": "same", "p": "changed", "q": "same"}


def test_weights_with_no_place_in_common_pair_by_their_bits():
    a = graph("m = MatMul(x, w) y = local.Scale(m)", w=W)
    assert relations(a, graph("m = Softmax(x) n = Neg(m) y = local.Fused(n, n, v)", v=W)) == {"w": "same"}


def test_the_bias_of_a_layer_with_one_channel_is_a_weight():
    a = graph("m = MatMul(x, w) y = Add(m, b)", w=W[:, :1], b=SCALES[:1])
    b = graph("y = Gemm(x, w, b)", w=W[:, :1], b=SCALES[1:2])
    assert [row.left for row in models.diff(a, b).weights if row.relation == "changed"] == ["b"]
    assert "fused MatMul, Add into Gemm" in str(models.diff(a, b))


def test_a_small_matrix_may_be_scaled_by_chance():
    for seed in range(20):
        w = floats(8, 8, seed=seed)
        assert relations(dense(w), quantised(w, dtype=ml_dtypes.int4)) == {"w": "quantised"}


def test_the_nearest_weight_must_stand_out():
    def found(*errors):
        others = {error: Weight.of(W + error * OTHER, error) for error in errors}
        return list(nearest({"w": Weight.of(W, "w")}, others))

    assert found(0.1, 0.01) == [("w", 0.01)]
    assert found(0.1, 0.09) == []


@pytest.mark.parametrize("spoilt", [None, (0, 0), (300, 77), (699, 299)])
def test_a_transposed_cast_is_judged_by_each_element(spoilt):
    wide = np.random.default_rng(0).standard_normal((700, 300), np.float32)
    wide[5, 5] = 1e-9
    narrow = wide.astype(np.float16)
    narrow[5, 5] = 1e-7  # As converters raise it, by more than a rounding.
    if spoilt:
        narrow[spoilt] += 0.02
    verdict = relate(Weight.of(wide, 0).transposed(1, 0), Weight.of(narrow, 1).transposed(1, 0))
    assert verdict.relation == ("changed" if spoilt else "cast")
    assert verdict.distance.error == pytest.approx(np.linalg.norm(wide - narrow) / np.linalg.norm(wide), 1e-4)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 0, 2)])
@pytest.mark.parametrize("is_stored_alike", [True, False])
def test_a_cast_is_judged_alike_in_any_order_of_storage(axes, is_stored_alike):
    wide = floats(40, 50, 60)
    narrow = wide.astype(np.float16)
    expected = relate(Weight.of(wide, 0), Weight.of(narrow, 1)).distance

    def verdict():
        other = narrow if is_stored_alike else np.asfortranarray(narrow)
        return relate(Weight.of(wide, 0).transposed(*axes), Weight.of(other, 1).transposed(*axes))

    assert verdict() == ("cast", pytest.approx(expected, rel=1e-12))
    narrow[-1, -2, -3] += 0.5
    assert verdict().relation == "changed"


def test_a_cast_to_float16_does_not_import_ml_dtypes_which_is_slow():
    code = """
import sys, numpy as np
from isomorph import models
w = np.float32([[0.1, 0.2]])
print(models.diff({"w": w}, {"w": w.astype("f2")}).weights[0].relation, "ml_dtypes" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "cast False\n"
