"""Replacing a file so that a reader sees all of the old one or all of the new one."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO

_ACCESS_LIST = "system.posix_acl_access"


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream to a temporary file, which is renamed to `path` if the block ends without an error."""
    try:
        old = os.stat(os.fspath(path))
    except FileNotFoundError:
        old = None
    if old is not None and not stat.S_ISREG(old.st_mode):  # A pipe or a device must stay what it is.
        with open(path, "wb") as stream:
            yield stream
        return
    target = os.path.realpath(path)  # A link goes on pointing at the file.
    temporary = os.path.join(os.path.dirname(target), f".isomorph-{os.urandom(8).hex()}.tmp")
    # Not `tempfile`, whose files ignore the umask. The new file is never more open than the old one.
    permissions = 0o666 if old is None else stat.S_IMODE(old.st_mode) & stat.S_IRWXU
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, permissions)) as stream:
            yield stream
            stream.flush()
            if old is not None:
                _copy_access(target, old, stream.fileno())
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = os.fspath(path)
        raise
    _sync_folder(os.path.dirname(target))


def _copy_access(source: str, old: os.stat_result, descriptor: int) -> None:
    """Give an open file the owner, group and permissions of `source`, as far as this user may.

    By descriptor, since another user of the folder could put a link in the place of the file's name.
    """
    if sys.platform == "win32":  # Its one permission, to write, was given on opening.
        return
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Most files have no list.
            os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(source, _ACCESS_LIST))
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))  # Last, as a change of owner clears the set-ID bits.


def _sync_folder(folder: str) -> None:
    """Make a rename outlast a power cut, where the system can."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # On Windows, or in a folder that may only be written to.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF):
            raise
    finally:
        os.close(descriptor)
