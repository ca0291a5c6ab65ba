"""NumPy's archives, with true checksums, so that edits reach the headers of the arrays."""

from random import Random

from fuzz.weights import SAMPLES, check_files, edit_archive


def seeds() -> list[bytes]:
    return [(SAMPLES / "arrays.npz").read_bytes()]


def mutate(data: bytes, rng: Random) -> bytes:
    return edit_archive(data, rng, ".npy")


def check(data: bytes) -> bool:
    return check_files({"file": data}, "arrays.npz")
