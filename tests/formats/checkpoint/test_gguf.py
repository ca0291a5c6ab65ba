"""GGUF files, as the gguf package writes, reads and dequantises them."""

from pathlib import Path

import gguf
import numpy as np
import pytest

from isomorph import models
from isomorph.formats.checkpoint.ggml import QUANTISED_TYPES
from tests.formats.checkpoint.files import Q, compared, messages, quantised, write_gguf

W, OTHER = np.random.default_rng(0).standard_normal((2, 8, 768), "f")
TOKENS = [f"t{i}" for i in range(20_000)]


def test_tensors_are_those_that_the_library_reads():
    rng = np.random.default_rng(0)
    tensors = {code: W[:3, :5].astype(code) for code in ("f2", "f4", "f8", "i1", "i2", "i4", "i8")}
    for kind in set(Q) - {Q.Q8_1}:  # Which is never stored, and whose size the libraries disagree on.
        tensors[kind.name] = rng.integers(0, 256, (2, 3, 2 * gguf.GGML_QUANT_SIZES[kind][1]), "u1"), kind
    found = models.load(write_gguf("a", tensors)).tensors
    for tensor in gguf.GGUFReader("a").tensors:
        ours = found[tensor.name]
        assert ours.shape == tuple(tensor.shape[::-1])
        assert (ours if isinstance(ours, np.ndarray) else ours.data).tobytes() == tensor.data.tobytes()
    assert len(found) == len(tensors)


