"""A Hugging Face folder: which file holds its weights, and what counts in its config.json."""

import os
import re
from pathlib import Path

from isomorph.programs.errors import ModelError
from isomorph.report.outline import first_few

CONFIG = "config.json"
# The names in a config.json, at any depth, that only say where and by what it was saved.
UNCOUNTED = re.compile(r"(?s)(.*\.)?(transformers_version|\w*name_or_path)")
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
_NAMES_SHOWN = 6


def weights_in(folder: Path) -> Path:
    """The file or the index that the libraries would load, or else the only one that there is."""
    names = sorted(os.listdir(folder))
    found = [name for name in _USUAL if name in names][:1] or [
        name for name in names if name.endswith(_SUFFIXES) and not _SHARD.search(name)
    ]
    if len(found) == 1:
        return folder / found[0]
    if found:
        raise ModelError(
            f"the folder has several weight files, so pass one: {first_few(found, _NAMES_SHOWN)}"
        )
    if any(map(_SHARD.search, names)):
        raise ModelError("the folder has shards, but not their index")
    raise ModelError("the folder has no weight file: pass a model's file, or the folder that holds it")


def not_compared(folder: Path, read: list[str]) -> list[str]:
    """The names of the files and folders that were not read, but for hidden ones."""
    done = set(map(Path, read))
    others = (each for each in sorted(folder.iterdir()) if each not in done and not each.name.startswith("."))
    return [each.name + "/" * each.is_dir() for each in others]
