"""Importing the packages that only some features need."""

import importlib
from types import ModuleType


def require(module: str, extra: str, feature: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs {module.partition('.')[0]}, from the `{extra}` extra. In a clone "
            f'of tinygrad_nn, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
