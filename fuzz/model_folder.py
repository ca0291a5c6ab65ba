"""Hugging Face folders. An input is the index and the config.json, with a zero byte between them."""

from random import Random

from fuzz.weights import SAMPLES, check_files, edit_json

_EDITED = ("model.safetensors.index.json", "config.json")
_FILES = {path.name: path.read_bytes() for path in (SAMPLES / "folder").iterdir()}


def seeds() -> list[bytes]:
    return [b"\0".join(_FILES[name] for name in _EDITED)]


def mutate(data: bytes, rng: Random) -> bytes:
    texts = data.split(b"\0", 1)
    at = rng.randrange(len(texts))
    texts[at] = edit_json(texts[at], rng)
    return b"\0".join(texts)


def check(data: bytes) -> bool:
    return check_files(_FILES | dict(zip(_EDITED, data.split(b"\0", 1), strict=False)), "folder")
