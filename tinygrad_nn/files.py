"""Writing a file so that it is either complete or untouched."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import shutil
from pathlib import Path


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
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        cause = error.strerror if os.path.exists(target.parent) else "Its folder does not exist"
        raise OSError(error.errno, f"cannot write the file. {cause}", os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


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
