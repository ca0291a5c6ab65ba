"""Says how two tensors differ."""

from math import prod
from typing import Any

from isomorph.report.outline import counted
from isomorph.structure._engine import layout_of, same_bytes
from isomorph.structure.printing import brief
from isomorph.structure.tensors.content import block_indices
from isomorph.structure.tensors.labels import dtype_label, told_apart
from isomorph.structure.tensors.mapped import release


def tensor_message(a: Any, b: Any, *, unit: str = "element", is_weight: bool = False) -> str:
    """Say how two tensors differ, given that the engine finds them different.

    A weight gets no relative error, since some of its elements are always near zero. If the `unit` is
    "byte", the arrays only encode the numbers, and no error is given at all.
    """
    libraries = layout_of(type(a)).name, layout_of(type(b)).name
    if libraries[0] != libraries[1]:
        return f"{libraries[0]} -> {libraries[1]}"
    if libraries[0].startswith("dlpack:"):
        return _dlpack_message(a, b)
    facts = [
        f"{what} {ours} -> {theirs}"
        for what, ours, theirs in (
            ("dtype", dtype_label(a), dtype_label(b)),
            ("shape", _index_text(a.shape), _index_text(b.shape)),
        )
        if ours != theirs
    ]
    if facts:
        return ", ".join(facts)
    if libraries[0].startswith("scipy.sparse."):
        return _sparse_message(a, b)
    if libraries[0] == "torch.Tensor" and (
        a.is_quantized or {str(a.layout), str(b.layout)} != {"torch.strided"}
    ):
        return _parts_message(a, b)
    if libraries[0] != "numpy.ma.MaskedArray":
        return _elements_message(a, b, unit, is_weight) or "the dtypes have other options"
    import numpy as np

    masks = _elements_message(np.ma.getmaskarray(a), np.ma.getmaskarray(b))
    found = [_elements_message(a.data, b.data), masks and f"in the mask, {masks}"]
    return "; ".join(filter(None, found)) or "the dtypes have other options"


def _sparse_message(a: Any, b: Any) -> str:
    import numpy as np

    from isomorph.structure.scientific.sparse import nonzero_elements

    (ours, our_values), (theirs, their_values) = nonzero_elements(a), nonzero_elements(b)
    places, numbers = np.unique(np.hstack([ours, theirs]), axis=1, return_inverse=True)
    left, right = np.zeros((2, places.shape[1]), a.dtype)
    left[numbers.ravel()[: len(our_values)]], right[numbers.ravel()[len(our_values) :]] = (
        our_values,
        their_values,
    )
    where = np.flatnonzero(differing_elements(left, right))
    first = f"{_index_text(places[:, where[0]])}: {_element_pair(left[where[0]], right[where[0]])}"
    return f"{len(where):,} of {prod(a.shape):,} elements, first at {first}"


def _parts_message(a: Any, b: Any) -> str:
    """For sparse and quantised PyTorch tensors."""
    from isomorph.structure import structural_equal
    from isomorph.structure.tensors.pytorch import dense_parts

    if a.layout != b.layout:
        return f"{a.layout} -> {b.layout}"
    (scheme, ours), (other, theirs) = dense_parts(a), dense_parts(b)
    if scheme != other:
        return f"{scheme} -> {other}"
    return "; ".join(
        f"{name}: {tensor_message(x, y) if hasattr(x, 'shape') else f'{x} -> {y}'}"
        for name, x, y in zip(ours, ours.values(), theirs.values(), strict=True)
        if not structural_equal(x, y)
    )


def _dlpack_message(a: object, b: object) -> str:
    import numpy as np

    try:
        return tensor_message(np.from_dlpack(a), np.from_dlpack(b))  # type: ignore[arg-type, unused-ignore]
    except (BufferError, RuntimeError, TypeError):
        return "the dtype, the shape or the elements differ"


def _index_text(index: Any) -> str:
    return f"[{','.join(map(str, index))}]"


def _elements_message(a: Any, b: Any, unit: str = "element", is_weight: bool = False) -> str:
    import numpy as np

    from isomorph.structure.tensors.error import largest_errors

    shape = tuple(a.shape)
    count, offset, first = 0, 0, ""
    largest: Any = np.zeros(2)
    measured = False
    for index in block_indices(shape, 16):
        (our_bits, ours), (their_bits, theirs) = _block(a, index), _block(b, index)
        where = np.flatnonzero(differing_elements(our_bits, their_bits))
        if len(where) and not first:
            at = _index_text(np.unravel_index(offset + where[0], shape))
            first = f"{at}: {_element_pair(ours[where[0]], theirs[where[0]])}"
        count += len(where)
        offset += len(ours)
        if len(where) and ours.dtype.kind != "b" and np.can_cast(ours.dtype, np.clongdouble):
            chosen = slice(None) if len(where) == len(ours) else where
            largest = np.maximum(largest, largest_errors(ours[chosen], theirs[chosen]))
            measured = True
        release(ours)
        release(theirs)
    if not count:
        return ""
    total = prod(shape)
    message = f"{count:,} of {counted(total, unit)}, first at {first}"
    if not measured or unit == "byte":
        return message
    if is_weight:
        return f"{message}; largest difference {largest[0]:.3g}"
    return f"{message}; largest error {largest[0]:.3g} absolute, {largest[1]:.3g} relative"


def _block(tensor: Any, index: Any) -> tuple[Any, Any]:
    """Two flat NumPy arrays of `tensor[index]`: one with its exact bits, and one with its values."""
    import numpy as np

    if layout_of(type(tensor)).name != "torch.Tensor":
        block = np.ascontiguousarray(np.asarray(tensor)[index]).reshape(-1)
        return block, block
    from isomorph.structure.tensors.pytorch import element_bytes, element_values

    raw = element_bytes(tensor, index)
    return raw.view(f"V{tensor.element_size()}"), element_values(raw, tensor.dtype)


def differing_elements(ours: Any, theirs: Any) -> Any:
    """A mask of the elements whose bits differ, as the engine compares. It is empty if none does."""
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
    """`a -> b` for two elements, with few digits but enough to tell them apart."""
    if not hasattr(ours, "dtype") or ours.dtype.kind in "SU":
        return f"{brief(_plain(ours), 60)} -> {brief(_plain(theirs), 60)}"
    if ours.dtype.name.startswith("void") and ours.dtype.names is None:
        return f"bytes {bytes(ours).hex()} -> {bytes(theirs).hex()}"
    if "float" in ours.dtype.name:
        before, after = map(repr, told_apart(float(ours), float(theirs)))
        if before != after:
            return f"{before} -> {after}"
    return f"{ours} -> {theirs}" + (" (other bits)" if str(ours) == str(theirs) else "")


def _plain(element: Any) -> object:
    return element.item() if getattr(element, "shape", None) == () else element
