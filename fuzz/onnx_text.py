"""ONNX's text forms, which are held to the same as the binary one."""

from random import Random

from onnx import serialization

from fuzz.onnx_model import check
from fuzz.samples import models
from fuzz.weights import edit_bytes

__all__ = ["check", "mutate", "seeds"]


def seeds() -> list[bytes]:
    forms = map(serialization.registry.get, ("onnxtxt", "textproto", "json"))
    return [form.serialize_proto(proto) for form in forms for proto in models()]


def mutate(data: bytes, rng: Random) -> bytes:
    words = data.split(b" ")
    if rng.random() < 0.3:
        return edit_bytes(data, rng)
    words[rng.choice([i for i, word in enumerate(words) if word] or [0])] = rng.choice(words)
    return b" ".join(words)
