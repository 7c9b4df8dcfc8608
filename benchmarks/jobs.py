"""Whole jobs that have no training step to compare: estimators, gradient checks and drawings."""

import warnings

import numpy as np

from benchmarks.engines import repeated


def estimator(library, batch_size):
    """Each run is one fit on the digits, and gives the accuracy on held-out images."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    if library == "scikit-learn":
        from sklearn.neural_network import MLPClassifier
    else:
        from tinygrad_nn import MLPClassifier
    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(np.float32(images / 16), labels, random_state=0)
    warnings.simplefilter("ignore")  # neither has converged after the default 200 epochs
    return repeated(
        lambda: MLPClassifier(batch_size=batch_size, random_state=0).fit(x, y),
        lambda fitted: fitted.score(x_test, y_test),
    )


def gradcheck(library, width):
    """A check of every weight of two square tanh layers."""
    rng = np.random.default_rng(0)
    x, first, second = (rng.normal(size=(rows, width)) / width**0.5 for rows in (4, width, width))
    if library == "PyTorch":
        import torch

        x, weights = torch.tensor(x), [torch.tensor(w, requires_grad=True) for w in (first, second)]
        check = lambda f: torch.autograd.gradcheck(f, weights)  # noqa: E731
    else:
        import tinygrad_nn as tn

        check = lambda f: tn.gradcheck(f, first, second)  # noqa: E731
    return repeated(lambda: check(lambda a, b: ((x @ a).tanh() @ b).tanh().sum()), bool)


def drawing(nodes):
    """A long chain that keeps using one leaf, which is the slowest ordinary graph to lay out."""
    import tinygrad_nn as tn

    x = y = tn.Value(1.0)
    for _ in range(nodes - 1):
        y = y + x
    y.backward()
    return repeated(lambda: tn.draw(y).svg, len)
