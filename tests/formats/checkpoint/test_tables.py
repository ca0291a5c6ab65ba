"""What counts in a table of named tensors, and how the report reads."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import isomorph as iso
from isomorph import models
from isomorph.cli import main
from tests.formats.checkpoint.files import assert_holds, compared, layers, messages, npz, safetensors, shards

QUERY, KEY = (f"encoder.layer.3.attention.self.{name}.weight" for name in ("query", "key"))
A = layers()


def against(changes, without=()):
    edited = {key: each for key, each in (A | changes).items() if key not in without}
    return safetensors("a", A), safetensors("b", edited)


def relations(diff):
    return {(row.left, row.right): row.relation for row in diff.weights if row.relation != "same"}


def test_every_dtype_of_safetensors_is_read_as_it_was_written():
    rng = np.random.default_rng(0)
    names = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8"]
    dtypes = [*map(np.dtype, names), np.dtype(ml_dtypes.bfloat16), np.dtype(ml_dtypes.float8_e4m3fn)]
    tensors = {
        f"{dtype}{shape}": rng.integers(0, 9, shape).astype(dtype)
        for dtype in dtypes
        for shape in ((), (0, 3), (5,), (70, 90))
    }
    assert_holds(models.load(safetensors("a", tensors)), tensors)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_is_read_as_numpy_reads_it(save):
    tensors = {
        "params/dense": np.asfortranarray(np.arange(30_000.0).reshape(100, 300)),
        "big": np.arange(5, dtype=">i4"),
        "words": np.array(["a", "bc"]),
        "when": np.array(["2020-01-01"], "M8[D]"),
        "record": np.array([(1, 2.0)], "i4,f8"),
        "step": np.array(7),
    }
    assert_holds(models.load(npz("a", tensors, save)), dict(np.load("a")))
    for key, each in tensors.items():
        [message] = messages("a", npz("b", tensors | {key: np.zeros_like(each)}))
        assert message.startswith(f"changed weight {key}, ")


def test_an_object_in_an_npz_is_data():
    a, b = (npz(name, {"config": np.array({"lr": lr})}) for name, lr in (("a", 0.1), ("b", 0.2)))
    assert messages(a, b) == ["changed value config[0].lr: 0.1 -> 0.2"]


def test_container_order_sharding_and_strides_do_not_count():
    backwards = {key: np.asfortranarray(A[key]).astype(">f4") for key in reversed(A)}
    others = [npz("b", backwards), npz("c", A, np.savez_compressed), shards("d", A), shards("e", A, 2), A]
    for other in others:
        diff = compared(safetensors("a", A), other)
        assert diff.equal
        assert [(row.relation, row.error) for row in diff.weights] == [("same", 0)] * len(A)
    iso.save(models.load("a"), "saved")
    assert compared("a", "saved").equal


def test_a_dict_in_memory_is_copied():
    tensors = {"w": np.zeros(3)}
    before = models.load(tensors)
    tensors["w"] += 1
    assert models.diff(before, tensors)


def test_the_format_and_the_totals_are_notes():
    diff = compared(safetensors("a", A, {"format": "pt"}), safetensors("b", A, {"format": "np"}))
    assert (diff.equal, diff.notes) == (
        True,
        ("metadata differs, which does not count (__metadata__.format)",),
    )
    diff = compared(shards("c", A, total=1), shards("d", A, total=2))
    assert (diff.equal, diff.notes) == (
        True,
        ("metadata differs, which does not count (index.metadata.total_size)",),
    )


def test_other_metadata_counts():
    a, b = (safetensors(name, A, {"format": "pt", "lora_alpha": n}) for name, n in (("a", "8"), ("b", "16")))
    assert messages(a, b) == ["changed value [__metadata__].lora_alpha: '8' -> '16'"]
    assert messages(a, A) == ["removed value [__metadata__].lora_alpha: '8'"]
    assert not compared(a, b, skip_weights=True).equal


def test_the_config_that_diffusers_keeps_in_a_lora_counts_by_value():
    def lora(name, alpha, targets):
        config = {"unet.lora_alpha": alpha, "unet.target_modules": [*targets]}
        return safetensors(name, A, {"lora_adapter_metadata": json.dumps(config)})

    assert compared(lora("a", 2, "qv"), lora("b", 2, "vq")).equal
    assert messages("a", lora("b", 64, "vq")) == [
        "changed value [__metadata__].lora_adapter_metadata.unet.lora_alpha: 2 -> 64"
    ]


def test_the_metadata_of_each_shard_counts():
    def stating(*scales):
        index = shards("a", {"v": A[KEY], "w": A[QUERY]}, 2)
        for number, key, scale in zip((1, 2), (KEY, QUERY), scales, strict=True):
            tensors = {"vw"[number - 1]: A[key]}
            safetensors(f"a/model-0000{number}-of-00002.safetensors", tensors, {"scale": scale})
        return models.load(index)

    whole = safetensors("b", {"v": A[KEY], "w": A[QUERY]}, {"scale": "1"})
    assert compared(whole, stating("1", "1")).equal
    assert messages(whole, stating("1", "2")) == ["changed value [__metadata__].scale: '1' -> ('1', '2')"]


def test_all_else_in_an_index_counts():
    a, b = shards("a", A), Path(shards("b", A))
    index = json.loads(b.read_text())
    b.write_text(json.dumps(index | {"metadata": {"dtype": "float16"}}))
    assert messages(a, b) == ["added value [metadata of the index].dtype: 'float16'"]
    del index["weight_map"][KEY]
    b.write_text(json.dumps(index))
    assert messages(a, b) == [f"added value [not in the index].{KEY}: True"]


def one_bit(array):
    edited = array.copy()
    edited.view("u4")[2, 5] ^= 1
    return edited


@pytest.mark.parametrize(
    ("edited", "relation", "words"),
    [
        (one_bit(A[QUERY]), "changed", "f32[16,16]: 1 of 256 elements, first at [2,5]"),
        (A[QUERY].T, "changed", "f32[16,16]: transposed: error"),
        (A[QUERY].T.astype("f2"), "changed", "f32[16,16] -> f16: transposed"),
        (A[QUERY].reshape(8, 32), "changed", "f32[16,16] -> f32[8,32]: reshaped"),
        (A[QUERY][:8], "changed", "f32[16,16] -> f32[8,16]"),
        (A[QUERY].view("i4"), "changed", "-> i32: not a rounding of A"),
        (A[QUERY] * 1.25, "changed", "scaled by 1.25: error 25%, cosine 1.00"),
        (A[QUERY] * 0, "changed", "all zero in B"),
        (A[QUERY] * np.nan, "changed", "NaN or infinity"),
        (A[KEY], "changed", f"holds the contents of {KEY}"),
        (A[QUERY].astype("f2"), "cast", "-> f16: cast, error 0.0"),
        (A[QUERY].astype(ml_dtypes.bfloat16), "cast", "-> bf16: cast, error 0.1"),
        (A[QUERY].astype("f8"), "cast", "-> f64: cast, error 0"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_dtype_shape_and_bits_count(edited, relation, words):
    [change] = diff = compared(*against({QUERY: edited}))
    assert words in change.message
    assert relations(diff) == {(QUERY, QUERY): relation}


def test_a_transposed_matrix_that_is_not_square_and_the_sign_of_a_zero():
    bias = QUERY.replace("weight", "bias")
    first, second = messages(*against({"embeddings.weight": A["embeddings.weight"].T, bias: -A[bias]}))
    assert first == "changed weight embeddings.weight, f32[40,16] -> f32[16,40]: transposed"
    assert "16 of 16 elements, first at [0]: 0.0 -> -0.0" in second


def test_the_error_is_that_of_numpy():
    a, b = np.random.default_rng(0).standard_normal((2, 300, 301), "f")
    [row] = models.diff(safetensors("a", {"m.w": a}), safetensors("b", {"m.w": b})).weights
    a, b = a.astype("f8"), b.astype("f8")
    assert row == (
        "m.w",
        "m.w",
        "m",
        "changed",
        pytest.approx(np.linalg.norm(a - b) / np.linalg.norm(a), 1e-12),
    )


@pytest.mark.parametrize(
    ("last", "rounded", "relation"),
    [(1.0, 1.0, "cast"), (1.0004, 1.0, "cast"), (1.0, 1.01, "changed"), (1e6, np.inf, "changed")],
)
def test_the_last_element_of_a_large_cast_counts(last, rounded, relation):
    a = np.random.default_rng(0).standard_normal(600_000, "f")
    b = a.astype("f2")
    a[-1], b[-1] = last, rounded
    for sides in ({"w": a}, {"w": b}), ({"w": b}, {"w": a}):
        assert [row.relation for row in models.diff(*sides).weights] == [relation]


def test_changed_weights_are_grouped_by_module(capsys):
    tuned = {
        key: A[key] + 0.01 * each
        for key, each in layers(seed=1).items()
        if "query.w" in key or "value.w" in key
    }
    assert main(["diff", *against(tuned), "--html", "page.html"]) == 1
    line = "12 changed: encoder.layer.{0..5}.attention.self.{query,value}.weight"
    assert capsys.readouterr().out.startswith(
        f"different: 12 changes\n\nweights    {line}\n           25 same\n"
    )
    assert line in Path("page.html").read_text()
    assert main(["diff", "a", "b", "--json"]) == 1
    document = json.loads(capsys.readouterr().out)
    assert (len(document["changes"]), len(document["weights"])) == (12, len(A))
    assert document["changes"][0]["module"] == "encoder.layer.0.attention.self.query"


def test_one_spoilt_weight_stands_out_among_casts():
    half = {key: each.astype("f2") for key, each in (A | {QUERY: layers(seed=1)[QUERY]}).items()}
    entries = [line for line in str(compared(*against(half))).splitlines() if line[:2] in ("1.", "2.", "3.")]
    assert entries[0] == f"1. changed  weight {QUERY}, f32[16,16] -> f16"
    assert entries[1].startswith("2. changed  36 weights, f32 -> f16: cast, largest error 0.0")
    assert len(entries) == 2


def test_a_removed_layer_is_one_entry():
    report = str(compared(safetensors("a", A), safetensors("b", layers(5))))
    assert "1. removed  6 weights: encoder.layer.5.attention.self.{key,query,value}.{bias,weight}\n" in report
    assert "2. " not in report and "equals" not in report


@pytest.mark.parametrize(
    ("rename", "words"),
    [
        (lambda key: f"module.{key}", ["module. added to 37 keys"]),
        (lambda key: key.replace("self.", ""), ["self. removed from 36 keys"]),
        (lambda key: key.replace("weight", "kernel"), ["weight -> kernel in 19 keys"]),
        (
            lambda key: key.replace("query", "q").replace("value", "v"),
            ["query -> q in 12 keys", "value -> v in 12 keys"],
        ),
        (
            lambda key: key.replace("encoder.layer", "blk").replace("attention.self", "attn"),
            ["encoder.layer.*.attention.self -> blk.*.attn in 36 keys"],
        ),
        (lambda key: key.replace("embeddings", "wte"), ["key embeddings.weight -> wte.weight"]),
    ],
)
def test_renamed_keys_are_one_change_for_each_pattern(rename, words):
    diff = compared(safetensors("a", A), safetensors("b", {rename(key): each for key, each in A.items()}))
    assert [change.message.partition(":")[0] for change in diff] == words
    assert dict(diff.names) == {key: rename(key) for key in A}
    assert {(row.left, row.right, row.relation) for row in diff.weights} == {
        (k, rename(k), "same") for k in A
    }


def test_a_renaming_hides_no_changed_weight():
    wrapped = {f"module.{key}": each for key, each in A.items()}
    first, second = messages(safetensors("a", wrapped), safetensors("b", A | {QUERY: one_bit(A[QUERY])}))
    assert first.startswith("changed module. removed from 37 keys: such as module.embeddings.weight -> embed")
    assert second.startswith(f"changed weight module.{QUERY}, f32[16,16]: 1 of 256")
    trained = {key: each + 0.01 for key, each in A.items()}
    diff = compared("a", safetensors("b", trained))
    assert set(relations(diff).items()) == {((f"module.{key}", key), "changed") for key in A}


def test_unrelated_tensors_are_no_renaming():
    diff = compared(*against({"other": layers(seed=1)[QUERY]}, without=[QUERY]))
    assert relations(diff) == {(QUERY, None): "removed", (None, "other"): "added"}


def test_a_key_of_another_shape_follows_no_renaming():
    ours = {"old.w": A[QUERY], "old.b": A[KEY][0]}
    diff = compared(ours, {"new.w": A[QUERY], "new.b": A[KEY][1, :4]})
    assert relations(diff) == {("old.b", None): "removed", (None, "new.b"): "added"}


def test_a_tied_weight_that_one_side_leaves_out():
    a, b = against({"lm_head.weight": A["embeddings.weight"]})
    assert messages(a, b) == ["added weight lm_head.weight, f32[40,16], which equals embeddings.weight"]
    assert messages(b, a) == ["removed weight lm_head.weight, f32[40,16], which equals embeddings.weight"]
    untied = A["embeddings.weight"].copy()
    untied[20] = 0
    assert messages(*against({"lm_head.weight": untied})) == ["added weight lm_head.weight, f32[40,16]"]


def test_tolerances():
    a, b = against({QUERY: A[QUERY] + 1e-3, KEY: A[KEY] + 1e-1})
    assert models.diff(a, b, atol=0.2).within_tolerance
    [change] = diff = models.diff(a, b, atol=0.01)
    assert KEY in change.message and "2 changed (1 within tolerance)" in str(diff)
    assert not models.diff(*against({QUERY: A[QUERY].astype("f2")}), atol=1).within_tolerance


@pytest.mark.parametrize("flag", ["skip_weights", "architecture"])
def test_skipped_weights_keep_their_keys_types_and_shapes(flag):
    assert compared(*against(layers(seed=1)), **{flag: True}).equal
    assert messages(*against({QUERY: A[QUERY][:8], KEY: A[KEY].astype("f2")}), **{flag: True}) == [
        f"changed weight {QUERY}, f32[16,16] -> f32[8,16]",
        f"changed weight {KEY}, f32[16,16] -> f16: the numbers were not compared",
    ]


def test_checkpoints_inside_a_value():
    a, b = map(models.load, against({QUERY: A[QUERY].T}))
    assert str(iso.diff({"model": a}, {"model": b})) == str(models.diff(a, b))


@pytest.mark.parametrize("where", [0, 99_999, 2_097_151, 2_097_152, 2_500_000, 3_299_999])
def test_one_bit_is_found_in_any_stretch_of_a_large_file(where):
    numbers = np.arange(3_300_000, dtype="u4")
    cuts = [*range(2000, 200_000, 2000), 2_600_000]

    def split():
        return {f"t{i:03}": each for i, each in enumerate(np.split(numbers, cuts))}

    a = safetensors("a", split())
    assert models.diff(a, npz("same", split())).equal
    numbers[where] ^= 1
    for b in (safetensors("b", split()), npz("c", split())):
        diff = models.diff(a, b)
        key = f"t{np.searchsorted(cuts, where, 'right'):03}"
        assert (diff.equal, relations(diff)) == (False, {(key, key): "changed"})


def test_a_file_that_changes_after_loading_is_refused():
    tensors = {"w": np.zeros(100_000, "f")}
    a, b = models.load(safetensors("a", tensors)), models.load(safetensors("b", tensors))
    with open("b", "r+b") as file:
        file.truncate(100)
    with pytest.raises(models.ModelError, match="b has changed since it was loaded"):
        models.diff(a, b)


KEYS = st.sampled_from(
    ["a", "b", "a.b", "a.", "a[0]", "[0]", "0", 0, "", '"a.b"', "[root]", None, (0,), "a.b.a"]
)
TREES = st.recursive(
    st.sampled_from([0, None, "<dict>"]),
    lambda inner: st.dictionaries(KEYS, inner, max_size=3) | st.lists(inner, max_size=2) | st.tuples(inner),
    max_leaves=6,
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(KEYS, TREES, max_size=2), min_size=10, max_size=10))
def test_only_equal_trees_give_equal_tables(trees):
    trees += [
        {"a": {"b": 0}},
        {"a.b": 0},
        {"a": {}, "a.b": 0},
        {"a": {"a": 0}, "a.b": 0},
        {"a": {"a": 0, "b": 0}},
    ]
    assert len({iso.fingerprint(models.load(tree)) for tree in trees}) == len(
        set(map(iso.fingerprint, trees))
    )


def test_nesting_counts():
    w = np.ones(2)
    assert messages({"fc": {"w": w}}, {"fc.w": w}) == [
        "removed the nesting of fc, which the other side spells with dots in its keys"
    ]


def test_an_npz_file_may_have_the_names_of_a_pt2_file():
    tensors = {"model/data/weights/w": np.ones(3)}
    assert_holds(models.load(npz("a", tensors)), tensors)


def test_an_entry_that_one_side_lacks_reads_as_one_change():
    a = layers(1) | {"epoch": 3}
    diff = models.diff(a | {"args": dict.fromkeys("abcde", 1)}, a | {"epoch": 4})
    assert len(diff) == 6
    assert re.findall(r"(?m)^\d\. (.*)", str(diff)) == [
        "removed  value args, with 5 parts",
        "changed  value epoch: 3 -> 4",
    ]


def test_a_float32_prints_short_as_a_value_but_keeps_its_digits_in_a_name():
    checkpoint = models.load({np.float32(0.1): np.float16(0.1)})
    assert {name: repr(each) for name, each in checkpoint.values.items()} == {
        "[f32 0.10000000149011612]": "f16 0.1"
    }


def test_two_neighbouring_elements_print_as_their_shortest_decimals():
    a, b = ({"w": np.float32([1, 2, each])} for each in (1e-6, 1.0000001e-6))
    assert "first at [2]: 1e-06 -> 1.0000001e-06;" in next(iter(models.diff(a, b))).message


def test_the_lowest_float_is_not_rounded_to_infinity():
    a, b = ({"w": np.array([1, 2, each])} for each in (np.finfo(float).min, 0.0))
    assert "first at [2]: -1.7976931e+308 -> 0.0;" in next(iter(models.diff(a, b))).message


def test_short_lists_that_are_cut_off_alike_show_the_item_that_differs():
    a, b = ({"names": ["x" * 200, each]} for each in "ab")
    assert next(iter(models.diff(a, b))).message == "value names: 1 of 2 items, first at [1]: 'a' -> 'b'"
