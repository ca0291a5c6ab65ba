"""Isomorph tells whether two programs are the same up to renaming and, if not, where they differ."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from isomorph.structure import (
    OUTER,
    AccessKind,
    AccessPath,
    AccessStep,
    CycleError,
    Map,
    Node,
    StructuralKey,
    StructureError,
    UnsupportedTypeError,
    field,
    fingerprint,
    get_first_structural_mismatch,
    structural_equal,
    structural_hash,
)

__version__ = "0.3.0"
__all__ = [
    "OUTER",
    "AccessKind",
    "AccessPath",
    "AccessStep",
    "Change",
    "Code",
    "CycleError",
    "Diff",
    "Hole",
    "Map",
    "Node",
    "Rule",
    "Rules",
    "StructuralKey",
    "StructureError",
    "UnsupportedTypeError",
    "analysis",
    "assert_structural_equal",
    "cache",
    "check_binders",
    "children",
    "common_subterms",
    "count_uses",
    "diff",
    "dumps",
    "field",
    "fields",
    "fingerprint",
    "free_vars",
    "get_first_structural_mismatch",
    "load",
    "loads",
    "match",
    "refresh",
    "register",
    "replace",
    "rewrite",
    "rewrite_to_fixed_point",
    "save",
    "share",
    "structural_equal",
    "structural_hash",
    "substitute",
    "walk",
]

# What is imported on first use, so that `import isomorph` stays quick.
_LAZY = {
    **dict.fromkeys(("Change", "Diff"), ".report.diff"),
    "assert_structural_equal": ".compare.assertion",
    "cache": ".caching.cached",
    "Code": ".caching.code",
    "diff": ".compare.differ",
    **dict.fromkeys(("replace", "rewrite", "rewrite_to_fixed_point"), ".structure.terms.rewriting"),
    **dict.fromkeys(("children", "fields", "walk"), ".structure.terms.walking"),
    **dict.fromkeys(("Hole", "match"), ".structure.terms.patterns"),
    **dict.fromkeys(("Rule", "Rules"), ".structure.terms.rules"),
    "analysis": ".structure.terms.analysis",
    **dict.fromkeys(("check_binders", "count_uses"), ".structure.terms.uses"),
    "common_subterms": ".structure.terms.subterms",
    "register": ".structure.classes.registry",
    "share": ".structure.terms.sharing",
    **dict.fromkeys(("dumps", "load", "loads", "save"), ".structure.storage"),
    **dict.fromkeys(("free_vars", "refresh", "substitute"), ".structure.terms.variables"),
}
_PACKAGES = ("compiler", "ir", "models", "onnx")

if TYPE_CHECKING:
    from isomorph.caching.cached import cache
    from isomorph.caching.code import Code
    from isomorph.compare.assertion import assert_structural_equal
    from isomorph.compare.differ import diff
    from isomorph.report.diff import Change, Diff
    from isomorph.structure.classes.registry import register
    from isomorph.structure.storage import dumps, load, loads, save
    from isomorph.structure.terms.analysis import analysis
    from isomorph.structure.terms.patterns import Hole, match
    from isomorph.structure.terms.rewriting import replace, rewrite, rewrite_to_fixed_point
    from isomorph.structure.terms.rules import Rule, Rules
    from isomorph.structure.terms.sharing import share
    from isomorph.structure.terms.subterms import common_subterms
    from isomorph.structure.terms.uses import check_binders, count_uses
    from isomorph.structure.terms.variables import free_vars, refresh, substitute
    from isomorph.structure.terms.walking import children, fields, walk
else:

    def __getattr__(name: str) -> object:
        if name in _PACKAGES:
            return _import_module(f".{name}", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(_LAZY[name], __name__), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES, "__version__"]
