"""`Event`: turns an audit event, or the call of a watched function, into entries of the logs."""

import glob
import mmap
import os
import re
import shlex
import shutil
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.util import resolve_name
from typing import Any
from urllib.parse import unquote, urlsplit

from isomorph.caching.libraries import PATH_KEYWORDS, WATCHED
from isomorph.caching.recording.facts import SPECIAL, below, is_own, observe
from isomorph.caching.recording.log import How, Log
from isomorph.caching.recording.origin import Origin
from isomorph.caching.snapshot.guard import CLOCK
from isomorph.caching.snapshot.releases import is_installed
from isomorph.structure.traversal import reachable

_SYSTEM = re.compile(r"/(proc|sys|dev)/(?!shm/|stdin|(self/)?fd/)")
_SINKS = re.compile(r"/dev/(null|tty|stdout|stderr)")
_URL = re.compile(r"[a-zA-Z][\w+.-]+://")
# The functions of `os.path` and `pathlib` that use nothing of a status but the kind of file.
_ASK_KIND = frozenset(
    """exists lexists isfile isdir islink ismount realpath _joinrealpath is_file is_dir is_symlink resolve
    readlink samefile glob iglob _iglob walk _walk""".split()  # noqa: SIM905
)
_LOCAL_TIME = "time.localtime", "time.ctime", "time.strftime"
_TABLE_FILE = re.compile(r"(?i)\bread_\w+\s*\(\s*'([^']+)'")  # In a query.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?[\x00-\x7f])")  # Of a tensor's external data.


