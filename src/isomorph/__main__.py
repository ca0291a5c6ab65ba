"""Runs the command as `python -m isomorph`."""

from isomorph.cli.commands import run

run()
