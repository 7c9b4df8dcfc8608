"""A model and a loss as a function of one flat vector, which is what SciPy's optimizers take."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import maths
from ..autograd import ops, trees
from ..autograd.modes import no_grad
from ..autograd.safety.undo import Snapshot
from ..autograd.tensor import Tensor
from ..extras import require
from ..nn import Module
from ..nn.columns import Columns
from ..nn.module import evaluating
from ..nn.named_losses import Score
from ..nn.parameter import is_parameter
from ..transforms import grad, value_and_grad
from .compiling import Allowance, Hastened, Jit, calls_to_repay
from .dataset import Dataset, Reader, batches_of
from .forward import outputs_of
from .metrics import share_of
from .scorer import Scorer, scalar
from .stepper import DivergenceError
from .threads import in_own_context, taking_turns
from .values import set_all

Vector: TypeAlias = NDArray[np.float64]
Loss: TypeAlias = Callable[..., Tensor]  # of the model, and of a batch's x and y if there is data

_BATCH_SIZE = 2048
_NEED_NO_GRADIENT = ("nelder-mead", "powell", "cobyla", "cobyqa")
_NEED_CURVATURE = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")
_NEED_HESSIAN = ("dogleg", "trust-exact")


class Objective:
    """The loss over all of `x` and `y`, as a function of the parameters that are not frozen.

        objective = tn.Objective(model, x, y, "mse")
        result = scipy.optimize.minimize(objective, objective.x0, jac=True)
        objective.assign(result.x)

    With no `x` and `y`, `loss` is any function of the model: `Objective(model, loss=residual)`.
    The model may then be a tensor, or a dict or list of them. The loss and its derivatives are
    each compiled once they have been called often enough; `jit` can say always or never.

    The model runs in eval mode, so that dropout makes no noise. Only `assign` and `minimize`
    change it.
    """

    def __init__(
        self,
        model: Any,
        x: Any = None,
        y: Any = None,
        loss: str | Score | Scorer | None = None,
        *,
        jit: Jit = "auto",
    ) -> None:
        needs_no_data = x is None and y is None and callable(loss)
        if not needs_no_data and (x is None or y is None or loss is None):
            raise TypeError(
                "write Objective(model, x, y, loss), or, for a loss that needs no data, "
                "Objective(model, loss=lambda model: ...)"
            )
        given: Any = loss
        if not isinstance(model, Module):
            if not needs_no_data:
                raise TypeError(
                    f"a {type(model).__name__} cannot be run on x. Pass an nn.Module, or write "
                    "Objective(tensors, loss=lambda tensors: ...)"
                )
            model, given = _Tensors(model), functools.partial(_loss_of_tree, given, model)
        self._model, self._columns = model, Columns.of(model).after_training(x, y)
        reader = Reader(model, self._columns)
        self._parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        if not self._parameters:
            raise ValueError("the model has no parameters to optimize, or they are all frozen")
        # The loss is a weighted sum of terms. A batch is an argument, so one program serves all.
        self._terms: list[tuple[float, Sequence[Tensor]]] = [(1, ())]
        if not needs_no_data:
            data = reader.dataset(x, y)
            scorer = loss if isinstance(loss, Scorer) else Scorer(given, (), data.y)
            given = functools.partial(_loss_on, scorer)
            self._terms = self._in_batches(data, scorer) or [(1, data)]
        functions: list[Callable[..., Any]] = [
            functools.partial(_value, given, model),
            functools.partial(_value_and_gradient, given, model, tuple(self._parameters)),
            functools.partial(_hessian_times, given, model),
        ]
        elements = sum(t.size for t in (*self._parameters.values(), *self._terms[0][1]))
        least = calls_to_repay(jit, elements)
        self._eager_calls = {Hastened(f, Allowance() if least else None): least for f in functions}
        self._value, self._both, self._product = self._eager_calls

    @property
    @in_own_context
    def x0(self) -> Vector:
        """The parameters as they are now, end to end. A complex number is its two parts."""
        with taking_turns(self._parameters.values()):
            return _flat(list(self._parameters.values()))

    def __call__(self, vector: ArrayLike) -> tuple[float, Vector]:
        """The loss and its gradient, as `minimize(..., jac=True)` expects."""
        total = self._sum(vector, self._both)
        return float(total[0]), total[1:]

    def value(self, vector: ArrayLike) -> float:
        """The loss alone, for methods that use no gradient."""
        return float(self._sum(vector, self._value)[0])

    def hessp(self, vector: ArrayLike, direction: ArrayLike) -> Vector:
        """The Hessian times `direction`, at the cost of a few gradients."""
        return self._sum(vector, self._product, self._parts(direction))

    def hess(self, vector: ArrayLike) -> Vector:
        """The whole Hessian, a row at a time."""
        return np.array([self.hessp(vector, row) for row in np.eye(len(self.x0))])

    @in_own_context
    def assign(self, vector: ArrayLike) -> None:
        """Give the model these parameters."""
        values = zip(self._parameters.values(), self._parts(vector).values(), strict=True)
        with taking_turns(self._parameters.values(), alone=True):
            set_all(dict(values))
        self._columns.keep_with(self._model)

    def minimize(
        self, method: str | Callable[..., Any] | None = "L-BFGS-B", **arguments: Any
    ) -> Any:
        """Run `scipy.optimize.minimize` with the derivatives that `method` uses, and assign.

        `arguments`, such as `options={"maxiter": 100}`, go to SciPy, and its result is returned.
        With `method=None` SciPy chooses, by the bounds and constraints.
        """
        optimize = require("scipy.optimize", "scipy", "Objective.minimize")
        name = method.lower() if isinstance(method, str) else None
        function: Any = self.value if name in _NEED_NO_GRADIENT else self
        given: dict[str, Any] = {"jac": True} if function is self else {}
        if name in _NEED_CURVATURE:
            given["hessp"] = self.hessp
        elif name in _NEED_HESSIAN:
            given["hess"] = self.hess
        result = optimize.minimize(function, self.x0, method=method, **(given | arguments))
        if not (np.isfinite(result.fun) and np.isfinite(result.x).all()):
            raise DivergenceError(
                f"{method or 'the search'} ended at NaN or infinity, so the model is unchanged. "
                "Scale the data, or try another method"
            )
        self.assign(result.x)
        return result

    def _parts(self, vector: ArrayLike) -> dict[str, NDArray[Any]]:
        if np.iscomplexobj(vector):
            raise TypeError(
                "the vector must be real: like x0, it has each complex number's two parts"
            )
        values = np.array(vector, float)
        ends = np.cumsum([p.size * (1 + ops.is_complex(p)) for p in self._parameters.values()])
        if values.shape != (ends[-1],):
            raise ValueError(f"the vector has shape {values.shape}, but x0 has ({ends[-1]},)")
        pieces = zip(self._parameters.items(), np.split(values, ends[:-1]), strict=True)
        return {
            name: piece.view(np.result_type(p.dtype, float))
            .reshape(p.shape)
            .astype(p.dtype, copy=False)
            for (name, p), piece in pieces
        }

    def _sum(self, vector: ArrayLike, function: Hastened, *args: Any) -> Vector:
        """What `function` gives, end to end, added up over the terms."""

        def term(batch: Sequence[Tensor]) -> Vector:
            self._eager_calls[function] -= 1
            run = function if self._eager_calls[function] < 0 else function.plain
            return _flat(run(*args, *batch))

        total: Vector = self._at(vector, lambda: sum(w * term(batch) for w, batch in self._terms))
        return total

    @in_own_context
    def _at(self, vector: ArrayLike, function: Callable[[], Any]) -> Any:
        """Call `function` while the model has these parameters."""
        parts = self._parts(vector)
        with taking_turns(self._parameters.values(), alone=True):
            before = Snapshot(list(self._parameters.values()))
            try:
                # A line search may try a point that overflows; it then steps back.
                with evaluating(self._model), no_grad(), np.errstate(all="ignore"):
                    for name, part in parts.items():
                        self._parameters[name].data = part
                    result = function()
                before.restore(random_state=False)
            except BaseException:  # not `finally`, which Ctrl-C could cut short
                before.restore(random_state=False)
                raise
        return result

    def _in_batches(self, data: Dataset, scorer: Scorer) -> list[tuple[float, Sequence[Tensor]]]:
        """The loss as a term for each batch, if that gives the same sum."""
        share = share_of(scorer.functions["loss"], len(data.y))
        if share is None or len(data.y) <= _BATCH_SIZE:
            return []
        # At a random point, since weights of 0 could hide that the model mixes rows.
        point = self.x0 + np.random.default_rng(0).normal(0, 0.1, len(self.x0))
        outputs = self._at(point, lambda: _outputs_if_row_by_row(self._model, data.x))
        if outputs is None:
            return []
        batches = list(map(Dataset, *(batches_of(part, _BATCH_SIZE) for part in data)))
        shares = [share(outputs.shape[1:], batch.y) for batch in batches]
        total = 1 if shares[0] is None else sum(filter(None, shares))
        return [
            ((count or 1) / total, batch)
            for count, batch in zip(shares, batches, strict=True)
            if count != 0
        ]


def _outputs_if_row_by_row(model: Module, x: Tensor) -> Tensor | None:
    """Some outputs, if each depends on its own row alone. A graph network's, say, do not."""
    try:
        cuts = x[: 2 * _BATCH_SIZE], x[:2], x[2:_BATCH_SIZE], x[_BATCH_SIZE : 2 * _BATCH_SIZE]
        whole, *parts = (model(rows.detach()) for rows in cuts)
        error = abs(whole - maths.concatenate(parts)).max()
        tolerance = 100 * float(np.finfo(whole.dtype).eps) * abs(whole).max()
        return whole if len(whole) == len(cuts[0]) and error < tolerance else None
    except Exception:  # it needs all the rows, or else it will fail on those too
        return None


