"""The dialect of PyTorch programs."""

from isomorph import ir
from isomorph.formats.traced.dialect import TracedDialect, callee


class TorchDialect(TracedDialect):
    """Spells operators without what most of them share, and knows their defaults."""

    def operator(self, call: ir.CNode) -> str:
        name = super().operator(call)
        return name.removeprefix("aten.").removeprefix("higher_order.").removesuffix(".default")

    def default(self, call: ir.CNode, key: str) -> ir.Value | str | None:
        from isomorph.formats.pt2.operators import defaults, find_schema

        operator = callee(call).name
        schema = find_schema(operator)
        if schema is None or key not in schema.arguments:
            return None
        return defaults(operator).get(key, "an operand")
