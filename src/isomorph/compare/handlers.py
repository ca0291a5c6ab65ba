"""The table of classes that are compared in a way of their own, such as graphs and models.

The differ consults it at every depth. It imports nothing, so a format can add its class at no cost.
"""

from collections.abc import Callable
from typing import Any

# `handler(a, b, differ)` gets the `Place`s of two instances of the class, which may be equal, and returns
# their `Findings`. If it returns None, they are compared part by part like any other values.
HANDLERS: dict[type, Callable[[Any, Any, Any], Any]] = {}
