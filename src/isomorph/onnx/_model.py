"""The module that pickles of models name."""

from isomorph.formats.onnx.model import Function, Model, Source

__all__ = ["Function", "Model", "Source"]
