"""The module that earlier pickles of a model's diff name."""

from isomorph.programs.diff import ModelDiff

__all__ = ["ModelDiff"]
