"""safetensors files. Most edits are to the header's JSON."""

from random import Random

from fuzz.weights import SAMPLES, check_files, edit_bytes, edit_json


def seeds() -> list[bytes]:
    return [(SAMPLES / "model.safetensors").read_bytes()]


def mutate(data: bytes, rng: Random) -> bytes:
    if rng.random() < 0.3:
        return edit_bytes(data, rng)
    end = 8 + int.from_bytes(data[:8], "little")
    header = edit_json(data[8:end], rng)
    return len(header).to_bytes(8, "little") + header + data[end:]


def check(data: bytes) -> bool:
    return check_files({"file": data}, "model.safetensors")
