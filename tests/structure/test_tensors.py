"""Tensors of every layout, dtype and library."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import tvm_ffi

import isomorph as iso
from tests.structure.verdicts import assert_differ, assert_distinct, assert_refused, assert_same

SMALL = [
    cls
    for name in dir(ml_dtypes)
    if name[0] != "_" and isinstance(cls := getattr(ml_dtypes, name), type) and issubclass(cls, np.generic)
]
NUMBERS = ["?", "i1", "u1", "i2", "i4", "i8", "u8", "f2", "f4", "f8", "g", "c8", "c16", "G"]
DTYPES = [*NUMBERS, "S3", "U3", "T", "O", "m8[s]", "m8[ms]", "M8[D]", "i4,f8", *SMALL]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_layout_does_not_count_and_elements_do(dtype):
    array = np.array([[0, 1, 1], [1, 0, 0]]).astype(dtype)
    frozen = array.copy()
    frozen.flags.writeable = False
    for other in (np.asfortranarray(array), frozen, np.repeat(array, 2, 1)[:, ::2], array[::-1].copy()[::-1]):
        assert_same(array, other)
    assert_distinct(
        lambda: [array, array[::-1], array.reshape(3, 2), array[:0], array[:, :0], array[0, 0, ...]]
    )
    assert_distinct(lambda: [array[0, 0], array[0, 1], array[0, 1, ...]])
    assert_same(array, array[::-1], skip_tensor_content=True)
    assert_differ(array, array.T, skip_tensor_content=True)


@pytest.mark.parametrize("skip", [False, True])
def test_dtypes_count(skip):
    dtypes = [
        *DTYPES,
        "V2",
        "S4",
        np.dtype("i8", metadata={"unit": "m"}),
        np.dtypes.StringDType(na_object=None),
    ]
    for make in (np.dtype, lambda dtype: np.zeros(2, dtype), lambda dtype: np.zeros(0, dtype)):
        prints = {iso.fingerprint(make(dtype), skip_tensor_content=skip) for dtype in dtypes}
        keys = {iso.StructuralKey(make(dtype), skip_tensor_content=skip) for dtype in dtypes}
        assert len(prints) == len(keys) == len(dtypes)


@pytest.mark.parametrize("code", ["i4", "f8", "g", "c16", "U3", "m8[s]", "i2,f4"])
def test_byte_order_counts_in_a_dtype_but_not_in_an_array(code):
    array = np.arange(4).astype(code)
    swapped = array.dtype.newbyteorder()
    assert_same(array, array.astype(swapped))
    assert_differ(array, array.view(swapped))
    assert_differ(array.dtype, swapped)


def test_padding_does_not_count():
    padded = np.full(32, 0xFF, np.uint8).view(np.dtype("i1,i8", align=True))
    padded["f0"], padded["f1"] = 1, 2
    packed = np.array([(1, 2)] * 2, "i1,i8")
    assert_same([padded, padded[0]], [packed, packed[0]])


def test_the_fields_of_a_record_count_with_their_types():
    fields = [("a", "U1"), ("a", "U2"), ("b", "U1"), (("title", "a"), "U1"), ("a", "U1", 0), ("a", "i4", 0)]
    assert_distinct(lambda: [np.zeros(1, [field]) for field in fields])
    assert_distinct(lambda: [np.zeros(1, [field])[0] for field in fields])


def test_fields_that_overlay_a_scalar_are_refused():
    assert_refused(np.zeros(1, (np.int32, {"names": ["low"], "formats": ["i1"], "itemsize": 4})))


def test_elements_go_by_bits_and_scalars_by_the_rule_for_floats():
    nans = np.array([0x7FC00000, 0x7FC00001], np.uint32).view(np.float32)
    assert_differ(nans[:1], nans[1:])
    assert_same(nans[0], nans[1])
    assert_distinct(
        lambda: [np.float32(0), np.float32(-0.0), np.float64(0), 0.0, np.array(0.0), np.array(-0.0)]
    )
    assert_distinct(lambda: [np.datetime64("NaT", "s"), np.timedelta64("NaT", "s"), np.str_("a"), "a"])
    assert_differ(np.float32(1), np.float32(2), skip_tensor_content=True)


@pytest.mark.parametrize(
    "cls", [np.complex64, np.clongdouble, *(c for c in SMALL if "complex" in c.__name__)]
)
def test_a_nan_hides_no_other_part_of_a_complex_scalar(cls):
    assert_distinct(lambda: [cls(complex(np.nan, 1)), cls(complex(np.nan, 2)), cls(complex(1, np.nan))])


def test_object_arrays_hold_values():
    def holding(item):
        array = np.empty(1, object)
        array[0] = item
        return array

    assert_distinct(lambda: [holding(item) for item in (1, 1.0, [1], np.arange(2), np.arange(1, 3))])
    assert_refused({"w": holding(object())}, at="<root>['w']")
    loop = holding(None)
    loop[0] = loop
    assert_refused(loop, iso.CycleError)
    loop[0] = None


def test_a_memmap_is_an_array(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6))
    assert_same(np.load(tmp_path / "a.npy", mmap_mode="r"), np.arange(6))


def test_a_mask_counts():
    masked = np.ma.masked_array
    assert_same(masked([1, 2]), masked([1, 2], [0, 0]))
    assert_distinct(lambda: [np.array([1, 2]), *(masked([1, 2], m) for m in ([0, 0], [0, 1])), np.ma.masked])


def test_unknown_subclasses_are_refused():
    quantity = np.zeros(1).view(type("Quantity", (np.ndarray,), {}))
    for value in (quantity, np.ma.masked_array(quantity), type("Metres", (np.float64,), {})(1)):
        assert_refused(value)


@pytest.mark.parametrize("shape", [(700_001,), (3, 300_001), (1001, 701), (2, 2, 300_000)])
def test_every_block_of_a_large_array_is_read(shape):
    array = np.arange(np.prod(shape)).reshape(shape)
    other = np.asfortranarray(array).copy("F")
    assert_same(array, other)
    for position in (0, array.size // 2, array.size - 1):
        other.flat[position] += 1
        assert_differ({"w": array}, {"w": other}, at="<root>['w']")
        other.flat[position] -= 1


def test_a_view_is_read_in_bounded_memory():
    view = np.broadcast_to(np.arange(1024), (16 * 1024, 1024))
    tracemalloc.start()
    try:
        assert_same(view, view[::-1])
        assert tracemalloc.get_traced_memory()[1] < view.nbytes / 8
    finally:
        tracemalloc.stop()


class Producer:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldProducer(Producer):
    def __dlpack__(self):
        return self.array.__dlpack__()


@pytest.mark.parametrize("wrap", [Producer, OldProducer, tvm_ffi.from_dlpack])
def test_any_dlpack_producer(wrap):
    square = np.arange(4).reshape(2, 2)
    arrays = [
        square,
        square.T,
        square[::-1],
        square.ravel(),
        square.view("f8"),
        square[:0],
        square[0, 0, ...],
    ]
    assert_distinct(lambda: [square, *map(wrap, arrays)])
    assert_same(wrap(square), wrap(np.asfortranarray(square)))
    assert_same(wrap(square), wrap(square + 1), skip_tensor_content=True)


def test_producers_that_cannot_be_understood_are_refused():
    class Quantity(Producer):
        pass

    assert_refused(Quantity(np.zeros(1)))
    assert_refused([Producer(np.array(["text"]))], at="<root>[0]")


def test_a_local_producer_class_has_no_fingerprint():
    def make():
        return type("Local", (Producer,), {"__dlpack__": Producer.__dlpack__})(np.zeros(1))

    assert not iso.structural_equal(make(), make())
    with pytest.raises(iso.StructureError, match="identity"):
        iso.fingerprint(make())


@pytest.mark.parametrize(
    "name", ["bool", "int8", "uint16", "float32", "bfloat16", "float8_e4m3fn", "complex64"]
)
def test_torch_layouts(torch, name):
    tensor = torch.tensor([[0, 1, 1], [1, 0, 0]]).to(getattr(torch, name))
    assert_same(tensor, tensor.T.contiguous().T)
    assert_same(tensor[:1, 1], tensor[1, :1])
    assert_distinct(lambda: [tensor, tensor.T, tensor[0], tensor[1], tensor[0, 0], tensor[0, 1], tensor[:0]])
    assert_same(tensor[0], tensor[1], skip_tensor_content=True)


def test_torch_lazy_views_and_parameters(torch):
    z = torch.tensor([1 + 2j])
    assert_same([z.conj(), z.conj().imag], [torch.tensor([1 - 2j]), torch.tensor([-2.0])])
    assert_same(torch.nn.Parameter(torch.ones(2)), torch.ones(1).expand(2))
    assert_distinct(
        lambda: [torch.zeros(1), torch.zeros(1).int(), np.zeros(1, "f4"), torch.float32, torch.int32]
    )
    assert_distinct(lambda: [torch.Size([1]), (1,), torch.device("cpu"), torch.device("cpu", 0)])


def test_reading_a_torch_tensor_leaves_it_resizable(torch):
    tensor = torch.zeros(2)
    iso.structural_hash(tensor)
    assert tensor.resize_(1000).shape == (1000,)


@pytest.mark.filterwarnings("ignore")
def test_torch_tensors_that_cannot_be_read_are_refused(torch):
    dense = torch.eye(2)
    assert_refused(torch.nested.nested_tensor([dense[0], dense[0, :1]]))
    assert_refused(torch.quantize_per_tensor(dense, 0.1, 0, torch.quint4x2))
    assert_refused(dense.as_subclass(type("Quantity", (torch.Tensor,), {})))
    assert_refused([dense.to("meta")], iso.StructureError, "meta", at="<root>[0]")
    assert_same(dense.to("meta"), dense, skip_tensor_content=True)


def test_jax_arrays(jax):
    host = np.arange(4, dtype="f4").reshape(2, 2)
    arrays = [host, host.T, host.ravel(), host[0, 0], *map(host.astype, ("i4", "bfloat16", "int4"))]
    assert_distinct(lambda: [host, *map(jax.device_put, arrays)])
    assert_same(jax.device_put(host), jax.device_put(host + 1), skip_tensor_content=True)


def test_a_weak_type_counts_and_is_saved(jax):
    jnp = jax.numpy
    for weak in (
        jnp.asarray(2),
        jnp.asarray(-0.0),
        jnp.asarray(1e-45),
        jnp.full((2, 0), 1j),
        jnp.full(3, np.nan),
    ):
        strong = jax.device_put(np.asarray(weak))
        assert weak.weak_type and not strong.weak_type
        assert_differ(weak, strong)
        assert_differ(weak, strong, skip_tensor_content=True)
        for array in (weak, strong):
            loaded = iso.loads(iso.dumps(array))
            assert loaded.weak_type == array.weak_type
            assert_same(loaded, array)
    assert "dtype weak i32 -> i32" in str(iso.diff(jnp.asarray(2), jnp.asarray(2, "int32")))


def test_a_deleted_jax_array_is_refused(jax):
    array = jax.numpy.ones(3)
    array.delete()
    assert_refused([array], iso.StructureError, "deleted", at="<root>[0]")
    assert_same(array, jax.numpy.ones(3), skip_tensor_content=True)


def test_jax_tracers_and_random_keys_are_refused(jax):
    assert_refused(jax.random.key(0))
    jax.eval_shape(assert_refused, np.zeros(2, "f4"))


def test_numpys_functions_go_by_identity():
    assert iso.structural_equal([np.sum, np.add], [np.sum, np.add])
    assert len({iso.fingerprint(each) for each in (np.sum, np.mean, np.linalg.norm, np.add)}) == 4
