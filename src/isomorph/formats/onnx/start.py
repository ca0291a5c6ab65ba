"""Tells most other files from an ONNX model by their start, so that a huge or endless one is not read."""

# The first byte of the tag of each field of ModelProto.
_TAGS = b"\x08\x12\x1a\x22\x28\x32\x3a\x42\x72\xa2\xca\xd2"


def may_be_model(start: bytes) -> bool:
    return bool(start) and start[0] in _TAGS
