"""What a file is, by its first bytes, for the message that refuses it."""

import re

# What stands in the place of a large file that was never fetched.
_PLACEHOLDERS = {
    rb"version https://(git-lfs|hawser)\.github": "a Git LFS pointer, not the data itself: run git lfs pull",
    rb"(/|(\.\./)*\.git/)annex/objects/": "a git-annex pointer, not the data itself: run git annex get",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>])": "an HTML page, perhaps from a failed download",
}
_UNPACK = "unpack it first"
_UNREAD = "which Isomorph does not read"
# The header's length, which is far below 2**32, and the start of its JSON.
SAFETENSORS = re.compile(rb"(?s)....\x00{4}\{")
_OTHERS = {
    rb"\x1f\x8b": f"a gzip file: {_UNPACK}",
    rb"BZh[1-9]1AY&SY": f"a bzip2 file: {_UNPACK}",
    rb"\xfd7zXZ\x00": f"an xz file: {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"a Zstandard file: {_UNPACK}",
    rb"(?s).{257}ustar": f"a tar archive: {_UNPACK}",
    rb"PK\x03\x04": f"a zip archive, such as a PyTorch or NumPy file, {_UNREAD}",
    SAFETENSORS.pattern: f"a safetensors file, {_UNREAD}",
    rb"GGUF": f"a GGUF file, {_UNREAD}",
    rb"(?s)....ORTM": f"a model in onnxruntime's own format, {_UNREAD}",
    rb"(?s)....TFL3": f"a TensorFlow Lite model, {_UNREAD}",
    rb"\x89HDF": f"an HDF5 file, {_UNREAD}",
    rb"\x93NUMPY": f"a NumPy array, {_UNREAD}",
    rb"\x80[\x02-\x05]": f"a pickle, {_UNREAD}",
    rb"\xff\xfe|\xfe\xff": "text in UTF-16: if it is IR text, save it as UTF-8",
    rb'(\xef\xbb\xbf)?[\s<{"]*ir_?[vV]ersion': "ONNX in text form: convert it with onnx.load and onnx.save",
}


def placeholder(start: bytes) -> str | None:
    """What the file is, if it only stands in for one that was not fetched."""
    return next((what for pattern, what in _PLACEHOLDERS.items() if re.match(pattern, start)), None)


def why_unreadable(start: bytes, wanted: str) -> str:
    """The message for a file that starts like this, and is not what was `wanted`."""
    if not start:
        return "the file is empty"
    what = placeholder(start) or next((what for each, what in _OTHERS.items() if re.match(each, start)), None)
    return f"this is {what}" if what else f"not {wanted}"
