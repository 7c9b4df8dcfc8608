"""The values of many tensors at once."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..autograd.tensor import Tensor
from ..autograd.writes.assignment import fitted
from ..nn import atomic
from ..nn.checks import bare
from .dataset import batches_of


def checksum(tensors: Iterable[Tensor]) -> int:
    """A number that changes with the values of these tensors."""
    total = 0
    for tensor in tensors:
        for part in batches_of(tensor, 4096) if tensor.ndim else [tensor]:
            total = zlib.crc32(np.ravel(part.numpy()).data, total)
    return total


def set_all(values: Mapping[Tensor, Any]) -> None:
    """Give each tensor its value or, if one does not fit, none."""
    fitting = [(t, bare(fitted(value, t, "the tensor"))) for t, value in values.items()]
    atomic.set_all(fitting)
