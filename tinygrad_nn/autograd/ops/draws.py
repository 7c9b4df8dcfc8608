"""The library's random numbers. Draws are ops, so a compiled step draws afresh on each call."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ..op import Array, Shape, declare

_shared = functools.cache(lambda: np.random.default_rng())  # importing numpy.random is slow
_this_thread = threading.local()


def generator() -> "np.random.Generator":
    """The generator behind initial weights, dropout and shuffling."""
    _this_thread.uses = generator_uses() + 1
    return _shared()


def generator_uses() -> int:
    """How often this thread has asked for the generator. Others' draws are not its to undo."""
    return getattr(_this_thread, "uses", 0)


def generator_state() -> Any:
    """The generator's position. To read it is no use."""
    return _shared().bit_generator.state


def seed(n: int) -> None:
    """Seed every random draw that the library makes. NumPy's global generator is untouched."""
    generator().bit_generator.state = np.random.PCG64(n).state


def _drawing(method: str) -> Callable[[Shape, Any], Array]:
    return lambda shape, dtype: getattr(generator(), method)(shape, dtype)[()]


uniform = declare("uniform", _drawing("random"), effect=True)
normal = declare("normal", _drawing("standard_normal"), effect=True)
