"""Locks that a forked process finds free."""

import os
import threading


def fork_safe_lock() -> threading.RLock:
    """Take it in one line, so that no interrupt comes between a block and the release."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
