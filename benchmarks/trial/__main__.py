"""Generates the trial set: `python -m benchmarks.trial FOLDER [FAMILY...]`."""

import argparse
import logging
import warnings

from benchmarks.trial import ALL_FAMILIES, CONVERSIONS, cases

parser = argparse.ArgumentParser(prog="python -m benchmarks.trial")
parser.add_argument(
    "folder", metavar="FOLDER", help="where the models are kept; those already there are reused"
)
parser.add_argument(
    "families", nargs="*", metavar="FAMILY", help=f"any of: {', '.join(ALL_FAMILIES)} (default: all)"
)
arguments = parser.parse_args()
if unknown := set(arguments.families) - set(ALL_FAMILIES):
    parser.error(f"there is no family named {min(unknown)}")

# The exporters and quantisers give pages of advice for each model.
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
for family in arguments.families or ALL_FAMILIES:
    for conversion in CONVERSIONS:
        if twins := cases(arguments.folder, [family], [conversion]):
            sound, *faulty = twins
            print(f"{sound.name:36}error {sound.error:.1e}, {len(faulty)} faulty twins", flush=True)
