"""What users have seen or stored stays as it is. See record.py."""

import pickle

import pytest

import isomorph as iso
from tests.golden import cases

STORED = cases.FOLDER / "stored"


@pytest.mark.parametrize("name", cases.COMMANDS)
def test_the_command_prints_what_it_did(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases.write_files(tmp_path)
    expected = (cases.FOLDER / f"{name}.txt").read_text(encoding="utf-8")
    assert cases.transcript(cases.COMMANDS[name]).splitlines() == expected.splitlines()


@pytest.mark.parametrize("name", ["models", "graphs", "values"])
@pytest.mark.parametrize("suffix", ["iso", "pickle"])
def test_stored_values_open_whole(name, suffix):
    data = (STORED / f"{name}.{suffix}").read_bytes()
    loaded = iso.loads(data) if suffix == "iso" else pickle.loads(data)
    expected = (STORED / f"{name}.fingerprint").read_text().strip()
    assert iso.fingerprint(loaded, map_free_vars=True) == expected
    assert iso.fingerprint(cases.stored_values()[name], map_free_vars=True) == expected


@pytest.mark.parametrize("suffix", ["iso", "pickle"])
def test_a_stored_model_keeps_what_its_reports_need(suffix):
    data = (STORED / f"models.{suffix}").read_bytes()
    stored, *_ = iso.loads(data) if suffix == "iso" else pickle.loads(data)
    fresh, other = (iso.onnx.load(cases.MODELS[name]) for name in ("network", "retrained"))
    assert str(iso.diff(stored, other)) == str(iso.diff(fresh, other))
    assert "weight w" in str(iso.diff(stored, other))


def test_pickled_diffs_open():
    for (stored, report), fresh in zip(
        pickle.loads((STORED / "diffs.pickle").read_bytes()), cases.diffs(), strict=True
    ):
        assert isinstance(stored, iso.Diff)
        assert str(stored) == report
        old, new = stored.to_json(), fresh.to_json()
        assert (old["changes"], old["names"], old["notes"]) == (new["changes"], new["names"], new["notes"])
        assert [(each.kind, each.left, each.right) for each in stored] == [
            (each.kind, each.left, each.right) for each in fresh
        ]
