"""Chooses a number for each symbolic size of two models' inputs."""

import ast
import math
import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from isomorph.check.inputs.ports import Pairs
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.runtimes.runner import Port
from isomorph.structure.traversal import UnionFind, fold

# A number for each free dimension. A dimension is a set of axes that must be equal, known by a number.
Choice = Mapping[int, int]

# Sizes that differ show a mix-up of axes.
_DISTINCT = 13, 11, 7, 5, 3, 17, 19, 23
# A tiny image would be all border, and overstate what rounding costs. Odd sizes show how strides round.
_IMAGE = 77, 91
# If A does not run on those: pooling needs a larger image, a table of positions the size that it was trained
# at, and a speech model some hundreds of samples for each frame.
_LARGER = (2, (64, 96, 32)), (1, (224,)), (2, (4000,))
_TABLES_TRIED = 4
# Past this many elements in one input, its further sizes are 2 or 1. It is enough for any image.
MOST_ELEMENTS = 1 << 22
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}


class Sizes:
    """The dimensions of the paired inputs: their axes, joined where they share a name in either model.

    `ports` are the joint ports of the `pairs`. The free dimensions are the `batches` and the `lengths`. Of
    those, `pasts` are the lengths of a cache, and `tokens` has that of the `current` tokens.
    """

    def __init__(self, pairs: Pairs, ports: Sequence[Port], given: Mapping[str, int]) -> None:
        self._sets = UnionFind()
        self._numbers: dict[object, int] = {}  # For each axis, and each (side, name).
        self._fixed: dict[int, int] = {}
        fixed = []
        for pair in pairs:
            for side, port in enumerate(pair):
                for axis, size in enumerate(port.shape or ()):
                    own = self._number((pair[0].name, axis))
                    if isinstance(size, str):
                        self._sets.union(own, self._number((side, size)))
                    elif size is not None:
                        fixed.append((own, size, f"axis {axis} of {port.name}"))
        self.names = sorted(
            {key[1] for key in self._numbers if isinstance(key, tuple) and type(key[0]) is int}
        )
        for name, size in given.items():
            if name not in self.names:
                known = f"they have {', '.join(self.names)}" if self.names else "they have none"
                raise ModelError(f"--dim {name}: the models' inputs have no such dimension; {known}")
            fixed += [
                (self._numbers[side, name], size, f"--dim {name}")
                for side in (0, 1)
                if (side, name) in self._numbers
            ]
        reasons: dict[int, str] = {}
        for member, size, reason in fixed:
            key = self._sets.find(member)
            if self._fixed.setdefault(key, size) != size:
                other = f"{reasons[key]} is {self._fixed[key]}"
                raise cannot_decide(f"no inputs fit both models, since {other} and {reason} is {size}")
            reasons.setdefault(key, reason)
        self.axes = [self._axes(pair) for pair in pairs]
        self._labels = {self._find((side, name)): name for side, name in self._named()}
        self._formulas = {self._find(each): each for each in self._named() if set(each[1]) & set("+*/")}
        firsts: dict[int, bool] = {}
        for port, keys in zip(ports, self.axes, strict=True):
            for axis, key in enumerate(keys):
                is_batch = firsts.setdefault(key, axis == 0 and len(keys) > 1)
                self._labels.setdefault(key, "batch" if is_batch else f"{port.name}[{axis}]")
        described = list(zip(ports, self.axes, strict=True))
        caches = [keys[port.past_axis] for port, keys in described if port.role == "cache"]
        tokens = [keys[-1] for port, keys in described if port.limit and keys]
        tokens += [keys[1] for port, keys in described if not port.role and len(keys) == 3]
        self._past, self.current = next(iter(caches), None), next(iter(tokens), None)
        # A mask covers the past and the current tokens, whatever its size is called.
        shared = {key for port, keys in described if port.role not in ("mask", "bias") for key in keys}
        masks = [keys[-1] for port, keys in described if len(keys) > 1 and "encoder" not in port.name]
        self._totals = set(masks) - shared if caches and tokens else set()
        derived = {*self._fixed, *self._formulas, *self._totals}
        self.batches = [key for key, is_batch in firsts.items() if is_batch and key not in derived]
        self.lengths = [key for key, is_batch in firsts.items() if not (is_batch or key in derived)]
        self.pasts = [key for key in self.lengths if key in caches]
        self.tokens = [key for key in self.lengths if key == self.current]
        self._takes_images = any(
            len(keys) == 4
            and not port.role
            and self._fixed.get(keys[1]) in (1, 3)
            and {*keys[2:]} <= {*self.lengths}
            for port, keys in described
        )
        # Where one model fixes what the other leaves open, nothing else can be tried.
        open_ = {
            key
            for pair, keys in zip(pairs, self.axes, strict=True)
            for port in pair
            for key, size in zip(keys, port.shape or (), strict=False)
            if type(size) is not int
        }
        self._pinned = [key for key in firsts if key in self._fixed and key in open_]
        self._fixed_batches = [key for key, is_batch in firsts.items() if is_batch and key in self._fixed]

    def attempts(self, tables: Collection[int]) -> Iterator[Choice]:
        """What to try, in turn, until A runs. `tables` are the lengths of its tables and such."""
        equal = self._choice(2, _DISTINCT[:1])
        choices = [self._choice(2, _DISTINCT), equal, equal | dict.fromkeys(self._totals, _DISTINCT[0])]
        choices[:0] = [self._choice(2, _IMAGE)] if self._takes_images else []
        choices += [self._choice(*each) for each in _LARGER]
        # A convolution with a stride of 2 may come before a table of positions, as in Whisper.
        choices += [self._choice(1, (n * rows,)) for rows in sorted(tables)[-_TABLES_TRIED:] for n in (1, 2)]
        choices += [self._choice(size, (size,)) for size in (1, 2, 3, 4)]
        yield from {tuple(each.items()): each for each in choices}.values()

    def shapes(self, choice: Choice) -> list[tuple[int, ...]]:
        sizes = self._all(choice)
        return [tuple(sizes[key] for key in keys) for keys in self.axes]

    def past(self, choice: Choice) -> int:
        return 0 if self._past is None else self._all(choice)[self._past]

    def labelled(self, choice: Choice) -> dict[str, int]:
        return {self._labels[key]: size for key, size in choice.items()}

    def words(self, choice: Choice) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.labelled(choice).items())

    def pinned(self, is_undeclared: bool) -> dict[str, int]:
        """The sizes that one model or `--dim` fixes, and the other leaves open.

        A model that declares no inputs leaves its batch open.
        """
        keys = [*self._pinned, *(self._fixed_batches if is_undeclared else ())]
        return {self._labels[key]: self._fixed[key] for key in keys}

    def _choice(self, batch: int, lengths: Sequence[int]) -> dict[int, int]:
        chosen, rest = dict(self._fixed), chain(lengths, repeat(lengths[-1]))
        for keys in self.axes:
            for key in keys:
                if key not in chosen and (key in self.batches or key in self.lengths):
                    size = batch if key in self.batches else next(rest)
                    room = MOST_ELEMENTS // max(math.prod(chosen.get(each, 1) for each in keys), 1)
                    chosen[key] = size if size <= room else min(max(room, 1), 2)
        return {key: size for key, size in chosen.items() if key not in self._fixed}

    def _all(self, choice: Choice) -> dict[int, int]:
        sizes = {**self._fixed, **choice}
        for key, (side, name) in self._formulas.items():
            if key not in self._totals:
                found = self._evaluate(side, name, sizes)
                sizes.setdefault(key, _DISTINCT[0] if found is None else found)
        if self._past is not None and self.current is not None:
            sizes = dict.fromkeys(self._totals, sizes[self._past] + sizes[self.current]) | sizes
        return sizes

    def _axes(self, pair: tuple[Port, Port]) -> list[int]:
        ranks = {len(port.shape) for port in pair if port.shape is not None}
        if len(ranks) != 1:
            raise cannot_decide(f"the input {pair[0].name} has another rank in each model")
        return [self._find((pair[0].name, axis)) for axis in range(ranks.pop())]

    def _named(self) -> list[tuple[int, str]]:
        """Each name of a size with its side. A's come last."""
        return [(side, name) for side in (1, 0) for name in self.names if (side, name) in self._numbers]

    def _evaluate(self, side: int, formula: str, chosen: Mapping[int, int]) -> int | None:
        """The value of a name such as "past + 1"."""

        def value(node: Any, parts: list[int]) -> int:
            if isinstance(node, ast.BinOp):
                return int(_OPERATORS[type(node.op)](*parts))
            if isinstance(node, ast.Name):
                return chosen[self._find((side, node.id))]
            return operator.index(node.value)

        def operands(node: ast.expr) -> tuple[ast.expr, ...]:
            return (node.left, node.right) if isinstance(node, ast.BinOp) else ()

        try:
            tree = ast.parse(formula[:200].strip(), mode="eval").body
            return max(0, fold(tree, operands, value))
        except (SyntaxError, ValueError, TypeError, KeyError, AttributeError, ArithmeticError):
            return None  # Then it is a name like any other.

    def _number(self, key: object) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _find(self, key: object) -> int:
        return self._sets.find(self._numbers[key])
