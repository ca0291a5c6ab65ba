"""The inputs that `check` makes, and those that the user gives."""

import json
from pathlib import Path

import numpy as np
import pytest

from isomorph import models
from tests.formats.onnx.models import model

TABLE = np.random.default_rng(0).standard_normal((5, 4)).astype(np.float32)
LOOKUP = model("y = Gather(table, ids)", "(int64[B, T] ids) => (float[B, T, 4] y)", table=TABLE)


def made(run, a, b=None, flags=""):
    status, _, errors = run(f"check --save-inputs in.npz {flags}", a, b or a)
    assert (status, errors) == (0, "")
    with np.load("in.npz") as archive:
        return dict(archive)


def test_sizes_are_small_and_distinct(run):
    proto = model("y = Neg(x)", "(float[B, S, T] x) => (float[B, S, T] y)")
    assert made(run, proto)["x"].shape == (2, 13, 11)
    assert made(run, proto, flags="--dim T=40")["x"].shape == (2, 13, 40)
    fixed = model("y = Neg(x)", "(float[1, 6, T] x) => (float[1, 6, T] y)")
    assert made(run, proto, fixed)["x"].shape == (1, 6, 13)


def test_a_size_may_be_a_formula_of_others(run):
    io = '(float[1, P] past, float[1, T] new, float[1, "P + T"] mask) => (float[1, ?] y)'
    proto = model("all = Concat<axis=1>(past, new)  y = Mul(all, mask)", io)
    mask = made(run, proto, flags="--dim P=10 --dim T=2")["mask"]
    assert mask.shape == (1, 12) and 0.5 < mask.mean() < 1


def test_sizes_that_contradict(run):
    a, b = (model("y = Neg(x)", f"(float[{size}] x) => (float[{size}] y)") for size in (2, 3))
    status, _, errors = run("check", a, b)
    assert status == 2 and "no inputs fit both models" in errors


def test_indices_stay_in_their_table(run):
    assert set(made(run, LOOKUP)["ids"].flat) == set(range(5))


def test_the_seed_decides(run):
    first, again, other = (made(run, LOOKUP, flags=f"--seed {seed}")["ids"] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_saved_inputs_give_the_same_error(run):
    pair = model("y = Relu(x)"), model("y = Elu(x)")
    first = json.loads(run("check --json --save-inputs in.npz --runs 5", *pair)[1])
    assert first["outputs"] == json.loads(run("check --json --inputs in.npz", *pair)[1])["outputs"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"id": np.ones((1, 2), np.int64)}, "there is no input named 'id'; the models take ids"),
        ({"ids": np.ones((1, 2), np.int32)}, "the input ids is i32, and must be i64"),
        ({"ids": np.ones(2, np.int64)}, "the input ids is i64[2], and A takes the shape [B,T]"),
        ({"ids": np.full((1, 2), 7)}, "the input ids holds 7, and indexes a table of 5 rows in A"),
        ({"ids": np.array([[{}]])}, "cannot be read: it holds Python objects, which are not unpickled"),
    ],
)
def test_inputs_that_do_not_fit(run, arrays, cause):
    np.savez("in.npz", **arrays)
    assert run("check --inputs in.npz", LOOKUP, LOOKUP) == (2, "", f"isomorph: in.npz: {cause}\n")


def test_files_that_hold_no_inputs(run):
    np.save("in.npy", np.ones(2))
    np.savez_compressed("whole.npz", ids=np.arange(4000).reshape(1, -1) % 5)
    data = bytearray(Path("whole.npz").read_bytes())
    data[90] ^= 0xFF
    Path("damaged.npz").write_bytes(data)
    for name, cause in [
        ("in.npy", "not an .npz"),
        ("gone.npz", "No such file"),
        ("damaged.npz", "cannot be"),
    ]:
        status, output, errors = run(f"check --inputs {name}", LOOKUP, LOOKUP)
        assert (status, output, errors.count("\n")) == (2, "", 1) and f"{name}: {cause}" in errors


def test_the_forms_of_inputs_in_python(tmp_path):
    ids = np.array([[0, 3]])
    np.savez(tmp_path / "unnamed.npz", ids)
    forms = [{"ids": ids}, (ids[:, ::-1],), {"ids": [[1, 2]]}, tmp_path / "unnamed.npz"]
    assert str(models.check(LOOKUP, LOOKUP, inputs=forms)).startswith("agree on 4 inputs")


@pytest.mark.parametrize("axis", [0, -2])
def test_ids_reach_the_changed_rows_along_either_spelling_of_an_axis(axis):
    table = np.random.default_rng(0).standard_normal((500, 4)).astype(np.float32)
    a, b = (
        model(f"y = Gather<axis={axis}>(table, ids)", "(int64[B, T] ids) => (float[B, T, 4] y)", table=each)
        for each in (table, table * (np.arange(500) < 400)[:, None])
    )
    assert models.check(a, b).reason == "fault"
