"""One step of training."""

from __future__ import annotations

import numpy as np

from .. import optim
from ..autograd.tensor import Tensor
from ..nn import Module
from ..nn.checks import number
from ..nn.parameter import clear_gradients
from .evaluation import Scorer
from .snapshot import Snapshot


class Learner:
    """A model, its loss and its optimizer. `state` is every tensor that a step can change."""

    def __init__(
        self, model: Module, scorer: Scorer, optimizer: optim.Optimizer, clip_norm: float | None
    ) -> None:
        own, self._trained = model.parameters(), optimizer.parameters()
        if not {parameter for parameter in own if parameter.requires_grad} & set(self._trained):
            raise ValueError(
                "the optimizer would train none of this model's parameters: they are frozen, or "
                "it was made for another model. Make it from model.parameters()"
            )
        self.scorer = scorer
        self.allows_padding = scorer.allows_padding(model)
        self._model = model
        self._optimizer = optimizer
        self._clip_norm = None if clip_norm is None else number("clip_norm", clip_norm)
        self._parameters = list(dict.fromkeys(own + self._trained))
        self.state = self._parameters + model.buffers() + optimizer.buffers()

    def __call__(self, x: Tensor, y: Tensor, counted: Tensor | None = None) -> list[Tensor]:
        """Learn from one batch. Return its loss and its metrics from before the update."""
        outputs = self._model(x)
        loss = self.scorer.loss(outputs, y, counted)
        scores = [loss.detach(), *self.scorer.metrics(outputs, y)]
        loss.backward()
        if self._clip_norm is not None:
            optim.clip_grad_norm_(self._trained, self._clip_norm)
        self._optimizer.step()
        self.zero_grad()  # last, so that a compiled step need not hand back any gradient
        return scores

    def zero_grad(self) -> None:
        """Forget every gradient."""
        clear_gradients(self._parameters, set_to_none=True)

    def draws(self, x: Tensor, y: Tensor) -> bool:
        """Whether scoring this batch draws random numbers. Finding out changes nothing."""
        before = Snapshot(self.state)
        try:
            with np.errstate(all="ignore"):
                outputs = self._model(x)
                self.scorer.loss(outputs, y)
                self.scorer.metrics(outputs, y)
            return before.has_drawn()
        finally:
            before.restore()
