"""Rosenblatt's perceptron, which learns from its mistakes and has no use for a gradient."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..autograd.tensor import Tensor, TensorLike, as_tensor
from .checks import check_width, number, whole
from .init import zeros_
from .mlp import Neuron


class Convergence(NamedTuple):
    """How `Perceptron.fit` ended. It is true only if every sample is classified rightly."""

    converged: bool
    mistakes: list[int]  # the updates made in each epoch

    def __bool__(self) -> bool:
        return self.converged


class Perceptron(Neuron):
    """1 where w · x + b > 0, else 0. The weights start at 0.

    For a layer of perceptrons, write `Layer(nin, nout, Perceptron.threshold)`.
    """

    def __init__(self, nin: int, *, dtype: DTypeLike | None = None) -> None:
        super().__init__(nin, Perceptron.threshold, init=zeros_, dtype=dtype)

    @staticmethod
    def threshold(z: Tensor) -> Tensor:
        """1 where z > 0, else 0. It differs from `step` only at 0."""
        return 1 - (-z).step()

    def fit(self, x: TensorLike, y: TensorLike, epochs: int = 1000, lr: float = 1.0) -> Convergence:
        """Learn labels of 0 and 1 by Rosenblatt's rule: w += lr · (y - output) · x.

        Samples are visited in order. Learning ends when all are right, which is bound to happen
        if a hyperplane separates the classes. Otherwise it ends, with a warning, after `epochs`
        or as soon as the weights go round in a cycle.
        """
        epochs, lr = whole("epochs", epochs), number("lr", lr)
        if lr == 0:
            raise ValueError("lr must be above 0, or the weights never change")
        samples, labels = self._examples(x, y)
        w, b = self.weight.numpy(), self.bias.numpy()
        mistakes: list[int] = []
        visited: set[bytes] = set()
        while (wrong := (samples @ w + b > 0) != labels).any():
            state = w.tobytes() + b.tobytes()
            if state in visited or len(mistakes) == epochs:
                cause = (
                    "Its weights go round in a cycle, as when no hyperplane separates the classes"
                    if state in visited
                    else "Either it needs more epochs, or no hyperplane separates the classes"
                )
                warnings.warn(
                    f"the perceptron has not converged after {len(mistakes)} epochs: "
                    f"{wrong.sum()} of {len(wrong)} samples are wrong. {cause}",
                    stacklevel=2,
                )
                break
            visited.add(state)
            mistakes.append(0)
            first = int(wrong.argmax())
            for k in range(first, len(labels)):
                # One row alone may round the other way, so the batch's verdict on the first stands.
                if k == first or (samples[k] @ w + b > 0) != labels[k]:
                    change = lr if labels[k] else -lr
                    w += change * samples[k]
                    b += change
                    mistakes[-1] += 1
        self.weight.data, self.bias.data = w, b
        return Convergence(not wrong.any(), mistakes)

    def _examples(self, x: TensorLike, y: TensorLike) -> tuple[NDArray[Any], NDArray[Any]]:
        inputs, labels = as_tensor(x, self.weight.dtype), as_tensor(y).numpy()
        check_width(inputs, self.nin, "Perceptron.fit")
        samples = np.atleast_2d(inputs.numpy())
        count = len(samples)
        if samples.ndim > 2 or not count or labels.size != count or labels.shape[1:] > (1,):
            raise ValueError(
                f"fit needs samples in rows and a label for each, but x has shape {inputs.shape} "
                f"and y has shape {labels.shape}"
            )
        if not np.isfinite(samples).all():
            raise ValueError("x holds a NaN or an infinity")
        if (others := labels[~np.isin(labels, (0, 1))]).size:
            raise ValueError(
                f"a perceptron's labels are 0 or 1, but one is {others[0]}. For -1 and +1, "
                "pass y > 0"
            )
        return samples, labels.ravel() == 1

    def extra_repr(self) -> str:
        return str(self.nin)
