"""xDSL operations as an SSA form: equal up to the renaming of values and blocks."""

from xdsl.ir import Block, Operation, Region, SSAValue

import isomorph as iso

OUT = iso.field(binds=iso.OUTER)  # A region binds all that its blocks define, so a use may come first.


def operation(op):
    yield from [("results", tuple(op.results), OUT), ("operands", tuple(op.operands))]
    for name in ("attributes", "properties"):
        yield name, {key: str(attribute) for key, attribute in getattr(op, name).items()}
    yield "successors", [block.parent.get_block_index(block) for block in op.successors]
    yield "regions", list(op.regions)


value = {"structure": lambda v: [("type", str(v.type))], "label": lambda v: f"%{v.name_hint or '_'}"}
iso.register(SSAValue, kind="var", subclasses=True, **value)
iso.register(Operation, subclasses=True, structure=operation, label=lambda op: str(op).partition("\n")[0])
iso.register(Block, structure=lambda b: [("args", tuple(b.args), OUT), ("ops", list(b.ops), OUT)])
iso.register(Region, structure=lambda r: [("blocks", list(r.blocks), iso.field(binds="blocks"))])
