"""`diff` of a Hugging Face folder against its GGUF file."""

import json
from collections import Counter

import gguf
import numpy as np
import pytest

from isomorph import models
from isomorph.cli import main
from isomorph.formats.checkpoint.model import Blocks
from isomorph.weights.relation import relate
from isomorph.weights.weight import Weight
from tests.formats.checkpoint.files import Q
from tests.formats.checkpoint.llamas import (
    KEYS,
    LOST_SETTINGS,
    MISTRAL,
    NORM,
    SETTING_FAULTS,
    VALUES,
    WEIGHT_FAULTS,
    WEIGHTS,
    YARN,
    YARN_KEYS,
    converted,
    edit_tokenizer,
    folder,
    tuned,
)


def relations(diff):
    return Counter(each.relation for each in diff.weights)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Q.F32, {"same": 23, "rearranged": 6}),
        (Q.F16, {"same": 7, "cast": 16, "rearranged": 6}),
        (Q.Q4_0, {"same": 7, "quantised": 22}),
    ],
)
def test_a_sound_conversion_has_no_changed_weight_and_is_never_the_same(kind, expected, capsys):
    pair = folder("model"), converted("b.gguf", kind)
    for diff in (models.diff(*pair), models.diff(*pair[::-1])):
        assert relations(diff) == expected and not diff.equal
        json.dumps(diff.to_json(), allow_nan=False)
    assert main(["diff", *pair, "--html", "page.html"]) == 1
    assert "settings   same" in capsys.readouterr().out


@pytest.mark.parametrize("kind", [Q.F16, Q.Q4_0])
@pytest.mark.parametrize("words", WEIGHT_FAULTS)
def test_a_wrong_rearrangement_is_changed(words, kind):
    diff = models.diff(folder("model"), converted("b.gguf", kind, WEIGHT_FAULTS[words]))
    assert {x.right for x in diff.weights if x.relation == "changed"} == WEIGHT_FAULTS[words].keys()
    assert words in " ".join(str(diff).split())


@pytest.mark.parametrize("edits", SETTING_FAULTS, ids=str)
def test_a_setting_that_differs_comes_first(edits):
    pair = folder("model"), converted("b.gguf", Q.Q8_0, edits)
    for a, b in (pair, pair[::-1]):
        first = next(iter(models.diff(a, b)))
        assert first.message.startswith(f"setting {next(iter(edits))} ")
        for path, side in ((first.left, a), (first.right, b)):
            assert path is None or path.resolve(models.load(side)) is not None


def test_a_float32_setting_prints_as_its_shortest_decimal():
    edits = {"llama.attention.layer_norm_rms_epsilon": 1e-6}
    first = next(iter(models.diff(folder("model"), converted("b.gguf", edits=edits))))
    assert first.message.endswith(": 1e-05 -> 1e-06")


def settings(*pair):
    return [x.message.split()[1] for x in models.diff(*pair) if x.message.startswith("setting ")]


@pytest.mark.parametrize("key", LOST_SETTINGS)
def test_a_setting_that_the_file_lost(key):
    config, edits = LOST_SETTINGS[key]
    assert settings(folder("model", **config), converted("b.gguf", edits=edits)) == [key]


@pytest.mark.parametrize(
    ("config", "edits"),
    [
        ({"hidden_act": "swish", "sliding_window": 8}, {}),
        (MISTRAL | {"sliding_window": 1024}, {}),
        (MISTRAL | {"sliding_window": None}, {"llama.attention.sliding_window": 8}),
        (YARN, YARN_KEYS | {"llama.rope.scaling.original_context_length": 256}),
    ],
)
def test_a_setting_that_is_kept_or_does_nothing(config, edits):
    assert not settings(folder("model", **config), converted("b.gguf", edits=edits))


@pytest.mark.parametrize(
    ("kind", "config", "window", "suffix"),
    [
        ("gemma2", {}, 8, None),
        ("gemma2", {}, None, "window"),
        ("gemma2", {"layer_types": ["sliding_attention"] * 3}, 8, "window_pattern"),
        ("phi3", {}, 8, "window"),
        ("qwen2", {"use_sliding_window": False}, None, None),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 3}, None, None),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 2}, None, "window"),
    ],
)
def test_the_window_that_each_side_really_uses(kind, config, window, suffix):
    edits = {f"{kind}.attention.sliding_window": window}
    model = folder("model", model_type=kind, sliding_window=8, **config)
    found = settings(model, converted("b.gguf", edits=edits, architecture=kind))
    assert found == ([f"{kind}.attention.sliding_{suffix}"] if suffix else [])


