"""From the bytes of a file to protos, without the `onnx` package and without copying what is large."""
