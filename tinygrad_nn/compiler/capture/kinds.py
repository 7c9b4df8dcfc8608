"""Telling apart the kinds of Python object that are guarded in different ways."""

from __future__ import annotations

import array
import io
import random
import sys
import types
from typing import Any

import numpy as np

from ..origins import Origin, is_users_own, origin_of_class
from .guards import ATOMS

PYTHONS_GENERATOR = random.getstate.__self__  # type: ignore[attr-defined]
RAW_MEMORY = frozenset(("__array_interface__", "__array_struct__"))
_BUFFERS = (np.ndarray, np.void, bytearray, array.array, memoryview)


def can_draw(value: Any) -> bool:
    """Whether C code that is given this could draw from Python's generator, unseen."""
    is_method = type(value) in (types.BuiltinMethodType, types.MethodType)
    return value is random or (is_method and value.__self__ is PYTHONS_GENERATOR)


def is_array(value: Any) -> bool:
    """Whether this is an array, a buffer or a table."""
    kind = type(value)
    is_table = hasattr(kind, "__array__") and origin_of_class(kind) is Origin.TRUSTED
    return (is_table and not issubclass(kind, ATOMS)) or issubclass(kind, _BUFFERS)


def is_outside(value: Any) -> bool:
    """Whether this is a file or a logger. Using one is refused; holding it is harmless."""
    return isinstance(value, (io.IOBase, getattr(sys.modules.get("logging"), "Logger", ())))


def points_to_memory(value: Any) -> bool:
    """Whether NumPy would take this for an array, at an address that it gives."""
    if isinstance(value, type):
        return type(getattr(value, "__array_interface__", None)) is dict
    holders = (getattr(value, "__dict__", ()), *map(vars, type(value).__mro__))
    return not all(map(RAW_MEMORY.isdisjoint, holders))


def is_installed(value: Any) -> bool:
    """Whether this is a module, and not one of the user's own files."""
    return isinstance(value, types.ModuleType) and not is_users_own(vars(value))


def is_generator(value: Any) -> bool:
    kinds = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
    return isinstance(value, kinds) and not isinstance(value, random.SystemRandom)