def test_a_start_token_that_the_folder_adds():
    form = {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {}}]}
    steps = {"type": "Sequence", "processors": [{"type": "ByteLevel"}, form]}
    model, key = (
        edit_tokenizer(folder("model"), lambda x: x.update(post_processor=steps)),
        "tokenizer.ggml.add_bos_token",
    )
    assert settings(model, converted("a.gguf")) == [key]
    assert not settings(model, converted("b.gguf", edits={key: True}))
    assert not settings(model, converted("c.gguf", edits={"tokenizer.ggml.pre": "llama-bpe"}))


@pytest.mark.parametrize(
    ("kind", "share"), [(Q.Q4_0, 0.02), (Q.Q5_1, 0.01), (Q.MXFP4, 0.02), (Q.Q8_0, 0.003)]
)
def test_a_quantisation_of_another_checkpoint_is_changed(kind, share):
    file = converted("b.gguf", kind)
    assert not relations(models.diff(folder("model"), file))["changed"]
    assert relations(models.diff(folder("tuned", tuned(share)), file))["changed"] > 15


def test_a_clipped_block_at_the_end_of_a_row_is_rounding():
    source = np.random.default_rng(0).normal(size=(128, 544)).astype("f")
    clipped = source.copy()
    clipped[0, -32:] *= 0.7
    found = Blocks("Q4_0", source.shape, gguf.quantize(clipped, Q.Q4_0)).weight()
    assert relate(Weight.of(source, 0), found).relation == "quantised"


def test_weights_without_a_partner():
    extra = np.ones(3, "f")
    diff = models.diff(folder("model"), converted("b.gguf", edits={NORM: None, "blk.1.extra.bias": extra}))
    assert relations(diff)["removed"] == relations(diff)["added"] == 1


def test_a_weight_with_an_unknown_name_pairs_by_content():
    edits = {VALUES: None, "blk.1.other.weight": lambda all: all[VALUES]}
    rows = models.diff(folder("model"), converted("b.gguf", Q.Q8_0, edits)).weights
    assert [x.left for x in rows if x.right == "blk.1.other.weight"] == [
        "model.layers.1.self_attn.v_proj.weight"
    ]


def test_a_head_that_is_not_the_embedding_must_be_converted():
    table = WEIGHTS["model.embed_tokens.weight"]
    tied, own = (folder(x, WEIGHTS | {"lm_head.weight": y}) for x, y in (("tied", table), ("own", -table)))
    assert not relations(models.diff(tied, converted("b.gguf")))["removed"]
    assert relations(models.diff(own, "b.gguf"))["removed"] == 1


def test_the_norms_of_gemma_need_their_offset():
    gemma = folder("model", model_type="gemma")
    edits = {NORM: lambda all: all[NORM] + 1}
    diff = models.diff(gemma, converted("b.gguf", edits=edits, architecture="gemma"))
    found = {each.right: each.relation for each in diff.weights}
    assert (found[NORM], found["blk.0.ffn_norm.weight"], found[KEYS]) == ("folded", "changed", "changed")


def test_without_rules_a_rearranged_weight_is_unchecked_and_a_spoilt_one_changed():
    edits = {VALUES: lambda all: all[VALUES] * 1.5}
    diff = models.diff(folder("model", model_type="novel"), converted("b.gguf", Q.Q8_0, edits))
    assert (relations(diff)["unchecked"], relations(diff)["changed"]) == (6, 1)
    assert "no rules for the architecture novel" in str(diff)


@pytest.mark.parametrize("flag", ["--skip-weights", "--architecture", "--atol=1"])
def test_no_flag_makes_two_formats_the_same(flag):
    assert main(["diff", folder("model"), converted("b.gguf", Q.F32), flag]) != 0


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("attention.scale", 0.5),
        ("attention.scale", None),
        ("embedding_scale", None),
        ("residual_scale", None),
        ("logit_scale", 2.5),
    ],
)
def test_the_multipliers_of_granite_are_compared(key, value):
    ours = {"attention_multiplier": 0.25, "embedding_multiplier": 12.0, "residual_multiplier": 0.22}
    a = folder("model", model_type="granite", logits_scaling=2.0, **ours)
    theirs = {"attention.scale": 0.25, "embedding_scale": 12.0, "residual_scale": 0.22, "logit_scale": 2.0}

    def report(values):
        edits = {f"granite.{name}": each for name, each in values.items()}
        return str(models.diff(a, converted("b.gguf", edits=edits, architecture="granite")))

    assert "settings   same" in report(theirs)
    assert f"setting granite.{key} " in report(theirs | {key: value})


@pytest.mark.parametrize(("share", "count"), [(None, 8), (0.5, 4)])
def test_the_rotated_share_of_a_head_is_compared(share, count):
    a, key = folder("model", head_dim=8, partial_rotary_factor=share), "llama.rope.dimension_count"
    assert key not in settings(a, converted("b.gguf", edits={key: count}))
    assert key in settings(a, converted("c.gguf", edits={key: count // 2}))
