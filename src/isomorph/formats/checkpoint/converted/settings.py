"""The settings of a folder beside those of its GGUF file: sizes, windows and rotary embeddings."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from isomorph.formats.checkpoint.converted.architectures import Architecture
from isomorph.formats.checkpoint.model import Checkpoint, ModelFolder
from isomorph.programs.explain.tables.contents import weight_of
from isomorph.programs.named.values import Typed, type_of

FREQUENCIES = "rope_freqs.weight"
ROTARY_TENSORS = FREQUENCIES, "rope_factors_long.weight", "rope_factors_short.weight"
# By GGUF's key, less its architecture: the config's keys, and what llama.cpp takes if the file lacks it.
_NUMBERS: dict[str, tuple[str, Any]] = {
    "block_count": ("num_hidden_layers n_layer", None),
    "context_length": ("max_position_embeddings n_positions", None),
    "embedding_length": ("hidden_size n_embd", None),
    "feed_forward_length": ("intermediate_size", None),
    "attention.head_count": ("num_attention_heads n_head", None),
    "attention.head_count_kv": ("num_key_value_heads", None),
    "attention.key_length": ("head_dim", None),
    "attention.layer_norm_rms_epsilon": ("rms_norm_eps", None),
    "attention.layer_norm_epsilon": ("layer_norm_eps layer_norm_epsilon", None),
    "expert_count": ("num_local_experts num_experts", None),
    "expert_used_count": ("num_experts_per_tok", None),
    "attn_logit_softcapping": ("attn_logit_softcapping", None),
    "final_logit_softcapping": ("final_logit_softcapping", None),
    "logit_scale": ("logit_scale", None),
    "rope.freq_base": ("{rope}.rope_theta rope_theta", 10000.0),
    "rope.freq_base_swa": ("rope_parameters.sliding_attention.rope_theta rope_local_base_freq", None),
}
_GRANITE_NUMBERS: dict[str, tuple[str, Any]] = {
    "attention.scale": ("attention_multiplier", None),
    "embedding_scale": ("embedding_multiplier", 1.0),
    "residual_scale": ("residual_multiplier", 1.0),
    "logit_scale": ("logits_scaling", None),
}
_ROPE = "rope_parameters.full_attention", "rope_parameters", "rope_scaling"
_LONG_ROPE = "longrope", "su"  # Its tensors do the work, whatever type the file names.
_ORIGINAL_LENGTH = "original_max_position_embeddings {rope}.original_max_position_embeddings"
# The spellings of one function. The widened run tells GELU from its approximations.
_ACTIVATIONS = {"swish": "silu"} | dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu")
_GEMMA_2_WINDOW = 4096  # What llama.cpp takes if the file has none.
TOKEN_TYPES = "tokenizer.ggml.token_type"
# The types of token that llama.cpp finds before it splits a text: unknown, control and user-defined.
MATCHED_WHOLE = 2, 3, 4
_PRECISION = 1e-6  # GGUF keeps numbers in float32.


class Setting(NamedTuple):
    """A setting in both models. A value is None where that side lacks it."""

    left: str  # A key of the config, or a file.
    right: str
    ours: Any
    theirs: Any
    is_sure: bool = True  # Whether it surely changes what the model does.


def plain(value: Any) -> Any:
    return value.plain if isinstance(value, Typed) else value


class Settings:
    """Reads both models' settings. `architecture` is None if we have no rules for it."""

    def __init__(self, folder: ModelFolder, gguf: Checkpoint, architecture: Architecture | None) -> None:
        self._config, self._gguf, self._architecture = folder.config, gguf, architecture
        self._values = {x: plain(y) for x, y in gguf.values.items() if not x.startswith("tokenizer.")}
        self._name = self._values["general.architecture"]

    def differences(self, of_tokenizer: list[Setting]) -> list[Setting]:
        """The settings that differ, among the model's and those of the tokenizer."""
        pairs = [*self._numbers(), *self._scaling(), *self._window(), *of_tokenizer]
        if rules := self._architecture:
            pairs.append(Setting("model_type", "general.architecture", rules.name, self._name))
            left, ours = self._configured("hidden_activation activation_function hidden_act")
            if left and _ACTIVATIONS.get(str(ours), ours) != rules.activation:
                pairs.append(Setting(left, f"{self._name}.hidden_activation", ours, rules.activation))
        return [each for each in pairs if not _are_equal(each.ours, each.theirs)]

    def _configured(self, keys: str) -> tuple[str, Any]:
        """The first of these keys that the config has, with its value."""
        spelled = (key.format(rope=each) for key in keys.split() for each in _ROPE)
        return next(((x, self._config[x]) for x in spelled if self._config.get(x) is not None), ("", None))

    def _numbers(self) -> Iterator[Setting]:
        """A number that the config lacks is not compared, since only the model's class knows its default."""
        numbers = _NUMBERS | (_GRANITE_NUMBERS if self._name == "granite" else {})
        for suffix, (keys, default) in numbers.items():
            (left, ours), right = self._configured(keys), f"{self._name}.{suffix}"
            theirs = self._values.get(right, default if self._architecture else None)
            if ours is not None and (theirs is not None or suffix == "attention.scale"):
                yield Setting(
                    left, right, ours, theirs, bool(self._architecture) and suffix != "context_length"
                )
        left, share = self._configured("{rope}.partial_rotary_factor partial_rotary_factor rotary_pct")
        right, share = f"{self._name}.rope.dimension_count", share or int(bool(self._architecture))
        size = self._head_size()
        if right in self._values and type(share) in (int, float) and 0 < share <= 1 and size:
            ours = int(size * share)
            yield Setting(left or "head_dim", right, ours, self._values[right], bool(self._architecture))

    def _head_size(self) -> int | None:
        size, width, heads = map(self._config.get, ("head_dim", "hidden_size", "num_attention_heads"))
        if size is None and type(width) is type(heads) is int and heads:
            size = width // heads
        return size if type(size) is int else None

    def _window(self) -> Iterator[Setting]:
        """The window that each side really uses, and its layers."""
        left, right = "sliding_window", f"{self._name}.attention.sliding_window"
        ours, theirs, rules = self._config.get(left), self._values.get(right), self._architecture
        if not rules:
            yield from [Setting(left, right, ours, theirs, False)] if ours and theirs else ()
            return
        if rules.slides and left not in self._config:
            return
        layers = self._sliding_layers(rules)
        if theirs is None and rules.name == "gemma2":
            theirs = _GEMMA_2_WINDOW
        length = self._config.get("max_position_embeddings")
        ours, theirs = (_unless_endless(each, length) for each in (ours if any(layers) else None, theirs))
        if theirs and not rules.window_period:
            theirs = ours and f"{theirs}, which llama.cpp ignores"
        yield Setting(left, right, ours, theirs)
        if ours and ours == theirs:
            found = _pattern(self._values.get(f"{right}_pattern", rules.window_period), len(layers))
            yield Setting("layer_types", f"{right}_pattern", layers, found)

    def _sliding_layers(self, rules: Architecture) -> list[bool]:
        """For each layer, whether transformers gives it the window."""
        config, is_qwen = self._config, rules.name.startswith("qwen")
        count = min(x, len(self._gguf.tensors)) if type(x := config.get("num_hidden_layers")) is int else 1
        if not rules.slides or (is_qwen and not config.get("use_sliding_window")):
            return []
        if isinstance(kinds := config.get("layer_types"), list):
            return [each == "sliding_attention" for each in kinds]
        if rules.name in ("qwen2", "qwen3") and type(first := config.get("max_window_layers")) is int:
            return [each >= first for each in range(count)]
        return _pattern(config.get("sliding_window_pattern", rules.window_period), count)

    def _scaling(self) -> Iterator[Setting]:
        left, kind = self._configured("{rope}.rope_type {rope}.type")
        key, is_known = f"{self._name}.rope.scaling", bool(self._architecture)
        factor = self._values.get(f"{key}.factor", self._values.get(f"{self._name}.rope.scale_linear"))
        theirs = self._values.get(f"{key}.type", "linear" if factor not in (None, 0, 1) else "none")
        if kind in ("linear", "yarn", "default", "llama3", None) or (is_known and kind not in _LONG_ROPE):
            ours = "none" if kind in ("default", "llama3", None) else kind
            yield Setting(left or "rope_scaling", f"{key}.type", ours, theirs, is_known)
        if kind in ("linear", "yarn") and kind == theirs:
            left, ours = self._configured("{rope}.factor")
            yield Setting(left, f"{key}.factor", ours, factor, is_known)
        if is_known and (kind == theirs == "yarn" or kind in _LONG_ROPE):
            name, ours = self._configured(f"{_ORIGINAL_LENGTH} max_position_embeddings")
            right = f"{key}.original_context_length"
            found = self._values.get(right, self._values.get(f"{self._name}.context_length"))
            yield from [Setting(name, right, ours, found)] if name else ()
        if is_known:
            expected = [
                self._frequency_factors(kind),
                *(self._configured(f"{{rope}}.{x}_factor")[1] for x in ("long", "short")),
            ]
            for name, ours in zip(ROTARY_TENSORS, expected, strict=True):
                if (tensor := self._gguf.tensors.get(name)) is None:
                    yield Setting(left or "rope_scaling", name, ours, None)
                elif (weight := weight_of(tensor)).tensor:
                    factors = Typed(type_of(tensor), tuple(weight.numbers().reshape(-1).tolist()))
                    yield Setting(left or "rope_scaling", name, ours, list(factors.plain))

    def _frequency_factors(self, kind: str | None) -> list[float] | None:
        """What Llama 3 divides each frequency by: 1 for the high ones, the factor for the low ones."""
        keys = "factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"
        numbers = [self._configured(f"{{rope}}.{each}")[1] for each in keys]
        numbers.append(self._configured(_NUMBERS["rope.freq_base"][0])[1] or 10000.0)
        size = self._head_size()
        if kind != "llama3" or size is None or not all(type(x) in (int, float) for x in numbers):
            return None
        factor, low, high, length, base = np.array(numbers, float)
        with np.errstate(all="ignore"):
            turns = length / (2 * math.pi) / base ** (np.arange(0, min(size, 1 << 16), 2) / size)
            kept = np.clip((turns - low) / (high - low), 0, 1)
            return list((1 / (kept + (1 - kept) / factor)).tolist())


def _unless_endless(window: Any, length: Any) -> Any:
    """None for a window of 0, or one that holds the longest text."""
    return None if not window or (type(window) is type(length) is int and window >= length) else window


def _pattern(period: Any, count: int) -> list[bool]:
    """Which layers have the window, from a flag for each or from a period. With 0, all have."""
    if isinstance(period, list | tuple):
        return list(map(bool, period))
    return [type(period) is not int or period < 1 or (each + 1) % period > 0 for each in range(count)]


def _are_equal(a: Any, b: Any) -> bool:
    if type(a) in (int, float) and isinstance(b, tuple):  # GGUF may give one for each layer.
        return all(_are_equal(a, each) for each in b)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return list(a) == list(b) or (len(a) == len(b) and all(map(_are_close, a, b, [10] * len(a))))
    return _are_close(a, b)


def _are_close(a: Any, b: Any, roundings: int = 1) -> bool:
    is_float = {type(a), type(b)} in ({float}, {int, float})
    return math.isclose(a, b, rel_tol=roundings * _PRECISION) if is_float else bool(a == b)
