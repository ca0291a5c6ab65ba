"""The JSON in a model's files. No key may stand twice, since libraries differ in which one they take."""

import json
from collections import Counter
from typing import Any

from isomorph.programs.errors import ModelError


def parse_json(text: str | bytes, what: str) -> Any:
    """JSON as plain data. `what` names it in errors."""
    try:
        return json.loads(text, object_pairs_hook=_distinct)
    except ModelError as error:
        raise ModelError(f"{error} in {what}") from None
    except RecursionError:
        raise ModelError(f"{what} is nested too deep") from None
    except ValueError as error:
        raise ModelError(f"{what} is not valid JSON: {error}") from error


def check_json_size(size: int, most: int, what: str) -> None:
    if size > most:
        raise ModelError(f"{what} has {size:,} bytes, and may have {most:,}")


def twice(key: str) -> ModelError:
    return ModelError(f"the key {key[:200]!r} stands twice")


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise twice(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found
