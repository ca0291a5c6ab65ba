"""The path of the module that made a node, from the node's name or from its exporter's metadata."""

import re
from functools import cache, lru_cache
from itertools import pairwise, takewhile

from isomorph.formats.onnx.operators.schemas import table

# Where PyTorch's dynamo exporter lists the paths of the enclosing modules, and last the node's own name.
NAME_SCOPES = "pkg.torch.onnx.name_scopes"
_QUOTED = re.compile(r"'([^']*)'")


def from_name_scopes(scopes: str) -> str:
    return "".join(_QUOTED.findall(scopes)[-2:-1])


def from_name(name: str) -> str:
    """For a name like a file's: "/encoder/layer.0/dense/MatMul" is in "encoder.layer.0.dense"."""
    return _from_folders(name.rpartition("/")[0])


@lru_cache(maxsize=1024)  # A module has many nodes, and each is asked for several times.
def _from_folders(path: str) -> str:
    # An optimiser makes names by adding to old ones, as in ".../dense/MatMul/MatMulAddFusion".
    folders = [folder for folder in takewhile(_is_module, path.split("/")) if folder]
    # A container's name stands twice: "layers/layers.0" is the module "layers.0".
    return ".".join(
        folder for folder, inner in pairwise([*folders, ""]) if not inner.startswith(f"{folder}.")
    )


def _is_module(folder: str) -> bool:
    return folder.partition("_")[0] not in _operators() and not folder.endswith("Fusion")


@cache
def _operators() -> frozenset[str]:
    return frozenset(name.removeprefix("::") for name in table()["operators"])
