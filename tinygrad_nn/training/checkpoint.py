"""Checkpoints: safetensors files with a format version and a checksum. Nothing is pickled."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..extras import require_safetensors
from ..files import write_whole
from ..nn import Module
from ..nn.atomic import uninterrupted
from ..nn.columns import Columns, with_columns
from ..nn.hidden import allowing_hidden
from .layout import Arrays, has_complex_parts, join, split
from .ownership import check_order, trained_paths

FORMATS = ("1", "2")  # the second is written only where the first falls short
_LARGE = 2**20  # bytes; for so many, SHA-256 would be nine tenths of a load
_VERSION, _LAYOUT, _CHECKSUM, _TRAINED = (
    f"tinygrad_nn.{field}" for field in ("format_version", "layout", "checksum", "trained")
)
# How safetensors reports a file whose length is not what its header says.
_WRONG_LENGTH = ("header too small", "invalid header length", "not fully covered")


class CheckpointError(ValueError):
    """A checkpoint is damaged, too new, or does not match what it is being loaded into."""


def save(state: Any, path: str | os.PathLike[str]) -> None:
    """Write `state` to `path`. If that fails, even by a crash, the old file stays whole.

    `state` is a state dict, or an object that has one. Its values may be arrays, numbers,
    strings, None, further such objects, and dicts and lists of all these:

        tn.save({"model": model, "optimizer": optimizer, "random": tn.random_state}, path)
    """
    if not (isinstance(state, Mapping) or hasattr(state, "state_dict")):
        raise TypeError(
            "save(state, path) takes a dict, or an object with a state_dict(), and then the "
            f"path, but `state` is of type {type(state).__name__}"
        )
    arrays: Arrays = {}
    described = split(state, arrays)
    safetensors, layout = require_safetensors(), json.dumps(described, separators=(",", ":"))
    is_large = sum(array.nbytes for array in arrays.values()) >= _LARGE
    metadata = {
        _VERSION: FORMATS[is_large or has_complex_parts(described)],
        _LAYOUT: layout,
        _CHECKSUM: _checksum("xxh128" if is_large else "sha256", layout, arrays),
    }
    if trained := trained_paths(state):
        metadata[_TRAINED] = json.dumps(trained)
    write_whole(path, safetensors.numpy.save(arrays, metadata))


def load(path: str | os.PathLike[str], into: Any = None) -> dict[Any, Any]:
    """The state that was saved at `path`, with NumPy arrays for tensors.

    `into` is an object with `load_state_dict`, or a dict of them under the keys that they were
    saved with. All of them are restored, or there is a `CheckpointError` and none is changed.
    A plain safetensors file, such as PyTorch's weights, loads too, with no checksum to verify.
    Its bfloat16 arrays become float32, which is exact.
    """
    path = os.fspath(path)
    arrays, metadata = _read(path)
    is_ours = any(field in metadata for field in (_VERSION, _LAYOUT, _CHECKSUM))
    state: dict[Any, Any] = _verified(path, arrays, metadata) if is_ours else _widened(arrays)
    if into is not None:
        pairs = _pairs(path, into, state, ())
        try:
            check_order(into, state, json.loads(metadata.get(_TRAINED, "{}")))
        except ValueError as error:
            raise CheckpointError(f"{path} does not match: {error}") from None
        _restore(path, pairs)
    return state


def _widened(arrays: Arrays) -> Arrays:
    for name, array in arrays.items():
        if array.dtype.name == "bfloat16":
            arrays[name] = array.astype(np.float32)
    return arrays


def _checksum(method: str, layout: str, arrays: Arrays) -> str:
    import xxhash

    digest = (xxhash.xxh3_128 if method == "xxh128" else hashlib.sha256)(layout.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"\n{name}\n{array.dtype.name}\n{','.join(map(str, array.shape))}\n".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().data)
    return f"{method}:{digest.hexdigest()}"


def _read(path: str) -> tuple[Arrays, dict[str, str]]:
    safetensors = require_safetensors()
    open(path, "rb").close()  # for Python's own errors, which name the file
    try:
        # Not mmap, which crashes the process if the file shrinks meanwhile.
        with safetensors.safe_open(path, "numpy", backend="pread") as file:
            return file.get_tensors(), file.metadata() or {}
    except safetensors.SafetensorError as error:
        if any(sign in str(error) for sign in _WRONG_LENGTH):
            cause = "is truncated, or has been added to. Copy it again, or use an earlier one"
        else:
            cause = (
                "is not a safetensors file, or its header is damaged. Pickles are never read; "
                "from PyTorch, save with safetensors.torch.save_file"
            )
        raise CheckpointError(f"{path} {cause} ({error})") from None
    except (TypeError, AttributeError) as error:
        raise CheckpointError(
            f"{path} holds a type that NumPy lacks. Convert it to float32 before saving ({error})"
        ) from None


def _verified(path: str, arrays: Arrays, metadata: dict[str, str]) -> Any:
    version, layout = metadata.get(_VERSION), metadata.get(_LAYOUT, "")
    if version not in (*FORMATS, None):
        raise CheckpointError(
            f"{path} is in checkpoint format {version!r}, but this release reads up to format "
            f"{FORMATS[-1]}. Upgrade tinygrad_nn"
        )
    checksum = metadata.get(_CHECKSUM, "")
    method = "xxh128" if checksum.startswith("xxh128:") else "sha256"
    if version is None or checksum != _checksum(method, layout, arrays):
        raise CheckpointError(
            f"{path} failed its checksum: it has changed since it was saved. Copy it again, or "
            "use an earlier one"
        )
    return join(json.loads(layout), arrays)


def _pairs(path: str, into: Any, state: Any, keys: tuple[Any, ...]) -> list[tuple[str, Any, Any]]:
    """Each object to restore: what to call it, the object, and its part of the state."""
    name = repr("/".join(map(str, keys))) if keys else f"this {type(into).__name__}"
    if not (hasattr(into, "load_state_dict") or isinstance(into, Mapping)):
        raise TypeError(f"{name} has no load_state_dict(); read it from the dict that load returns")
    if not isinstance(state, Mapping):
        raise CheckpointError(f"{path} does not match {name}: it has no state dict there")
    if hasattr(into, "load_state_dict"):
        return [(name, into, state)]
    for key in into:
        if key not in state:
            raise CheckpointError(
                f"{path} does not match: it has no {key!r}. Its keys begin {list(state)[:8]}"
            )
    return [pair for key in into for pair in _pairs(path, into[key], state[key], (*keys, key))]


def _restore(path: str, pairs: list[tuple[str, Any, Any]]) -> None:
    backups = [_backup(target) for _, target, _ in pairs]
    touched: list[tuple[Any, Any]] = []

    def load_each() -> None:
        for (name, target, state), backup in zip(pairs, backups, strict=True):
            touched.append((target, backup))
            try:
                target.load_state_dict(state)
            except (ValueError, TypeError, LookupError) as error:
                _undo(touched)  # here too, in case Ctrl-C comes as the undoing starts
                raise CheckpointError(f"{path} does not match {name}: {error}") from error

    try:
        load_each()
    except BaseException:
        _undo(touched)
        raise


@allowing_hidden()
def _backup(target: Any) -> Any:
    arrays: Arrays = {}
    state = join(split(target, arrays), arrays)
    return with_columns(state, Columns.of(target)) if isinstance(target, Module) else state


@uninterrupted
def _undo(touched: list[tuple[Any, Any]]) -> None:
    while touched:  # the object that failed is last, so it cannot hold up the others
        target, backup = touched[0]
        target.load_state_dict(backup)
        del touched[0]
