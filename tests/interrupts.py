"""Ctrl-C at every line of the library in turn."""

import itertools
import sys
from pathlib import Path

import tinygrad_nn as tn

LIBRARY = str(Path(tn.__file__).parent)


def interrupt(action, at, every="line"):
    """Run `action()`, with Ctrl-C before the library's line (or "opcode") number `at`, from 0.

    Returns whether it got that far. An interrupt that the library swallows fails the test.
    """
    count, has_fired = itertools.count(), False

    def hook(frame, event, _):
        nonlocal has_fired
        file = frame.f_code.co_filename
        # Python drops what a finalizer raises. Only Pyodide has these, as docs/platforms.md says.
        if not file.startswith(LIBRARY) or file.endswith("freeing.py"):
            return None
        frame.f_trace_opcodes = every == "opcode"
        if event == every and next(count) == at:
            has_fired = True
            raise KeyboardInterrupt  # which also takes this hook off
        return hook

    before = sys.gettrace()
    sys._getframe().f_trace_opcodes = every == "opcode"  # Python 3.12 needs it before settrace
    try:
        sys.settrace(hook)
        # A hook can raise as a handler ends, which leaks its exception. A generator confines that.
        next(action() for _ in [0])
    except KeyboardInterrupt:
        if not has_fired:
            raise
        return True
    finally:
        sys.settrace(before)
    assert not has_fired, f"the interrupt at {every} {at} was swallowed"
    return False


def assert_all_or_none(build, every="line"):
    """Wherever Ctrl-C stops an action, the state is the one from before it or the one from after.

    `build()` starts afresh, and returns `(action, read)`. `read()` gives the state in a form that
    `==` compares. If the state is the old one, the action must then work as it would have.
    """
    action, read = build()
    old = read()
    action()
    new = read()
    for at in itertools.count():
        action, read = build()
        if not interrupt(action, at, every):
            assert at, "the action ran none of the library's code"
            return
        if read() != new:
            assert read() == old, f"an interrupt at {every} {at} left the state half changed"
            action()
            assert read() == new, f"the action went wrong after an interrupt at {every} {at}"


def contents(*owners):
    """The state dicts of some objects, in a form that `==` compares."""
    return [
        {key: (value.dtype, value.tolist()) for key, value in owner.state_dict().items()}
        for owner in owners
    ]
