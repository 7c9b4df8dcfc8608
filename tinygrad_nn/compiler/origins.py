"""Whose code something is, which decides how closely it is watched."""

from __future__ import annotations

import enum
import os
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from ..autograd.safety.anomaly import describe_line
from .cpython import IMMUTABLE_TYPE

_PACKAGE = __name__.partition(".")[0]
_STANDARD_FOLDER = os.path.dirname(os.__file__)
# Windows keeps those that are written in C beside it.
_STANDARD_FOLDERS = _STANDARD_FOLDER, os.path.join(os.path.dirname(_STANDARD_FOLDER), "DLLs")
NUMERICAL = ("numpy", "pandas", "scipy")
_GENERATED = ("<frozen ", "<string>")
_CLASS_MAKERS = ("types", "abc")  # a class that these make, as for `make_dataclass`, has their name


class Origin(enum.Enum):
    USER = enum.auto()  # may read and write anything
    LIBRARY = enum.auto()  # layers, optimizers and fit, whose state is in their own instances
    ENGINE = enum.auto()  # keeps its state in tensors, where the tracer sees it
    TRUSTED = enum.auto()  # Python's and NumPy's own, taken to depend on its arguments alone


def origin_of(module: Mapping[str, Any]) -> Origin:
    """The origin of the module that has these globals."""
    package, _, rest = str(module.get("__name__")).partition(".")
    if package == _PACKAGE:
        return (
            Origin.ENGINE
            if rest.startswith(("autograd", "maths", "transforms", "compiler"))
            else Origin.LIBRARY
        )
    # A user's own file may have the name of a standard module.
    file = module.get("__file__") or _STANDARD_FOLDER
    is_standard = package in sys.stdlib_module_names and file.startswith(_STANDARD_FOLDERS)
    is_trusted = is_standard or package in NUMERICAL or is_of_named_tuple(module)
    return Origin.TRUSTED if is_trusted else Origin.USER


def is_users_own(module: Mapping[str, Any]) -> bool:
    """Whether these are the globals of the user's own file, and not of an installed one."""
    is_installed = f"-packages{os.sep}" in (module.get("__file__") or "")
    return not is_installed and origin_of(module) is Origin.USER


def is_of_named_tuple(module: Mapping[str, Any]) -> bool:
    """Whether these are the globals that Python makes up for a named tuple's `__new__`."""
    return str(module.get("__name__")).startswith("namedtuple_")


def origin_of_frame(frame: FrameType) -> Origin:
    """That of its module, unless a function there has been given code from another file."""
    file, own = frame.f_code.co_filename, frame.f_globals.get("__file__")
    if own and file != own and not file.startswith(_GENERATED) and _stem(file) != _stem(own):
        return Origin.USER
    return origin_of(frame.f_globals)


def _stem(file: str) -> str:
    return os.path.basename(file).partition(".")[0]


def origin_of_class(kind: type) -> Origin:
    """The origin of the module that defined a class."""
    module = sys.modules.get(kind.__module__)
    is_made = kind.__module__ in _CLASS_MAKERS and not kind.__flags__ & IMMUTABLE_TYPE
    if module is None or (is_made and vars(module).get(kind.__name__) is not kind):
        return Origin.USER
    return origin_of(vars(module))


def nearest_users_line(frame: FrameType | None) -> str:
    """The line at which the user's code is, in this frame or the nearest that called it."""
    while frame is not None and origin_of(frame.f_globals) is not Origin.USER:
        frame = frame.f_back
    return describe_line(frame.f_code.co_filename, frame.f_lineno) if frame else "an unknown line"
