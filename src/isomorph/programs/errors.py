"""The error for a model that cannot be read or compared."""


class ModelError(ValueError):
    """A model that cannot be read, breaks the rules of its format, or holds something we cannot compare."""

    __module__ = "isomorph.onnx"  # Where users' pickles and tracebacks name it.


def cannot_decide(reason: str) -> ModelError:
    """The error for a model that may be valid, but on which "same" would be a guess."""
    return ModelError(f"cannot decide: {reason}")


def check_start(start: bytes) -> None:
    """Refuse a file whose first bytes show that it is no model of any format."""
    if not start:
        raise ModelError("the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError("a Git LFS pointer, not the model itself")
