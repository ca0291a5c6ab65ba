"""The trial set: conversions of small models by the real tools, each sound and with faults in known modules.

`cases` gives the pairs of ONNX files, and `benchmarks.trial.modules.build` the PyTorch modules behind them.
"""

from benchmarks.trial.cache import ALL_FAMILIES, CONVERSIONS, GROUPS, Case, cases, folder
from benchmarks.trial.families import FAULTS, HELD_OUT, RESERVE, TUNING, example_inputs

__all__ = [
    "ALL_FAMILIES",
    "CONVERSIONS",
    "FAULTS",
    "GROUPS",
    "HELD_OUT",
    "RESERVE",
    "TUNING",
    "Case",
    "cases",
    "example_inputs",
    "folder",
]
