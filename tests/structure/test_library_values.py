"""Frames, sparse arrays, types and the like: equality, fingerprints, diffs and saved files agree."""

import argparse
import array
import collections.abc
import dataclasses
import functools
import itertools
import math
import operator
import re
import subprocess
import sys
import typing
from types import MappingProxyType

import pytest

import isomorph as iso
from tests.structure.verdicts import assert_different, assert_refused, assert_same


def standard():
    t = typing
    return [
        *[re.compile("a"), re.compile("b"), re.compile("a", re.I), re.compile(b"a")],
        *[
            list[int],
            list[str],
            set[int],
            t.List[int],
            t.List,
            tuple[int, ...],
            tuple[()],
            dict[str, list[int]],
        ],
        *[t.Optional[int], int | str, t.Literal[1], t.Literal[True], t.Literal["a", "b"], t.Any],
        *[t.Annotated[int, "a"], t.Annotated[int, "b"], t.ClassVar[int], t.Final[int], t.ForwardRef("A")],
        *[t.Callable[[int], str], t.Callable[..., str], collections.abc.Callable[[int], str]],
        *[collections.abc.Sequence[int], type[int], type(None), None],
        *[argparse.Namespace(a=1), argparse.Namespace(a=2), argparse.Namespace(b=1)],
        *[MappingProxyType({"a": 1}), MappingProxyType({"a": 2}), {"a": 1}],
        *[array.array("i", [1]), array.array("l", [1]), array.array("i", [2]), array.array("d", [-0.0])],
        *[functools.partial(max, 1), functools.partial(min, 1), functools.partial(max, key=1)],
        *[len, math.sin, operator.add, str.upper, int.__add__],
    ]


def generators():
    random = pytest.importorskip("numpy").random
    used, legacy = random.default_rng(0), random.RandomState(0)
    used.random(), legacy.normal()
    others = [random.Generator(bits(0)) for bits in (random.MT19937, random.Philox, random.SFC64)]
    once, twice, restored = random.default_rng(0), random.default_rng(0), random.default_rng(2)
    once.spawn(1), twice.spawn(2)
    restored.bit_generator.state = used.bit_generator.state
    twister = random.Generator(random.MT19937(0))
    twister.random(1000)
    others += [once, twice, restored, twister, random.Generator(random.Philox(key=1))]
    return [random.default_rng(0), random.default_rng(1), used, random.RandomState(0), legacy, *others]


def masked_arrays():
    np = pytest.importorskip("numpy")
    fills = {"i1": [1, 2], "f2": [0.0, -0.0, math.nan], "U2": ["a"], "O": [0, "a"], "i4,f2": [(1, 2), (1, 3)]}
    return [
        np.ma.array(np.zeros(2, dtype), mask=[True, False], fill_value=fill, hard_mask=is_hard)
        for dtype in fills
        for fill in (None, *fills[dtype])
        for is_hard in (False, True)
    ]


def frames():
    pd = pytest.importorskip("pandas")
    days = pd.date_range("2020-01-01", periods=2)
    columns = [
        *[
            pd.Series([1, 2], dtype=dtype)
            for dtype in ("int64", "int32", "float64", "Int64", object, "category")
        ],
        *[pd.Series(["a", None], dtype=dtype) for dtype in (object, "string", "category")],
        *[pd.Series([1, None], dtype="Int64"), pd.Series([1, 0], dtype="Int64"), pd.Series([1, 2], name="a")],
        pd.Series(pd.Categorical([1, 2], ordered=True)),
        *map(pd.Series, (days, days.tz_localize("UTC"), days.tz_localize("Europe/Paris"), days.to_period())),
        *map(pd.Series, (days - days, pd.interval_range(0, 2))),
    ]
    indexes = [
        *[pd.Index([1, 2]), pd.Index([1, 2], name="a"), pd.RangeIndex(1, 3), pd.Index(["a", "b"])],
        *[days, pd.DatetimeIndex(list(days)), pd.MultiIndex.from_tuples([(1, "a"), (1, "b")])],
    ]
    tables = [
        *[pd.DataFrame({"a": [1, 2], "b": [3, 4]}), pd.DataFrame({"b": [3, 4], "a": [1, 2]})],
        *[pd.DataFrame([[1, 3], [2, 4]], columns=["a", "a"]), pd.DataFrame(), pd.DataFrame(index=[1])],
        *[pd.DataFrame({"a": [1, 2]}, index=index) for index in indexes],
    ]
    return [*columns, *indexes, *tables, pd.Timestamp("2020-01-01"), pd.Timedelta(1), pd.NA, pd.NaT]


def sparse_arrays():
    sparse = pytest.importorskip("scipy.sparse")
    kinds = (
        "bsr_array",
        "coo_array",
        "csc_array",
        "csr_array",
        "csr_matrix",
        "dia_array",
        "dok_array",
        "lil_array",
    )
    others = [
        [[1, 0], [0, 3]],
        [[1, 0], [2, 0]],
        [[1.0, 0], [0, 2]],
        [[1, 0, 0], [0, 2, 0]],
        [[0, 0], [0, 0]],
    ]
    import numpy as np

    return [*[getattr(sparse, kind)(np.diag([1, 2])) for kind in kinds], *map(sparse.csr_array, others)]


