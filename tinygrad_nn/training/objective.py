"""A model and a loss as a function of one flat vector, which is what SciPy's optimizers take."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import maths
from ..autograd.modes import no_grad
from ..autograd.tensor import Tensor
from ..extras import require
from ..nn import Module
from ..transforms import grad, value_and_grad
from .dataset import Dataset, dataset
from .evaluation import Scorer, in_mode
from .metrics import Score
from .snapshot import Snapshot
from .stepper import DivergenceError

Vector: TypeAlias = NDArray[np.float64]

_NEED_NO_GRADIENT = ("nelder-mead", "powell", "cobyla", "cobyqa")
_NEED_CURVATURE = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")
_NEED_HESSIAN = ("dogleg", "trust-exact")


class Objective:
    """The loss over all of `x` and `y`, as a function of the parameters that are not frozen.

        objective = tn.Objective(model, x, y, "mse")
        result = scipy.optimize.minimize(objective, objective.x0, jac=True)
        objective.assign(result.x)

    With no `x` and `y`, `loss` is any function of the model: `Objective(model, loss=residual)`.

    The model runs in eval mode, so that dropout makes no noise. Only `assign` and `minimize`
    change it.
    """

    def __init__(
        self, model: Module, x: Any = None, y: Any = None, loss: str | Score | None = None
    ) -> None:
        self._loss: Callable[[Module], Tensor]
        if x is None and y is None and callable(loss):
            self._loss = loss
        elif x is None or y is None or loss is None:
            raise TypeError(
                "write Objective(model, x, y, loss), or, for a loss that needs no data, "
                "Objective(model, loss=lambda model: ...)"
            )
        else:
            data = dataset(model, x, y)
            self._loss = functools.partial(_loss_on, data, Scorer(loss, (), data.y))
        self._model = model
        self._parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        if not self._parameters:
            raise ValueError("the model has no parameters to optimize, or they are all frozen")

    @property
    def x0(self) -> Vector:
        """The parameters as they are now, end to end."""
        return _flat(list(self._parameters.values()))

    def __call__(self, vector: ArrayLike) -> tuple[float, Vector]:
        """The loss and its gradient, as `minimize(..., jac=True)` expects."""
        with self._at(vector):
            loss, gradients = value_and_grad(self._loss)(self._model)
        return float(loss.item()), _flat([gradients[name] for name in self._parameters])

    def value(self, vector: ArrayLike) -> float:
        """The loss alone, for methods that use no gradient."""
        with self._at(vector):
            return float(self._loss(self._model).item())

    def hessp(self, vector: ArrayLike, direction: ArrayLike) -> Vector:
        """The Hessian times `direction`, at the cost of a few gradients."""
        parts = self._parts(direction)

        def slope(model: Module) -> Tensor:
            gradients = grad(self._loss)(model)
            return maths.stack([(gradients[name] * parts[name]).sum() for name in parts]).sum()

        with self._at(vector):
            product = grad(slope)(self._model)
        return _flat([product[name] for name in parts])

    def hess(self, vector: ArrayLike) -> Vector:
        """The whole Hessian, a row at a time."""
        return np.array([self.hessp(vector, row) for row in np.eye(len(self.x0))])

    def assign(self, vector: ArrayLike) -> None:
        """Give the model these parameters."""
        for name, part in self._parts(vector).items():
            self._parameters[name].data = part

    def minimize(self, method: str = "L-BFGS-B", **arguments: Any) -> Any:
        """Run `scipy.optimize.minimize` with the derivatives that `method` uses, and assign.

        `arguments`, such as `options={"maxiter": 100}`, go to SciPy, and its result is returned.
        """
        optimize = require("scipy.optimize", "scipy", "Objective.minimize")
        function: Any = self.value if method.lower() in _NEED_NO_GRADIENT else self
        given: dict[str, Any] = {"jac": True} if function is self else {}
        if method.lower() in _NEED_CURVATURE:
            given["hessp"] = self.hessp
        elif method.lower() in _NEED_HESSIAN:
            given["hess"] = self.hess
        result = optimize.minimize(function, self.x0, method=method, **(given | arguments))
        if not (np.isfinite(result.fun) and np.isfinite(result.x).all()):
            raise DivergenceError(
                f"{method} ended at NaN or infinity, so the model is unchanged. Scale the data, "
                "or try another method"
            )
        self.assign(result.x)
        return result

    def _parts(self, vector: ArrayLike) -> dict[str, NDArray[Any]]:
        values = np.asarray(vector, float)
        ends = np.cumsum([parameter.size for parameter in self._parameters.values()])
        if values.shape != (ends[-1],):
            raise ValueError(f"the vector has shape {values.shape}, but x0 has ({ends[-1]},)")
        pieces = zip(self._parameters.items(), np.split(values, ends[:-1]), strict=True)
        return {name: piece.reshape(p.shape).astype(p.dtype) for (name, p), piece in pieces}

    @contextmanager
    def _at(self, vector: ArrayLike) -> Iterator[None]:
        before = Snapshot(list(self._parameters.values()))
        try:
            # A line search may try a point that overflows; it then steps back.
            with in_mode(self._model, training=False), no_grad(), np.errstate(all="ignore"):
                self.assign(vector)
                yield
        finally:
            before.restore(random_state=False)


def _loss_on(data: Dataset, scorer: Scorer, model: Module) -> Tensor:
    return scorer.loss(model(data.x), data.y)


def _flat(tensors: Sequence[Tensor]) -> Vector:
    return np.concatenate([tensor.numpy().ravel() for tensor in tensors], dtype=float)
