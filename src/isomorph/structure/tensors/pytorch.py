"""PyTorch tensors, on any device."""

import sys
from functools import partial
from math import prod
from typing import Any

import numpy as np

from isomorph.structure._engine import Layout
from isomorph.structure.classes.standard import by_position, from_items, opaque
from isomorph.structure.errors import StructureError, UnsupportedTypeError
from isomorph.structure.tensors.arrays import checked_shape, raw_elements
from isomorph.structure.tensors.content import Content, Index

torch: Any = sys.modules["torch"]


def _element_bytes(tensor: Any, index: Index) -> Any:
    if tensor.is_meta:
        raise StructureError("a tensor on the meta device has no content; pass skip_tensor_content=True")
    block = tensor[index].resolve_conj().resolve_neg().contiguous().cpu()
    # `contiguous` leaves any stride on an axis of length 1, which `view` would refuse.
    flat = block.as_strided((block.numel(),), (1,)).view(torch.uint8)
    raw = np.from_dlpack(flat)  # Unlike `.numpy()`, this leaves the caller's tensor resizable.
    if sys.byteorder == "big":
        return raw.view(f"u{tensor.element_size() // (1 + tensor.is_complex())}").byteswap().view("u1")
    return raw


def _dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _read_tensor(tensor: Any) -> tuple[object, ...]:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise UnsupportedTypeError(
            "a sparse, quantised or nested torch.Tensor is not supported; compare its dense form or its parts"
        )
    shape = tuple(tensor.shape)
    content = Content(shape, tensor.element_size(), partial(_element_bytes, tensor.detach()), writable=True)
    return _dtype_name(tensor.dtype), shape, content


def _rebuild_dtype(_: type, /, name: Any) -> Any:
    dtype = vars(torch).get(name)  # Not `getattr`, which may import a submodule.
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"this PyTorch has no dtype {name!r}")
    return dtype


def _rebuild_tensor(cls: Any, /, dtype: Any, shape: Any, content: Any) -> Any:
    target = _rebuild_dtype(torch.dtype, dtype)
    if dtype.startswith(("qint", "quint")):  # PyTorch crashes on such a tensor that has no scale.
        raise ValueError("a quantised torch.Tensor is not supported")
    raw = raw_elements(content, prod(checked_shape(shape)) * target.itemsize, writable=True)
    if sys.byteorder == "big":
        raw = raw.view(f"u{target.itemsize // (1 + target.is_complex)}").byteswap().view("u1")
    if raw.size:
        tensor = torch.from_numpy(raw).view(target).reshape(shape)
    else:
        tensor = torch.empty(shape, dtype=target, device="cpu")
    return tensor if cls is torch.Tensor else cls(tensor, target.is_floating_point or target.is_complex)


_TENSOR = opaque("torch.Tensor", "dtype shape content", _rebuild_tensor, _read_tensor, frozen=False)
_LAYOUTS: dict[type, Layout] = {
    torch.Tensor: _TENSOR,
    torch.nn.Parameter: _TENSOR,
    torch.dtype: opaque("torch.dtype", "name", _rebuild_dtype, lambda dtype: (_dtype_name(dtype),)),
    torch.device: opaque("torch.device", "type index", by_position),
    torch.Size: Layout("torch.Size", "tuple", frozen=True, rebuild=from_items),
}


def torch_layout(cls: type) -> Layout | None:
    return _LAYOUTS.get(cls)
