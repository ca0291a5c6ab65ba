"""The importer's one error."""


class ModelError(ValueError):
    """A model that cannot be read, breaks the rules of ONNX, or holds something we cannot compare."""

    __module__ = "isomorph.onnx"


def cannot_decide(reason: str) -> ModelError:
    """For a model that may be valid, but on which "same" would be a guess."""
    return ModelError(f"cannot decide: {reason}")