class _Tensors(Module):
    """A model made of the modules in a tree, and of its tensors that need a gradient."""

    def __init__(self, tree: Any) -> None:
        leaves = trees.leaves(tree)
        tensors = [x for x in leaves if isinstance(x, Tensor) and x.requires_grad]
        self.parts = [x for x in leaves if isinstance(x, Module) or is_parameter(x)]
        if not self.parts or not all(tensor.is_leaf for tensor in tensors):
            raise ValueError(
                "Objective takes a model, or a dict or list of tensors that it can assign to. Make "
                "each with tn.Value, and compute anything that depends on them within the loss"
            )


def _loss_of_tree(loss: Loss, tree: Any, model: Module) -> Tensor:
    return loss(tree)


def _loss_on(scorer: Scorer, model: Module, x: Tensor, y: Tensor) -> Tensor:
    return scorer.loss(outputs_of(model, x.detach()), y.detach())


def _value(loss: Loss, model: Module, *batch: Tensor) -> list[Tensor]:
    return [scalar("the loss", loss(model, *batch))]


def _value_and_gradient(
    loss: Loss, model: Module, names: Sequence[str], *batch: Tensor
) -> list[Tensor]:
    value, gradients = value_and_grad(loss)(model, *batch)
    return [value, *(gradients[name] for name in names)]


def _hessian_times(
    loss: Loss, model: Module, direction: dict[str, Any], *batch: Tensor
) -> list[Tensor]:
    def slope(model: Module) -> Tensor:
        gradients = grad(loss)(model, *batch)
        terms = (gradients[name] * ops.conjugated(d) for name, d in direction.items())
        return maths.stack([ops.real_part(term).sum() for term in terms]).sum()

    products = grad(slope)(model)
    return [products[name] for name in direction]


def _flat(tensors: Sequence[Tensor]) -> Vector:
    flat = (tensor.numpy().ravel() for tensor in tensors)
    return np.concatenate([array.view(array.real.dtype) for array in flat], dtype=float)
