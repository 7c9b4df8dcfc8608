"""Running a model on batches, and joining what it gives."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import maths
from ..autograd.modes import no_grad
from ..autograd.tensor import Tensor
from ..nn import Module
from ..nn.mode_threads import announced
from ..nn.modes import thread_modes


def outputs_of(model: Module, x: Tensor) -> Any:
    """`model(x)`, with the batch axis put back if `.squeeze()` took it from a batch of one row."""
    if len(x) > 1:
        return model(x)
    try:
        outputs = model(x.detach())
    except (ValueError, IndexError) as error:
        error.add_note("This batch has one row, so a bare .squeeze() drops its batch axis too")
        raise
    if not isinstance(outputs, Tensor) or outputs.shape[:1] == (1,):
        return outputs
    try:
        with thread_modes(evaluating=True), announced(model), no_grad():
            of_two = model(maths.concatenate([x, x]))
    except (ValueError, IndexError):  # the model takes one row only
        return outputs
    return outputs[None] if of_two.shape == (2, *outputs.shape) else outputs


class Joined:
    """The outputs for this many `rows` of inputs, written batch by batch into one array."""

    _array: NDArray[Any]

    def __init__(self, rows: int) -> None:
        self._rows, self._done = rows, 0

    def add(self, outputs: Tensor, count: int) -> None:
        """Take the outputs for the next `count` rows."""
        if count == self._rows:
            self._array = outputs.numpy()
            return
        if not self._done:  # a model may give several rows for each, as for a sequence's tokens
            self._each = max(len(outputs) // count, 1)
            self._array = np.empty((self._rows * self._each, *outputs.shape[1:]), outputs.dtype)
        place = self._array[self._done * self._each : (self._done + count) * self._each]
        if (outputs.shape, outputs.dtype) != (place.shape, place.dtype):
            raise ValueError(
                f"for the batch of rows {self._done} to {self._done + count - 1}, the model gave "
                f"{outputs.dtype} of shape {outputs.shape}, where {place.dtype} of shape "
                f"{place.shape} was due. Keep samples on axis 0, or give a batch_size that "
                "takes all the rows"
            )
        place[:] = outputs.numpy()
        self._done += count

    def take(self) -> NDArray[Any]:
        """Hand over the array, so that it is freed as soon as the caller is done with it."""
        array = self._array
        del self._array
        return array
