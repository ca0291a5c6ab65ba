"""GGUF files."""

from random import Random

from fuzz.weights import SAMPLES, check_files, edit_bytes


def seeds() -> list[bytes]:
    return [(SAMPLES / "model.gguf").read_bytes()]


def mutate(data: bytes, rng: Random) -> bytes:
    return edit_bytes(data, rng)


def check(data: bytes) -> bool:
    return check_files({"file": data}, "model.gguf")
