"""The report tells a broken conversion from a sound one: in its text, its JSON and its page."""

import json
import re

import numpy as np
import onnx
import pytest

from isomorph import models
from isomorph.formats.onnx.modules import NAME_SCOPES, from_name
from isomorph.programs.canonical.functions import number_change
from isomorph.report.modules import common_module, condensed
from tests.formats.onnx.models import model
from tests.programs.converted import convert, convnet, encoder, floats, in_modules, sound_pair, weight
from tests.programs.mutations import alarms

FOUR = 0, 1, 2, 3
DOWN = "encoder__layer_1__down_w"
QUERY, KEY = (f"encoder__layer_1__attention__{name}_w" for name in ("query", "key"))
SPELLED_OUT = "2 ReduceMean, Sub, Pow, 2 Add, Sqrt, Div, Mul"


def summary(diff):
    return dict(re.findall(r"^(interface|structure|weights) +(.*)", str(diff), re.MULTILINE))


def entries(diff):
    """The first line of each, without its number."""
    return [" ".join(each.split()) for each in re.findall(r"^ ?\d+\. (.*)", str(diff), re.MULTILINE)]


def changed(diff):
    return [row.module for row in diff.weights if row.relation == "changed"]


@pytest.mark.parametrize(
    ("network", "tools", "structure", "weights"),
    [
        ("encoder", "extended", "8 fused", "37 same"),
        ("encoder", "fp16", "casts", r"37 cast \(largest error 0.0\d+%\)"),
        ("encoder", "dynamic", "13 MatMul and 1 Gather quantised", r"14 quantised \(.* 0.\d+%\), 23 same"),
        ("encoder", "qdq", "13 MatMul and 1 Gather quantised", r"14 quantised \(.*\), 23 same"),
        ("encoder", "int4", "opset, 13 MatMul and 1 Gather quantised", r"14 quantised \(.*\), 23 same"),
        ("convnet", "basic", "4 folded", "20 folded, 2 same"),
    ],
)
def test_a_sound_conversion_is_summed_up_first(network, tools, structure, weights):
    diff = models.diff(*sound_pair(network, tools))
    lines = str(diff).splitlines()
    assert lines[0].startswith(f"different: {len(diff)} changes")
    assert lines[2:4] == ["interface  same", f"structure  {structure}"]
    assert re.fullmatch(f"weights    {weights}", lines[4])
    assert len(lines) <= 40


def test_a_zeroed_weight_shows_through_an_expansion():
    faulty = encoder(spelled_out=True, encoder__layer_1__norm_w=np.zeros(32, np.float32))
    diff = models.diff(encoder(), faulty)
    assert summary(diff) == {"interface": "same", "structure": "5 expanded", "weights": "1 changed, 36 same"}
    assert entries(diff)[0] == "changed encoder.layer.1.norm, weight encoder__layer_1__norm_w, f32[32]"
    assert "all zero in B" in str(diff)


def test_two_neighbouring_epsilons_print_as_their_shortest_decimals():
    assert number_change(*np.float32([1e-6, 1.0000001e-6]).tolist()) == "1e-06 -> 1.0000001e-06"
    assert number_change(0.1, 0.100000000001) == "0.1 -> 0.100000000001"


def test_an_odd_epsilon_is_not_folded_under_the_sound_expansions():
    diff = models.diff(encoder(), encoder(spelled_out=True, epsilons={1: 1.0}))
    odd, sound = entries(diff)
    assert odd.startswith(
        f"changed replaced LayerNormalization with {SPELLED_OUT} (constant 1e-12 -> 1) (2 t"
    )
    assert sound.startswith(f"changed expanded LayerNormalization into {SPELLED_OUT} (3 times")
    assert "in encoder.layer.1.attention.norm, encoder.layer.1.norm" in str(diff)


