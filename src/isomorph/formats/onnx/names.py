"""How ONNX names appear in the graph, beside markers of our own that they can never collide with."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from isomorph import ir

# Our primitives start with a small letter and hold no colon; `operator_name` makes no such name.
MAKE_TUPLE = "make_tuple"
TUPLE_GETITEM = "tuple_getitem"
ANNOTATION = "quantization_annotation"
ATTRIBUTE_REF = "attribute_ref"
DENOTED_TYPE = "denoted_type"
EMPTY_LIST = "empty_list"
SPARSE_TENSOR = "sparse_tensor"

# Our attributes start with a single "$"; `attribute_name` makes no such name.
OUTPUTS = "$outputs"
GRAPHS = "$graphs"
TREES = "$trees"
VALUE_INFO = "$value_info"

_PLAIN_OPERATOR = re.compile(r"[A-Z][A-Za-z0-9_]*")


def text(value: str | bytes) -> str:
    """Decode without loss. Protobuf hands over bytes for a string field that is not UTF-8."""
    return value if isinstance(value, str) else value.decode("utf-8", "surrogateescape")


def domain_name(domain: str) -> str:
    return "" if domain == "ai.onnx" else text(domain)


def operator_name(domain: str, op_type: str, overload: str) -> str:
    """`Relu`, `com.example::Block` or `com.example::Block:overload`; distinct for distinct arguments."""
    domain, op_type = domain_name(domain), text(op_type)
    if not domain and not overload and _PLAIN_OPERATOR.fullmatch(op_type):
        return op_type
    domain, op_type, overload = (
        quote(part, errors="surrogateescape") for part in (domain, op_type, text(overload))
    )
    return f"{domain}::{op_type}:{overload}" if overload else f"{domain}::{op_type}"


def attribute_name(name: str) -> str:
    name = text(name)
    return "$" + name if name.startswith("$") else name


def output_count(attributes: Mapping[str, ir.Value]) -> int:
    present = attributes.get(OUTPUTS)
    return len(present) if isinstance(present, ir.ValueTuple) else 1
