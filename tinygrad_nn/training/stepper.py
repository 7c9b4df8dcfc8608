"""Running training steps in chunks, eagerly or compiled, so that a failure can be undone."""

from __future__ import annotations

import math
import time

import numpy as np
from numpy.typing import NDArray

from ..autograd import ops
from ..autograd.safety.undo import Snapshot
from ..autograd.tensor import Tensor, constant
from .batches import Batches
from .compiling import Allowance, Jit, calls_to_repay
from .dataset import Dataset
from .history import EpochMeans
from .learner import Learner
from .native_steps import NativeSteps
from .threads import taking_turns

_CHUNK_SECONDS = 0.2  # how much work Ctrl-C may lose, and how long the progress bar may wait
_CHUNK_STEPS = 2**14
_CHUNK_ROWS = 2**18  # bounds the memory that the order takes


class DivergenceError(FloatingPointError):
    """Training reached NaN or infinity. The model is left at the last step before that."""


class Stepper:
    """Takes a run's steps a chunk at a time. No chunk ends more than `span` epochs.

    An epoch is compiled if the job, up to its end, is long enough. The job has `other_epochs`
    besides those taken here. `native` may be left from an earlier call for the same job.
    """

    def __init__(
        self,
        learner: Learner,
        data: Dataset,
        batches: Batches,
        span: int,
        jit: Jit,
        other_epochs: int,
        allowance: Allowance,
        native: NativeSteps | None = None,
    ) -> None:
        self.done = 0
        self._learner, self._data, self._batches, self._span = learner, data, batches, span
        self._state: list[Tensor] = []
        self._capacity = min(span * batches.per_epoch, _CHUNK_STEPS)
        if not batches.whole:
            self._capacity = min(self._capacity, max(_CHUNK_ROWS // batches.size, 1))
        if self._capacity > batches.per_epoch:  # whole epochs leave no order to be copied over
            self._capacity -= self._capacity % batches.per_epoch
        self._affordable = 1  # steps that fit in the time for a chunk
        self._suspects = 0  # if not 0, one of this many next steps diverges
        self._means = EpochMeans(batches.shares())
        # Drawing later epochs' orders early would change the numbers that dropout gets, and a
        # run would then depend on its chunks. Only compiled steps are known always to draw alike.
        self._is_shuffled = isinstance(batches.shuffler, np.random.Generator)
        self._looks_ahead = not self._is_shuffled

        inputs = data.x.size // batches.rows * batches.size
        least = calls_to_repay(jit, inputs + sum(p.size for p in learner.parameters))
        self.eager_steps, self.native = math.inf, native
        self._allowance, self._earlier = allowance, other_epochs * batches.per_epoch
        allowance.per_epoch, allowance.price = batches.per_epoch, least or math.inf
        self._has_compiled = False
        if least < math.inf:
            epochs = math.ceil(least / batches.per_epoch)
            self.eager_steps = max(epochs - 1 - other_epochs, 0) * batches.per_epoch
        self._jit = jit
        self.follow_model()

    def follow_model(self) -> None:
        """Allow for any change to the model's parts, or to the optimizer's."""
        learner, native = self._learner, self.native
        learner.follow_model()
        state = list(dict.fromkeys(learner.state()))
        if [*map(id, state)] != [*map(id, self._state)]:
            self._state = state
            # A buffer such as an attention mask may hold infinities on purpose.
            self._watched = [t for t in state if t.dtype.kind in "fc" and _is_finite(t)]
        pads = self._batches.has_short and learner.allows_padding
        is_fit = native is not None and native.capacity >= self._capacity and native.pads == pads
        if self._jit and not is_fit:
            tentative = self._allowance if self._jit == "auto" else None
            self.native = NativeSteps(learner, self._batches, self._capacity, tentative)

    def run(self, epochs: int) -> list[list[float]]:
        """Take a chunk that ends at most `epochs` epochs. Return their means, score by score."""
        if self._suspects == 1:
            raise self._divergence()
        per_epoch, span = self._batches.per_epoch, self._span if self._looks_ahead else 1
        allowed = min(epochs, span) * per_epoch - self.done % per_epoch
        if self.done < self.eager_steps:
            allowed = int(min(allowed, self.eager_steps - self.done))
        room = self._capacity - self.done % per_epoch % self._capacity
        count = min(self._suspects // 2 or allowed, self._affordable, room)
        start = time.perf_counter()
        with taking_turns(self._learner.parameters):
            scores = self._attempt(count)
        taken = count if scores is None else scores.shape[1]
        seconds = max(time.perf_counter() - start, 1e-6)
        self._affordable = max(int(taken * _CHUNK_SECONDS / seconds), 1)
        # A failing step is sought by halves, so that the outcome does not depend on the chunks.
        if scores is None:
            self._suspects = count
            return [[] for _ in self._learner.scorer.names]
        self._suspects = max(self._suspects - taken, 0)
        return self._means.add(scores)

    def _attempt(self, count: int) -> NDArray[np.float64] | None:
        """Take up to `count` steps and return their scores, or else leave no trace."""
        order = self._batches.peek(count, may_compile=self._has_compiled)
        self._allowance.step = self._earlier + self.done
        self._learner.zero_grad()
        before = Snapshot(self._learner.state())
        if self._has_compiled:  # which writes in place, unless something else holds the array
            before.tensors = {
                key: kept._replace(value=kept.value.copy()) for key, kept in before.tensors.items()
            }
        try:
            with np.errstate(all="ignore"):  # an overflow that matters is reported below
                scores, is_compiled = self._take(order)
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
        if self._is_shuffled and self._span > 1:
            is_shared = self._batches.shuffler is ops.generator()
            self._looks_ahead = is_compiled and not (is_shared and before.has_drawn())
        self._batches.advance(scores.shape[1])
        self.done += scores.shape[1]
        self._has_compiled |= is_compiled
        return scores

    def _take(self, order: NDArray[np.intp]) -> tuple[NDArray[np.float64], bool]:
        """The steps' scores, and whether all were compiled. One that cannot be ends the chunk."""
        if self.native is None or self.native.has_given_up or self.done < self.eager_steps:
            return self._eagerly(order), False
        scores = self.native.take(self._data, order, self._earlier + self.done)
        return scores if scores.size else self._eagerly(order[:1]), not self.native.has_given_up

    def _eagerly(self, order: NDArray[np.intp]) -> NDArray[np.float64]:
        (x, y), learn, batches = self._data, self._learner, self._batches
        scores = []
        for rows in order:
            if batches.whole:
                batch = x.detach(), y.detach()
            else:
                rows = rows if rows[-1] >= 0 else rows[: batches.last_size]
                batch = constant(x._value.take(rows, 0)), constant(y._value.take(rows, 0))
            scores.append([score._value for score in learn(*batch)])
        return np.array(scores, float).T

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
    return bool(np.isfinite(tensor._value).all())