@pytest.mark.parametrize(("tools", "stored"), [("fp16", "f16"), ("dynamic", "i8")])
def test_a_random_matrix_shows_through_a_rounding(tools, stored):
    diff = models.diff(encoder(), convert(encoder(**{DOWN: floats(64, 32)}), tools))
    first, _ = entries(diff)
    assert first == f"changed encoder.layer.1.down, weight {DOWN}, f32[64,32] -> {stored}"
    assert re.search(r"not a rounding of A: error 140%, cosine -?0.0\d", str(diff))
    assert changed(diff) == ["encoder.layer.1.down"]


def test_a_random_kernel_shows_through_a_fusion():
    diff = models.diff(convnet(), convert(convnet(stem_w=floats(8, 3, 3, 3)), "extended"))
    assert entries(diff)[0] == "changed stem.conv, weight stem_w, f32[8,3,3,3]"
    assert "not what folding gives" in str(diff)
    assert summary(diff)["weights"] == "1 changed, 19 folded, 2 same"


def gelu(body="a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)", root=2**0.5):
    numbers = {"root": root, "one": 1, "half": 0.5}
    return model(body, opset=20, **{name: np.float32(each) for name, each in numbers.items() if name in body})


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (gelu(), gelu("y = Gelu(x)"), "fused Div, Erf, Add, 2 Mul into Gelu"),
        (gelu("y = Gelu(x)"), gelu(), "expanded Gelu into Div, Erf, Add, 2 Mul"),
        (gelu(root=1.5), gelu("y = Gelu(x)"), "replaced Div, Erf, Add, 2 Mul with Gelu"),
        (gelu(), gelu("y = Relu(x)"), "replaced Div, Erf, Add, 2 Mul with Relu (GELU -> ReLU)"),
        (
            gelu(),
            gelu('y = Gelu<approximate="tanh">(x)'),
            "replaced Div, Erf, Add, 2 Mul with Gelu (GELU -> the tanh form of GELU)",
        ),
    ],
)
def test_only_what_keeps_the_meaning_is_fused_or_expanded(a, b, words):
    assert entries(models.diff(a, b)) == [f"changed {words}"]


def test_shape_arithmetic_and_swapped_operands_are_a_line_each():
    def layers(is_slim):
        lines = []
        for i in range(4):
            if not is_slim:
                lines.append(f"s{i} = Shape<end=1>(x{i}) t{i} = Concat<axis=0>(s{i}, rest)")
            operands = f"b{i}, m{i}" if is_slim else f"m{i}, b{i}"
            lines.append(f"m{i} = MatMul(x{i}, w{i}) a{i} = Add({operands})")
            lines.append(f"x{i + 1} = Reshape(a{i}, {'kept' if is_slim else f't{i}'})")
        weights = {f"w{i}": floats(8, 8, seed=i) for i in range(4)} | {
            f"b{i}": floats(8, seed=i) for i in range(4)
        }
        io = "(float[N,8] x0) => (float[N,8] x4)"
        return model(" ".join(lines), io, **weights, **({"kept": [0, 8]} if is_slim else {"rest": [8]}))

    found = entries(models.diff(layers(False), layers(True)))
    assert "changed shape arithmetic: removed 4 Shape, 4 Concat" in found
    assert "changed swapped operands: 4 Add" in found


def test_a_dropped_layer_is_one_entry_and_changes_no_weight():
    a, b = encoder(FOUR), encoder((0, 1, 3))
    diff = models.diff(a, b)
    assert entries(diff) == ["removed encoder.layer.2"]
    assert summary(diff)["weights"] == "16 removed, 53 same"
    assert entries(models.diff(b, a)) == ["added encoder.layer.2"]
    [guess] = entries(models.diff(a, b, skip_weights=True))
    assert re.fullmatch(r"removed encoder.layer.\d \(a guess: encoder.layer.\{.*\} look the same\)", guess)


