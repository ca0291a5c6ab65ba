"""Type text: it is refused with a place, or read as a type that survives being written."""

from random import Random

from fuzz import tokens
from fuzz.samples import TYPES
from isomorph.ir import types

_WORDS = "Tuple List Tensor Dictionary Cls Slice Keyword Func Opaque Ref Optional None Int Number Complex64"
_PHRASES = (*TYPES, *_WORDS.split(), "Tuple[]", "Bool*9", '""', '"\\U00110000"', '"\\ud800"', "é", "key")


def seeds() -> list[bytes]:
    return [text.encode() for text in TYPES]


def mutate(data: bytes, rng: Random) -> bytes:
    return tokens.edited(data, rng, _PHRASES)


def check(data: bytes) -> bool:
    found = tokens.read(types.parse, data)
    if found is None:
        return False
    assert types.parse(str(found)) == found
    assert types.parse(found.dump_text()) == found
    return True
