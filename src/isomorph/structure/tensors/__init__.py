"""The layouts of tensors. No array library is imported until one of its values is met."""

from isomorph.structure._engine import Layout
from isomorph.structure.classes.libraries import base_in
from isomorph.structure.classes.standard import IDENTITY
from isomorph.structure.tensors.content import CONTENT_LAYOUTS


def tensor_layout(cls: type) -> Layout | None:
    if cls in CONTENT_LAYOUTS:
        return CONTENT_LAYOUTS[cls]
    if any(base_in(cls, "numpy", name) for name in ("ndarray", "generic", "dtype", "ufunc")):
        from isomorph.structure.tensors.arrays import numpy_layout

        return numpy_layout(cls)
    if (cls.__module__, cls.__name__) == ("numpy", "_ArrayFunctionDispatcher"):  # Such as `np.sum`.
        return IDENTITY
    if any(base_in(cls, "torch", name) for name in ("Tensor", "dtype", "Size", "device")):
        from isomorph.structure.tensors.pytorch import torch_layout

        return torch_layout(cls)
    if hasattr(cls, "__dlpack__"):
        from isomorph.structure.tensors.dlpack import producer_layout

        return producer_layout(cls)
    return None