def test_equal_edits_are_one_entry_after_the_odd_ones():
    diff = models.diff(encoder(FOUR), encoder(FOUR, epsilons=dict.fromkeys(FOUR, 1e-5) | {2: 1.0}))
    assert entries(diff) == [
        "changed encoder.layer.2.attention.norm, LayerNormalization: epsilon 1e-12 -> 1.0",
        "changed encoder.layer.2.norm, LayerNormalization: epsilon 1e-12 -> 1.0",
        "changed LayerNormalization: epsilon 1e-12 -> 1e-05 (6 times, the first shown)",
    ]
    assert "in encoder.layer.{0,1,3}.attention.norm, encoder.layer.{0,1,3}.norm" in str(diff)
    # The JSON is neither ranked nor folded.
    changes = diff.to_json()["changes"]
    assert [(each["before"], each["after"]) for each in changes] == [
        (1e-12, after) for after in (1e-5, 1e-5, 1.0, 1e-5) for _ in range(2)
    ]
    assert [each["module"] for each in changes[:2]] == [
        "encoder.layer.0.attention.norm",
        "encoder.layer.0.norm",
    ]


def test_merged_adapters_are_ranked_by_their_error():
    a = encoder(FOUR)
    names = [f"encoder__layer_{i}__attention__{name}_w" for i in FOUR for name in ("query", "value")]
    tuned = {name: weight(a, name) + floats(32, 32, scale=0.003 * i) for i, name in enumerate(names, 1)}
    diff = models.diff(a, encoder(FOUR, **tuned))
    *worst, rest = entries(diff)
    assert [each.split()[3].rstrip(",") for each in worst] == names[:3:-1]
    assert re.fullmatch(r"changed 4 more weights, with errors of [\d.]+% to [\d.]+%", rest)
    assert "in encoder.layer.{0,1}.attention.{query,value}" in re.sub("value,query", "query,value", str(diff))
    for row in diff.weights:
        before = weight(a, row.left)
        expected = np.linalg.norm(tuned.get(row.left, before) - before) / np.linalg.norm(before)
        assert row.error == pytest.approx(expected, rel=1e-5)


def test_swapped_weights_say_whose_contents_they_hold():
    a = encoder()
    diff = models.diff(a, encoder(**{QUERY: weight(a, KEY), KEY: weight(a, QUERY)}))
    assert changed(diff) == ["encoder.layer.1.attention.query", "encoder.layer.1.attention.key"]
    assert summary(diff)["structure"] == "same"
    messages = {each["left"]["name"]: each["message"] for each in diff.to_json()["changes"]}
    assert f"holds the contents of {KEY}" in messages[QUERY]
    assert f"holds the contents of {QUERY}" in messages[KEY]


def test_new_inputs_come_first():
    a = model("y = MatMul(x, w)", w=floats(8, 8))
    io = "(float[2] x, float[2] past_key, float[2] past_value) => (float[2] y)"
    b = model("c = Concat<axis=0>(past_key, past_value, x) y = MatMul(c, w)", io, w=floats(8, 8, seed=1))
    diff = models.diff(a, b)
    assert summary(diff)["interface"] == "2 inputs added"
    starts = ["added input past_key", "added input past_value", "changed weight w", "added c = Concat"]
    assert [each[: len(start)] for each, start in zip(entries(diff), starts, strict=True)] == starts


def test_a_size_that_is_only_declared_is_no_changed_output():
    def diff(io):
        return models.diff(model("y = Relu(x)", "(float[N,8] x) => (float[N,M] y)"), model("y = Relu(x)", io))

    declared = diff("(float[N,8] x) => (float[N,8] y)")
    assert summary(declared)["interface"] == "1 output with fixed sizes"
    assert entries(declared) == ["changed output y: declares a size that was symbolic: f32[N,M] -> f32[N,8]"]
    static = diff("(float[2,8] x) => (float[2,8] y)")
    assert summary(static)["interface"] == "1 input with fixed sizes, 1 output with fixed sizes"
    assert (
        summary(diff("(float[2,9] x) => (double[2,8] y)"))["interface"] == "1 input changed, 1 output changed"
    )


