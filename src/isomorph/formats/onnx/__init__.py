"""The ONNX format. `format.py` is its entry in the registry."""
