"""Settings of the process that code reads without any event, such as the time zone.

What a snapshot reaches tells which of them a call may depend on.
"""

import _csv
import locale
import logging
import os
import sys
import time
from _locale import setlocale
from collections.abc import Callable, Iterator
from functools import lru_cache

from isomorph.caching.digests import digest, file_digest
from isomorph.caching.libraries import original
from isomorph.caching.snapshot.bytecode import READS_LEVEL
from isomorph.caching.snapshot.outside import Outside

_CATEGORIES = locale.LC_COLLATE, locale.LC_MONETARY, locale.LC_NUMERIC, locale.LC_TIME
_SYSTEM_ZONE = "/etc/localtime"
# Code that reaches one of these packages, or has one of these words, may convert to or from local time.
_ZONE_PACKAGES = frozenset(("datetime", "_datetime", "email", "sqlite3", "_sqlite3"))
_ZONE_WORDS = frozenset(("astimezone", "fromtimestamp", "timestamp", "mktime", "tzset", "strptime", "local"))
_LEVEL_WORDS = frozenset(("isEnabledFor", "getEffectiveLevel", READS_LEVEL))
_BY_STRING = frozenset(("getattr", "attrgetter", "vars", "__dict__"))
_OWN_DIALECTS = "excel", "excel-tab", "unix"
_DIALECT_FIELDS = "delimiter doublequote escapechar lineterminator quotechar quoting skipinitialspace strict"
_localtime = original(time.localtime)
# `os.environ.get` raises and catches two errors for a variable that is unset, which a hit would feel.
_variables, _TZ = vars(os.environ)["_data"], os.environ.encodekey("TZ")


def reached(outside: Outside) -> Iterator[tuple[str, str]]:
    """The kinds and names of the settings that this code may depend on."""
    packages, has_unknown = outside.packages(), outside.has_unknown_library()
    yield "locale", "whole" if "locale" in packages or "_locale" in packages else ""
    for library in ("torch", "jax", "decimal"):
        if library in packages or (has_unknown and library != "decimal"):
            yield "settings", library
    words = {name.rpartition(".")[2] for name in outside.installed}
    words.update(*(form.mentions for form in outside.forms))
    if has_unknown or packages & _ZONE_PACKAGES or words & _ZONE_WORDS:
        yield "zone", ""
    if has_unknown or packages & {"csv", "_csv", "pandas"}:
        yield from (("dialect", x) for x in _csv.list_dialects() if x not in _OWN_DIALECTS or x in words)
    if "logging" in packages and (words & _LEVEL_WORDS or ("level" in words and words & _BY_STRING)):
        named = logging.root.manager.loggerDict.keys() & set(outside.texts())
        yield from (("logger", name) for name in ("root", *sorted(named)))


def _defaults(library: str) -> object:
    """Those that differ from what the library starts with, so that importing it changes nothing."""
    module = sys.modules.get(library)
    found: list[tuple[object, object]] = []  # Each with its first value.
    if module and library == "torch":
        devices = ("cpu", "cuda")
        found = [
            (str(module.get_default_dtype()), "torch.float32"),
            (str(module.get_default_device()), "cpu"),
            (module.is_grad_enabled(), True),
            (module.backends.cuda.matmul.fp32_precision in ("none", "ieee"), True),
            *[(module.is_autocast_enabled(x) and str(module.get_autocast_dtype(x)), False) for x in devices],
        ]
    elif module and library == "jax":
        found = [(module.config.jax_enable_x64, False), (module.config.jax_default_matmul_precision, None)]
    elif module and library == "decimal":
        found = [(module.getcontext().prec, 28), (module.getcontext().rounding, "ROUND_HALF_EVEN")]
    return [(at, value) for at, (value, first) in enumerate(found) if value != first]


def _zone(_: str) -> str:
    """`time.tzset` and some C functions read $TZ anew and others do not, so its effect counts too."""
    return _zone_digest(_variables.get(_TZ), time.tzname, _localtime(0).tm_gmtoff)


@lru_cache(maxsize=16)
def _zone_digest(name: object, *effects: object) -> str:
    return digest(name, effects, name is None and os.path.isfile(_SYSTEM_ZONE) and file_digest(_SYSTEM_ZONE))


def _dialect(name: str) -> object:
    if name not in _csv.list_dialects():
        return None
    return [getattr(_csv.get_dialect(name), field) for field in _DIALECT_FIELDS.split()]


def _level(name: str) -> object:
    logger = logging.getLogger(name)
    return logger.level, logger.getEffectiveLevel(), logger.disabled, logger.manager.disable


def _locale(extent: str) -> str:
    """Every call depends on the locale, through `open` and `format`, so this must be quick.

    Only code that uses the `locale` module sees the "whole": the language of LC_CTYPE, which differs between
    shells, and the variables that `setlocale` would read.
    """
    names = setlocale(locale.LC_ALL)
    if extent:
        return digest(names, sorted(x for x in os.environ.items() if x[0].startswith(("LANG", "LC_"))))
    return _effects(names)


@lru_cache(maxsize=16)
def _effects(_names: str) -> str:
    return digest(locale.getpreferredencoding(False).lower(), *map(setlocale, _CATEGORIES))


OBSERVERS: dict[str, Callable[[str], str]] = {
    "locale": _locale,
    "settings": lambda library: digest(_defaults(library)),
    "zone": _zone,
    "dialect": lambda name: digest(_dialect(name)),
    "logger": lambda name: digest(_level(name)),
}
