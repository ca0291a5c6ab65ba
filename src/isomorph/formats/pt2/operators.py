"""What we know of PyTorch's operators: the shipped table of their schemas, and what the schemas leave out."""

import re
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import msgspec

from isomorph import ir


class Schema(msgspec.Struct, frozen=True):
    """One row of `operators.json`, which `tools/make_aten_table.py` writes."""

    arguments: tuple[str, ...] = ()
    defaults: dict[str, Any] = {}
    writes: tuple[str, ...] = ()
    # The arguments that a result may share memory with. If it names none and is not fresh, that is any.
    views: tuple[str, ...] = ()
    fresh: bool = False
    random: bool = False
    void: bool = False


class Control(NamedTuple):
    """A higher-order operator that only runs its graphs. What follows `arguments` is captured by them."""

    arguments: tuple[str, ...]
    is_loop: bool = False


CONTROL = {
    "higher_order.cond": Control(("pred", "true_fn", "false_fn")),
    "higher_order.while_loop": Control(("cond_fn", "body_fn", "carried"), is_loop=True),
    "higher_order.scan": Control(("combine_fn", "init", "xs"), is_loop=True),
    "higher_order.associative_scan": Control(("combine_fn", "xs"), is_loop=True),
    "higher_order.map_impl": Control(("body", "xs"), is_loop=True),
    "higher_order.wrap_with_set_grad_enabled": Control(("enabled", "body")),
    "higher_order.wrap_with_autocast": Control(("device_type", "dtype", "enabled", "cache_enabled", "body")),
    "higher_order.invoke_subgraph": Control(("body", "identifier")),
}
# Other higher-order operators whose arguments say all that they do. The rest refer to code elsewhere.
SELF_CONTAINED = re.compile(
    r"higher_order\.(auto_functionalized(_v2)?|flex_attention|hints_wrapper|out_dtype|print|strict_mode"
    r"|run_and_save_rng_state|run_with_rng_state|tag_activation_checkpoint|with_effects|wrap)"
)
# Python's and PyTorch's functions on symbolic numbers.
ARITHMETIC = re.compile(
    r"_operator\.(eq|ne|[lg][et]|neg|pos|abs|add|sub|mul|(true|floor)div|mod|pow|and_|or_|xor|[lr]shift)"
    r"|math\.(trunc|ceil|floor)|torch\._?sym_\w+"
)
# These see how a tensor lies in its storage, and may reach past it.
SEES_STORAGE = re.compile(
    r"\w+\.(as_strided\w*|_reshape_alias\w*|_?resize\w*|set|set_\w*|(sym_)?(stride|storage_offset|is_contiguous))\."
)
# These make one operand share the memory of another.
REBINDS = re.compile(r"aten\.(set_|set_data)\.")

_CHECKS = re.compile(r"assert|constrain_range")
_KEEPS_STATISTICS = re.compile(r"functional|no_training|no_update|backward")
_GENERATED_MESSAGE = "Runtime assertion failed for "
_FALSE, _ZEROS = ir.BoolImm(False), (ir.IntImm(0), ir.FloatImm(0.0))


@cache
def _table() -> dict[str, Schema]:
    text = resources.files(__package__).joinpath("operators.json").read_bytes()
    return msgspec.json.decode(text, type=dict[str, Schema])


def find_schema(operator: str) -> Schema | None:
    return _table().get(operator)


@cache
def defaults(operator: str) -> Mapping[str, ir.Value]:
    """For an operator of the table."""
    return {name: _default(value) for name, value in _table()[operator].defaults.items()}


def _default(value: Any) -> ir.Value:
    if isinstance(value, dict):
        return ir.Primitive(value["symbol"])
    return ir.make_value(tuple(value) if isinstance(value, list) else value)


def is_label(operator: str, name: str, value: ir.Value) -> bool:
    """Whether an argument is only text that the exporter made up, which holds the names of nodes."""
    if name == "assert_msg":
        return isinstance(value, ir.StringImm) and value.value.startswith(_GENERATED_MESSAGE)
    return (operator, name) == ("higher_order.invoke_subgraph", "identifier")


def written_arguments(operator: str, schema: Schema, given: Mapping[str, ir.Value]) -> tuple[str, ...]:
    """Those that the schema marks, and the running statistics of a norm, which most schemas do not."""
    frozen = _FALSE in (given.get("training"), given.get("use_input_stats"))
    if "running_mean" not in schema.arguments or frozen or _KEEPS_STATISTICS.search(operator):
        return schema.writes
    return (*schema.writes, "running_mean", "running_var")


def draws_numbers(operator: str, schema: Schema, given: Mapping[str, ir.Value]) -> bool:
    """Whether a call advances the random generator. `given` includes the defaults."""
    if not (schema.random or "generator" in schema.arguments or "dropout" in schema.arguments):
        return False
    rate = given.get("dropout_p", given.get("dropout"))
    if re.match(r"aten\.(feature_)?(alpha_)?dropout", operator):
        rate = given.get("p")
    return _FALSE not in (given.get("train"), given.get("training")) and rate not in _ZEROS


def is_statement(operator: str, schema: Schema) -> bool:
    """Whether it is called for something else than a result or a write, as an assertion is."""
    return (schema.void and not schema.writes) or bool(_CHECKS.search(operator))
