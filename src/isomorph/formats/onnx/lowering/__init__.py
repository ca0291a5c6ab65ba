"""What ONNX's operators, and those of onnxruntime, mean in terms of the steps of a skeleton."""
