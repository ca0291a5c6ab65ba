"""Every built-in primitive, with its gradient rules. Importing this fills `operations.OPERATIONS`.

A gradient has the structure and shape of its value, except that any part may be `ZERO` and that tuples and
lists stand for each other. Every rule relies on that and keeps to it.

A rule is a vector-Jacobian product. Outside `library` it has no branches. What depends on the data is decided
inside a helper primitive, whose own rules use helpers again, so a rule inlines to a few calls and can be
differentiated to any order. The names of primitives are part of graphs, and so of fingerprints and saved
files.
"""

from isomorph.compiler.primitives import (  # noqa: F401
    arrays,
    elementwise,
    language,
    library,
    operators,
    products,
    structures,
)
from isomorph.compiler.primitives.bindings import lookup
from isomorph.compiler.primitives.symbolic import ZERO

__all__ = ["ZERO", "lookup"]
