"""Writing a file so that it is either complete or untouched."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import shutil
import sys
from pathlib import Path
from typing import BinaryIO

_PIECE = 2**20  # bytes


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Put `data` at `path`. If that fails, what was there stays, and nothing is left behind.

    A symbolic link is followed, and an existing file keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    # Beside the target, since a rename is only atomic within one file system.
    temporary = target.parent / f".{secrets.token_hex(8)}.part"
    try:
        _refuse_unwritable(target)
        with open(temporary, "xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            _write(file, memoryview(data))
            _write_through(file.fileno())
        _replace(temporary, target)
    except OSError as error:
        cause = error.strerror if os.path.exists(target.parent) else "Its folder does not exist"
        raise OSError(error.errno, f"cannot write the file. {cause}", os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _write(file: BinaryIO, data: memoryview) -> None:
    for start in range(0, len(data), _PIECE):
        file.write(data[start : start + _PIECE])
        file.flush()
        if hasattr(os, "posix_fadvise"):  # the disk starts on this piece while the next is copied
            with contextlib.suppress(OSError):
                os.posix_fadvise(file.fileno(), start, _PIECE, os.POSIX_FADV_DONTNEED)


def _write_through(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # whose fsync leaves the data in the drive's cache
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:  # some file systems, such as network shares, can do no more
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise


def _replace(temporary: Path, target: Path) -> None:
    try:
        os.replace(temporary, target)
    except PermissionError:
        if sys.platform == "win32":  # which says only "Access is denied"
            cause = "It is open in a program, or protected. Close it there, or use another name"
            raise OSError(errno.EACCES, cause) from None
        raise


def _refuse_unwritable(target: Path) -> None:
    """A rename would replace even what a plain write must not."""
    if not target.exists():
        return
    if target.is_dir():
        raise OSError(errno.EISDIR, "It is a folder")
    if not target.is_file():
        raise OSError(errno.EINVAL, "It is not a regular file")
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "It is read-only")
