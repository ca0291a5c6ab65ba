"""Hugging Face folders."""

import json
import shutil
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

from isomorph import models
from isomorph.cli import main
from tests.checkpoints.files import assert_holds, compared, layers, messages, safetensors, shards

CONFIG = {
    "hidden_act": "gelu",
    "transformers_version": "4.0",
    "text_config": {"_name_or_path": "/a", "eps": 1e-5},
}


def folder(name, **config):
    Path(name).mkdir(exist_ok=True)
    Path(name, "config.json").write_text(json.dumps(CONFIG | config))
    safetensors(f"{name}/model.safetensors", layers(1))
    return name


def test_the_config_counts():
    assert messages(folder("a"), folder("b", hidden_act="relu")) == [
        "changed config hidden_act: 'gelu' -> 'relu'"
    ]
    assert messages("a", folder("b", text_config={"eps": 1e-6})) == [
        "changed config text_config.eps: 1e-05 -> 1e-06"
    ]
    Path("b/config.json").unlink()
    assert messages("a", "b")[0] == "removed config hidden_act: 'gelu'"


def test_versions_paths_and_other_files_are_notes():
    folder("a"), folder("b", transformers_version="5.0", text_config={"eps": 1e-5, "_name_or_path": "/b"})
    for name in "ab":
        Path(name, "tokenizer.json").write_text(name)
        Path(name, "onnx").mkdir()
    diff = compared("a", "b")
    assert diff.equal
    assert diff.notes == (
        "config.json differs, which does not count (text_config._name_or_path, transformers_version)",
        "not compared: onnx/, tokenizer.json",
    )


def test_a_folder_against_a_file_says_what_to_pass(capsys):
    for files in ([folder("a"), "a/model.safetensors"], ["a/model.safetensors", "a"]):
        assert main(["diff", *files]) == 2
        assert capsys.readouterr().err.endswith(
            "pass two folders, or a/model.safetensors in the place of its folder\n"
        )


def test_a_folder_with_no_weights_or_with_several():
    Path(folder("a"), "model.safetensors").rename("a/best.safetensors")
    assert compared("a", folder("b")).equal
    shutil.copy("a/best.safetensors", "a/last.safetensors")
    with pytest.raises(
        models.ModelError, match=r"several weight files, so pass one: best\.safetensors, last"
    ):
        models.load("a")
    Path("b/model.safetensors").unlink()
    with pytest.raises(models.ModelError, match=r"^b: the folder has no weight file"):
        models.load("b")
    Path(shards("b", layers(1))).unlink()
    with pytest.raises(models.ModelError, match="shards, but not their index"):
        models.load("b")


@pytest.mark.parametrize(
    ("model", "other", "cause"),
    [
        ("model.onnx", "inputs.npz", "pass one: inputs.npz, model.onnx"),
        ("tf_model.h5", "training_args.bin", "the folder has no weight file"),
    ],
)
def test_a_file_beside_a_model_does_not_stand_for_it(model, other, cause):
    Path(folder("a"), "model.safetensors").rename(f"a/{other}")
    Path("a", model).touch()
    with pytest.raises(models.ModelError, match=cause):
        models.load("a")


def test_the_config_of_an_adapter_counts():
    for name, alpha, targets in (("a", 8, "qv"), ("b", 8, "vq"), ("c", 16, "qv")):
        Path(name).mkdir()
        safetensors(f"{name}/adapter_model.safetensors", layers(1))
        config = {
            "peft_type": "LORA",
            "peft_version": name,
            "lora_alpha": alpha,
            "target_modules": [*targets],
        }
        Path(name, "adapter_config.json").write_text(json.dumps(config))
    assert compared("a", "b").equal
    assert messages("a", "c") == ["changed config lora_alpha: 8 -> 16"]


def test_the_page_overwrites_no_file_of_a_folder(capsys):
    assert main(["diff", folder("a"), folder("b"), "--html", "b/config.json"]) == 2
    assert "would overwrite a model" in capsys.readouterr().err


def test_a_published_model():
    published = snapshot_download(
        "sentence-transformers/all-MiniLM-L6-v2", allow_patterns=["*.json", "model.safetensors"]
    )
    tensors = load_file(f"{published}/model.safetensors")
    assert_holds(models.load(published), tensors)
    shards("copy", tensors)
    shutil.copy(f"{published}/config.json", "copy")
    diff = compared(published, "copy")
    assert diff.equal and "tokenizer.json" in diff.notes[-1]
    key = "encoder.layer.4.attention.output.dense.weight"
    shards("copy", tensors | {key: tensors[key].T})
    [change] = models.diff(published, "copy")
    assert change.message.startswith(f"weight {key}, f32[384,384]: transposed")


@pytest.mark.sweep
def test_what_transformers_and_torch_save(torch):
    transformers = pytest.importorskip("transformers")
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=99)
    )
    model.save_pretrained("whole")
    model.save_pretrained("sharded", max_shard_size="20KB")
    assert len(list(Path("sharded").glob("*.safetensors"))) > 1
    assert compared("whole", "sharded").equal
    model.config.save_pretrained("old")
    torch.save(model.state_dict(), "old/pytorch_model.bin")
    assert messages("old", "whole") == [
        "removed weight lm_head.weight, f32[99,16], which equals transformer.wte.weight"
    ]