def torch_values():
    torch = pytest.importorskip("torch")
    eye, aten = torch.eye(2), torch.ops.aten
    scales, zeros = torch.tensor([0.5, 0.25]), torch.tensor([0, 0])
    return [
        *[
            eye,
            eye.to_sparse(),
            (2 * eye).to_sparse(),
            eye.flip(0).to_sparse(),
            eye.to_sparse_csr(),
            eye.to_sparse_csc(),
        ],
        *[torch.quantize_per_tensor(eye, *each, torch.qint8) for each in ((0.5, 0), (0.25, 0), (0.5, 1))],
        *[torch.quantize_per_channel(eye, scales, zeros, axis, torch.qint8) for axis in (0, 1)],
        *[
            torch.relu,
            torch.abs,
            torch.Tensor.add,
            torch.nn.functional.gelu,
            aten.add,
            aten.add.Tensor,
            aten.add.Scalar,
        ],
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        standard,
        generators,
        masked_arrays,
        frames,
        sparse_arrays,
        pytest.param(torch_values, marks=pytest.mark.sweep),
    ],
)
def test_each_value_equals_its_copy_and_no_other(make, fallbacks):
    values = make()
    for value, twin in zip(values, make(), strict=True):
        for copy in (twin, iso.loads(iso.dumps(value))):
            assert type(copy) is type(value) and iso.structural_equal(value, copy), value
            assert iso.fingerprint(copy) == iso.fingerprint(value)
            assert iso.structural_hash(copy) == iso.structural_hash(value)
    assert len(set(map(iso.fingerprint, values))) == len(values)
    for a, b in itertools.combinations(values, 2):
        assert not iso.structural_equal(a, b) and str(iso.diff(a, b)), (a, b)
    assert fallbacks == []


def test_fingerprints_hold_in_another_process_which_imports_no_library():
    script = """if True:
        import sys, isomorph as iso
        print(iso.fingerprint(iso.loads(sys.stdin.buffer.read())))
        assert not {"numpy", "pandas", "scipy", "torch"} & sys.modules.keys()
    """
    printed = subprocess.check_output([sys.executable, "-c", script], input=iso.dumps(standard()))
    assert printed.decode().strip() == iso.fingerprint(standard())


def test_a_loaded_generator_goes_on_where_it_stood():
    for generator in generators():
        assert iso.loads(iso.dumps(generator)).normal() == generator.normal()


def test_a_loaded_generator_spawns_the_same_children():
    generator = generators()[0]
    generator.spawn(3)
    assert iso.loads(iso.dumps(generator)).spawn(1)[0].random() == generator.spawn(1)[0].random()


@pytest.mark.filterwarnings("ignore")
def test_a_masked_array_keeps_its_fill_value():
    for value in masked_arrays():
        before, loaded = iso.fingerprint(value), iso.loads(iso.dumps(value))
        assert iso.structural_equal(loaded.filled(), value.filled()) and loaded.hardmask == value.hardmask
        assert value.fill_value is not None and iso.fingerprint(value) == before  # Reading it stores it.


def test_a_diff_names_the_fill_value():
    np = pytest.importorskip("numpy")
    plain, filled, other = np.ma.array([1]), np.ma.array([1], fill_value=7), np.ma.array([2], fill_value=8)
    [change] = iso.diff(plain, filled)
    assert re.fullmatch(r"i\d+\[1\]: fill_value unset -> .*7\)?", change.message)
    assert len(iso.diff(filled, other)) == 2 and len(iso.diff(filled, other, skip_tensor_content=True)) == 1


def test_a_loaded_frame_is_the_same_to_pandas():
    pd = pytest.importorskip("pandas")
    checks = {pd.DataFrame: pd.testing.assert_frame_equal, pd.Series: pd.testing.assert_series_equal}
    for value in frames():
        if type(value) in checks:
            checks[type(value)](iso.loads(iso.dumps(value)), value, check_exact=True)


def test_a_diff_names_the_column_and_the_row():
    pd = pytest.importorskip("pandas")
    a = pd.DataFrame({"size": [1, 2], "name": ["x", "y"]}, index=["p", "q"])
    b = a.assign(size=[1, 5], cost=0.5)
    assert [each.message for each in iso.diff(a, b)] == [
        "column 'cost' added",
        "column 'size', row 'q': 2 -> 5",
    ]


def test_a_diff_shows_cells_that_are_arrays_and_rows_with_levels():
    np, pd = pytest.importorskip("numpy"), pytest.importorskip("pandas")
    rows = pd.MultiIndex.from_arrays([[1, 1], [2, 3]])
    a, b = (pd.Series([np.array([1, last]), 0], rows) for last in (2, 3))
    [change] = iso.diff(a, b)
    assert change.message == "row (1, 2): array([1, 2]) -> array([1, 3])"


