"""Regenerate `src/isomorph/formats/pt2/operators.json` from the installed PyTorch.

The table is shipped so that `.pt2` files are read without PyTorch, and so that upgrading it cannot change a
fingerprint. Regenerating it can: an operator that the old table lacked was compared literally.
"""

import json
from pathlib import Path
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # Defines the operators of quantised programs.

TARGET = Path(__file__).resolve().parents[1] / "src/isomorph/formats/pt2/operators.json"
NAMESPACES = ("aten", "prims", "quantized_decomposed")

# A schema without an alias annotation promises nothing: `dropout`, `type_as` and `einsum` may return their
# operand. So we trust only the core and pointwise operators that have kernels of their own, and these.
FRESH = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d baddbmm batch_norm conv1d conv2d
    conv3d conv_transpose1d conv_transpose2d conv_transpose3d empty_like eye full_like group_norm hardswish
    instance_norm layer_norm lift_fresh_copy linear linspace log_softmax masked_fill matmul max_pool1d
    max_pool2d max_pool3d new_empty new_full new_ones new_zeros ones ones_like rand_like randn_like rms_norm
    scaled_dot_product_attention silu softmax stack tril triu zeros zeros_like
"""
# What `default_value` gives as a number.
ENUMS = {
    "ScalarType": {4: "torch.int64"},
    "MemoryFormat": {0: "torch.contiguous_format", 1: "torch.preserve_format"},
}


def default(argument: Any) -> Any:
    kind = str(argument.real_type).removeprefix("Optional[").removesuffix("]")
    value = argument.default_value
    return {"symbol": ENUMS[kind][value]} if kind in ENUMS and value is not None else value


def is_fresh(operator: Any) -> bool:
    schema = operator._schema
    if any(each.alias_info for each in (*schema.arguments, *schema.returns)):
        return False
    if operator.namespace == "aten" and operator.overloadpacket.__name__ in FRESH.split():
        return True
    composite = torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd")
    return not composite and bool({torch.Tag.core, torch.Tag.pointwise} & set(operator.tags))


def describe(operator: Any) -> dict[str, Any]:
    arguments, returns = operator._schema.arguments, operator._schema.returns
    annotated = [each for each in arguments if each.alias_info]
    entry = {
        "arguments": [each.name for each in arguments],
        "defaults": {each.name: default(each) for each in arguments if each.has_default_value()},
        "writes": [each.name for each in annotated if each.alias_info.is_write],
        "views": [each.name for each in annotated] * all(each.alias_info for each in returns),
        "fresh": is_fresh(operator),
        "random": torch.Tag.nondeterministic_seeded in operator.tags,
        "void": not returns,
    }
    return {key: value for key, value in entry.items() if value}


def operators() -> dict[str, Any]:
    found = {}
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = full_name.partition("::")
        name, _, overload = rest.partition(".")
        if namespace in NAMESPACES:
            operator = getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")
            found[str(operator)] = operator
    return dict(sorted(found.items()))


def main() -> None:
    # One operator a line, so that a regeneration reads well as a diff.
    rows = (
        f"{json.dumps(name)}:{json.dumps(describe(each), separators=(',', ':'))}"
        for name, each in operators().items()
    )
    TARGET.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
