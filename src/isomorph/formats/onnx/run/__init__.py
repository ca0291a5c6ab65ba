"""Runs ONNX models in onnxruntime: whole for the verdict, and node by node for their inner values."""
