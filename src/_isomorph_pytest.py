"""Shows Isomorph's report when `==` fails in a test.

pytest loads this in every run of every project in the environment. So it stands outside the package, whose
import would load the engine, and would do so before a coverage tool has started.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_assertrepr_compare(
    config: pytest.Config, op: str, left: object, right: object
) -> list[str] | None:
    if op != "==" or "isomorph.structure" not in sys.modules:
        return None
    from isomorph.compare.assertion import explain_comparison

    return explain_comparison(left, right, whole=config.getoption("verbose", 0) >= 2)
