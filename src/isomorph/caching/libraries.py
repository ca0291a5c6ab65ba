"""What we know of the functions through which a call reaches the world outside, by their public names.

Python's audit events show most reads. These tables hold what the events miss.

A new reader gets a row here, and one in tests/caching/readers.py.
"""

import sys
from collections.abc import Mapping
from functools import lru_cache
from types import FunctionType
from typing import Any, Literal, NamedTuple


class Watched(NamedTuple):
    """A function that a recording must see. `position` is that of its path, counting `self`."""

    action: Literal[
        "read", "write", "hdf5", "onnx", "sql", "stat", "lstat", "fstat", "access", "open", "cwd", "clock",
        "input", "network", "process", "variable", "set variable", "environment", "seed", "get state",
        "module", "lines",
    ]  # fmt: skip
    position: int = 0


def _all(owner: str, names: str, *fields: Any) -> dict[str, Watched]:
    return {f"{owner}.{name}": Watched(*fields) for name in names.split()}


_POLARS = "csv ipc parquet ndjson lines delta"
WATCHED: Mapping[str, Watched] = {
    **_all("os", "stat", "stat"),
    **_all("os", "lstat readlink", "lstat"),
    **_all("os", "fstat", "fstat"),
    **_all("os", "access", "access"),
    **_all("os", "open", "open"),
    **_all("os", "getcwd getcwdb", "cwd"),
    **_all("os._Environ", "__getitem__", "variable", 1),
    **_all("os._Environ", "__setitem__ __delitem__", "set variable", 1),
    **_all("os._Environ", "__iter__ __len__ __repr__", "environment"),
    # Each reads the clock unless it is given a time at that position.
    **_all("time", "time time_ns localtime gmtime ctime asctime", "clock"),
    **_all("time", "strftime", "clock", 1),
    **_all("time", "clock_gettime clock_gettime_ns", "clock"),  # For these, 0 stands for the wall clock.
    **_all("importlib.util", "find_spec", "module"),
    **_all("linecache", "getlines", "lines"),
    **_all("fileinput.FileInput", "__init__", "input", 1),
    **_all("socket.socket", "send sendall", "network"),
    **_all("ssl.SSLSocket", "send", "network"),
    **_all("multiprocessing.process.BaseProcess", "start", "process"),
    **_all("multiprocessing.connection.Connection", "_send_bytes", "process"),
    **_all("subprocess.Popen", "communicate", "process"),
    **_all("random.Random", "seed", "seed", 1),
    **_all("random.Random", "getstate", "get state", 1),
    **_all("numpy.random", "seed", "seed"),
    **_all("numpy.random", "get_state", "get state"),
    **_all("torch.random", "manual_seed", "seed"),
    **_all("torch.random", "get_rng_state initial_seed", "get state"),
    **_all("torch", "from_file UntypedStorage.from_file jit.load export.load", "read"),
    **_all("torch", "save jit.save jit.ScriptModule.save jit.RecursiveScriptModule.save", "write", 1),
    **_all("torch", "export.save", "write", 1),
    **_all("safetensors", "safe_open", "read"),
    **_all("safetensors", "serialize_file", "write", 1),
    **_all("onnxruntime.InferenceSession", "__init__", "onnx", 1),
    **_all("h5py.File", "__init__", "hdf5", 1),
    **_all("h5py", "is_hdf5", "read"),
    **_all("PIL", "ImageFont.FreeTypeFont.__init__ ImageCms.ImageCmsProfile.__init__", "read", 1),
    **_all("pyarrow", "CompressedInputStream dataset.parquet_dataset", "read"),
    **_all("pyarrow", "input_stream memory_map OSFile dataset.dataset feather.read_table", "read"),
    **_all("pyarrow", "csv.read_csv csv.open_csv json.read_json json.open_json parquet.read_table", "read"),
    **_all("pyarrow.parquet", "ParquetFile.__init__ ParquetDataset.__init__", "read", 1),
    **_all("pyarrow.ipc", "RecordBatchFileReader.__init__ RecordBatchStreamReader.__init__", "read", 1),
    **_all("pyarrow.orc", "ORCFile.__init__", "read", 1),
    **_all("pyarrow", "output_stream create_memory_map CompressedOutputStream csv.CSVWriter", "write"),
    **_all("pyarrow", "csv.write_csv feather.write_feather dataset.write_dataset", "write", 1),
    **_all("pyarrow", "parquet.ParquetWriter.__init__ orc.ORCWriter.__init__", "write", 1),
    **_all("pyarrow.ipc", "RecordBatchFileWriter.__init__ RecordBatchStreamWriter.__init__", "write", 1),
    **{f"polars.{verb}_{kind}": Watched("read") for verb in ("read", "scan") for kind in _POLARS.split()},
    **_all("polars", "read_json read_avro read_excel read_ods read_ipc_stream scan_lance", "read"),
    **_all("polars", "read_ipc_schema read_parquet_schema read_parquet_metadata", "read"),
    **_all("polars.DataFrame", "write_csv write_ipc write_ipc_stream write_parquet write_delta", "write", 1),
    **_all("polars.DataFrame", "write_json write_ndjson write_avro", "write", 1),
    **_all("polars.LazyFrame", "sink_csv sink_ipc sink_ndjson sink_parquet sink_delta", "write", 1),
    **_all("polars.SQLContext", "execute", "sql", 1),
    **_all("polars", "read_database_uri scan_iceberg", "network"),
    **_all("scipy.io", "mmread", "read"),
    # `mmwrite` may add a suffix to the name, which the second then gets.
    **_all("scipy.io", "mmwrite _fast_matrix_market._fmm_core.open_write_file", "write"),
    **_all("cv2", "imread", "read"),
    **_all("cv2", "imwrite", "write"),
}
# The keywords by which those take a path.
PATH_KEYWORDS = """
    path source sink file filename name where dest base_dir input_file output_file path_or_paths path_or_bytes
    f target fname font profile stream metadata_path query files
""".split()  # noqa: SIM905

