"""The formats that models are read from. Each is one module or folder, and none imports another."""

# A model's class is defined below this package, so its handler is in place before any model exists.
from isomorph.formats.registry import register

__all__ = ["register"]
