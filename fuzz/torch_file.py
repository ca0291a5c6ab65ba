"""PyTorch checkpoints. Most edits are to the pickle."""

from random import Random

from fuzz.weights import SAMPLES, check_files, edit_archive


def seeds() -> list[bytes]:
    return [(SAMPLES / "training.ckpt").read_bytes()]


def mutate(data: bytes, rng: Random) -> bytes:
    return edit_archive(data, rng, ".pkl")


def check(data: bytes) -> bool:
    return check_files({"file": data}, "training.ckpt")