# Objects that hold paths, and read them in native code where nothing can watch.
UNSEEN = frozenset(
    ("pyarrow._fs.FileSystem", "pyarrow._fs.LocalFileSystem", "pyarrow._dataset.FileSystemDataset")
)
# A wrapper that changes no result. PyTorch puts it around `manual_seed` when the first optimizer is made.
IDLE_WRAPPER = "_disable_dynamo.<locals>.inner"

# Readers that the audit events show. `Code` has no events, so it knows them by name.
_AUDITED = """
    os.listdir os.scandir os.walk glob.glob glob.iglob sqlite3.connect zipfile.ZipFile tarfile.open
    fileinput.input numpy.load numpy.loadtxt numpy.genfromtxt numpy.fromfile numpy.memmap PIL.Image.open
    onnx.load torch.load joblib.load scipy.io.loadmat scipy.sparse.load_npz openpyxl.load_workbook h5py.File
    onnxruntime.InferenceSession pyarrow.parquet.ParquetFile pyarrow.parquet.ParquetDataset
    pyarrow.feather.read_feather safetensors.numpy.load_file safetensors.torch.load_file pandas.ExcelFile
    pandas.HDFStore shelve.open
""".split()  # noqa: SIM905
_PANDAS = "csv table fwf excel json parquet feather orc hdf pickle xml html stata sas spss"
READERS = (
    *_AUDITED,
    *[f"pandas.read_{kind}" for kind in _PANDAS.split()],
    *[name for name, each in WATCHED.items() if each.action == "read" and not name.endswith("__")],
)

# Packages whose use of files is all in the tables or in the events, and which do not use PyTorch.
UNDERSTOOD = frozenset(
    "isomorph numpy pandas scipy pyarrow polars h5py safetensors PIL openpyxl yaml tqdm sympy".split()  # noqa: SIM905
)
# These look up the words of a string among their caller's variables. pandas wants an @ before them.
READS_CALLER = "pandas.eval", "numexpr", "patsy", "formulaic", "statsmodels", "duckdb", "polars.sql"
PARSES_ARGUMENTS = "parse_args", "parse_known_args", "parse_intermixed_args"  # Of `sys.argv`, by default.
# The methods of dates that read the clock, and the functions that do so when they are given such a word.
NOW = frozenset(("now", "today", "utcnow"))
PARSES_TIMES = "Timestamp", "to_datetime", "date_range", "Period", "datetime64"


class Place(NamedTuple):
    """Where a function of the tables lives."""

    name: str
    owner: Any  # A module or a class.
    attribute: str
    function: Any


def find(name: str) -> Place | None:
    """None unless it is loaded. It imports nothing, so it goes by no module's `__getattr__`."""
    package, *attributes = name.split(".")
    owner, found = None, sys.modules.get(package)
    for attribute in attributes:
        spaces = found.__mro__ if isinstance(found, type) else [found]
        members = (getattr(each, "__dict__", {}).get(attribute) for each in spaces)
        owner, found = found, next((each for each in members if each is not None), None)
    return None if found is None else Place(name, owner, attributes[-1], original(found))


class StandIn:
    """The base of what takes a native function's place while a call is recorded."""

    __wrapped__: Any


def original(function: Any) -> Any:
    return function.__wrapped__ if issubclass(type(function), StandIn) else function


class Loaded(NamedTuple):
    """The parts of the tables that are loaded. The last two are by address."""

    watched: list[Place]
    natives: dict[int, Place]  # Those of them that can be watched only by replacing each alias.
    readers: dict[int, Place]


def loaded() -> Loaded:
    return _loaded(len(sys.modules))


@lru_cache(maxsize=1)
def _loaded(_module_count: int) -> Loaded:
    watched = list(filter(None, map(find, WATCHED)))
    natives = {id(each.function): each for each in watched if type(each.function) is not FunctionType}
    return Loaded(watched, natives, {id(each.function): each for each in filter(None, map(find, READERS))})


forget_loaded = _loaded.cache_clear  # For after an import, during which a module may have been half filled.
