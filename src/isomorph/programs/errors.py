"""The error for a model that cannot be read or compared."""


class ModelError(ValueError):
    """A model that cannot be read, breaks the rules of its format, or holds something we cannot compare."""

    __module__ = "isomorph.onnx"  # Where users' pickles and tracebacks name it.


def cannot_decide(reason: str) -> ModelError:
    """The error for a model that may be valid, but on which "same" would be a guess."""
    return ModelError(f"cannot decide: {reason}")