def test_a_forest_is_summed_up_by_its_trees_and_nodes():
    def forest(nodes):
        proto = model("y = ai.onnx.ml.TreeEnsembleRegressor(x)", opset='"" : 18, "ai.onnx.ml" : 3')
        trees, own = np.divmod(np.arange(10 * nodes), nodes)
        attributes = {"nodes_treeids": trees, "nodes_nodeids": own, "nodes_values": floats(10 * nodes)}
        attributes |= {"nodes_featureids": own % 2, "nodes_modes": np.full(10 * nodes, "LEAF")}
        proto.graph.node[0].attribute.extend(
            onnx.helper.make_attribute(k, v.tolist()) for k, v in attributes.items()
        )
        return proto

    report = str(models.diff(forest(31), forest(33)))
    assert "10 trees with 310 nodes -> 10 trees with 330 nodes" in report
    assert max(map(len, report.splitlines())) <= 120


def test_the_json_has_a_row_for_each_weight_and_pairs_results_with_results():
    a, b = sound_pair("encoder", "dynamic")
    document = json.loads(json.dumps(models.diff(a, b).to_json(), allow_nan=False))
    assert document["weights"][0] == {
        "left": "words",
        "right": "words_quantized",
        "module": "embeddings",
        "relation": "quantised",
        "error": pytest.approx(0.007, abs=0.003),
    }
    stored = [each.name for each in a.graph.initializer if each.dims and each.data_type == each.FLOAT]
    assert sorted(row["left"] for row in document["weights"]) == sorted(stored)
    # The quantiser gives each product's name to the node that ends its replacement.
    products = [node.output[0] for node in a.graph.node if node.op_type == "MatMul"]
    assert [document["names"].get(name, name) for name in products] == products


def test_the_page_opens_with_the_summary_and_the_way_to_the_spoilt_module():
    a = encoder()
    page = models.diff(a, encoder(spelled_out=True, **{QUERY: weight(a, QUERY).T}))._repr_html_()
    body = page[page.index("</style>") :]
    assert body.index("1 changed, 36 same") < body.index('class="iso-tree"') < body.index("transposed")
    red = re.findall(r"(<details open>)?(?:<summary>)?<span [^>]*hsl\(0 [^>]*></span><b>([^<]*)</b>", body)
    opened = "<details open>"
    assert red == [(opened, "encoder.layer"), (opened, "1"), (opened, "attention"), ("", "query")]
    assert body.count("expanded LayerNormalization") == 1


def test_a_modules_name_stays_text_on_the_page():
    a, b = (model("y = MatMul(x, w)", w=floats(8, 8, seed=seed)) for seed in (0, 1))
    a.graph.node[0].name = "/<i>fc/MatMul"
    page = models.diff(a, b)._repr_html_()
    assert "<b>&lt;i&gt;fc</b>" in page
    assert "<i>" not in page


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("/encoder/layer.0/dense/MatMul", "encoder.layer.0.dense"),
        ("/stages/stages.1/conv/Conv_1", "stages.1.conv"),
        ("/dense/MatMul/MatMulAddFusion", "dense"),
        ("/attention/MatMul_1/MatMulScaleFusion/", "attention"),
        ("/norm/LayerNormFusion/", "norm"),
        ("MatMul_12", ""),
    ],
)
def test_a_module_from_a_nodes_name(name, module):
    assert from_name(name) == module


def test_a_module_is_as_or_else_bs_and_may_come_from_metadata():
    def module(a, b):
        return [each["module"] for each in models.diff(a, b).to_json()["changes"]]

    plain, named = model("y = Neg(x)"), model("y = Abs(x)")
    assert module(plain, named) == [None]
    named.graph.node[0].metadata_props.add(key=NAME_SCOPES, value="['', 'h.3', 'h.3.mlp', 'abs_1']")
    assert module(plain, named) == ["h.3.mlp"]
    plain.graph.node[0].name = "/head/Neg"
    assert module(plain, named) == ["head"]


