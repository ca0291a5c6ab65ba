"""Hugging Face folders, which run as the class that their config names."""

import json

import pytest

from isomorph import models
from tests.check.decoders import IDS, changed, decoder, torch, transformers
from tests.check.test_pytorch import to_onnx
from tests.formats.pt2.exporting import module


@pytest.fixture
def folder(tmp_path):
    decoder().save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def exported(model, field="logits"):
    body = f"return s.model(input_ids, attention_mask, use_cache=False).{field}"
    names, axes = ["input_ids", "attention_mask"], {0: "batch", 1: "sequence"}
    return to_onnx(
        module(body, ", ".join(names), model=model),
        (IDS, torch.ones_like(IDS)),
        input_names=names,
        output_names=[field],
        dynamic_axes=dict.fromkeys(names, axes),
    )


def test_a_folder_against_its_export(folder):
    assert models.check(folder, exported(decoder()))
    assert models.check(folder, exported(decoder().model, "last_hidden_state"))
    faulty = changed(decoder(), place := "model.layers.1.self_attn", scaling=0.3)
    assert models.check(folder, exported(faulty)).suspects[0].module == place


def test_two_folders_get_inputs_from_their_config(folder, tmp_path):
    decoder(rms_norm_eps=1e-2).save_pretrained(tmp_path / "other")
    assert "left-padding" in (result := models.check(folder, folder)).to_json()["probes"] and result
    assert models.check(folder, decoder("sdpa"))
    assert models.check(folder, tmp_path / "other").suspects[0].module.endswith("layernorm")


def test_an_image_model(tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **sizes))
    model.save_pretrained(tmp_path)
    assert models.check(tmp_path, model) and models.check(tmp_path, model.to(torch.bfloat16))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"architectures": ["Own"], "auto_map": {"AutoModel": "own.Own"}}, "own code is never run"),
        ({"architectures": ["pipeline"]}, "has no model pipeline"),
        ({"architectures": None}, "names no class"),
        ({"num_hidden_layers": 4}, r"needs the weights model\.layers\.3"),
        ({"hidden_size": 64}, "transformers cannot load it"),
        ({"quantization_config": {}}, "a quantised folder is not run"),
    ],
)
def test_a_folder_that_is_not_run(folder, edit, cause):
    (folder / "own.py").write_text("raise SystemExit")
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | edit))
    with pytest.raises(models.ModelError, match=cause):
        models.check(folder, folder)


def test_an_output_that_the_exporter_has_named_pairs_by_its_values(folder):
    def with_hidden_states(factor):
        body = "h = s.net.model(input_ids, input_ids >= 0, use_cache=False)[0]"
        net = module(f"{body}; return s.net.lm_head(h), h * {factor}", "input_ids", net=decoder())
        return to_onnx(net, (IDS,), input_names=["input_ids"], output_names=["logits"])

    result = models.check(folder, with_hidden_states(1))
    assert result and [each.name for each in result.outputs] == ["logits", "last_hidden_state"]
    assert models.check(folder, with_hidden_states(1.01)).reason == "fault"
    with pytest.raises(models.ModelError, match="has the shape of A's last_hidden_state"):
        models.check(folder, with_hidden_states(-1))
    assert models.check(folder, with_hidden_states(-1), outputs=["logits"])
