"""Tables of facts about ONNX's operators."""
