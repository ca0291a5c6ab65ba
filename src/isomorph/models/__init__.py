"""Models in any format: all that the `isomorph` command does, from Python."""

from isomorph.models.operations import diff, load, show
from isomorph.programs.errors import ModelError

__all__ = ["ModelError", "diff", "load", "show"]
