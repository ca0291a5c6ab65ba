"""The text format of graphs, described in docs/reference/ir-text.md."""

from isomorph.ir.text.reader import from_text
from isomorph.ir.text.writer import to_text

__all__ = ["from_text", "to_text"]
