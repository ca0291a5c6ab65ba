"""The state of the process that a call depends on without naming it, such as the time zone."""

import csv
import importlib
import linecache
import locale
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

IMPORTS = """
import csv, datetime, email.utils, functools, importlib.metadata, linecache, locale, logging, math, time
from importlib.util import find_spec
from time import mktime as seconds
log = logging.getLogger("passes.inner")
"""


@pytest.fixture
def returning(define):
    def run(expression, prelude=""):
        return define(f"{IMPORTS}{prelude}\n@cached()\ndef f(): return {expression}").f

    return run


def follows(f, change):
    """It is a hit until the change, and then gives what the function itself gives."""
    before = f()
    assert f.explain() == "hit"
    change()
    assert f() == f.__wrapped__() != before


@pytest.fixture
def set_zone():
    with pytest.MonkeyPatch.context() as patch:

        def run(name):
            patch.setenv("TZ", name)
            time.tzset()

        run("AAA0")
        yield run
    time.tzset()


@pytest.mark.parametrize(
    "expression",
    [
        "datetime.datetime.fromtimestamp(0).hour",
        "str(datetime.datetime(2020, 1, 1).astimezone())",
        "datetime.datetime(2020, 1, 1).timestamp()",
        "time.localtime(0).tm_hour",
        "time.ctime(0)",
        "seconds((2020, 1, 1, 0, 0, 0, 0, 0, 0))",
        "email.utils.formatdate(0, localtime=True)",
    ],
)
def test_the_time_zone(returning, set_zone, expression):
    follows(returning(expression), lambda: set_zone("BBB-9"))


def test_code_without_local_time_is_a_hit_in_any_zone(returning, set_zone):
    f = returning("math.sqrt(time.perf_counter() * 0)")
    f(), set_zone("BBB-9")
    assert f.explain() == "hit"


def test_a_memo_from_another_zone_is_not_stored(returning, set_zone):
    f = returning("hour()", "@functools.cache\ndef hour(): return datetime.datetime.fromtimestamp(0).hour")
    f(), set_zone("BBB-9")
    assert f.explain() == "miss: the time zone: changed"
    with pytest.warns(RuntimeWarning, match="cache_clear"):
        f()


@pytest.fixture
def c_locale():
    before = locale.setlocale(locale.LC_ALL)
    try:
        locale.setlocale(locale.LC_ALL, "C.UTF-8")
    except locale.Error:
        pytest.skip("needs the locale C.UTF-8")
    locale.setlocale(locale.LC_ALL, "C")
    yield
    locale.setlocale(locale.LC_ALL, before)


def test_the_locale(returning, c_locale, monkeypatch):
    formats = returning("format(1234, 'n')")
    formats(), locale.setlocale(locale.LC_NUMERIC, "C.UTF-8")
    assert formats.explain() == "miss: the locale: changed"
    follows(returning("locale.getlocale()"), lambda: locale.setlocale(locale.LC_CTYPE, "C.UTF-8"))
    monkeypatch.setenv("LC_ALL", "C")
    chosen = returning("locale.setlocale(locale.LC_TIME, ''), locale.setlocale(locale.LC_TIME, 'C')")
    follows(chosen, lambda: monkeypatch.setenv("LC_ALL", "C.UTF-8"))
    with pytest.warns(RuntimeWarning, match="the locale: changed"):
        returning("locale.setlocale(locale.LC_TIME, 'C.UTF-8')")()


def test_the_default_encoding(tmp_path, c_locale):
    (tmp_path / "a").write_bytes("é".encode())
    script = (
        "import isomorph as iso\nprint(iso.cache('c')(lambda: len(open('a', errors='replace').read()))())"
    )

    def run(name):
        variables = os.environ | {"LC_ALL": name, "PYTHONUTF8": "0"}
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=variables))

    assert (run("C.UTF-8"), run("C")) == (1, 2)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes files into a folder on the path."""
    (folder := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(folder)

    def run(name, text=""):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
        importlib.invalidate_caches()

    yield run
    sys.modules.pop("newcomer", None)


def test_a_module_that_is_installed_since(returning, install):
    f = returning("find_spec('newcomer') is not None")
    assert not f() and f.explain() == "hit"
    install("newcomer.py")
    assert f.explain() == "miss: the module newcomer: added" and f()
    importlib.import_module("newcomer")
    assert f.explain() == "hit"


def test_a_submodule_that_is_installed_since(returning, install):
    install("newcomer/__init__.py"), importlib.import_module("newcomer")
    follows(returning("bool(find_spec('.part', 'newcomer'))"), lambda: install("newcomer/part.py"))


def test_a_module_that_a_library_fails_to_import(returning, install):
    prelude = "import pickle\ndef has():\n try: return bool(pickle.loads(b'cnewcomer\\n__name__\\n.'))\n"
    f = returning("has()", prelude + " except ImportError: return False")
    f(), install("newcomer.py")
    assert f.explain() == "miss: the module newcomer: added"


def test_the_version_of_a_distribution(returning, install):
    def release(version):
        install("newcomer-1.dist-info/METADATA", f"Name: newcomer\nVersion: {version}\n")
        install("newcomer-1.dist-info/RECORD", "newcomer-1.dist-info/METADATA,,\n")

    release(1)
    follows(returning("importlib.metadata.version('newcomer')"), lambda: release(2))


def test_a_dialect_of_csv(returning):
    csv.register_dialect("ours", delimiter=";")
    try:
        f = returning("list(csv.reader(['a;b|c'], 'ours'))")
        follows(f, lambda: csv.register_dialect("ours", delimiter="|"))
    finally:
        csv.unregister_dialect("ours")


@pytest.mark.parametrize(
    "expression",
    [
        "log.isEnabledFor(10)",
        "log.level",
        "getattr(log, 'level')",
        "logging.getLogger('passes.inner').getEffectiveLevel()",
    ],
)
def test_a_logger_s_level_counts_for_code_that_asks(returning, caplog, expression):
    logs = returning("log.debug('a line')")
    logs()
    follows(returning(expression), lambda: caplog.set_level(logging.DEBUG, "passes.inner"))
    assert logs.explain() == "hit"


def test_the_level_of_a_logger_that_the_call_is_first_to_get(returning, caplog, tmp_path):
    f = returning(f"logging.getLogger('{tmp_path.name}.inner').isEnabledFor(10)")
    follows(f, lambda: caplog.set_level(logging.DEBUG, tmp_path.name))


def test_setting_up_logging_asks_for_no_level(returning, monkeypatch, caplog):
    caplog.set_level(logging.WARNING)  # Which is undone afterwards.
    monkeypatch.setattr(logging.root, "handlers", [])
    f = returning("logging.basicConfig(level=logging.INFO)")
    f()
    assert logging.root.level == logging.INFO and f.explain() == "hit"


def test_lines_that_linecache_holds_already(returning):
    Path("a").write_text("old\n"), linecache.getline(path := os.path.abspath("a"), 1)
    f = returning(f"linecache.getline({path!r}, 1)")
    Path("a").write_text("newer\n")
    follows(f, linecache.clearcache)
