"""The modules of JAX that we read. Most have no public name, and none is typed for us."""

import sys
from importlib import import_module
from typing import Any

jax: Any = import_module("jax")
core: Any = import_module("jax._src.core")
layout: Any = import_module("jax._src.layout")
prng: Any = import_module("jax._src.random.prng")
shardings: Any = import_module("jax._src.sharding_impls")
source_info: Any = import_module("jax._src.source_info_util")
state: Any = import_module("jax._src.state.types")


def own_primitives() -> set[Any]:
    """Those that JAX defines. Any other may have the name of one of these, and do anything."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("jax.") and module]
    members = (each for module in modules for each in list(vars(module).values()))
    return {each for each in members if issubclass(type(each), core.Primitive)}
