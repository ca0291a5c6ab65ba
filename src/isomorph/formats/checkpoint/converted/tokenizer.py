"""The tokenizer of a folder beside that of its GGUF file.

The file may drop a token that has no row in the model.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from isomorph.formats.checkpoint.converted.settings import MATCHED_WHOLE, TOKEN_TYPES, Setting, plain
from isomorph.formats.checkpoint.model import FILES, Checkpoint, ModelFolder
from isomorph.programs.named.values import JsonFile, RawFile

_SCORES = "tokenizer.ggml.scores"  # Not compared, and long.
# Whether llama.cpp adds a start token if the file does not say, by the commonest pre-tokenizers.
_ADDS_START = {"llama-bpe": True, "tekken": True} | dict.fromkeys(("gpt-2", "olmo", "qwen2", "smollm"), False)


class Tokenizer:
    """Reads both models' tokenizers."""

    def __init__(self, folder: ModelFolder, gguf: Checkpoint) -> None:
        self._config = folder.config
        self._files: Mapping[str, Any] = folder.config.get(FILES, {})
        self._values = {key: plain(each) for key, each in gguf.values.items() if key != _SCORES}
        self._parsed: dict[str, dict[str, Any]] = {}

    @property
    def token_count(self) -> int | None:
        """One more than the highest id in the folder's tokenizer."""
        return 1 + max(ids.values()) if (ids := _ids(self._json("tokenizer.json"))) else None

    @property
    def added_ids(self) -> set[int]:
        """The ids of the tokens that the folder's tokenizer matches whole."""
        return set(_ids({"added_tokens": self._json("tokenizer.json").get("added_tokens")}).values())

    def settings(self, is_known: bool) -> list[Setting]:
        """Both sides' values, equal or not. `is_known` says that we have rules for the architecture."""
        around = self._added_around() if is_known else ()
        return [*self._tokens(is_known), *self._template(), *around]

    def _tokens(self, is_known: bool) -> Iterator[Setting]:
        tokenizer, config = self._json("tokenizer.json"), self._json("tokenizer_config.json")
        model, kind = _dict(tokenizer.get("model")), self._values.get("tokenizer.ggml.model")
        tokens, ids = self._values.get("tokenizer.ggml.tokens"), _ids(tokenizer)
        # The other kinds spell their tokens in ways of their own.
        if ids and kind in ("gpt2", "llama") and isinstance(tokens, tuple):
            names = {number: token for token, number in ids.items()}
            theirs = [str(each).replace("▁", " ") for each in tokens]
            # Converters fill gaps with names of their own, and may drop tokens that the model has no row for.
            ours = [names.get(number, each).replace("▁", " ") for number, each in enumerate(theirs)]
            rows = x if type(x := self._config.get("vocab_size")) is int else 0
            ours += [names[number] for number in sorted(names) if len(theirs) <= number < rows]
            yield Setting("tokenizer.json", "tokenizer.ggml.tokens", ours, theirs)
            if isinstance(types := self._values.get(TOKEN_TYPES), tuple):
                added = self.added_ids
                needed = [3 if i in added and x not in MATCHED_WHOLE else x for i, x in enumerate(types)]
                # llama.cpp mends the types of some tokens by their names, so a run decides.
                yield Setting("tokenizer.json", TOKEN_TYPES, needed, list(types), is_sure=False)
        if kind == "gpt2" and isinstance(merges := model.get("merges"), list):
            ours = [
                " ".join(str(x).replace(" ", "Ġ") for x in each) if type(each) is list else each
                for each in merges
            ]
            found = self._values.get("tokenizer.ggml.merges")
            yield Setting(
                "tokenizer.json",
                "tokenizer.ggml.merges",
                ours,
                list(found) if type(found) is tuple else found,
            )
        for name, key in (("eos", "eos"), ("bos", "bos"), ("unk", "unknown"), ("pad", "padding")):
            token = config.get(f"{name}_token")
            token = token.get("content") if isinstance(token, dict) else token
            left, number = f"{name}_token_id", self._config.get(f"{name}_token_id")
            if isinstance(token, str) and token in ids:
                left, number = "tokenizer_config.json", ids[token]
            found = self._values.get(right := f"tokenizer.ggml.{key}_token_id")
            if (type(number) is int and number >= 0) or (isinstance(number, list) and found not in number):
                # Other converters may choose another start token, or another of the config's end tokens.
                is_sure = name in ("eos", "bos") and (is_known or found is None)
                is_sure |= name == "eos" and found not in self._end_ids()
                yield Setting(left, right, number, found, is_sure)

    def _end_ids(self) -> list[object]:
        found = self._config.get("eos_token_id"), self._json("generation_config.json").get("eos_token_id")
        return [number for each in found for number in (each if isinstance(each, list | tuple) else [each])]

    def _added_around(self) -> Iterator[Setting]:
        """Whether a text gets a start token, and an end token."""
        if not (tokenizer := self._json("tokenizer.json")):
            return
        last = _dict(tokenizer.get("post_processor"))
        steps = list(map(_dict, x if isinstance(x := last.get("processors"), list) else [last]))
        forms = [x for each in steps if isinstance(x := each.get("single"), list) and x]
        is_sentencepiece = self._values.get("tokenizer.ggml.model") == "llama"
        start = is_sentencepiece or _ADDS_START.get(str(self._values.get("tokenizer.ggml.pre")))
        for name, at, default in (("bos", 0, start), ("eos", -1, False)):
            ours = any("SpecialToken" in _dict(x[at]) for x in forms) or any("cls" in x for x in steps)
            right = f"tokenizer.ggml.add_{name}_token"
            if (theirs := self._values.get(right, default)) is not None:
                # A default follows from the pre-tokenizer, which may itself be the fault.
                yield Setting("tokenizer.json", right, ours, theirs, is_sure=right in self._values)

    def _template(self) -> Iterator[Setting]:
        left, ours = "tokenizer_config.json", self._json("tokenizer_config.json").get("chat_template")
        if isinstance(file := self._files.get("chat_template.jinja"), RawFile):  # Which transformers prefers.
            left, ours = (
                "chat_template.jinja",
                bytes(file.data).decode(errors="replace").replace("\r\n", "\n"),
            )
        if isinstance(ours, list):
            ours = next((x.get("template") for x in map(_dict, ours) if x.get("name") == "default"), None)
        theirs = self._values.get("tokenizer.chat_template")
        yield Setting(left, "tokenizer.chat_template", ours, theirs, is_sure=ours is not None)

    def _json(self, name: str) -> dict[str, Any]:
        if name not in self._parsed:
            file = self._files.get(name)
            self._parsed[name] = _dict(json.loads(file.text)) if isinstance(file, JsonFile) else {}
        return self._parsed[name]


def _dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _ids(tokenizer: Mapping[str, Any]) -> dict[str, int]:
    """The id of each token in a tokenizer.json."""
    vocabulary, added = _dict(tokenizer.get("model")).get("vocab"), tokenizer.get("added_tokens")
    pairs = list(_dict(vocabulary).items())
    if isinstance(vocabulary, list):  # Of a unigram model, with a score beside each token.
        pairs = [(each[0], number) for number, each in enumerate(vocabulary) if each and type(each) is list]
    pairs += [(x.get("content"), x.get("id")) for x in map(_dict, added if isinstance(added, list) else ())]  # type: ignore[misc]
    return {token: number for token, number in pairs if type(token) is str and type(number) is int}
