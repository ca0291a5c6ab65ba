"""`Tensors`: pairs the tensors of a folder with those of a GGUF file, and relates each pair."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from math import prod
from typing import Any, NamedTuple

from isomorph.formats.checkpoint.converted.architectures import Architecture
from isomorph.formats.checkpoint.converted.rearrangements import interleaved, offset, rearrangement
from isomorph.programs.errors import ModelError
from isomorph.programs.explain.tables.contents import weight_of
from isomorph.structure.tensors.threads import holds_for_all, thread_count
from isomorph.weights.lazy import joined
from isomorph.weights.nearest import nearest
from isomorph.weights.relation import Verdict, have_same_numbers, relate
from isomorph.weights.weight import Weight, computed

EMBEDDING, HEAD = "token_embd.weight", "output.weight"
# Buffers that old checkpoints hold, and that every library computes anew.
_COMPUTED = re.compile(r".*\.(rotary_emb\.inv_freq|(attn|attention)\.(masked_)?bias|position_ids)")
_EXPERT = re.compile(r"(.*\.experts)\.(\d{1,6})(\..*)")
_LAYER = re.compile(r"\.(\d{1,6})\.")
_MOST_LAYERS = 4096


class Part(NamedTuple):
    """A tensor of the folder, or a part of one, beside the part of the GGUF's tensor that should hold it."""

    left: str
    right: str
    stored: Weight  # As the folder has it.
    expected: Weight  # As llama.cpp needs it.
    found: Weight
    expert: int | None = None
    verdict: Verdict = Verdict("unchecked")
    remark: str = ""


class Tensors:
    """`parts` are the pairs, and `removed` and `added` the keys without a partner.

    `architecture` is None if we have no rules for it. `heads` are those of the queries and of the keys.
    """

    def __init__(
        self,
        ours: Mapping[str, Any],
        theirs: Mapping[str, Any],
        name: str,
        architecture: Architecture | None,
        heads: tuple[int, int],
        token_count: int | None,
    ) -> None:
        self._ours = {key: weight_of(each) for key, each in ours.items() if not _COMPUTED.fullmatch(key)}
        self._theirs = {key: weight_of(each) for key, each in theirs.items()}
        self._architecture, self._heads, self._token_count = architecture, heads, token_count
        self.parts = list(self._by_name(_name_map(name, theirs)))
        self.parts += self._tied()
        self.parts += self._by_content()
        self.parts += self._split()
        self.removed, self.added = map(list, self._unpaired())

        def relate_at(position: int) -> bool:
            self.parts[position] = self._related(self.parts[position])
            return True

        size = sum(prod(each.found.shape) for each in self.parts)
        holds_for_all(relate_at, range(len(self.parts)), thread_count(size))

    def originals(self) -> dict[str, Weight]:
        """For each tensor of the GGUF that only rounds the folder's: its numbers before that rounding."""
        by_key = defaultdict(list)
        for part in sorted(self.parts, key=lambda each: each.expert or 0):
            by_key[part.right].append(part)
        found = {}
        for key, parts in by_key.items():
            shape = self._theirs[key].shape
            is_whole = sum(prod(each.expected.shape) for each in parts) == prod(shape)
            # One that is "unchecked" has a distance only if its rearrangement was found.
            if is_whole and all(x.verdict.relation != "changed" and x.verdict.distance for x in parts):
                found[key] = _joined([each.expected for each in parts]) if parts[1:] else parts[0].expected
        return found

    def oddities(self) -> Iterator[Part]:
        """The parts that are arranged otherwise than the same weight is in most layers."""
        kinds = defaultdict(list)
        for part in self.parts:
            kinds[_LAYER.sub(".", part.right)].append(part)
        for parts in kinds.values():
            [(usual, count)] = Counter(each.remark for each in parts).most_common(1)
            for part in parts if 2 * count > len(parts) else ():
                if part.remark != usual:
                    yield part._replace(
                        remark=f"{part.remark or 'it is kept as it is'}, unlike in other layers"
                    )

    def _by_name(self, name_of: Callable[[str], str | None]) -> Iterator[Part]:
        for key, weight in self._ours.items():
            if (match := _EXPERT.fullmatch(key)) and (right := name_of(match[1] + match[3])) in self._theirs:
                whole, expert = self._theirs[right], int(match[2])
                if whole.shape and expert < whole.shape[0]:
                    one = weight.reshaped((1, *weight.shape))
                    yield Part(key, right, one, one, whole.sliced(0, expert, expert + 1), expert)
            elif (right := name_of(key)) in self._theirs:
                weight = self._without_spare_rows(weight, right)
                yield Part(key, right, weight, self._expected(weight, right), self._theirs[right])
            elif "gate_up_proj" in key and len(weight.shape) == 3:  # All experts, with two matrices as one.
                half = weight.shape[1] // 2
                for start, name in ((0, "gate_proj"), (half, "up_proj")):
                    if (right := name_of(key.replace("gate_up_proj", name))) in self._theirs:
                        part = weight.sliced(1, start, start + half)
                        yield Part(key, right, part, part, self._theirs[right])

    def _without_spare_rows(self, weight: Weight, right: str) -> Weight:
        """A table may be padded past the last token, and a converter may drop that, as Gemma 3's does."""
        rows = self._theirs[right].shape[:1]
        if (
            right in (EMBEDDING, HEAD)
            and self._token_count
            and (self._token_count,) <= rows < weight.shape[:1]
        ):
            return weight.sliced(0, 0, rows[0])
        return weight

    def _expected(self, weight: Weight, right: str) -> Weight:
        rules, kind = self._architecture or Architecture(""), right.split(".")[-2]
        if rules.interleaves and kind in ("attn_q", "attn_k"):
            return interleaved(weight, self._heads[kind == "attn_k"])
        if rules.offsets_norms and kind.endswith("norm"):
            return offset(weight, 1)
        if rules.transposes and right.startswith("blk.") and len(weight.shape) == 2:
            return weight.transposed(1, 0)
        return weight

    def _tied(self) -> Iterator[Part]:
        """Either side may leave out a head that is the embedding."""
        embedding = next((each for each in self.parts if each.right == EMBEDDING), None)
        ours, theirs = self._unpaired()
        if embedding is None:
            return
        if HEAD in theirs:
            yield embedding._replace(right=HEAD, found=theirs[HEAD])
        for key, weight in ours.items() if HEAD not in self._theirs else ():
            if weight.shape == embedding.stored.shape and have_same_numbers(weight, embedding.stored):
                yield embedding._replace(left=key)

    def _by_content(self) -> list[Part]:
        ours, theirs = self._unpaired()
        return [Part(x, y, ours[x], ours[x], theirs[y]) for y, x in nearest(theirs, ours)]

    def _split(self) -> Iterator[Part]:
        """The parts of each tensor that was cut into the unpaired ones of the same layer and width."""
        ours, theirs = self._unpaired()
        for key, weight in ours.items():
            place = _layer(key), weight.shape[1:]
            keys = [x for x, each in theirs.items() if each.shape and (_layer(x), each.shape[1:]) == place]
            if len(keys) < 2 or not all(theirs[each].tensor for each in keys) or not weight.tensor:
                continue
            whole, start = _joined([theirs[each] for each in keys]), 0
            if whole.shape == weight.shape and (found := rearrangement(weight, whole)):
                for each in keys:
                    end = start + theirs[each].shape[0]
                    part, start = found[1].sliced(0, start, end), end
                    yield Part(key, each, part, part, theirs[each], remark="it is a part of that")

    def _unpaired(self) -> tuple[dict[str, Weight], dict[str, Weight]]:
        lefts, rights = {each.left for each in self.parts}, {each.right for each in self.parts}
        ours = {key: each for key, each in self._ours.items() if key not in lefts}
        return ours, {key: each for key, each in self._theirs.items() if key not in rights}

    def _related(self, part: Part) -> Part:
        a, b, is_known = part.expected, part.found, self._architecture is not None
        if not (a.tensor and b.tensor):
            return part._replace(verdict=Verdict("unchecked" if a.shape == b.shape else "changed"))
        verdict = _relation(a, b)
        if verdict.is_sound:
            if part.remark:  # It was split, which no architecture that we know calls for.
                return part._replace(
                    verdict=verdict._replace(relation="changed" if is_known else "unchecked")
                )
            is_moved = a is not part.stored and not (a.is_computed or b.step)
            return part._replace(verdict=verdict._replace(relation="rearranged") if is_moved else verdict)
        if a is not part.stored and _relation(part.stored, b).is_sound:
            what = (
                "offset of 1" if a.is_computed else "permutation" if a.shape == b.shape else "transposition"
            )
            return part._replace(verdict=verdict, remark=f"it lacks the {what} that llama.cpp needs")
        if found := rearrangement(part.stored, b):
            if is_known:
                words = "in another way than llama.cpp needs" if a is not part.stored else "without need"
                return part._replace(verdict=verdict, remark=f"{found[0]}, {words}")
            unchecked = _relation(found[1], b)._replace(relation="unchecked")
            return part._replace(expected=found[1], verdict=unchecked, remark=found[0])
        # Converters compute small tensors, such as a state space's, in ways of their own.
        may_be_computed = not is_known and (a.shape != b.shape or len(a.shape) < 2 or "ssm" in part.right)
        return part._replace(verdict=Verdict("unchecked") if may_be_computed else verdict)


