"""Whole jobs that have no training step to compare: estimators, checks, drawings, memory."""

import tracemalloc
import warnings

import numpy as np

from benchmarks.engines import repeated


def estimator(library, batch_size, mnist=None):
    """Each run is one fit on the digits, or ten epochs of MNIST, and gives the test accuracy."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    if library == "scikit-learn":
        from sklearn.neural_network import MLPClassifier
    else:
        from tinygrad_nn import MLPClassifier
    if mnist is None:
        images, labels = load_digits(return_X_y=True)
        x, x_test, y, y_test = train_test_split(np.float32(images / 16), labels, random_state=0)
    else:
        with np.load(mnist) as file:
            x, x_test = (np.float32(file[k].reshape(-1, 784) / 255) for k in ("x_train", "x_test"))
            y, y_test = file["y_train"], file["y_test"]
    epochs = 10 if mnist else 200
    warnings.simplefilter("ignore")  # neither has converged by then
    return repeated(
        lambda: MLPClassifier(batch_size=batch_size, max_iter=epochs, random_state=0).fit(x, y),
        lambda fitted: fitted.score(x_test, y_test),
    )


def chain_memory(library):
    """Each run differentiates 100 steps of a flow on a grid, and gives the peak of its bytes."""
    if library == "autograd":
        from autograd import grad
        from autograd import numpy as m
    else:
        import tinygrad_nn as m

        grad = m.grad

    def around(u):
        return [m.roll(u, shift, axis) for axis in (0, 1) for shift in (1, -1)]

    def energy(u):  # Burgers' equation, with a forcing term
        for _ in range(100):
            north, south, west, east = around(u)
            spreading = north + south + west + east - 4 * u
            u = u + 0.1 * spreading - 0.05 * u * (south - north + east - west) + 0.01 * m.sin(u)
        return m.sum(u * u)

    def peak():
        tracemalloc.start()
        grad(energy)(np.random.default_rng(0).random((150, 170)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    return repeated(peak, int)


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
