"""xDSL operations as an SSA form: equal up to the renaming of values and blocks."""

from functools import lru_cache

from xdsl.ir import Block, Operation, Region, SSAValue

import isomorph as iso

OUT = iso.field(binds=iso.OUTER)  # A region binds all that its blocks define, so a use may come first.
text = lru_cache(4096)(str)  # Of an attribute or a type. Printing one is slow, and most recur.


def operation(op):
    yield from [("results", tuple(op.results), OUT), ("operands", tuple(op.operands))]
    for name in ("attributes", "properties"):
        yield name, {key: text(attribute) for key, attribute in getattr(op, name).items()}
    yield from [("successors", [b.parent.get_block_index(b) for b in op.successors]), ("regions", op.regions)]


value = {"structure": lambda v: [("type", text(v.type))], "label": lambda v: f"%{v.name_hint or '_'}"}
iso.register(SSAValue, kind="var", subclasses=True, **value)
iso.register(Operation, subclasses=True, structure=operation, label=lambda op: str(op).partition("\n")[0])
iso.register(Block, structure=lambda b: [("args", tuple(b.args), OUT), ("ops", list(b.ops), OUT)])
iso.register(Region, structure=lambda r: [("blocks", list(r.blocks), iso.field(binds="blocks"))])
