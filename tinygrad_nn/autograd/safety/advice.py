"""What to write instead, when NumPy, SciPy or `math` asks a tensor for its bare value."""

from __future__ import annotations

import functools
import inspect
import sys
from types import FrameType

TO_ARRAY, TO_FLOAT, TO_COMPLEX = "conversion to a NumPy array", "float()", "complex()"
_PACKAGE = __name__.partition(".")[0]
_CURES = {
    TO_ARRAY: "To build an array from tensors, write tn.Tensor([[1, k], [k, 1]]) or tn.stack(...) "
    "in place of np.array(...); to index an array by a tensor, write tn.Tensor(array)[t]",
    TO_FLOAT: "Write np.exp(t) or tn.exp(t) for math.exp(t), and so on, and fill tn.zeros(...) in "
    "place of a NumPy array",
    TO_COMPLEX: "Write np.exp(t) for cmath.exp(t), and so on, and x + 1j * y for complex(x, y)",
}


def advice(how: str) -> str | None:
    """The cure for a conversion that is under way, or None if `how` is no implicit conversion."""
    if how not in _CURES:
        return None
    name = _scipy_function()
    if name is None:
        return _CURES[how]
    try:
        functools.reduce(getattr, name.split("."), sys.modules[_PACKAGE])
    except AttributeError:
        return f"scipy.{name} works on arrays alone: give it a gradient rule with tn.primitive"
    return f"Write tn.{name} in place of scipy.{name}"


def _scipy_function() -> str | None:
    """The function of SciPy that the user's code is calling, such as "linalg.expm"."""
    name, frame = None, inspect.currentframe()
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "scipy":
            name = _public_name(frame) or name  # the outermost is the one that the user wrote
        elif package not in (_PACKAGE, "numpy"):
            break
        frame = frame.f_back
    return name


def _public_name(frame: FrameType) -> str | None:
    code, variables = frame.f_code, frame.f_locals
    owner = variables.get("self")
    owner = getattr(owner, "dist", getattr(owner, "_dist", owner))  # a frozen distribution's
    if (kind := type(owner).__name__).endswith("_gen"):
        return f"stats.{kind.removesuffix('_gen')}.{code.co_name}"
    # A decorator's frame has another name, but holds the function that it wraps.
    held = [variables.get(name) for name in code.co_freevars]
    homes = [(f.__module__, f.__name__) for f in held if inspect.isfunction(f)]
    for module, name in [*homes, (frame.f_globals["__name__"], code.co_name)]:
        package = ".".join(module.split(".")[:2])
        if package.startswith("scipy.") and name in getattr(sys.modules[package], "__all__", ()):
            return f"{package.removeprefix('scipy.')}.{name}"
    return None
