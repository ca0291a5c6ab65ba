"""The importer: from an ONNX file or proto to a `Model`. It starts in `load.py`."""