def test_a_long_module_keeps_its_layers_number():
    at = "__".join([*["a" * 30] * 3, "layer_17", *["b" * 30] * 3, "out"])
    a, b = (in_modules(model(f"{at} = {op}(x) y = Neg({at})")) for op in ("Relu", "Tanh"))
    assert ".layer.17." in entries(models.diff(a, b))[0]


def test_modules_in_short():
    assert condensed(["l.0.a", "l.1.a", "l.2.a", "l.5.a", "head"]) == "l.{0..2,5}.a, head"
    assert condensed(["l.0.a", "l.1.b"]) == "l.0.a, l.1.b"
    assert common_module(["l.1.a", "l.1.b", ""]) == "l.1"
    assert common_module(["l.1.a", "l.10.a"]) == "l"


def graph(body, io="(float[2,8] x) => (y)", **constants):
    """With a matrix for each of `w0`, `w1`... that the body names."""
    weights = {name: floats(8, 8, seed=int(name[1:])) for name in re.findall(r"\bw\d+", body)}
    return model(body, io, opset=21, **weights | constants)


def pair(ours, theirs, io="(float[2,8] x) => (y, z)", **constants):
    """The diff of two bodies, which a fused GELU beside them marks as the work of a tool."""
    spelled = "g0 = Div(x, root) g1 = Erf(g0) g2 = Add(g1, one) g3 = Mul(x, g2) z = Mul(g3, half)"
    constants |= {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    a, b = f"{ours} {spelled}", f"{theirs} z = Gelu(x)"
    return models.diff(graph(a, io, **constants), graph(b, io, **constants))


def test_many_removed_nodes_are_the_work_of_a_tool():
    def diff(count):
        body = " ".join(f"t{i + 1} = Identity(t{i})" for i in range(count))
        a = graph(f"t0 = MatMul(x, w0) {body} c = Cast<to=1>(t{count}) y = Relu(c)")
        return models.diff(a, graph("t = MatMul(x, w0) y = Relu(t)"))

    assert alarms(diff(46))
    assert not alarms(diff(47))


def test_differences_among_weightless_steps_are_one_entry():
    body = "a = {0}(x) b = LogSoftmax(a) c = {0}(b) m = MatMul(x, w0) y = Add(m, c)"
    assert entries(pair(body.format("Sin"), body.format("Cos")))[0] == "changed replaced 2 Sin with 2 Cos"


def repeated(operators, dropped=None, dtype=np.float32):
    """Four layers of these operators, or three. Add is a residual connection."""
    lines, weights, x = [], {}, "x"
    for number, layer in enumerate(i for i in FOUR if i != dropped):
        start = x
        for i, operator in enumerate(operators.split()):
            if operator == "MatMul":
                weights[f"k{layer}_{i}"] = floats(8, 8, seed=9 * layer + i).astype(dtype)
            other = {"MatMul": f", k{layer}_{i}", "Add": f", {start}"}.get(operator, "")
            lines.append(f"layer_{number}__v{i} = {operator}({x}{other})")
            x = f"layer_{number}__v{i}"
    return in_modules(graph(f"{' '.join(lines)} y = Neg({x})", **weights))


@pytest.mark.parametrize("dtype", [np.float32, np.float16], ids=["edited", "converted"])
@pytest.mark.parametrize("dropped", FOUR)
def test_unmatched_steps_are_moved_to_a_modules_bounds(dropped, dtype):
    layer = "Softmax MatMul MatMul Hardmax Add"
    found = entries(models.diff(repeated(layer), repeated(layer, dropped, dtype)))
    assert [each for each in found if not each.startswith("changed casts")] == [f"removed layer.{dropped}"]


@pytest.mark.parametrize("layer", ["Softmax Hardmax MatMul", "MatMul Softmax Hardmax", "MatMul Add"])
@pytest.mark.parametrize("dropped", FOUR)
def test_equal_weights_are_paired_by_the_repair_and_not_parted_at_a_modules_bounds(layer, dropped):
    assert not changed(models.diff(repeated(layer), repeated(layer, dropped)))


def test_a_reshape_between_rewritten_layers_is_paired_by_its_edge():
    ours = "m = MatMul(x, w0) s = Shape(m) r = Reshape(m, s) y = MatMul(r, w1)"
    diff = pair(ours, "m = Gemm(x, w0) r = Reshape(m, kept) y = Gemm(r, w1)", kept=[2, 8])
    assert entries(diff)[-1] == "changed shape arithmetic: removed 1 Shape"


@pytest.mark.parametrize("tools", ["fp16", "dynamic", "qdq", "extended"])
@pytest.mark.parametrize("dropped", [0, 1, 3])
def test_a_dropped_layer_keeps_its_modules_bounds_through_a_conversion(tools, dropped):
    diff = models.diff(encoder(FOUR), convert(encoder([i for i in FOUR if i != dropped]), tools))
    assert entries(diff)[0] == f"removed encoder.layer.{dropped}"
    assert not changed(diff)
    assert "edit" not in summary(diff)["structure"]


def test_the_folded_kernel_anchors_a_layer_when_another_is_dropped():
    def stack(layers, is_folded):
        lines, weights = ["t0 = Relu(x)"], {}
        for i, layer in enumerate(layers):
            kernel, scale = floats(8, 8, seed=layer), floats(8, seed=layer) + 3
            weights |= (
                {f"k{layer}": kernel * scale} if is_folded else {f"k{layer}": kernel, f"s{layer}": scale}
            )
            lines += [f"m{i} = MatMul(t{i}, k{layer})"]
            lines += [
                f"t{i + 1} = Relu(m{i})" if is_folded else f"n{i} = Mul(m{i}, s{layer}) t{i + 1} = Relu(n{i})"
            ]
        return graph(f"{' '.join(lines)} y = Neg(t{len(layers)})", **weights)

    for dropped in FOUR:
        rows = models.diff(stack(FOUR, False), stack([i for i in FOUR if i != dropped], True)).weights
        assert {row.left for row in rows if row.relation != "folded"} == {f"k{dropped}", f"s{dropped}"}


def test_equal_bits_anchor_layers_whose_first_elements_are_alike():
    def stack(layers):
        body = " ".join(f"t{i + 1} = MatMul(t{i}, k{layer})" for i, layer in enumerate(layers))
        weights = {f"k{layer}": np.tril(floats(64, 64, seed=layer), -32) for layer in layers}
        return graph(f"t0 = Relu(x) {body} y = Neg(t{len(layers)})", "(float[2,64] x) => (y)", **weights)

    for dropped in FOUR:
        rows = models.diff(stack(FOUR), stack([i for i in FOUR if i != dropped])).weights
        assert [row.left for row in rows if row.relation != "same"] == [f"k{dropped}"]


@pytest.mark.parametrize("tools", ["extended", "fp16", "dynamic", "qdq"])
def test_hints_pair_each_node_that_a_tool_has_kept_with_itself(tools):
    a, b = sound_pair("spelled_out", tools)
    theirs = {node.name: node for node in b.graph.node}
    kept = {
        node.output[0]: theirs[node.name].output[0]
        for node in a.graph.node
        if node.op_type in ("Reshape", "Transpose", "Softmax") and node.name in theirs
    }
    names = models.diff(a, b).names
    assert kept
    assert {name: names.get(name) for name in kept} == kept


def test_the_result_of_a_fused_pattern_is_that_of_its_last_node():
    a = graph("m = MatMul(x, w0) n = Add(m, b) y = Softmax(n)", b=floats(8))
    names = models.diff(a, graph("g = Gemm(x, w0, b) y = Softmax(g)", b=floats(8))).names
    assert (names.get("m"), names.get("n")) == (None, "g")


def test_the_user_of_an_added_step_is_no_edit():
    diff = pair("m = MatMul(x, w0) y = MatMul(m, w1)", "m = MatMul(x, w0) s = Softmax(m) y = Gemm(s, w1)")
    assert [each.split(",")[0] for each in entries(diff) if "Softmax" in each] == ["added s = Softmax(m)"]


def test_a_repeated_step_is_merged():
    diff = pair(
        "a = Softmax(x) b = Softmax(x) y = Concat<axis=0>(a, b)", "a = Softmax(x) y = Concat<axis=0>(a, a)"
    )
    assert "changed merged repeats of Softmax" in entries(diff)


def test_a_factor_may_stand_on_either_side_of_a_product():
    ours = "t = Transpose<perm=[1,0]>(x) s = Mul(x, half) y = MatMul(s, t)"
    theirs = "t = Transpose<perm=[1,0]>(x) m = MatMul(x, t) y = Div(m, by)"
    assert not alarms(pair(ours, theirs, by=np.float32(2)))
    assert alarms(pair(ours, theirs, by=np.float32(3)))


def test_the_terms_of_a_sum_may_be_grouped_in_any_way():
    terms = "a = MatMul(x, w0) b = MatMul(x, w1) "
    assert not alarms(pair(terms + "c = Add(a, b) y = Add(c, x)", terms + "c = Add(b, x) y = Add(c, a)"))


def test_a_lookup_with_constant_indices_is_still_a_lookup():
    computed = "s = Shape<end=1>(x) i = Slice(every, zero, s) e = Gather(w0, i) y = Add(x, e)"
    assert not alarms(pair(computed, "e = Gather(w0, rows) y = Add(x, e)", zero=[0], every=FOUR, rows=[0, 1]))


def test_a_range_that_starts_at_zero_is_a_relu():
    quantised = "m = MatMul(x, w0) q = QuantizeLinear(m, s, zero) y = DequantizeLinear(q, s, zero)"
    levels = {"s": np.float32(0.1), "zero": np.uint8(0)}
    folded = pair("m = MatMul(x, w0) y = Relu(m)", quantised, **levels)
    assert "changed folded Relu into the range of QuantizeLinear" in entries(folded)
    assert "acts as a ReLU" in str(pair("y = MatMul(x, w0)", quantised, **levels))


def test_a_split_of_each_head_is_no_split_of_the_layer():
    packed = "m = MatMul(x, v) h = Reshape(m, heads) p, q = Split<axis=-1, num_outputs=2>(h) y = Div(p, q)"
    apart = "m = MatMul(x, w0) n = MatMul(x, w1) p = Reshape(m, heads) q = Reshape(n, heads) y = Div(p, q)"
    a = graph(packed, v=np.hstack([floats(8, 8), floats(8, 8, seed=1)]), heads=[2, 2, -1])
    assert "rearranged" not in {
        row.relation for row in models.diff(a, graph(apart, heads=[2, 2, -1])).weights
    }


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (
            "s = Shape<end=1>(u) t = Concat<axis=0>(s, rest)",
            "s = Shape<start=-1>(u) t = Concat<axis=0>(s, rest)",
        ),
        (
            "s = Shape<end=1>(u) t = Concat<axis=0>(s, rest)",
            "s = Shape<end=1>(u) t = Concat<axis=0>(rest, s)",
        ),
    ],
    ids=["attribute", "order"],
)
def test_an_unchecked_edit_of_shape_arithmetic_is_not_routine(ours, theirs):
    bodies = (f"u = local.Unknown(x) {each} y = local.Other(x, t)" for each in (ours, theirs))
    assert alarms(pair(*bodies, rest=[-1]))