def test_a_diff_shows_a_float32_cell_as_it_was_written():
    pd = pytest.importorskip("pandas")
    [change] = iso.diff(pd.Series([1e-6], dtype="float32"), pd.Series([1e-5], dtype="float32"))
    assert change.message == "row 0: 1e-06 -> 1e-05"


def test_a_sparse_array_counts_by_content():
    sparse = pytest.importorskip("scipy.sparse")
    plain = sparse.coo_array(([3], ([0], [1])), shape=(2, 2))
    assert iso.structural_equal(plain, sparse.coo_array(([1, 2], ([0, 0], [1, 1])), shape=(2, 2)))
    [change] = iso.diff(plain, 2 * plain)
    assert "1 of 4 elements, first at [0,1]: 3 -> 6" in change.message


@pytest.mark.parametrize(
    "function", [eval, open, getattr, operator.call, functools.partial(exec, "1"), sys.exit]
)
def test_a_file_names_no_function_that_does_more_than_compute(function):
    with pytest.raises(iso.UnsupportedTypeError, match="cannot save the function"):
        iso.dumps(function)


@pytest.mark.parametrize("name", ["builtins.eval", "posix.system", "this.s", "numpy.load"])
def test_loading_refuses_such_a_name(name):
    from isomorph.structure.classes.callables import find_callable

    assert find_callable(name) is None and "this" not in sys.modules


@pytest.mark.parametrize(
    "make",
    [
        lambda: functools.partial(max, 1),
        lambda: pytest.importorskip("pandas").DataFrame({"a": [1]}),
        lambda: pytest.importorskip("pandas").Series([1]),
        lambda: pytest.importorskip("torch").nn.Parameter(pytest.importorskip("torch").ones(1)),
    ],
)
def test_an_attribute_on_a_librarys_value_counts_and_is_saved(make, fallbacks):
    plain, metres, feet = make(), make(), make()
    plain._note, metres.unit, feet.unit = 1, "m", "ft"
    assert_same(plain, make())
    assert_different(metres, plain)
    [change] = iso.diff(metres, feet)
    assert "'ft'" in change.message and fallbacks == []
    assert iso.loads(iso.dumps(metres)).unit == "m"
    metres.unit = feet.unit = lambda: 1  # Which a snapshot takes, though it has no fingerprint.
    assert iso.Code(functools.partial(id, metres)) != iso.Code(functools.partial(id, plain))


@pytest.mark.parametrize("cls", [collections.OrderedDict, collections.Counter])
def test_an_attribute_on_a_mapping_is_refused(cls):
    mapping = cls(a=1)
    mapping._metadata = 1
    assert_same(mapping, cls(a=1))
    mapping.unit = "m"
    assert_refused([mapping], match="attribute 'unit'", at="<root>[0]")


@dataclasses.dataclass
class Buffer(typing.Generic[typing.AnyStr]):
    size: int

    def empty(self):
        return typing.get_args(self.__orig_class__)[0]()


def test_type_arguments_count_if_the_class_reads_them():
    assert_different(Buffer[str](1), Buffer[bytes](1))
    assert iso.replace(Buffer[bytes](1), size=2).empty() == b""
    assert iso.loads(iso.dumps(Buffer[bytes](1)), types=[Buffer]).empty() == b""


@pytest.mark.parametrize("kind", ["coo", "csc", "csr", "dok", "lil"])
def test_a_stored_zero_counts_and_is_saved(kind):
    sparse = pytest.importorskip("scipy.sparse")
    edge, none = (sparse.coo_array(([0.0, 1.0], ([0, 1], [1, 0]))) for _ in range(2))
    none.eliminate_zeros()
    edge, none = edge.asformat(kind), none.asformat(kind)
    assert_different(edge, none)
    assert "stored_zeros" in iso.diff(edge, none)[0].message
    distances = [sparse.csgraph.dijkstra(each)[0, 1] for each in (iso.loads(iso.dumps(edge)), none)]
    assert distances == [0, math.inf]


@pytest.mark.parametrize(
    ("module", "name", "a", "b", "field"),
    [
        ("fractions", "Fraction", "cls(1, 2)", "cls(1, 3)", "numerator"),
        ("datetime", "date", "cls(2000, 1, 1)", "cls(2000, 2, 2)", "year"),
        ("re", "Pattern", "module.compile('a')", "module.compile('a', 2)", "pattern"),
    ],
)
def test_a_registration_wins_over_a_known_layout(module, name, a, b, field):
    """In a process of its own, since a registration lasts."""
    code = f"""
import isomorph as iso, {module} as module
cls = module.{name}
iso.register(cls, fields=[{field!r}], rebuild=lambda {field}: {a})
a, b = {a}, {b}
assert iso.structural_equal(a, b) and iso.fingerprint(a) == iso.fingerprint(b) and not iso.diff(a, b)
assert iso.loads(iso.dumps(b)) == a != b
"""
    subprocess.run([sys.executable, "-c", code], check=True)
