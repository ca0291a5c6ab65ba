"""The `isomorph` command."""

from isomorph.cli.commands import main

__all__ = ["main"]
