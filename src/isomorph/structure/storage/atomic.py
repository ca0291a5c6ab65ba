"""Replacing a file so that a reader sees all of the old one or all of the new one."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream to a temporary file, which is renamed to `path` if the block ends without an error."""
    try:
        mode = os.stat(os.fspath(path)).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):  # A pipe or a device must stay what it is.
        with open(path, "wb") as stream:
            yield stream
        return
    target = os.path.realpath(path)  # A link goes on pointing at the file.
    temporary = os.path.join(os.path.dirname(target), f".isomorph-{os.urandom(8).hex()}.tmp")
    # Not `tempfile`, whose files ignore the umask. The new file is never more open than the old one.
    permissions = 0o666 if mode is None else stat.S_IMODE(mode)
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, permissions)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if mode is not None:
            os.chmod(temporary, permissions)
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = os.fspath(path)
        raise
