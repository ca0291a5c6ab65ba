"""Isomorph's own formats: IR text, and saved files that hold a graph or a model."""

import re
from pathlib import Path

from isomorph import ir
from isomorph.programs.format import File, Format
from isomorph.programs.program import Place, Program
from isomorph.structure import storage
from isomorph.structure.storage.frame import MAGIC
from isomorph.structure.terms.variables import free_vars

# No binary ONNX model starts so. Its text forms may start with comments too, and go on with `<` or `field:`.
_TEXT = re.compile(rb"(\xef\xbb\xbf)?\s*((#[^\n]*+\s*+)++(?!<|\w+\s*[:{])|(format|graph|const|free)\b)")
_TEXT_BYTES = 1 << 31


class IRText(Format):
    """A bare `ir` graph, as docs/reference/ir-text.md describes it."""

    name = noun = "IR text"
    model_class = ir.FuncGraph

    def sniff(self, source: object) -> bool:
        return isinstance(source, File) and bool(_TEXT.match(source.start))

    def load(self, source: File, **flags: bool) -> object:
        if Path(source.path).stat().st_size > _TEXT_BYTES:
            raise ValueError("IR text may be at most 2 GiB")
        return ir.from_text(Path(source.path).read_text("utf-8"))

    def view(self, root: Place) -> Program:
        return Program(root, graph=root, is_open=bool(free_vars(root.value)))


class SavedFile(Format):
    """What `isomorph.save` wrote. The value in it is viewed by the format that its class belongs to."""

    name = noun = "a saved file"

    def sniff(self, source: object) -> bool:
        # The rest of the signature shows damage to line ends, which `load` reports.
        return isinstance(source, File) and source.start.startswith(MAGIC[:4])

    def load(self, source: File, **flags: bool) -> object:
        return storage.load(source.path)
