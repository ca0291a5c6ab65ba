"""What the two text targets share: edits by token, and the form of a refusal."""

import re
from collections.abc import Callable, Sequence
from random import Random
from typing import TypeVar

from fuzz.samples import EDGES

T = TypeVar("T")

_TOKEN = re.compile(r'b?"(?:[^"\\]|\\.)*"|[%@$]?[\w.]+|\s+|.')
_LOCATED = re.compile(r"line \d+, column \d+: ")


def edited(data: bytes, rng: Random, phrases: Sequence[str]) -> bytes:
    tokens = _TOKEN.findall(data.decode("utf-8", "replace")) or [""]
    words = [i for i, token in enumerate(tokens) if len(token) > 1 or token.isalnum()] or [0]
    at = rng.choice([i for i in words if not tokens[i].isspace()] or [0])
    match rng.randrange(6):
        case 0:
            tokens[at] = tokens[rng.choice(words)]
        case 1:
            del tokens[at : at + rng.randint(1, 4)]
        case 2:
            tokens.insert(at, rng.choice(phrases) + ",")
        case _:
            tokens[at] = str(rng.choice(EDGES)) if tokens[at].isdigit() else rng.choice(phrases)
    return "".join(tokens).encode()


def read(reader: Callable[[str], T], data: bytes) -> T | None:
    """None if the text is refused, which must be with its line and column."""
    try:
        return reader(data.decode("utf-8", "surrogateescape"))
    except ValueError as error:
        if not _LOCATED.match(str(error)):
            raise
        return None