def test_a_reshape_that_agrees_only_where_sizes_are_known_is_not_routine():
    body = "u = local.Unknown(x) y = Reshape(u, {})"
    assert alarms(pair(body.format("fixed"), body.format("free"), fixed=[2, 8], free=[-1, 8]))


def test_a_node_that_another_opset_redefines_is_listed_beside_other_edits():
    body, io = "s = Softmax<axis=2>(x) m = MatMul(s, w) y = {}(m)", "(float[2,2,4,8] x) => (y)"
    a, b = (model(body.format(op), io, opset=n, w=floats(8, 8)) for op, n in (("Relu", 12), ("Tanh", 13)))
    assert "changed Softmax: the same node computes something else" in entries(models.diff(a, b))


def test_a_reshape_that_routine_edits_have_changed_is_listed():
    ours = "s = Shape(x) r = Reshape(x, s) m = MatMul(x, w0) u = Relu(m) y = local.Join(r, u)"
    reversals = "i = Gather(s, back) j = Gather(i, back) k = Gather(j, back) r = Reshape(x, k)"
    theirs = ours.replace("r = Reshape(x, s)", reversals)
    alone = models.diff(graph(ours), graph(theirs, back=[1, 0]))
    beside_an_edit = pair(ours, theirs.replace("Relu", "Tanh"), back=[1, 0])
    for diff in (alone, beside_an_edit):
        assert "changed Reshape: the same node gives another shape" in entries(diff)


