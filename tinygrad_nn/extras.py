"""Importing the packages that only some features need."""

import importlib
import sys
from types import ModuleType

_IN_PYODIDE = {"sklearn": "scikit-learn", "llvmlite": None}  # where not named as it is imported


def require(module: str, extra: str, feature: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        cure = f'In a clone of tinygrad_nn, run: pip install ".[{extra}]"'
        if sys.platform == "emscripten":
            name = _IN_PYODIDE.get(package, package)
            cure = f'In Pyodide, run: await micropip.install("{name}")'
            if name is None:
                cure = "Pyodide cannot run machine code, so call the function as it is"
        raise ModuleNotFoundError(
            f"{feature} needs {package}, from the `{extra}` extra. {cure}", name=error.name
        ) from error


def require_safetensors() -> ModuleType:
    """Import safetensors, which is installed with us everywhere but in Pyodide."""
    try:
        import safetensors.numpy

        if tuple(map(int, safetensors.__version__.split(".")[:2])) < (0, 8):
            raise ImportError(f"safetensors is at {safetensors.__version__}")
        import ml_dtypes  # noqa: F401  # it teaches NumPy bfloat16
        import xxhash  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f"checkpoints need safetensors 0.8 or later, ml_dtypes and xxhash ({error}). Install "
            "them with pip. Pyodide has no such safetensors; there, use np.savez(path, "
            "**model.state_dict()) and model.load_state_dict(dict(np.load(path)))"
        ) from error
    return safetensors
