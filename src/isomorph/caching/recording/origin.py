"""Tells from the stack on whose behalf a file or a variable is being read."""

from types import CodeType, FrameType
from typing import NamedTuple

from isomorph.caching.recording import patches
from isomorph.caching.snapshot.releases import release_in

# Code that only passes the user's request on.
_PLUMBING = frozenset(
    """os posixpath ntpath genericpath pathlib collections _collections_abc glob codecs gzip bz2 lzma
    linecache""".split()  # noqa: SIM905
)
_REPORTING = frozenset(("warnings", "_py_warnings", "traceback"))  # These read source to show a line of it.


class Origin(NamedTuple):
    """`is_direct` says that no library stands between. `through` are the innermost functions, if plumbing."""

    is_direct: bool
    through: frozenset[str] = frozenset()
    is_logging: bool = False


def boundary(function: object, arguments: tuple[object, ...], keywords: dict[str, object]) -> object:
    """Calls the user's function. What lies further out on the stack is not part of that call."""
    return function(*arguments, **keywords)  # type: ignore[operator]


def origin_of(frame: FrameType | None) -> Origin | None:
    """None if it is nobody's: our own work, an installed package's import, or the display of a warning."""
    is_direct, is_settled, through = True, False, set[str]()
    while frame and (code := frame.f_code) is not boundary.__code__:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package == "logging":
            return Origin(False, is_logging=True)
        if is_settled or code.co_filename == patches.__file__:
            pass
        elif (
            code.co_name == "_find_and_load"
            or package in _REPORTING
            or module.startswith("isomorph.caching.")
        ):
            return None
        elif release_in(frame.f_globals) is None:
            is_settled = True  # It is the user's, but it may yet be a handler of `logging`.
        elif is_direct and package in _PLUMBING:
            through.add(code.co_name)
        else:
            is_direct = False
        frame = frame.f_back
    return Origin(is_direct, frozenset(through))


def running(frame: FrameType | None, until: CodeType | None = None) -> set[CodeType]:
    found = set()
    while frame and frame.f_code is not until:
        found.add(frame.f_code)
        frame = frame.f_back
    return found
