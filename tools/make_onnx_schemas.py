"""Regenerate `src/isomorph/formats/onnx/operators/schemas.json` from the installed onnx package.

The table is shipped so that upgrading onnx cannot change a fingerprint. Regenerating it can: models at
opsets that the old table did not cover were compared literally, and now have their defaults dropped.
"""

import json
from pathlib import Path
from typing import Any

import onnx

TARGET = Path(__file__).resolve().parents[1] / "src/isomorph/formats/onnx/operators/schemas.json"


def plain(value: Any) -> Any:
    if isinstance(value, list):
        return [plain(item) for item in value]
    if value == b"foward":  # A slip in the schema of GRU 1.
        return "forward"
    return value.decode() if isinstance(value, bytes) else value


def describe(schema: onnx.defs.OpSchema) -> dict[str, Any]:
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    entry = {
        "defaults": {
            name: plain(onnx.helper.get_attribute_value(attribute.default_value))
            for name, attribute in sorted(schema.attributes.items())
            if attribute.default_value.type
        },
        "optional_inputs": [i for i, formal in enumerate(schema.inputs) if formal.option == optional],
        "optional_outputs": [i for i, formal in enumerate(schema.outputs) if formal.option == optional],
    }
    return {key: value for key, value in entry.items() if value}


def make_table() -> dict[str, Any]:
    operators: dict[str, dict[str, Any]] = {}
    schemas = onnx.defs.get_all_schemas_with_history()
    for schema in sorted(schemas, key=lambda s: (s.domain, s.name, s.since_version)):
        versions = operators.setdefault(f"{schema.domain}::{schema.name}", {})
        versions[str(schema.since_version)] = describe(schema)
    latest = {domain: last for domain, (_, last) in sorted(onnx.defs.C.schema_version_map().items())}
    return {"onnx": onnx.__version__, "latest": latest, "operators": operators}


def main() -> None:
    table = make_table()
    # One operator a line, so that a regeneration reads well as a diff.
    rows = ",\n".join(
        f"{json.dumps(op)}: {json.dumps(entry)}" for op, entry in table.pop("operators").items()
    )
    TARGET.write_text(f'{json.dumps(table)[:-1]}, "operators": {{\n{rows}\n}}}}\n')


if __name__ == "__main__":
    main()
