"""`--text`: real sentences, through the tokenizer beside a model."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from isomorph import models
from tests.check.twins import language_model, normal
from tests.formats.onnx.models import model

tokenizers = pytest.importorskip("tokenizers")

WORDS = ["[UNK]", "the", "quick", "brown", "fox", "jumps"]


def write_tokenizer(folder, words=WORDS):
    vocabulary = {word: number for number, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.enable_padding(length=32)
    tokenizer.save(str(Path(folder, "tokenizer.json")))


def encoder(shape):
    return model(
        """e = Gather(table, input_ids)  k = Gather(types, token_type_ids)  s = Add(e, k)
        f = Cast<to=1>(attention_mask)  u = Unsqueeze(f, axes)  y = Mul(s, u)""",
        f"(int64[{shape}] input_ids, int64[{shape}] token_type_ids, int64[{shape}] attention_mask)"
        f" => (float[{shape}, 8] y)",
        table=normal(50, 8),
        types=normal(2, 8, seed=1),
        axes=[2],
    )


@pytest.mark.parametrize(
    ("shape", "ids", "mask"),
    [
        ("N, T", [1, 4, 0], [1, 1, 1]),
        ("1, 5", [1, 4, 0, 0, 0], [1, 1, 1, 0, 0]),
        ("1, 2", [1, 4], [1, 1]),
    ],
)
def test_a_sentence_becomes_the_inputs(run, shape, ids, mask):
    write_tokenizer(".")
    Path("text.txt").write_text("the fox sleeps\n")
    assert run("check --text text.txt --save-inputs used.npz", encoder(shape), encoder(shape))[0] == 0
    used = {name: each.tolist() for name, each in np.load("used.npz").items()}
    assert used == {"input_ids": [ids], "token_type_ids": [[0] * len(ids)], "attention_mask": [mask]}


def test_rounding_is_judged_on_all_the_sentences(run):
    write_tokenizer(".")
    Path("text.txt").write_text("the quick brown fox\n\nfox jumps\n")
    pair = language_model(), language_model("4 bits")
    document = json.loads(run("check --json --text text.txt", *pair)[1])
    given = models.check(*pair, inputs=[(np.array([ids]),) for ids in ([1, 2, 3, 4], [4, 5])]).to_json()
    assert document["verdict"].startswith("agree on 2 inputs and ") and "long" in document["probes"]
    assert document["outputs"] == given["outputs"] != models.check(*pair).to_json()["outputs"]


def test_the_probes_still_look_for_faults(run):
    write_tokenizer(".")
    Path("text.txt").write_text("the quick brown fox\n")
    spoilt = normal(50, 32, seed=3)
    spoilt[40] = 0
    status, output, _ = run("check --text text.txt", language_model(), language_model(table=spoilt))
    assert status == 1 and "with the rows in which a table differs" in output


@pytest.mark.parametrize(("text", "count"), [("the fox", "1 input "), (["the fox", "jumps"], "2 inputs ")])
def test_the_tokenizer_may_lie_in_the_folder_above_one_model(tmp_path, text, count):
    write_tokenizer(tmp_path)
    (tmp_path / "onnx").mkdir()
    onnx.save(language_model("float16"), path := tmp_path / "onnx" / "model.onnx")
    assert str(models.check(language_model(), path, text=text)).startswith(f"agree on {count}")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: Path("tokenizer.json").unlink(), "needs a tokenizer.json"),
        (lambda: Path("tokenizer.json").write_text("{"), "tokenizer.json: cannot be read as a tokenizer"),
        (lambda: write_tokenizer(".", [*map(str, range(60)), *WORDS]), "gives 64, and the table has 50 rows"),
        (lambda: Path("text.txt").write_text(" \n\n"), "there is no text"),
    ],
)
def test_bad_text_gets_one_line(run, spoil, cause):
    write_tokenizer(".")
    Path("text.txt").write_text("the fox\n")
    spoil()
    status, output, error = run("check --text text.txt", language_model(), language_model())
    assert (status, output) == (2, "") and cause in error and error.count("\n") == 1


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), ("binary", "not text in UTF-8")])
def test_a_file_that_cannot_be_read(run, capsys, name, cause):
    Path("binary").write_bytes(b"\xff\xfe")
    with pytest.raises(SystemExit, match="2"):
        run(f"check --text {name}", language_model(), language_model())
    assert f"{name}: {cause}" in capsys.readouterr().err


def test_a_missing_package_is_named(run, monkeypatch):
    write_tokenizer(".")
    Path("text.txt").write_text("the fox\n")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install tokenizers" in run("check --text text.txt", language_model(), language_model())[2]


def test_text_needs_a_vocabulary_and_generated_inputs():
    plain = model("y = Neg(x)")
    with pytest.raises(models.ModelError, match="no input that indexes a vocabulary"):
        models.check(plain, plain, text="the fox")
    with pytest.raises(models.ModelError, match="cannot go with --inputs"):
        models.check(plain, plain, text="the fox", inputs=(normal(2),))


def test_a_mask_that_holds_one_for_padding(run):
    body = """e = Gather(table, input_ids)  n = Not(padding_mask)  f = Cast<to=1>(n)  u = Unsqueeze(f, last)
        m = Mul(e, u)  y = ReduceSum<keepdims=0>(m, tokens)"""
    io = "(int64[2, 8] input_ids, bool[2, 8] padding_mask) => (float[2, 4] y)"
    proto = model(body, io, table=normal(50, 4), last=[2], tokens=[1])
    write_tokenizer(".")
    Path("text.txt").write_text("the fox sleeps\n")
    assert run("check --text text.txt --save-inputs used.npz", proto, proto)[0] == 0
    assert np.load("used.npz")["padding_mask"].tolist() == [[False] * 3 + [True] * 5] * 2
