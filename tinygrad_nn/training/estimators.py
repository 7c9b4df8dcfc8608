"""Multilayer perceptrons as scikit-learn estimators, with the arguments of scikit-learn's own."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import maths
from ..autograd.tensor import Tensor
from ..extras import require
from ..nn import functional as F
from ..nn.named_losses import Score, loss_function, plain_loss, threshold
from .metrics import half_mse

require("sklearn", "sklearn", "MLPClassifier or MLPRegressor")

from sklearn.base import ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.metaestimators import available_if  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets, unique_labels  # noqa: E402
from sklearn.utils.validation import column_or_1d  # noqa: E402

from .estimator_base import BaseMLP, is_stochastic  # noqa: E402


class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A regressor for one target or several. See `BaseMLP` for the arguments.

    `loss` is half the squared error by default, as in scikit-learn. It may be "mse", "l1",
    "huber", or any function of (predictions, targets), which both have one row per sample.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train a new net or, with `warm_start`, the last one."""
        return self._learn(X, y, is_partial=False)

    @available_if(is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Train for one more epoch, on these rows."""
        return self._learn(X, y, is_partial=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """The predictions: a flat vector if there is one target."""
        outputs = self._outputs(X)
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def _learn(self, X: Any, y: Any, is_partial: bool) -> Self:
        is_new = self._starts_anew(is_partial)
        loss = half_mse if self.loss in (None, "squared_error") else loss_function(self.loss)
        X, y = self._checked(X, y, is_new)
        targets = np.asarray(y, float).reshape(len(y), -1)
        outputs = targets.shape[1]
        self._train(X, targets, outputs, loss, (outputs if loss is half_mse else 1, 1), is_partial)
        self.out_activation_ = "identity"
        return self

    def _score(self, outputs: NDArray[Any], targets: NDArray[Any]) -> float:
        from sklearn.metrics import r2_score

        return float(r2_score(targets, outputs)) if np.isfinite(outputs).all() else -np.inf

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _has_probabilities(classifier: MLPClassifier) -> bool:
    return not (classifier.loss in ("hinge", "hinge_loss") or _is_hinge(classifier.loss))


def _is_hinge(loss: Any) -> bool:
    return plain_loss(loss) is F.hinge_loss


def _for_each_class(scores: Tensor) -> Tensor:
    if scores.shape[1] > 1:
        return scores
    return maths.concatenate([maths.zeros(scores.shape, scores.dtype), scores], axis=1)


class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A classifier, whose net gives a score for each class. See `BaseMLP` for the arguments.

    For two classes the net gives only the second's score, and the first's is 0.

    `loss` is the cross-entropy by default. The library's other losses take each class against
    the rest, through a sigmoid if they compare probabilities. A function of your own gets the
    scores and each row's class index. If `y` is a 0/1 matrix, a row may have several labels.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train a new net or, with `warm_start`, the last one."""
        return self._learn(X, y, None, is_partial=False)

    @available_if(is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Train for one more epoch, on these rows. The first call must list all the `classes`."""
        if classes is None and self._starts_anew(is_partial=True):
            raise ValueError("classes must be passed on the first call to partial_fit")
        return self._learn(X, y, classes, is_partial=True)

    def decision_function(self, X: Any) -> NDArray[Any]:
        """The scores. For two classes, the second's lead over the first."""
        scores = self._outputs(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row, or its 0/1 labels."""
        chosen = self._chosen(self._outputs(X))
        return chosen if self._is_multilabel else self.classes_[chosen]

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        """The logarithm of each class's probability."""
        scores = Tensor(self._outputs(X))
        if scores.shape[1] == 1:
            scores = _for_each_class(scores)
        elif self._is_multilabel or self._is_one_against_rest:
            scores = scores.log_sigmoid()
        return (scores if self._is_multilabel else scores.log_softmax()).numpy()

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Each class's probability. The hinge loss gives none."""
        return np.exp(self.predict_log_proba(X))  # type: ignore[no-any-return]

    def _learn(self, X: Any, y: Any, classes: Any, is_partial: bool) -> Self:
        is_new = self._starts_anew(is_partial)
        X, y = self._checked(X, y, is_new)
        check_classification_targets(y)
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        if y.ndim == 2 and not np.isin(y, (0, 1)).all():
            raise ValueError(f"y has shape {y.shape}, so it must hold only the labels 0 and 1")
        found = unique_labels(y if classes is None else classes)
        if is_new:
            if len(found) < 2:
                raise ValueError(f"y has 1 class, {found}; a classifier needs at least two")
            self.classes_, self._is_multilabel = found, y.ndim == 2
        elif classes is not None and not np.array_equal(found, self.classes_):
            raise ValueError(f"classes={found} is not the same as on the first call to partial_fit")
        elif not is_partial and not np.array_equal(found, self.classes_):
            raise ValueError(
                f"a warm start needs the classes {self.classes_} again, but y has {found}. Use "
                "partial_fit, or set warm_start=False"
            )
        if y.shape[1:] != (self.classes_.shape if self._is_multilabel else ()):
            raise ValueError(f"y has shape {y.shape}, which does not suit classes {self.classes_}")
        if y.ndim == 1:
            labels = found if classes is None else y
            if len(unknown := np.setdiff1d(labels, self.classes_)):
                raise ValueError(f"y has the labels {unknown}, which are not in {self.classes_}")
            y = np.searchsorted(self.classes_, y)
        outputs = 1 if y.ndim == 1 and len(self.classes_) == 2 else len(self.classes_)
        loss, targets = self._problem(y, outputs)
        # scikit-learn adds up the losses of a row's labels.
        scale = outputs if y.ndim == 2 and self.loss in (None, "log_loss") else 1
        self._train(X, targets, outputs, loss, (scale, scale), is_partial)
        self.out_activation_ = (
            "logistic" if outputs == 1 or self._is_one_against_rest else "softmax"
        )
        return self

    def _chosen(self, scores: NDArray[Any]) -> NDArray[Any]:
        """Each row's class index, or its 0/1 labels. Targets in any form give theirs too."""
        if self._is_multilabel:
            return (scores > 0).astype(int)
        if scores.ndim == 1:
            return scores
        return (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(1)

    def _score(self, outputs: NDArray[Any], targets: NDArray[Any]) -> float:
        hits = self._chosen(outputs) == self._chosen(targets)
        return float(hits.reshape(len(hits), -1).all(axis=1).mean())

    def _strata(self, targets: NDArray[Any]) -> NDArray[Any] | None:
        return None if self._is_multilabel else self._chosen(targets)

    def _problem(self, y: NDArray[Any], outputs: int) -> tuple[Score, NDArray[Any]]:
        """The loss as a function of the net's outputs, and the targets in the form it takes."""
        is_default = self.loss in (None, "log_loss")
        loss = F.cross_entropy if is_default else loss_function(self.loss)
        if y.ndim == 2 and plain_loss(loss) in (F.cross_entropy, F.nll_loss) and not is_default:
            raise ValueError("that loss picks one class, but y has a column for each label")
        is_logistic = loss is F.cross_entropy and (y.ndim == 2 or outputs == 1)
        if is_logistic or loss is F.binary_cross_entropy:
            loss = F.binary_cross_entropy_with_logits  # the same, and safe when saturated
        boundary = threshold(loss, low=0)
        self._is_one_against_rest = boundary is not None
        if plain_loss(loss) is F.nll_loss:
            return lambda scores, labels: loss(_for_each_class(scores).log_softmax(), labels), y
        if boundary is None:
            return loss if outputs > 1 else lambda z, labels: loss(_for_each_class(z), labels), y
        scored = np.arange(len(self.classes_))[-outputs:]
        marks = (y if y.ndim == 2 else y[:, None] == scored).astype(float)
        if boundary == 0:
            return loss, 2 * marks - 1 if _is_hinge(loss) else marks
        return lambda scores, wanted: loss(scores.sigmoid(), wanted), marks

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
