"""A Hugging Face folder: which file holds its weights, and what counts in its config.json."""

import os
import re
from pathlib import Path
from typing import Any

from isomorph.programs.errors import ModelError
from isomorph.report.outline import first_few

# The names in a config.json, at any depth, that only say where and by what it was saved.
UNCOUNTED = re.compile(r"(?s)(.*\.)?((transformers|_diffusers|peft)_version|\w*name_or_path)")
# In the order in which transformers, diffusers and PEFT look for them.
_USUAL = [
    name + index
    for name in (
        *("model.safetensors", "pytorch_model.bin"),
        *("diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin"),
        *("adapter_model.safetensors", "adapter_model.bin"),
    )
    for index in ("", ".index.json")
]
_SHARD = re.compile(r"-[0-9]{5}-of-[0-9]{5}\.(safetensors|bin)|-(?!00001)[0-9]{5}-of-[0-9]{5}\.gguf")
_SUFFIXES = (".index.json", ".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".npz", ".gguf")
# Beside one of these, a file with such a suffix is more likely its test data than the model.
_OTHER_MODELS = (".onnx", ".pt2", ".h5", ".keras", ".msgpack", ".ot", ".tflite", ".pb", ".xml")
# What the Trainer of transformers leaves beside the weights.
_TRAINING = re.compile(r"training_args\.bin|(optimizer|scheduler|scaler|rng_state\w*)\.(pt|pth|bin)")
_NAMES_SHOWN = 6


def weights_in(folder: Path) -> Path:
    """The file or the index that the libraries would load, or else the only one that there is."""
    names = sorted(os.listdir(folder))
    if usual := next((name for name in _USUAL if name in names), None):
        return folder / usual
    found = [
        name
        for name in names
        if name.endswith(_SUFFIXES)
        and not (_SHARD.search(name) or _TRAINING.fullmatch(name) or name.startswith("."))
    ]
    if found:
        found += [name for name in names if name.endswith(_OTHER_MODELS)]
    if len(found) == 1:
        return folder / found[0]
    if found:
        raise ModelError(
            f"the folder has several weight files, so pass one: {first_few(found, _NAMES_SHOWN)}"
        )
    if any(map(_SHARD.search, names)):
        raise ModelError("the folder has shards, but not their index")
    raise ModelError("the folder has no weight file: pass a model's file, or the folder that holds it")


def config_of(weights: Path) -> Path:
    """A PEFT adapter has a config of its own, whose `lora_alpha` scales all its weights."""
    return weights.with_name(
        "adapter_config.json" if weights.name.startswith("adapter_model.") else "config.json"
    )


def in_order(config: dict[str, Any]) -> dict[str, Any]:
    """PEFT writes its sets as lists, in an order that changes from one process to the next."""
    sets = {key: config.get(key) for key in ("target_modules", "exclude_modules") if "peft_type" in config}
    return config | {key: sorted(names, key=repr) for key, names in sets.items() if type(names) is list}


def not_compared(folder: Path, read: list[str]) -> list[str]:
    """The names of the files and folders that were not read, but for hidden ones."""
    done = set(map(Path, read))
    others = (each for each in sorted(folder.iterdir()) if each not in done and not each.name.startswith("."))
    return [each.name + "/" * each.is_dir() for each in others]
