"""Running training steps in chunks, eagerly or compiled, so that a failure can be undone.

The data, the order of the rows, a cursor and a log of the scores are all tensors. So a step takes
no arguments, and compiled code can run thousands in a row without coming back to Python.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import compiler
from ..autograd import ops
from ..autograd.safety.undo import Snapshot
from ..autograd.tensor import Tensor, wrap
from .batches import Batches
from .dataset import Dataset
from .history import EpochMeans
from .learner import Learner
from .threads import taking_turns

_CHUNK_SECONDS = 0.05  # how long Ctrl-C and the progress bar may have to wait
_EAGER_CHUNK = 256  # few steps, since an eager write copies the whole log
_COMPILED_CHUNK = 2**14
_CHUNK_ROWS = 2**18  # bounds the memory that the order takes


class DivergenceError(FloatingPointError):
    """Training reached NaN or infinity. The model is left at the last step before that."""


class Stepper:
    """Takes a run's steps a chunk at a time. No chunk ends more than `span` epochs.

    If it `falls_back`, a step that cannot be compiled runs eagerly.
    """

    def __init__(
        self,
        learner: Learner,
        data: Dataset,
        batches: Batches,
        span: int,
        jit: bool,
        falls_back: bool = False,
    ) -> None:
        self.done = 0
        self._learner = learner
        self._batches = batches
        # A buffer such as an attention mask may hold infinities on purpose.
        self._watched = [t for t in learner.state() if t.dtype.kind == "f" and _is_finite(t)]
        # Drawing later epochs' orders early would change the numbers that dropout gets, and a
        # run would then depend on its chunks. Only compiled steps always draw alike.
        if span > 1 and isinstance(batches.shuffler, np.random.Generator):
            first, is_shared = slice(batches.size), batches.shuffler is ops.generator()
            with taking_turns(learner.parameters):
                if not jit or (is_shared and learner.draws(data.x[first], data.y[first])):
                    span = 1
        self._span = span
        self._capacity = min(span * batches.per_epoch, _COMPILED_CHUNK if jit else _EAGER_CHUNK)
        self._order = None
        if not batches.whole:
            self._capacity = min(self._capacity, max(_CHUNK_ROWS // batches.size, 1))
            self._order = Tensor(np.zeros((self._capacity, batches.size), np.intp))
        self._affordable = 1  # steps that fit in the time for a chunk
        self._suspects = 0  # if not 0, one of this many next steps diverges
        self._cursor = Tensor(0)
        self._logs = [Tensor(np.zeros(self._capacity)) for _ in learner.scorer.names]
        self._means = EpochMeans(batches.shares())
        pads = jit and batches.has_short and learner.allows_padding
        step = functools.partial(_step, learner, data, self._order, self._cursor, self._logs)
        self._steps = [step(pads=pads)]  # on a full batch, and then on a short one
        if batches.has_short and not pads:
            self._steps.append(step(size=batches.last_size))
        self._jit, self._falls_back = jit, jit and falls_back
        self._repeaters: list[Callable[[int], Any]] = []

    def run(self, epochs: int) -> list[list[float]]:
        """Take a chunk that ends at most `epochs` epochs. Return their means, score by score."""
        if self._suspects == 1:
            raise self._divergence()
        per_epoch = self._batches.per_epoch
        allowed = min(epochs, self._span) * per_epoch - self.done % per_epoch
        count = min(self._suspects // 2 or allowed, self._affordable, self._capacity)
        start = time.perf_counter()
        try:
            with taking_turns(self._learner.parameters):
                scores = self._attempt(count)
        except compiler.JitError:
            if not self._falls_back:
                raise
            self._jit, self._falls_back, self._repeaters = False, False, []
            return self.run(epochs)
        seconds = max(time.perf_counter() - start, 1e-6)
        self._affordable = max(int(count * _CHUNK_SECONDS / seconds), 1)
        # A failing step is sought by halves, so that the outcome does not depend on the chunks.
        if scores is None:
            self._suspects = count
            return [[] for _ in self._logs]
        self._suspects = max(self._suspects - count, 0)
        return self._means.add(scores)

    def _attempt(self, count: int) -> NDArray[np.float64] | None:
        """Take `count` steps and return their scores, or else leave no trace."""
        if self._order is not None:
            order = np.zeros(self._order.shape, np.intp)
            order[:count] = self._batches.peek(count)
            self._order.data = wrap(order)
        self._cursor.data = 0
        self._learner.zero_grad()
        before = Snapshot(self._learner.state())
        try:
            with np.errstate(all="ignore"):  # an overflow that matters is reported below
                self._take(count)
            scores = np.array([log.data[:count] for log in self._logs])
            finite = np.isfinite(scores[0]).all() and all(map(_is_finite, self._watched))
        except BaseException as error:
            try:
                # A loss may refuse the NaN that an earlier step made.
                if not isinstance(error, ValueError) or all(map(_is_finite, self._watched)):
                    raise
            finally:
                before.restore()
                self._learner.zero_grad()
            return None
        if not finite:
            before.restore()
            return None
        self._batches.advance(count)
        self.done += count
        return scores

    def _take(self, count: int) -> None:
        self._repeaters = self._repeaters or [_repeater(step, self._jit) for step in self._steps]
        if len(self._repeaters) == 1:
            self._repeaters[0](count)
            return
        per_epoch = self._batches.per_epoch
        step, end = self.done, self.done + count
        while step < end:
            full = min(per_epoch - 1 - step % per_epoch, end - step)
            self._repeaters[not full](full or 1)
            step += full or 1

    def _divergence(self) -> DivergenceError:
        epoch, batch = divmod(self.done, self._batches.per_epoch)
        cure = (
            "Lower the learning rate, scale the data, or set clip_norm"
            if self.done
            else "That is the first step, so check the data's scale, the weights and the loss; "
            "tn.detect_anomaly() finds the op"
        )
        return DivergenceError(
            f"training reached NaN or infinity in batch {batch + 1} of epoch {epoch + 1}. The "
            f"model and the optimizer are as they were just before it. {cure}"
        )


def _is_finite(tensor: Tensor) -> bool:
    return bool(np.isfinite(np.asarray(tensor.data)).all())  # a plain array is quicker


def _step(
    learn: Learner,
    data: Dataset,
    order: Tensor | None,
    cursor: Tensor,
    logs: list[Tensor],
    size: int | None = None,
    pads: bool = False,
) -> Callable[[], None]:
    """A step on a batch, or its first `size` rows. It holds little, as tn.jit guards all that."""
    x, y = data

    def step() -> None:
        if order is None:
            scores = learn(x.detach(), y.detach())
        else:
            rows = order[cursor] if size is None else order[cursor][:size]
            scores = learn(x[rows], y[rows], rows >= 0 if pads else None)
        for log, score in zip(logs, scores, strict=True):
            log[cursor] = score.astype(np.float64)
        cursor.data = cursor + 1

    return step


def _repeater(step: Callable[[], None], jit: bool) -> Callable[[int], Any]:
    return compiler.jit(step).repeat if jit else functools.partial(_loop, step)


def _loop(step: Callable[[], None], count: int) -> None:
    for _ in range(count):
        step()
