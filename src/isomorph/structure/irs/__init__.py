"""The layouts of other libraries' IRs. Each library is imported only when one of its values is met."""

import re
from importlib import import_module

from isomorph.structure._engine import Layout
from isomorph.structure.errors import UnsupportedTypeError

_TVM_MODULES = ("tvm_ffi.", "isomorph.structure.irs.tvm")


def foreign_ir_layout(cls: type) -> Layout | None:
    """The layout of a class of another library's IR, whose subclasses may live in any package."""
    if str(cls.__module__).startswith("torch.fx."):
        from isomorph.structure.irs.fx import fx_layout

        return fx_layout(cls)
    if not any(str(base.__module__).startswith(_TVM_MODULES) for base in cls.__mro__):
        return None
    # Its C structures are read directly, and only one series of releases promises to keep them.
    version = import_module("tvm_ffi").__version__
    if not (series := re.match(r"0\.1\.(\d+)", version)) or int(series[1]) < 14:
        raise UnsupportedTypeError(f"cannot read the objects of tvm-ffi {version}, only of 0.1.14 to 0.1.x")
    from isomorph.structure.irs.tvm import tvm_layout

    return tvm_layout(cls)
