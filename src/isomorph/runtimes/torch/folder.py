"""`FolderRunner`: runs a Hugging Face folder, as the class of transformers that its config names."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from isomorph.formats.containers.json import parse_json
from isomorph.programs.errors import ModelError
from isomorph.report.outline import first_few
from isomorph.runtimes.calls import in_one_line, named_outputs
from isomorph.runtimes.runner import Feeds, Port, RunError
from isomorph.runtimes.text import tokenizer_in
from isomorph.runtimes.torch.library import Tensors, torch
from isomorph.runtimes.torch.places import Places
from isomorph.runtimes.torch.runner import TorchRunner

transformers: Any = import_module("transformers")

# As the exporters call the parts of a cache.
_PAST = re.compile(r"past_key_values\.(\d+)\.(?:(decoder|encoder)\.)?key")
_NAMES_SHOWN = 4


class FolderRunner(TorchRunner):
    """In float32 and with plain attention. It runs none of the folder's code, and downloads nothing."""

    is_file = has_spare_outputs = True

    def __init__(self, path: str) -> None:
        super().__init__(model := _load(path))
        self.name, self._parameters = path, inspect.signature(model.forward).parameters
        self.tokenizer = tokenizer_in([Path(path)])
        # Transformers has renamed it.
        self._cache_name = "past_key_values" if "past_key_values" in self._parameters else "cache"
        self.default_inputs = list(_ports(model, self._parameters)) or None

    def _call(self, feeds: Feeds, tensors: Tensors, places: Places | None) -> Tensors:
        model, keywords = self._function, dict(tensors)
        uses_cache = bool(keywords.pop("use_cache_branch", True))
        if (cache := _cache(keywords)) is not None and uses_cache:
            keywords[self._cache_name] = cache
        if "use_cache" in self._parameters:
            keywords["use_cache"] = True
        inner: dict[str, Any] = {}  # An export may lack the head.
        with model.base_model.register_forward_hook(lambda _, __, result: inner.update(_fields(result))):
            if all(name in self._parameters for name in keywords):
                result = model(**keywords)
            elif len(tensors) == 1:
                result = model(*tensors.values())
            else:
                unknown = [name for name in keywords if name not in self._parameters]
                raise RunError(f"{type(model).__name__} takes no {first_few(unknown, _NAMES_SHOWN)}", False)
        outputs = _fields(result)
        outputs |= _present(outputs.pop(self._cache_name, None))
        # The base model's come last, since outputs may pair by position.
        outputs |= {x: each for x, each in inner.items() if x not in outputs and x != self._cache_name}
        return named_outputs(outputs)


def _fields(result: Any) -> dict[str, Any]:
    return dict(result.items()) if isinstance(result, dict) else {}


def _load(path: str) -> Any:
    config = parse_json(Path(path, "config.json").read_text("utf-8-sig"), "config.json")
    names = config.get("architectures") if isinstance(config, dict) else None
    if not (isinstance(names, list) and names and isinstance(names[0], str)):
        raise ModelError('config.json names no class under "architectures"')
    cls: Any = getattr(transformers, names[0], None)
    if transformers.PreTrainedModel not in getattr(cls, "__mro__", ()):
        raise ModelError(
            f"transformers {transformers.__version__} has no model {names[0]}, and a folder's own code is "
            "never run: if you trust it, load the model and pass that to isomorph.models.check"
        )
    if "quantization_config" in config:  # Its kernels may come from a hub.
        raise ModelError(
            "a quantised folder is not run: load the model, and pass that to isomorph.models.check"
        )
    try:
        with in_one_line(), _quiet(), torch.random.fork_rng(()):
            model, report = cls.from_pretrained(
                str(Path(path).absolute()),
                dtype=torch.float32,
                attn_implementation="eager",
                local_files_only=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
    except RunError as error:
        raise ModelError(f"transformers cannot load it: {error}") from error
    # A missing weight would be random. Those of a pooler or a training mask reach no usual output.
    lacking = [x for x in sorted(report["missing_keys"]) if "pooler" not in x and "masked_spec" not in x]
    if lacking:
        raise ModelError(f"{names[0]} needs the weights {first_few(lacking, _NAMES_SHOWN)}, which it lacks")
    model.config.return_dict = True
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def _ports(model: Any, parameters: Any) -> Iterator[Port]:
    """The inputs that follow from its class and config."""
    config, main = model.config, model.main_input_name
    integer, real = np.dtype(np.int64), np.dtype(np.float32)
    words = getattr(config.get_text_config(), "vocab_size", None)
    if main == "input_ids":
        yield Port(main, integer, ("batch", "sequence"), words)
        if "attention_mask" in parameters:
            yield Port("attention_mask", integer, ("batch", "sequence"), role="mask")
        if "token_type_ids" in parameters and getattr(config, "type_vocab_size", 0) > 1:
            yield Port("token_type_ids", integer, ("batch", "sequence"), config.type_vocab_size)
    elif main == "pixel_values":
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        size = getattr(vision, "image_size", None)
        sides = tuple(size) if isinstance(size, list | tuple) else (size or "height", size or "width")
        yield Port(main, real, ("batch", getattr(vision, "num_channels", 3), *sides))
    elif main == "input_values":
        yield Port(main, real, ("batch", "samples"))
    elif main == "input_features" and hasattr(config, "num_mel_bins"):
        yield Port(main, real, ("batch", config.num_mel_bins, 2 * config.max_source_positions))
    else:
        return
    if config.is_encoder_decoder and "decoder_input_ids" in parameters:
        yield Port("decoder_input_ids", integer, ("batch", "decoder_sequence"), words)


def _cache(keywords: Tensors) -> Any:
    """Takes the parts of a cache out of `keywords`, and makes one of them. None if there are none."""
    caches: dict[str | None, Any] = {}
    found = sorted(filter(None, map(_PAST.fullmatch, keywords)), key=lambda each: int(each[1]))
    for each in found:
        keys, values = keywords.pop(each[0]), keywords.pop(each[0].removesuffix("key") + "value")
        cache = caches.setdefault(each[2], transformers.DynamicCache())
        if keys.numel():
            cache.update(keys, values, int(each[1]))
    if "decoder" in caches:
        return transformers.EncoderDecoderCache(
            caches["decoder"], caches.get("encoder", transformers.DynamicCache())
        )
    return caches.get(None)


def _present(cache: Any) -> Iterator[tuple[str, Any]]:
    parts = {"": cache}
    if isinstance(cache, transformers.EncoderDecoderCache):
        parts = {"decoder.": cache.self_attention_cache, "encoder.": cache.cross_attention_cache}
    for prefix, part in parts.items():
        for number, layer in enumerate(getattr(part, "layers", ())):
            yield f"present.{number}.{prefix}key", getattr(layer, "keys", None)
            yield f"present.{number}.{prefix}value", getattr(layer, "values", None)
