import pytest

from tinygrad_nn.autograd.fast.large import compiler


def _results_of(name, monkeypatch):
    found, run = [], getattr(compiler, name)

    def noted(*args):
        found.append((out := run(*args)) is not None)
        return out

    monkeypatch.setattr(compiler, name, noted)
    return found


@pytest.fixture
def kernel_results(monkeypatch):
    """For each call that was offered to the compiler, whether a kernel took it."""
    return _results_of("kernels", monkeypatch)


@pytest.fixture
def products_taken(monkeypatch):
    """The same for each matrix product."""
    return _results_of("multiply", monkeypatch)