def _relation(a: Weight, b: Weight) -> Verdict:
    verdict = relate(a._replace(recipe=0), b._replace(recipe=1))
    is_equal = verdict.distance is not None and not verdict.distance.dd and a.dtype == b.dtype
    return verdict._replace(relation="same") if is_equal and not (a.is_computed or b.step) else verdict


def _joined(parts: list[Weight]) -> Weight:
    whole = computed(lambda *each: joined(each, 0), "joined", [each._replace(operations=0) for each in parts])
    steps = [each.step for each in parts if each.step]
    return whole._replace(
        step=joined(steps, 0) if len(steps) == len(parts) else None,
        is_clipped=any(each.is_clipped for each in parts),
        is_computed=False,
    )


def _layer(key: str) -> int:
    return int(match[1]) if (match := _LAYER.search(f".{key}")) else -1


def _name_map(architecture: str, theirs: Mapping[str, Any]) -> Callable[[str], str | None]:
    """From a key of transformers to llama.cpp's, by the tables of the package `gguf`."""
    try:
        gguf = import_module("gguf")
    except ModuleNotFoundError as error:
        raise ModelError("comparing a folder with a GGUF file needs a package: pip install gguf") from error
    known = {name: each for each, name in gguf.MODEL_ARCH_NAMES.items() if each in gguf.MODEL_TENSORS}
    layers = min(1 + max(map(_layer, theirs), default=0), _MOST_LAYERS)
    table = gguf.get_tensor_name_map(known.get(architecture, gguf.MODEL_ARCH.LLAMA), layers)

    def name_of(key: str) -> str | None:
        # A base model lacks the prefix. Mixtral's experts are listed under the names of Mistral's own code.
        mistral = key.removeprefix("model.").replace("block_sparse_moe.experts", "feed_forward.experts")
        names = (table.get_name(x, (".weight", ".bias")) for x in (key, f"model.{key}", mistral))
        name = next(filter(None, names), None)
        return f"{name}.weight" if name and f"{name}.weight" in theirs else name

    return name_of
