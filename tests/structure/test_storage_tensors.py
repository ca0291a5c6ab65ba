"""Arrays of every kind come back equal, and large ones are not copied."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import isomorph as iso
from isomorph import ir
from tests.structure.language import Add

NESTED = [(("title", "a"), ">i4"), ("b", [("c", "f2", (2, 2)), ("d", "U2")], (2,)), ("e", "g")]
DTYPES = [
    *map(np.dtype, [*"?bBhHiIlLqefdgFDG", ">f8", ">U2", "S3", "V5", "M8[ns]", "m8[3D]", NESTED]),
    np.dtype([("a", "u1"), ("b", "f8")], align=True),
    np.dtype("f4", metadata={"unit": "m"}),
    np.dtype([("a", "u1")], metadata={"unit": "m"}),
    *(np.dtype(c) for c in vars(ml_dtypes).values() if isinstance(c, type) and issubclass(c, np.generic)),
]


@pytest.fixture(params=["bytes", "file"])
def again(request, tmp_path):
    def again(value):
        if request.param == "bytes":
            back = iso.loads(iso.dumps(value))
        else:
            iso.save(value, tmp_path / "a.iso")
            back = iso.load(tmp_path / "a.iso")
        assert iso.structural_equal(back, value), value
        return back

    return again


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype, again):
    array = np.arange(1, 7).astype("S5" if dtype == "V5" else dtype).view(dtype).reshape(2, 3)
    again([dtype, array, array.T, array[:0], array[0, 0, ...], array[0, 1]])


def test_odd_arrays_and_scalars(again):
    objects = np.empty((2, 2), object)
    objects[0, 0], objects[0, 1], objects[1, 0] = [1, 2], Add(1, 2), np.arange(2)
    record = np.zeros(2, [("o", "O"), ("p", "O", (2,))])
    record["o"][0] = record["p"][0, 1] = [1, 2]
    masked = np.ma.array([1.0, 2.0], mask=[0, 1])
    for value in [
        *(objects, record, record[0], np.array(None), np.zeros((0, 2), object)),
        *(np.array(["a", "é" * 40], "T"), np.array(["a", None], np.dtypes.StringDType(na_object=None))),
        np.array(["a", np.nan], np.dtypes.StringDType(na_object=np.nan, coerce=False)),
        *(masked, np.ma.masked, np.ma.array(np.zeros(2, NESTED)), np.zeros(3, []), np.zeros(3, "V0")),
        *(np.float16("nan"), ml_dtypes.bfloat16("nan"), np.complex64(complex(np.nan, -0.0))),
        *(np.str_(""), np.str_("a\0"), np.bytes_(b"a\0"), np.void(b""), np.datetime64("NaT", "s")),
        *(
            np.dtype(("f4", (2,))),
            np.dtype(("i2", [("lo", "i1"), ("hi", "i1")])),
            np.dtype("T"),
            np.dtype("S"),
        ),
        np.array([0x7FC00001], "u4").view("f4"),
    ]:
        again(value)
    again(np.ma.array([1, 2]))[0] = np.ma.masked


def test_writability_and_sharing(again):
    fixed, free = np.arange(500), np.arange(500)
    fixed.flags.writeable = False
    a, b, c = again([fixed, free, free])
    assert b is c and b.flags.writeable and b.flags.aligned
    assert not a.flags.writeable


def test_loading_does_not_alias_a_mutable_buffer():
    array = np.arange(4)
    array.flags.writeable = False
    data = bytearray(iso.dumps(array))
    back = iso.loads(data)
    data[:] = bytes(len(data))
    assert back.tolist() == [0, 1, 2, 3]


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_large_tensors_are_not_copied(tmp_path):
    array, path = np.ones((2048, 2048), "f4"), tmp_path / "a.iso"
    for value in (array.T, ir.TensorValue(array)):
        assert peak(lambda value=value: iso.save(value, path)) < 0.4 * array.nbytes
        assert peak(lambda: iso.load(path)) < 1.1 * array.nbytes
    data = path.read_bytes()
    assert peak(lambda: iso.loads(data)) < 0.1 * array.nbytes


def test_pytorch(again):
    torch = pytest.importorskip("torch")
    for dtype in (torch.bool, torch.int64, torch.bfloat16, torch.float8_e4m3fn, torch.complex64):
        tensor = torch.arange(6).reshape(2, 3).to(dtype)
        again([dtype, tensor, tensor.T, tensor[:0], tensor[0, 1], tensor.shape, tensor.device])
    assert type(again(torch.nn.Parameter(torch.ones(2)))) is torch.nn.Parameter
    assert again(torch.ones(2)).add_(1).tolist() == [2, 2]
    with pytest.raises(iso.StructureError, match="meta"):
        iso.dumps(torch.ones(2, device="meta"))


def test_jax(again):
    jax = pytest.importorskip("jax")
    arrays = [np.arange(6).astype(name).reshape(2, 3) for name in ("bool", "int32", "bfloat16", "complex64")]
    again([jax.device_put(array) for array in (*arrays, np.float32(1), np.zeros(0, "f4"))])


def test_another_producer_is_refused():
    class Producer:
        def __dlpack__(self, **options):
            return np.arange(3).__dlpack__(**options)

    with pytest.raises(iso.UnsupportedTypeError, match=r"<root>\[0\].*convert it to NumPy"):
        iso.dumps([Producer()])
