"""One step of training."""

from __future__ import annotations

from .. import optim
from ..autograd.tensor import Tensor
from ..nn import Module
from ..nn.checks import number
from ..nn.mode_threads import announced
from ..nn.parameter import clear_gradients
from .forward import outputs_of
from .scorer import Scorer, detached


class Learner:
    """A model, its loss and its optimizer, with any `schedule` that moves on after each batch."""

    def __init__(
        self,
        model: Module,
        scorer: Scorer,
        optimizer: optim.Optimizer,
        clip_norm: float | None = None,
        schedule: optim.LRScheduler | None = None,
    ) -> None:
        if not any(p.requires_grad for p in {*model.parameters()} & {*optimizer.parameters()}):
            raise ValueError(
                "the optimizer would train none of this model's parameters: they are frozen, or "
                "it was made for another model. Make it from model.parameters()"
            )
        self.scorer = scorer
        self._model = model
        self._optimizer, self._schedule = optimizer, schedule
        self._clip_norm = None if clip_norm is None else number("clip_norm", clip_norm)
        self.parameters: list[Tensor] = []
        self.follow_model()

    def follow_model(self) -> None:
        """Take note of the model's parts as they are now, since a callback may change them."""
        self.parameters[:] = dict.fromkeys(self._model.parameters() + self._optimizer.parameters())
        self.allows_padding = self.scorer.allows_padding(self._model)

    def state(self) -> list[Tensor]:
        """Every tensor that a step can change."""
        scheduled = [] if self._schedule is None else self._schedule.buffers()
        return self.parameters + self._model.buffers() + self._optimizer.buffers() + scheduled

    def _score(self, x: Tensor, y: Tensor, counted: Tensor | None = None) -> list[Tensor]:
        outputs = outputs_of(self._model, x)
        if len(self.scorer.names) == 1:
            return [self.scorer.loss(outputs, y, counted)]
        seen = detached(outputs)  # the loss may write to its arguments
        loss = self.scorer.loss(outputs, y.detach(), counted)
        with announced(self._model):  # a metric may use it
            return [loss, *self.scorer.metrics(seen, y)]

    def __call__(self, x: Tensor, y: Tensor, counted: Tensor | None = None) -> list[Tensor]:
        """Learn from a batch, which this may spoil. Return its scores from before the update."""
        loss, *metrics = self._score(x, y, counted)
        scores = [loss.detach(), *metrics]
        loss.backward()
        if self._clip_norm is not None:
            optim.clip_grad_norm_(self._optimizer.parameters(), self._clip_norm)
        self._optimizer.step()
        if self._schedule is not None:
            self._schedule.step()
        self.zero_grad()  # last, so that a compiled step need not hand back any gradient
        return scores

    def zero_grad(self) -> None:
        """Forget every gradient."""
        clear_gradients(self.parameters, set_to_none=True)
