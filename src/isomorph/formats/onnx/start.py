"""Tells most other files from an ONNX model by their start, so that a huge or endless one is not read."""

import re

from isomorph.programs.signatures import SAFETENSORS

# The first byte of the tag of each field of ModelProto.
_TAGS = b"\x08\x12\x1a\x22\x28\x32\x3a\x42\x72\xa2\xca\xd2"
_VARINT, _LENGTH_DELIMITED = 0, 2  # Protobuf's wire types. Those of fixed size follow, with that size.
_FIXED_BYTES = {1: 8, 5: 4}

# A field of a model, as protobuf's text and JSON spell it.
_FIELD = (
    rb"(ir_?version|opset_?import|producer_?(name|version)|model_?version|doc_?string|metadata_?props|domain)"
)
_BLANK = rb"(\xef\xbb\xbf)?(\s|#[^\n]*+)*+"  # A byte order mark, white space and comments.
_TEXT_FORMS = {
    "onnxtxt": re.compile(rb"(?i)%b<%b%b\s*:" % (_BLANK, _BLANK, _FIELD)),
    "json": re.compile(rb'(?i)%b\{\s*"(%b"\s*:|graph"\s*:\s*\{|functions"\s*:\s*\[)' % (_BLANK, _FIELD)),
    "textproto": re.compile(rb"%b%b\s*[:{]" % (_BLANK, _FIELD)),
}


def text_form(start: bytes) -> str | None:
    """onnx's name for the text form that starts like this, if any does."""
    return next((name for name, pattern in _TEXT_FORMS.items() if pattern.match(start)), None)


def may_be_model(start: bytes) -> bool:
    """Whether it starts with a field of a model, and goes on as a protobuf message as far as it is given."""
    if not start or start[0] not in _TAGS or SAFETENSORS.match(start):
        return False
    at = 0
    try:
        while True:
            tag, at = _varint(start, at)
            if tag < 8 or tag & 7 not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_BYTES):
                return False
            if tag & 7 in _FIXED_BYTES:
                at += _FIXED_BYTES[tag & 7]
                continue
            number, at = _varint(start, at)
            at += number if tag & 7 == _LENGTH_DELIMITED else 0
    except IndexError:
        return True


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at this position, and the position after it. It has at most ten bytes."""
    number = 0
    for size in range(10):
        number |= (data[at + size] & 0x7F) << 7 * size
        if data[at + size] < 0x80:
            break
    return number, at + size + 1