class Event:
    """One event. `refuse` takes why a result cannot be stored, and the word of `allow=` that lifts that."""

    def __init__(self, logs: Sequence[Log], origin: Origin, refuse: Callable[[str, str], object]) -> None:
        self._logs, self._origin, self._refuse = logs, origin, refuse

    def audited(self, name: str, arguments: tuple[Any, ...]) -> None:
        if name == "open" or not self._origin.is_logging:
            AUDITED[name](self, *arguments)

    def called(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if self._origin.is_logging:
            return
        action, position = WATCHED[name]
        rest = arguments[position:] or [keywords[each] for each in PATH_KEYWORDS if each in keywords]
        first = rest[0] if rest else None
        match action:
            case "read" | "write" | "hdf5" | "onnx":
                mode = str(rest[1] if rest[1:] and type(rest[1]) is str else keywords.get("mode", "r"))
                default = "w" if action == "write" else "r"
                has_mode = action == "hdf5" or name in ("pyarrow.memory_map", "pyarrow.OSFile")
                self._native(action, first, mode if has_mode else default, keywords.get("filesystem"))
            case "sql":
                self._native("read", _TABLE_FILE.findall(str(first)), "r", None)
            case "fstat" if self._origin.is_direct and os.path.isfile(link := f"/proc/self/fd/{first}"):
                self._read_path("status", os.readlink(link))
            case "stat" | "lstat" | "access":
                is_link = action == "lstat" or not keywords.get("follow_symlinks", True)
                self._status(self._at(first, keywords.get("dir_fd")), action, is_link)
            case "open" if keywords.get("dir_fd") is not None:  # The audit event leaves the folder out.
                flags = arguments[1] if arguments[1:] else keywords["flags"]
                self._open(self._at(first, keywords["dir_fd"]), None, flags)
            case "cwd" | "environment":
                self._read(action, "")
            case "variable":
                self._read("variable", os.fsdecode(arguments[1]))
            case "set variable":
                for log in self._logs:
                    log.write("variable", os.fsdecode(arguments[1]), "replace", self._origin.is_direct)
            case "clock":
                if self._origin.is_direct and first == (0 if "gettime" in name else None):
                    self._refuse(f"it uses {name}: {CLOCK}", "time")
                if name in _LOCAL_TIME:
                    self._read("zone", "")
            case "module":
                package = arguments[1] if arguments[1:] else keywords.get("package")
                with suppress(ImportError):  # `find_spec` will raise the same.
                    self._read("module", resolve_name(str(first), package))
            case "lines" if self._origin.is_direct:  # Its cache may hold other lines than the file.
                self._read_path("file", self._at(first))
                self._read("lines", str(first))
            case "input" if not first:
                self._refuse("it reads the standard input, or the files in sys.argv", "")
            case "network" if getattr(first, "family", None) != getattr(socket, "AF_UNIX", False):
                self._network()  # Not for a pair of sockets, which event loops use to wake themselves.
            case "process":
                self._process()

    def _read(self, kind: str, name: str, is_incidental: bool = False) -> None:
        for log in self._logs:
            log.read(kind, name, is_incidental)

    def _read_path(self, kind: str, path: str | None, is_incidental: bool = False) -> None:
        if path is None or is_own(os.path.basename(path)) or _SINKS.fullmatch(path):
            return
        is_metadata = f".dist-info{os.sep}" in path  # It may be that of a package which is not in the key.
        if not (self._origin.is_direct or is_metadata) and (_SYSTEM.match(path) or is_installed(path)):
            return
        if kind == "file" and observe("kind", path).value == SPECIAL:
            self._refuse(f"it reads {path}, which is {SPECIAL}", "")
        self._read(kind, path, is_incidental)

    def _write(self, path: str | None, how: How) -> None:
        if path is not None and not _SYSTEM.match(path) and not is_own(os.path.basename(path)):
            for log in self._logs:
                log.write("file", path, how, counts=not self._origin.is_logging)

    def _at(self, path: Any, folder: int | None = None) -> str | None:
        """A path as text, or None for anything else. A `folder` descriptor is resolved only on Linux."""
        if not isinstance(path, str | bytes | os.PathLike) or "\0" in (text := os.fsdecode(path)):
            return None
        if folder is None or folder < 0 or os.path.isabs(text):
            return text
        return os.path.join(os.readlink(f"/proc/self/fd/{folder}"), text)

    def _open(self, path: Any, _: object, flags: int) -> None:
        if path == 0:
            self._refuse("it reads the standard input", "")
        name, is_replaced = self._at(path), bool(flags & (os.O_TRUNC | os.O_EXCL))
        is_folder = name is not None and os.path.isdir(name)  # As for a file that has no name.
        if not (flags & os.O_WRONLY or is_replaced or self._origin.is_logging):
            self._read_path("kind" if is_folder else "file", name, is_folder)
        if flags & (os.O_WRONLY | os.O_RDWR) and not is_folder:
            self._write(name, "replace" if is_replaced else "change")

    def _status(self, path: str | None, action: str, is_link: bool) -> None:
        is_direct, through, _ = self._origin
        kind = "link" if is_link else "kind"
        if path is None or "makedirs" in through:
            return
        is_direct &= through.isdisjoint(("copy", "move"))  # Those of `Path` first look at their target.
        self._read_path("access" if action == "access" else kind, path, not is_direct)
        if action != "access" and through.isdisjoint(_ASK_KIND) and (is_direct or not os.path.isdir(path)):
            self._read_path("size" if "getsize" in through else "status", path, not is_direct)

    def _list(self, path: Any, has_entries: bool = False) -> None:
        name = self._at(os.curdir, path) if type(path) is int else self._at(path or os.curdir)
        self._read_path("listing", name)
        if name and has_entries and self._origin.is_direct and not self._origin.through:
            with suppress(OSError):  # Nothing shows whether it calls an entry's `stat`.
                for each in os.listdir(name):
                    self._read_path("status", os.path.join(name, each))

    def _move(self, source: Any, target: Any, source_folder: int = -1, target_folder: int = -1) -> None:
        self._link(source, target, source_folder, target_folder)
        self._write(self._at(source, source_folder), "remove")

    def _link(self, source: Any, target: Any, source_folder: int = -1, target_folder: int = -1) -> None:
        for kind, name in below(self._at(source, source_folder) or ""):
            self._read_path(kind, name)
        self._write(self._at(target, target_folder), "tree")

    def _database(self, name: Any) -> None:
        path = self._at(name)
        if path and path.startswith("file:"):
            path = None if "mode=memory" in path else unquote(urlsplit(path).path)
        if path not in (None, "", ":memory:"):
            self._open(path, None, os.O_RDWR)
            target = os.path.realpath(path) if os.path.islink(path) else path
            for suffix in ("-wal", "-journal"):
                self._read_path("journal", target + suffix)

    def _native(self, action: str, source: Any, mode: str, file_system: Any) -> None:
        if getattr(file_system, "type_name", "local" if file_system is None else "") != "local":
            self._refuse("it reads or writes through a file system that cannot be watched", "network")
        for each in source if isinstance(source, list | tuple) else [source]:
            if type(each).__module__.startswith("polars") and mode == "w":
                self._refuse("it writes files whose names only polars knows", "")
            path = self._at(each)
            if path is None or (type(each) is bytes and action != "hdf5" and not os.path.exists(path)):
                continue  # An open file, or the data itself.
            if path.startswith("file://"):
                path = unquote(urlsplit(path).path)
            if _URL.match(path):
                self._network()
            elif len(path) < 4096 and "\n" not in path:
                self._native_path(action, os.path.expanduser(path), mode)

    def _native_path(self, action: str, path: str, mode: str) -> None:
        if not mode.startswith(("w", "x")):
            paths = list(reachable([path], lambda each: _companions(action, each), os.path.realpath))
            if not os.path.exists(path) and re.search(r"[*?[]", path):
                self._read_path("pattern", path)
                paths = glob.glob(path, recursive=True)
            for kind, name in (fact for each in paths for fact in below(each)):
                self._read_path(kind, name)
        if mode.rstrip("b") != "r":
            self._write(path, "tree")

    def _unpickle(self, module: str, name: str) -> None:
        for log in self._logs:
            log.unpickled.add((module, name))

    def _network(self, *_: object) -> None:
        self._refuse("it uses the network", "network")

    def _process(self, *_: object) -> None:
        self._refuse("it starts a program, or hands work to another process", "subprocess")

    def _run(self, program: Any, arguments: Any, folder: Any = None, *_: object) -> None:
        """If that is allowed, the program counts, and so do the files that its arguments name."""
        self._process()
        words = list(map(os.fsdecode, arguments if isinstance(arguments, list | tuple) else [arguments]))
        programs = [os.fsdecode(program) if program else words[0]]
        start = os.fsdecode(folder or "")

        def placed(word: str) -> str:
            return os.path.join(start, word) if os.sep in word else word

        if words[1:2] == ["-c"] and words[0].endswith("sh"):
            with suppress(ValueError):
                words = list(shlex.shlex(" ".join(words[2:]), posix=True, punctuation_chars=True))
            # Beyond the first command, a word that names no program may be a secret.
            programs += [x for x in words if "=" not in x][:1] + [x for x in words if shutil.which(placed(x))]
        for each in programs:
            self._read("program", placed(each))
        for before, word in zip(["", *words], words, strict=False):
            if before in ("-o", ">"):
                self._write(os.path.join(start, word), "replace")
        for log in self._logs:
            log.name(os.path.join(start, x) for word in words for x in (word, word.partition("=")[2]))


def _companions(action: str, path: str) -> Iterator[str]:
    """The other files that a file refers to, and that its reader follows."""
    names: list[str] = []
    with suppress(OSError, ValueError):  # The reader will meet the same.
        if action == "onnx":
            with open(path, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
                spans = [(x.end(), x[1][0] % 128 + 128 * sum(x[1][1:])) for x in _LOCATION.finditer(data)]
                names = [os.fsdecode(data[start : start + size]) for start, size in spans]
        elif action == "hdf5":
            names = _linked_from(path)
    return (os.path.join(os.path.dirname(path), name) for name in set(names) - {".", ""} if "\0" not in name)


def _linked_from(path: str) -> list[str]:
    h5py, names = sys.modules["h5py"], list[str]()

    def visit(key: str, link: Any) -> None:
        if isinstance(link, h5py.ExternalLink):
            names.append(link.filename)
        elif isinstance(link, h5py.HardLink) and isinstance(data := file[key], h5py.Dataset):
            names.extend(each.file_name for each in (data.virtual_sources() if data.is_virtual else ()))
            names.extend(os.path.abspath(each[0]) for each in data.external or ())

    with h5py.File(path, "r") as file:
        file.visititems_links(visit)
    return names


AUDITED: dict[str, Callable[..., object]] = {
    "open": Event._open,
    "os.listdir": Event._list,
    "os.scandir": lambda event, path: event._list(path, has_entries=True),
    "os.chdir": lambda event, _: event._read("cwd", ""),
    "os.mkdir": lambda event, path, _, folder: event._write(event._at(path, folder), "folder"),
    "os.remove": lambda event, path, folder: event._write(event._at(path, folder), "remove"),
    "os.rmdir": lambda event, path, folder: event._write(event._at(path, folder), "remove"),
    "shutil.rmtree": lambda event, path, folder: event._write(event._at(path, folder), "clear"),
    "os.truncate": lambda event, path, _: event._write(event._at(path), "change"),
    "os.symlink": lambda event, _, path, folder: event._write(event._at(path, folder), "replace"),
    "os.rename": Event._move,
    "os.link": Event._link,
    "sqlite3.connect": Event._database,
    "pickle.find_class": Event._unpickle,
    "ctypes.dlopen": lambda event, path: event._read_path("file", event._at(path)),
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), Event._network),
    **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"), Event._network),
    "subprocess.Popen": Event._run,
    "os.system": lambda event, command: event._run("sh", ["sh", "-c", command]),
    "os.posix_spawn": lambda event, program, arguments, _: event._run(program, arguments),
    **dict.fromkeys(("os.fork", "os.forkpty", "os.spawn", "os.startfile"), Event._process),
}
