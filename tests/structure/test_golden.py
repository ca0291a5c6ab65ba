"""Fingerprints are kept on disks. If one of these changes, the encoding needs a new prefix."""

import pytest

import isomorph as iso
from tests.structure import oracle
from tests.structure.language import Add, Call, Fn, Let, Loop, Op, Var

n = Var("n")
x, y = Var("x", ("f32", n)), Var("y")
call = Call(Op("add"), (x, 1))
loop = Loop("again")
loop.body = Call(loop, ())

VALUES = {
    "constants": (None, True, False, ...),
    "ints": (0, -1, 64, 2**63 - 1, -(2**63), 2**63, -(2**71)),
    "floats": (0.0, -0.0, 1.5, float("inf"), float("nan")),
    "text": ("", "é\ud800", b"\0\xff"),
    "long text": ("a" * 509, "a" * 510, "€" * 256, "€" * 257, b"a" * 510),
    "512 bytes": [None] * 508,
    "513 bytes": [None] * 509,
    "keys": {"b": 0, "a": 1, 10: 2, 9: 3, (1,): 4, (0, 0): 5, 0.5: 6, 2.0: 7, None: 8, Add(1, 2): 9},
    "containers": [{1}, frozenset({1}), iso.Map({1: 2})],
    "def": Fn((x,), Add(x, n)),
    "def-simple": Fn(n, [Let(x, 1), Add(x, x)]),
    "dag": Fn(x, (call, call)),
    "cycle": loop,
    "variable keys": Fn((y, x), {x: 0, y: 1, call: 2, Call(0, y): 3}),
    "structural key": Fn(y, iso.StructuralKey([y, y], map_free_vars=True)),
}

GOLDEN = {
    "constants": "iso1-7f84626387a6aac94fd115b0165af01dd23ad12221e040215c3e45c5727823ed",
    "ints": "iso1-64b89220a93791d911ca029443af388fb27717c412d31ed4d17649a2bcd3006b",
    "floats": "iso1-c71aacdcc5f128300c18fcbf39f3ec2e21851f3504770ba46b643bb5546489cc",
    "text": "iso1-9e067909cbcf1b504f70367f6f0f7d85f59f0b27953920d592c346ce32383d86",
    "long text": "iso1-788d45ac9723d850ab5ae33aeb27fb2df8d9313961b45c28a2ba6ba6fa3ad4b1",
    "512 bytes": "iso1-1143a47f9d2898d36a8f50877cbd0c6a540afda388cb7789ae6fa1574bdfb102",
    "513 bytes": "iso1-124ccf3b5f65a9e8ac36b36889b622df9bf87e440ea4e1348f012645e9d65787",
    "keys": "iso1-bb7cf007d6f5a2f020cf591c771cd8fe0aec88b41c5118e6b62c56170e3fd220",
    "containers": "iso1-a5d3d63c6f3c161a26ad334fd71b2385c678bb79b39fc06afeda855158ebdd57",
    "def": "iso1-aa6e9383bdff1c425004aee5089a4847f75af49aad2db0bb6ca109622b12d972",
    "def-simple": "iso1-63af04e3a50a93c63a938e11a496b4c7bd7c439f608c0af85dd0e635aff127d8",
    "dag": "iso1-bc393a1539ce7532ccd6f70d5fc183f8bd42deb8bd8a21a7243fbb13ff2b64c6",
    "cycle": "iso1-88953d7696ace7c580025c4454ffe0b63b1018f81806ab4a3402cb81c417df75",
    "variable keys": "iso1-41930052431de1150441f4f00f11b76a7eda65fa5c2116567cfd1e62032ca121",
    "structural key": "iso1-f7832cbc71eab232575a426f9900c6178628c709be25ab91f4d2fe59c8b2b0e5",
}

# By (map_free_vars, skip_tensor_content).
GOLDEN_NONE = {
    (False, False): "iso1-73a8a2197cf9cb96f27365ab698bd6c42a936661bd10ff6a22efafe12831bba7",
    (False, True): "iso1-8cb8337296ecb1494750b4c7f483b6afd3eff4795b7128acbb1be4b016d4800b",
    (True, False): "iso1-6bcffda547a5fec687f3a5fd4438498c3021c12614b91585b08d22c788769329",
    (True, True): "iso1-f05c52e6bbc27ff8de6a0f4a02ca3ad5c85a468aa08f061b84bfaf7ab54edc30",
}


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("fingerprint", [iso.fingerprint, oracle.fingerprint], ids=["engine", "oracle"])
def test_golden_values(fingerprint, name):
    assert fingerprint(VALUES[name]) == GOLDEN[name]


@pytest.mark.parametrize("options", GOLDEN_NONE)
def test_the_options_count(options):
    assert iso.fingerprint(None, *options) == GOLDEN_NONE[options]
