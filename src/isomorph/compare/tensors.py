"""Says how two tensors differ."""

import re
from math import prod
from typing import Any

from isomorph.structure._engine import layout_of, same_bytes
from isomorph.structure.printing import brief
from isomorph.structure.tensors.content import block_indices
from isomorph.structure.tensors.mapped import release

_SHORT_NAMES = (("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c"))
# In elements. Larger temporaries come fresh from the system each time, which costs more than the sums.
_PIECE = 1 << 13


def is_tensor(value: object) -> bool:
    layout = layout_of(type(value))
    return layout.opaque and ("shape" in layout.names or "mask" in layout.names)


def tensor_label(tensor: Any) -> str:
    """Such as `f32[384,1536]`."""
    return f"{_dtype_label(tensor)}[{','.join(map(str, tensor.shape))}]"


def _dtype_label(tensor: Any) -> str:
    dtype = tensor.dtype
    name = str(dtype if getattr(dtype, "kind", "U") in "SUT" or dtype.names else dtype.name)
    name = name.removeprefix("torch.").lstrip("<>|")
    for long, short in _SHORT_NAMES:
        if re.match(rf"{long}\d", name):
            return short + name.removeprefix(long)
    return name


def tensor_message(a: Any, b: Any) -> str:
    """For two tensors that the engine finds different."""
    libraries = layout_of(type(a)).name, layout_of(type(b)).name
    if libraries[0] != libraries[1]:
        return f"{libraries[0]} -> {libraries[1]}"
    if libraries[0].startswith("dlpack:"):
        return _dlpack_message(a, b)
    facts = [
        f"{what} {ours} -> {theirs}"
        for what, ours, theirs in (
            ("dtype", _dtype_label(a), _dtype_label(b)),
            ("shape", _index_text(a.shape), _index_text(b.shape)),
        )
        if ours != theirs
    ]
    if facts:
        return ", ".join(facts)
    if libraries[0] != "numpy.ma.MaskedArray":
        return _elements_message(a, b) or "the dtypes have other options"
    import numpy as np

    masks = _elements_message(np.ma.getmaskarray(a), np.ma.getmaskarray(b))
    found = [_elements_message(a.data, b.data), masks and f"in the mask, {masks}"]
    return "; ".join(filter(None, found)) or "the dtypes have other options"


def _dlpack_message(a: object, b: object) -> str:
    import numpy as np

    try:
        return tensor_message(np.from_dlpack(a), np.from_dlpack(b))  # type: ignore[arg-type, unused-ignore]
    except (BufferError, RuntimeError, TypeError):
        return "the dtype, the shape or the elements differ"


def _index_text(index: Any) -> str:
    return f"[{','.join(map(str, index))}]"


def _elements_message(a: Any, b: Any) -> str:
    import numpy as np

    shape = tuple(a.shape)
    count, offset, first = 0, 0, ""
    absolute = relative = np.float64(0)
    measured = False
    for index in block_indices(shape, 16):
        ours, theirs = _block(a, index), _block(b, index)
        where = np.flatnonzero(_differing(ours, theirs))
        if len(where) and not first:
            at = _index_text(np.unravel_index(offset + where[0], shape))
            first = f"{at}: {_element_pair(ours[where[0]], theirs[where[0]])}"
        count += len(where)
        offset += len(ours)
        if len(where) and ours.dtype.kind != "b" and np.can_cast(ours.dtype, np.clongdouble):
            for start in range(0, len(where), _PIECE):
                span = slice(start, start + _PIECE)
                piece = span if len(where) == len(ours) else where[span]
                found = _largest_errors(ours[piece], theirs[piece])
                absolute, relative = np.maximum(absolute, found[0]), np.maximum(relative, found[1])
            measured = True
        release(ours)
        release(theirs)
    if not count:
        return ""
    total = prod(shape)
    message = f"{count:,} of {total:,} element{'s' * (total != 1)}, first at {first}"
    return (
        f"{message}; largest error {absolute:.3g} absolute, {relative:.3g} relative" if measured else message
    )


def _largest_errors(ours: Any, theirs: Any) -> tuple[Any, Any]:
    """Absolute, and relative to the right side, as tolerances are."""
    import numpy as np

    wide: Any = np.float64 if ours.itemsize <= 4 else np.longdouble  # The latter is slow.
    if "complex" in ours.dtype.type.__name__ or ours.dtype.kind == "c":
        wide = np.clongdouble
    with np.errstate(all="ignore"):
        new = theirs.astype(wide)
        errors = np.abs(new - ours.astype(wide))
        return errors.max(), np.where(errors == 0, 0, errors / np.abs(new)).max()


def _block(tensor: Any, index: Any) -> Any:
    """A flat NumPy array of `tensor[index]`."""
    import numpy as np

    if layout_of(type(tensor)).name != "torch.Tensor":
        return np.ascontiguousarray(np.asarray(tensor)[index]).reshape(-1)
    block = tensor.detach()[index].resolve_conj().resolve_neg().cpu().reshape(-1)
    try:
        return np.ascontiguousarray(block.numpy())
    except TypeError:  # NumPy lacks the dtype, and a wider one holds each of its values.
        return (block.cfloat() if block.is_complex() else block.float()).numpy()


def _differing(ours: Any, theirs: Any) -> Any:
    """By bits, as the engine compares."""
    import numpy as np

    from isomorph.structure import structural_equal
    from isomorph.structure.tensors.arrays import element_bytes

    if ours.dtype.names is not None or ours.dtype.kind in "OT":
        return np.array([not structural_equal(x, y) for x, y in zip(ours, theirs, strict=True)], bool)
    left, right = element_bytes(ours), element_bytes(theirs)
    if same_bytes(left, right):
        return np.zeros(0, bool)
    width = len(left) // len(ours)
    if width in (1, 2, 4, 8):
        return left.view(f"u{width}") != right.view(f"u{width}")
    return (left != right).reshape(len(ours), -1).any(axis=1)


def _element_pair(ours: Any, theirs: Any) -> str:
    """With few digits, but enough to tell the two apart."""
    if not hasattr(ours, "dtype") or ours.dtype.kind in "SU":
        return f"{brief(_plain(ours), 60)} -> {brief(_plain(theirs), 60)}"
    if "float" in ours.dtype.name:
        for digits in (4, 8, 17):
            texts = [repr(float(f"{float(each):.{digits}g}")) for each in (ours, theirs)]
            if texts[0] != texts[1]:
                return " -> ".join(texts)
    return f"{ours} -> {theirs}" + (" (other bits)" if str(ours) == str(theirs) else "")


def _plain(element: Any) -> object:
    return element.item() if getattr(element, "shape", None) == () else element
