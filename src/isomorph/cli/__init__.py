"""The `isomorph` command."""

from isomorph.cli._main import main

__all__ = ["main"]
