"""The front end: from the source of a Python function to a graph.

`source` finds the syntax tree, `desugar` simplifies it and `syntax` checks it. `liveness` and `aliasing`
analyse it. It is translated by one class in five layers, `Emitter`, `Scope`, `Expressions`, `Updates` and
`Statements`, which `program` runs on each function that is reached.
"""

from isomorph.compiler.frontend.program import Program, read_program

__all__ = ["Program", "read_program"]