def test_the_last_bits_of_refolded_convolutions_are_one_line():
    def stack(error):
        weights = {f"k{i}": floats(2, 2, 3, 3, seed=i) for i in (0, 1)} | {
            "b": floats(2),
            "c": floats(2, seed=1),
        }
        weights = {name: each * np.float32(1 + error) for name, each in weights.items()}
        return graph("t = Conv(x, k0, b) y = Conv(t, k1, c)", "(float[1,2,5,5] x) => (y)", **weights)

    [entry] = entries(models.diff(stack(0), stack(2e-7)))
    assert entry == "changed last bits of folded weights: 4 weights of convolutions"


def test_an_edit_that_keeps_the_meaning_is_listed_as_itself_outside_a_conversion():
    a, b = graph("m = MatMul(x, w0) y = Relu(m)"), graph("m = MatMul(x, w0) r = Relu(m) y = Abs(r)")
    assert summary(models.diff(a, b))["structure"] == "1 edit"


def test_skipped_weights_of_another_float_type_are_casts():
    assert summary(models.diff(*sound_pair("encoder", "fp16"), skip_weights=True))["structure"] == "casts"


def test_a_long_report_on_models_that_are_partly_intact_is_given():
    def chain(operator):
        body = " ".join(f"t{i + 1} = {operator if i % 3 else 'Softmax'}(t{i})" for i in range(90))
        return graph(f"t0 = Relu(x) {body} y = Relu(t90)")

    assert str(models.diff(chain("Hardmax"), chain("LogSoftmax"))).startswith("different: 90 changes")


def test_a_short_report_is_given_though_nothing_is_intact():
    assert entries(models.diff(graph("y = Softmax(x)"), graph("y = Hardmax(x)"))) == [
        "changed operator Softmax -> Hardmax"
    ]


def test_an_operand_that_bypasses_a_removed_step_is_not_routine():
    start = "m = MatMul(x, w0) s = Softmax(m) "
    diff = pair(start + "h = Hardmax(m) r = Div(one, s) y = Mul(h, r)", start + "y = Div(m, s)")
    assert "changed Div: operand 1: 1.0 -> m" in entries(diff)


def test_a_call_pairs_with_the_only_one_of_its_operator_in_its_region():
    diff = models.diff(repeated("MatMul Relu"), repeated("MatMul Relu", 3, np.float16))
    assert [each for each in entries(diff) if each.startswith("removed")] == ["removed layer.3"]
