"""What the two scikit-learn estimators share: their arguments, their net, and its training."""

from __future__ import annotations

import contextlib
import copy
import importlib.util
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from .. import nn, optim
from ..autograd.tensor import Tensor
from ..nn.checks import number, one_of, whole
from .evaluation import predict
from .history import History
from .loop import fit
from .metrics import Score
from .objective import Objective

_WORTH_COMPILING = 1000  # steps; fewer are over before the compiler has paid for itself
_PREDICTION_ROWS = 2048
_FLOATS = (np.float64, np.float32)


def is_stochastic(estimator: BaseMLP) -> bool:
    """Whether the solver learns from batches."""
    return estimator.solver != "lbfgs"


class BaseMLP(BaseEstimator):  # type: ignore[misc]
    """The arguments mean what they do in `sklearn.neural_network`, except for these:

    - `activation`: any name in `F.ACTIVATIONS`, "logistic", a function, or a list of these.
    - `loss`: a name as for `tn.fit`, or a function.
    - `early_stopping` watches the validation loss.
    - `dtype`: the precision in which "adam" and "sgd" train. Predictions have that of the data.
    - `jit`: "auto" compiles if llvmlite is installed, the job is long enough to gain, and the
      activation and the loss can be compiled.

    After `fit`, `model_` is the `nn.MLP` and `history_` is what `tn.fit` returned.
    """

    model_: nn.MLP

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
        jit: bool | str = "auto",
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
        """Each layer's weights, in scikit-learn's layout (nin, nout). They are read-only."""
        return [layer.weight.data.T for layer in self.model_.layers]

    @property
    def intercepts_(self) -> list[NDArray[Any]]:
        """Each layer's biases. They are read-only."""
        return [layer.bias.data for layer in self.model_.layers]

    @property
    def loss_curve_(self) -> list[float]:
        """The training loss of each epoch."""
        return self.history_["loss"]

    @property
    def loss_(self) -> float:
        """The last epoch's training loss."""
        return self.loss_curve_[-1]

    @property
    def n_iter_(self) -> int:
        """The number of epochs, or of L-BFGS's iterations."""
        return self.history_.epochs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _starts_anew(self, is_partial: bool) -> bool:
        return not ((is_partial or self.warm_start) and hasattr(self, "model_"))

    def _checked(self, X: Any, y: Any, is_new: bool) -> Any:
        if is_new:  # or a fit that fails would leave the old net with the new data's classes
            self.__dict__.pop("model_", None)
        return validate_data(self, X, y, reset=is_new, multi_output=True, dtype=_FLOATS)

    def _outputs(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=_FLOATS)
        return predict(self.model_, X, batch_size=_PREDICTION_ROWS)

    def _train(
        self, X: Any, y: Any, outputs: int, loss: Score, is_new: bool, is_partial: bool
    ) -> None:
        one_of("solver", self.solver, ("adam", "sgd", "lbfgs"))
        if self.jit not in (True, False, "auto"):
            raise ValueError(f"jit is True, False or 'auto', not {self.jit!r}")
        if is_new:
            # A generator of its own, so that fits on other threads cannot disturb this one.
            seed = check_random_state(self.random_state).randint(2**31)
            self._generator = np.random.default_rng(seed)
            self.history_, self.n_outputs_ = History(), outputs
        if is_new or not is_partial:  # a warm start takes up any new settings
            self._optimizer: optim.Optimizer | None = None
        model = self._new_net(X.shape[1], outputs) if is_new else self.model_
        try:
            if self.solver == "lbfgs":
                converged = self._minimize(model, X, y, loss)
            else:
                converged = self._descend(model.to(self.dtype), X, y, loss, is_partial)
        finally:
            if self.history_.epochs:  # so Ctrl-C leaves a usable estimator
                self.model_ = model.to(X.dtype if X.dtype == self.dtype else np.float64)
        if not (converged or is_partial):
            message = f"training had not converged after {self.n_iter_} iterations; raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _new_net(self, inputs: int, outputs: int) -> nn.MLP:
        sizes = self.hidden_layer_sizes
        hidden = list(sizes) if isinstance(sizes, Iterable) else [sizes]
        activation = "sigmoid" if self.activation == "logistic" else self.activation
        activation = copy.deepcopy(activation)  # a module may have parameters, which are trained

        def glorot(weight: Tensor) -> Any:
            bound = np.sqrt((2 if activation == "sigmoid" else 6) / sum(weight.shape))
            biases.append(self._generator.uniform(-bound, bound, len(weight)))
            return self._generator.uniform(-bound, bound, weight.shape)

        biases: list[NDArray[Any]] = []
        widths = [whole("each of hidden_layer_sizes", size) for size in hidden]
        model = nn.MLP(inputs, [*widths, outputs], activation, init=glorot)
        for layer, bias in zip(model.layers, biases, strict=True):
            layer.bias.data = bias
        return model

    def _minimize(self, model: nn.MLP, X: Any, y: Any, loss: Score) -> bool:
        strength = number("alpha", self.alpha) / (2 * len(X))

        def penalised(outputs: Tensor, targets: Tensor) -> Any:
            squares = sum((layer.weight * layer.weight).sum() for layer in model.layers)
            return loss(outputs, targets) + squares * strength

        def record(intermediate_result: Any) -> None:
            self.history_.extend({"loss": [float(intermediate_result.fun)]})

        limits = {"maxiter": whole("max_iter", self.max_iter), "gtol": number("tol", self.tol)}
        result = Objective(model, X, y, penalised).minimize(options=limits, callback=record)
        if not self.history_.epochs:
            record(result)
        return bool(result.success)

    def _descend(self, model: nn.MLP, X: Any, y: Any, loss: Score, is_partial: bool) -> bool:
        asked = 200 if self.batch_size == "auto" else whole("batch_size", self.batch_size)
        size = min(asked, len(X))
        epochs = 1 if is_partial else whole("max_iter", self.max_iter)
        if is_partial and self.early_stopping:
            raise ValueError("partial_fit cannot stop early; set early_stopping=False")
        optimizer = self._optimizer = self._optimizer or self._new_optimizer(model)
        optimizer.param_groups[0]["weight_decay"] = number("alpha", self.alpha) / size

        def run(jit: bool) -> bool:
            generator = copy.deepcopy(self._generator)  # a run that cannot compile starts again
            fit(
                model, X, y, loss, optimizer, epochs=epochs, batch_size=size,
                shuffle=generator if self.shuffle else False,
                validation=self.validation_fraction if self.early_stopping else None,
                patience=whole("n_iter_no_change", self.n_iter_no_change) + 1,
                min_delta=number("tol", self.tol), restore_best=self.early_stopping,
                history=self.history_, progress=bool(self.verbose), jit=jit,
            )  # fmt: skip
            self._generator = generator
            return self.history_.stopped_early

        if self.jit != "auto":
            return run(bool(self.jit))
        if epochs * -(-len(X) // size) >= _WORTH_COMPILING and importlib.util.find_spec("llvmlite"):
            from ..compiler import JitError

            with contextlib.suppress(JitError):
                return run(jit=True)
        return run(jit=False)

    def _new_optimizer(self, model: nn.MLP) -> optim.Optimizer:
        weights = [layer.weight for layer in model.layers]
        others = [p for p in model.parameters() if not any(p is weight for weight in weights)]
        groups = [{"params": weights}, {"params": others}]
        rate = number("learning_rate_init", self.learning_rate_init)
        if self.solver == "adam":
            return optim.Adam(groups, rate, (self.beta_1, self.beta_2), self.epsilon)
        nesterov = bool(self.nesterovs_momentum and self.momentum)
        return optim.SGD(groups, rate, self.momentum, nesterov=nesterov)
