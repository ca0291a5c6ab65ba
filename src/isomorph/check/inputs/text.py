"""Inputs from real sentences, through the tokenizer of a model that has one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from isomorph.check.inputs.draws import Generator, Probe
from isomorph.check.inputs.sizes import Choice
from isomorph.programs.errors import ModelError
from isomorph.runtimes.runner import Feeds, Runner


def from_text(
    text: Sequence[str], runners: Sequence[Runner], generator: Generator, sizes: Choice
) -> list[Feeds]:
    """One set of inputs for each sentence. `sizes` are the ordinary ones."""
    free = generator.sizes
    tokens = max(generator.ports, key=lambda port: port.limit or 0, default=None)
    if tokens is None or not tokens.limit:
        raise ModelError("--text: the models have no input that indexes a vocabulary")
    runs: list[Feeds] = []
    for ids in _tokenised(text, runners):
        if max(ids) >= tokens.limit:
            raise ModelError(
                f"--text: the tokenizer gives {max(ids)}, and the table has {tokens.limit:,} rows"
            )
        own = dict.fromkeys(free.batches, 1) | dict.fromkeys(free.pasts, 0)
        own |= dict.fromkeys(free.tokens, len(ids))
        feeds = dict(generator.draw(Probe({**sizes, **own}, padding="none")))
        shape = feeds[tokens.name].shape
        padding = max(shape[-1] - len(ids), 0)  # If the length is fixed.
        for port in generator.ports:
            array = feeds[port.name]
            if port is tokens:
                array[...] = np.pad(ids, (0, padding))[: shape[-1]]
            elif array.shape == shape and port.role == "mask":
                array[..., shape[-1] - padding :] = generator.are_masks_inverted
            elif array.shape == shape and port.limit and not port.role:  # The types of tokens.
                array[...] = 0
        runs.append(feeds)
    return runs


def _tokenised(sentences: Sequence[str], runners: Sequence[Runner]) -> list[list[int]]:
    # A Hugging Face folder has the original tokenizer, so it comes first.
    ranked = sorted(runners, key=lambda each: not (each.is_file and Path(each.name).is_dir()))
    if (tokenizer := next(filter(None, (each.tokenizer for each in ranked)), None)) is None:
        raise ModelError("--text needs a tokenizer.json in a model's folder, or in the one above that")
    if not (found := [ids for each in sentences if each.strip() and (ids := tokenizer(each, True))]):
        raise ModelError("--text: there is no text")
    return found
