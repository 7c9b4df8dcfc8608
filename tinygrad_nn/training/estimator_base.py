"""What the two scikit-learn estimators share: their arguments, their net, and its training."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from .. import nn
from ..autograd.fast.registry import IS_ON
from ..autograd.tensor import Tensor, wrap
from ..nn.checks import one_of, whole
from ..nn.modes import thread_modes
from ..nn.named_losses import Score
from .compiling import Jit, calls_to_repay
from .dataset import Dataset, Reader
from .estimator_solvers import PREDICTION_ROWS, Descent, Problem, minimize
from .estimator_weights import Weights
from .evaluation import predict
from .history import History
from .threads import in_own_context

_FLOATS = (np.float64, np.float32)
_REPAYS_A_KERNEL = 2**21  # activations; NumPy makes fewer sooner than one can be compiled
_FLAGS = ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping")


def is_stochastic(estimator: BaseMLP) -> bool:
    """Whether the solver learns from batches."""
    return estimator.solver != "lbfgs"


def _listed(activation: Any) -> list[Any]:
    return list(activation) if isinstance(activation, list | tuple) else [activation]


def _dataset(model: nn.MLP, X: NDArray[Any], y: Any, dtype: np.dtype[Any]) -> Dataset:
    """scikit-learn has checked `X`, and nothing writes to it, so it may need no copy."""
    reader = Reader(model)
    if type(X) is np.ndarray and X.dtype == dtype and X.flags.c_contiguous:
        return Dataset(wrap(X), reader.targets(y, len(X)))
    return reader.dataset(X, y)


class BaseMLP(BaseEstimator):  # type: ignore[misc]
    """The arguments mean what they do in `sklearn.neural_network`, except for these:

    - `activation`: any name in `F.ACTIVATIONS`, "logistic", a function, or a list of these.
    - `loss`: a name as for `tn.fit`, or a function.
    - `early_stopping` stratifies its rows for any number of classes.
    - `dtype`: the precision in which "adam" and "sgd" train. Predictions have that of the data.
    - `jit`: "auto" compiles if llvmlite is installed, the job is long enough to gain, and the
      activation and the loss can be compiled.

    After `fit`, `model_` is the `nn.MLP` and `history_` is a `tn.History`.
    """

    model_: nn.MLP
    n_iter_: int
    t_: int
    _descent: Descent | None

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: Any = "relu",
        *,
        loss: Any = None,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: Any = "auto",
        learning_rate_init: float = 1e-3,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        dtype: Any = "float32",
        jit: Jit = "auto",
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.loss = loss
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.dtype = dtype
        self.jit = jit

    @property
    def coefs_(self) -> list[NDArray[Any]]:
        """Each layer's weights, in scikit-learn's layout (nin, nout). Assign whole arrays."""
        return Weights(layer.weight for layer in self.model_.layers)

    @coefs_.setter
    def coefs_(self, arrays: list[NDArray[Any]]) -> None:
        self.coefs_[:] = arrays

    @property
    def intercepts_(self) -> list[NDArray[Any]]:
        """Each layer's biases. Assign whole arrays."""
        return Weights(layer.bias for layer in self.model_.layers)

    @intercepts_.setter
    def intercepts_(self, arrays: list[NDArray[Any]]) -> None:
        self.intercepts_[:] = arrays

    @property
    def n_layers_(self) -> int:
        """The number of layers, counting the inputs as one."""
        return len(self.model_.layers) + 1

    @property
    def n_outputs_(self) -> int:
        """The width of the last layer."""
        return self.model_.layers[-1].nout

    @property
    def loss_curve_(self) -> list[float]:
        """The training loss of each epoch, with its penalty."""
        return self.history_["loss"]

    @property
    def loss_(self) -> float:
        """The last epoch's training loss."""
        return self.loss_curve_[-1]

    @property
    def best_loss_(self) -> float | None:
        """The lowest training loss, unless stopping watches the rows held out."""
        return self._descent.lowest if self._descent and not self._descent.validates else None

    @property
    def validation_scores_(self) -> list[float] | None:
        """With `early_stopping`, each epoch's `score` on the rows held out."""
        return self._descent.scores if self._descent and self._descent.validates else None

    @property
    def best_validation_score_(self) -> float | None:
        """With `early_stopping`, the highest of those scores."""
        return -self._descent.lowest if self._descent and self._descent.validates else None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _starts_anew(self, is_partial: bool) -> bool:
        return not ((is_partial or self.warm_start) and hasattr(self, "model_"))

    def _checked(self, X: Any, y: Any, is_new: bool) -> Any:
        if is_new:  # or a fit that fails would leave the old net with the new data's classes
            self.__dict__.pop("model_", None)
        return validate_data(self, X, y, reset=is_new, multi_output=True, dtype=_FLOATS)

    @in_own_context
    def _outputs(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=_FLOATS)
        if len(X) * sum(layer.nout for layer in self.model_.layers) < _REPAYS_A_KERNEL:
            IS_ON.set(False)
        return predict(self.model_, X, batch_size=PREDICTION_ROWS, jit=self.jit and "auto")

    def _score(self, outputs: NDArray[Any], targets: NDArray[Any]) -> float:
        """`score`, from the net's outputs and the targets that it trains on."""
        raise NotImplementedError

    def _strata(self, targets: NDArray[Any]) -> NDArray[Any] | None:
        """Each row's class, if it has one."""
        return None

    @in_own_context
    def _train(
        self, X: Any, y: Any, outputs: int, loss: Score, scales: tuple[int, int], is_partial: bool
    ) -> None:
        """`scales` are a `Problem`'s slope and height."""
        self._check_settings(is_partial)
        random = check_random_state(self.random_state)
        sizes = self.hidden_layer_sizes
        hidden = sizes if isinstance(sizes, Iterable) else [sizes]
        widths = [*(whole("each of hidden_layer_sizes", size) for size in hidden), outputs]
        if hasattr(self, "model_"):
            model = self._kept_net(widths)
        else:
            model = self._new_net(X.shape[1], widths, random)
            self.history_, self.t_, self._descent = History(), 0, None
        self._activation = _listed(self.activation)
        try:
            with thread_modes(evaluating=False):
                if self.solver == "lbfgs":
                    converged = minimize(self, model.double(), X, y, loss, *scales)
                    self._descent = None
                else:
                    data = _dataset(model.to(self.dtype), X, y, np.dtype(self.dtype))
                    problem = Problem(model, loss, data.y, self.alpha, *scales)
                    epochs = 1 if is_partial else whole("max_iter", self.max_iter)
                    descent = self._descent_of(model, is_partial)
                    converged = descent.run(self, model, problem, data, random, epochs)
        finally:
            if self.history_.epochs:  # so Ctrl-C leaves a usable estimator
                self.model_ = model.to(X.dtype if X.dtype == self.dtype else np.float64)
        if not (converged or is_partial):
            message = f"training had not converged after {self.n_iter_} iterations; raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def _check_settings(self, is_partial: bool) -> None:
        one_of("solver", self.solver, ("adam", "sgd", "lbfgs"))
        calls_to_repay(self.jit, 0)
        for flag in _FLAGS:
            if getattr(self, flag) not in (True, False):
                raise TypeError(f"{flag} is True or False, not {getattr(self, flag)!r}")
        if is_partial and self.early_stopping:
            raise ValueError("partial_fit cannot stop early; set early_stopping=False")

    def _descent_of(self, model: nn.MLP, is_partial: bool) -> Descent:
        """The stopping test carries on while it watches the same thing. So may the optimizer."""
        last = self._descent
        optimizer = last.optimizer if last and is_partial else None
        if last is None or last.validates != self.early_stopping:
            last = self._descent = Descent(bool(self.early_stopping))
        trained = {parameter: parameter.dtype for parameter in model.parameters()}
        last.optimizer = optimizer if optimizer and trained == self._trained else None
        self._trained: dict[Tensor, Any] = trained
        return last

    def _record(self, scores: dict[str, list[float]]) -> None:
        """Add epochs to the history. A score that an epoch lacks is NaN."""
        earlier = [math.nan] * self.history_.epochs
        self.history_.extend({name: earlier for name in scores if name not in self.history_})
        missing = [math.nan] * len(scores["loss"])
        self.history_.extend({name: scores.get(name, missing) for name in self.history_})

    def _kept_net(self, widths: list[int]) -> nn.MLP:
        layers = self.model_.layers
        if widths != (fitted := [layer.nout for layer in layers]):
            raise ValueError(
                f"hidden_layer_sizes and y need layers of {widths}, but the fitted net has "
                f"{fitted}. To start a new net, call fit with warm_start=False"
            )
        if _listed(self.activation) != self._activation:
            fresh = self._new_net(layers[0].nin, widths, np.random.RandomState(0))
            for layer, other in zip(layers, fresh.layers, strict=True):
                layer.activation = other.activation
        return self.model_

    def _new_net(self, inputs: int, widths: list[int], random: np.random.RandomState) -> nn.MLP:
        named = ["sigmoid" if f == "logistic" else f for f in _listed(self.activation)]
        # A copy, since a module may have parameters, which are trained.
        activation = copy.deepcopy(named if isinstance(self.activation, list | tuple) else named[0])

        def glorot(weight: Tensor) -> Any:  # drawn in scikit-learn's order
            bound = np.sqrt((2 if activation == "sigmoid" else 6) / sum(weight.shape))
            values = random.uniform(-bound, bound, weight.shape[::-1]).T
            biases.append(random.uniform(-bound, bound, len(weight)))
            return np.ascontiguousarray(values)

        biases: list[NDArray[Any]] = []
        model = nn.MLP(inputs, widths, activation, init=glorot)
        for layer, bias in zip(model.layers, biases, strict=True):
            layer.bias.data = bias
        return model