@pytest.mark.parametrize(
    "kind", [each for each in QUANTISED_TYPES.values() if each.decode], ids=lambda q: q.name
)
def test_dequantising_agrees_with_the_library(kind):
    data = np.random.default_rng(0).integers(0, 256, (40, 768 // kind.elements * kind.size), "u1")
    numbers = models.load(write_gguf("a", {"w": (data, Q[kind.name])})).tensors["w"].weight().tensor
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(data, Q[kind.name])
        np.testing.assert_allclose(numbers.whole().astype("f"), expected, rtol=1e-6)
        np.testing.assert_allclose(
            numbers.read((slice(3, 9), slice(250, 515))).astype("f"), expected[3:9, 250:515], rtol=1e-6
        )


@pytest.mark.parametrize("kind", [Q.Q8_0, Q.Q5_1, Q.Q5_0, Q.Q4_1, Q.Q4_0, Q.MXFP4], ids=lambda q: q.name)
def test_a_sound_quantisation_and_a_spoilt_one(kind):
    a = write_gguf("a", {"v": W, "w": W})
    diff = compared(a, write_gguf("b", {"v": quantised(W, kind), "w": quantised(OTHER, kind)}))
    assert [row.relation for row in diff.weights] == ["quantised", "changed"]
    error = np.linalg.norm(gguf.dequantize(*quantised(W, kind)) - W) / np.linalg.norm(W)
    assert diff.weights[0].error == pytest.approx(error, 1e-4)
    assert f"weight w, f32[8,768] -> {kind.name}: not a rounding of A: error 140%" in diff[0].message


@pytest.mark.parametrize(
    ("where", "factor", "kind", "relation"),
    [
        (np.abs(W) > 3, 0.6, Q.Q4_0, "quantised"),
        (np.abs(W) > 3, 1.25, Q.Q5_0, "quantised"),
        (np.abs(W) > 3, 0.6, Q.Q8_0, "changed"),
        (np.abs(W) > 3, 0, Q.Q4_0, "changed"),
        (np.abs(W) > 3, -1, Q.Q4_0, "changed"),
        (np.arange(8)[:, None] == 3, 0.6, Q.Q5_0, "changed"),
        (True, 0.8, Q.Q4_0, "changed"),
        (True, 1.2, Q.MXFP4, "changed"),
    ],
)
def test_an_importance_matrix_lets_a_few_outliers_be_clipped(where, factor, kind, relation):
    b = write_gguf("b", {"w": quantised(np.where(where, np.float32(factor) * W, W), kind)})
    assert [row.relation for row in compared(write_gguf("a", {"w": W}), b).weights] == [relation]


def test_type_logical_shape_and_bytes_count():
    data, _ = quantised(W, Q.Q4_0)
    a = write_gguf("a", {"w": (data, Q.Q4_0)})
    assert messages(a, write_gguf("b", {"w": (data, Q.IQ4_NL)}))[0].startswith(
        "changed weight w, Q4_0[8,768] -> IQ4_NL"
    )
    assert messages(a, write_gguf("b", {"w": (data.reshape(4, -1), Q.Q4_0)})) == [
        "changed weight w, Q4_0[8,768] -> Q4_0[4,1536]"
    ]
    # Both blocks are all zeros once dequantised.
    zeros = np.zeros((1, 18), "u1"), np.eye(18, dtype="u1")[5:6]
    [message] = messages(
        *(write_gguf(name, {"w": (each, Q.Q4_0)}) for name, each in zip("ab", zeros, strict=True))
    )
    assert message.startswith("changed weight w, Q4_0[1,32]: 1 of 18 bytes, first at [5]: 0 -> 1")


def test_a_type_that_we_cannot_decode_is_unchecked():
    diff = compared(write_gguf("a", {"w": W}), write_gguf("b", {"w": quantised(W, Q.TQ2_0)}))
    assert [(row.relation, row.error) for row in diff.weights] == [("unchecked", None)]
    assert "1 unchecked: w" in str(diff)


@pytest.mark.parametrize(
    ("method", "old", "new", "message"),
    [
        ("add_context_length", 2048, 4096, "llama.context_length: 2048 -> 4096"),
        ("add_layer_norm_rms_eps", 0.5, 0.25, "llama.attention.layer_norm_rms_epsilon: 0.5 -> 0.25"),
        ("add_add_bos_token", True, False, "tokenizer.ggml.add_bos_token: True -> False"),
        ("add_chat_template", "x" * 500 + "a", "x" * 500 + "b", "tokenizer.chat_template: from position 480"),
        (
            "add_token_list",
            TOKENS,
            [*TOKENS[:-2], "é", TOKENS[-1]],
            "tokenizer.ggml.tokens: 1 of 20,000 items, first at [19998]: 't19998' -> 'é'",
        ),
        (
            "add_token_list",
            TOKENS,
            [*TOKENS, "<pad>"],
            "tokenizer.ggml.tokens: 20,000 -> 20,001 items, from '<pad>' on",
        ),
        ("add_token_list", [b"\xff"], [b"\xfe"], "tokenizer.ggml.tokens: "),
        (
            "add_token_scores",
            [0.0] * 9,
            [0.0] * 8 + [-0.0],
            "tokenizer.ggml.scores: 1 of 9 items, first at [8]: 0.0 -> -0.0",
        ),
        ("add_type", "model", "adapter", "general.type: 'model' -> 'adapter'"),
    ],
    ids=range(9),
)
def test_architecture_and_tokenizer_keys_count(method, old, new, message):
    a, b = (
        write_gguf(name, {"w": W}, lambda writer, value=value: getattr(writer, method)(value))
        for name, value in (("a", old), ("b", new))
    )
    [found] = messages(a, b)
    assert found.startswith(f"changed value {message}")


def test_a_float32_prints_as_its_shortest_decimal():
    def file(name, number):
        def fill(writer):
            writer.add_float32("epsilon", number)
            writer.add_array("scores", [0.1] * 8 + [number])

        return write_gguf(name, {}, fill)

    a, b = file("a", 1e-6), file("b", float(np.nextafter(np.float32(1e-6), np.float32(1))))
    assert messages(a, b) == [
        "changed value epsilon: 1e-06 -> 1.0000001e-06",
        "changed value scores: 1 of 9 items, first at [8]: 1e-06 -> 1.0000001e-06",
    ]
    assert messages(a, write_gguf("c", {}))[0] == "removed value epsilon: f32 1e-06"
    assert 'value "epsilon" f32 1e-06\n' in models.show(a)


def test_the_type_of_a_value_counts():
    a = write_gguf("a", {}, lambda writer: writer.add_uint32("n", 1))
    assert messages(a, write_gguf("b", {}, lambda writer: writer.add_int32("n", 1))) == [
        "changed value n: u32 1 -> i32 1"
    ]


def test_descriptions_alignment_order_and_splitting_do_not_count():
    def describe(writer):
        writer.add_name("mine")
        writer.add_custom_alignment(256)
        writer.add_tags(["small"])

    tensors = {"u": W[0, :3].copy(), "v": OTHER, "w": quantised(W, Q.Q8_0)}
    a = write_gguf("a", tensors)
    diff = compared(a, write_gguf("b", dict(reversed(tensors.items())), describe))
    assert diff.equal
    assert diff.notes == (
        "metadata differs, which does not count (general.alignment, general.name, general.tags)",
    )
    write_gguf("c.gguf", tensors, split_max_tensors=1)
    diff = compared(a, "c-00001-of-00003.gguf")
    assert diff.equal and "split.count" in diff.notes[0]
    Path("c-00003-of-00003.gguf").rename("lone")
    with pytest.raises(models.ModelError, match=r"shard c-00003-of-00003\.gguf: No such file"):
        models.load("c-00001-of-00003.gguf")
    with pytest.raises(models.ModelError, match="lone: it is one of 3 shards"):
        models.load("lone")


@pytest.mark.parametrize("word", ["Phi-3", "phi3", "Modern-BERT", "UMT5"])
def test_the_words_that_loaders_look_for_in_a_name_count(word):
    def named(path, name, **options):
        return write_gguf(path, {"v": W, "w": W}, lambda writer: writer.add_name(name), **options)

    a = named("a", f"{word}-mini")
    assert messages(a, named("b", "my-finetune")) == [
        f"removed value [words in general.name].{word.lower()}: True"
    ]
    named("c.gguf", f"My {word.upper()}", split_max_tensors=1)
    assert compared(a, "c-00002-of-00002.gguf").equal


def test_an_unknown_key_among_the_descriptions_counts():
    for key in ("split.mode", "general.name.template", "general.sampling.temp"):
        b = write_gguf("b", {}, lambda writer, key=key: writer.add_string(key, "x"))
        assert messages(write_gguf("a", {}), b) == [f"added value {key}: 'x'"]


def test_shards_that_llama_cpp_would_read_otherwise():
    def split(first, second):
        for number, (values, count) in enumerate((first, second)):

            def edit(writer, values=values, number=number, count=count):
                numbers = {"split.no": number, "split.count": 2, "split.tensors.count": count}
                for each in (numbers | values).items():
                    writer.add_uint16(*each)

            path = write_gguf(f"a-0000{number + 1}-of-00002.gguf", {f"w{number}": W}, edit)
        return path

    assert "n" in models.load(split(({"n": 1}, 2), ({}, 2))).values
    with pytest.raises(models.ModelError, match="cannot decide: n is not in the first shard"):
        models.load(split(({}, 2), ({"n": 1}, 2)))
    with pytest.raises(models.ModelError, match=r"2 tensors, which does not fit its split\.tensors\.count"):
        models.load(split(({}, 3), ({}, 3)))
