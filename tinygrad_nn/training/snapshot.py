"""A point in training to go back to."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ..autograd import ops
from ..autograd.tensor import Tensor


class Snapshot:
    """The values of some tensors, and the random state. Values are immutable: none is copied."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._values = [(tensor, tensor.detach()) for tensor in tensors]
        self._random = ops.generator().bit_generator.state

    def restore(self, random_state: bool = True) -> None:
        """Go back to this point. A second Ctrl-C cannot leave the job half done."""
        while True:
            with contextlib.suppress(KeyboardInterrupt):
                for tensor, value in self._values:
                    tensor.data = value
                if random_state:
                    ops.generator().bit_generator.state = self._random
                return

    def has_drawn(self) -> bool:
        """Whether the library has drawn random numbers since."""
        return ops.generator().bit_generator.state != self._random
