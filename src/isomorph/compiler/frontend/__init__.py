"""From the source of a Python function to a graph."""

from isomorph.compiler.frontend.program import Program, read_program

__all__ = ["Program", "read_program"]
