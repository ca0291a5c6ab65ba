"""IR text: it is refused with a place, or read as a graph that survives being written.

Whatever the reader of lines takes, the general reader must take too, and read as the same graph.
"""

from random import Random

import isomorph as iso
from fuzz import tokens
from fuzz.samples import PINNED_TEXT, TYPES
from isomorph import ir
from isomorph.ir.text.reader import read_any_layout
from isomorph.ir.text.registry import name_of
from isomorph.structure.traversal import reachable

_VALUES = (
    *"1 -2.5 nan 1e999 true None %x %y %w @f $N () [] {} add I8(-3) F16(0.1) U64(7)".split(),  # noqa: SIM905
    *('"s"', 'b"\\xff"', "(1, %w)", '{"k": [1]}', "map{1: 2}", "set{1}", "value 1", "Op<a=1, b=(2,)>"),
    *("Int4[2]{1, 2}", "Bool[]{true}", 'String[1]{"ab"} as "U3"', 'String[1]{"a"} as "T"', "I8[0,9]{}"),
    *('Complex64[1]{base64 "AAAAAAAAAAA="}', "Int8[9]{elided}", '!RefKey("w")', "!AnyValue()"),
    *("abstract (Int64, [Bool[...]])", 'abstract F32[$N,?,!DimExpr(("2*", $N))]', "abstract None"),
    *(f"type {text}" for text in TYPES),
)


_ROOTS: list[type] = [ir.Value]
_CLASSES = sorted({"DimExpr", "ValueNode", *map(name_of, reachable(_ROOTS, type.__subclasses__))})


def seeds() -> list[bytes]:
    template = "const %w = 1\nfree %v: I8\ngraph @f(%x: F32[$N]) {{\n  %y = add(%x, {})\n  return %y\n}}\n"
    usable = [
        value for value in _VALUES if value.startswith(("type", "abstract", "!", "Op")) or "]{" in value
    ]
    return [PINNED_TEXT.encode(), *(template.format(value).encode() for value in usable)]


def mutate(data: bytes, rng: Random) -> bytes:
    if rng.random() < 0.5:
        return tokens.edited(data, rng, _VALUES)
    # Any class may be called with any fields, which is the widest door that the format has.
    fields = [rng.choice(_VALUES) for _ in range(rng.randrange(4))]
    fields = [f"({field},)" if rng.random() < 0.3 else field for field in fields]
    return tokens.edited(data, rng, [f"!{rng.choice(_CLASSES)}({', '.join(fields)})"])


def check(data: bytes) -> bool:
    graph = tokens.read(ir.from_text, data)
    if graph is None:
        return False
    general = read_any_layout(data.decode("utf-8", "surrogateescape"))
    try:
        fingerprint = iso.fingerprint(graph, map_free_vars=True)
    except iso.StructureError:  # Such as `return ?`.
        return True
    assert iso.fingerprint(general, map_free_vars=True) == fingerprint
    text = ir.to_text(graph, full=True)
    assert ir.to_text(general, full=True) == text  # Which has the names too.
    copy = ir.from_text(text)
    assert iso.fingerprint(copy, map_free_vars=True) == fingerprint
    return True
