import pytest

from tinygrad_nn.autograd.fast.large import compiler
from tinygrad_nn.compiler.passes import phases, split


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


@pytest.fixture
def finely_cut(monkeypatch):
    """Even a small program is shared among the threads."""
    monkeypatch.setattr(split, "_LEAST_PROGRAM_CYCLES", 0)
    monkeypatch.setattr(split, "_LARGE_CYCLES", 0)
    monkeypatch.setattr(phases, "_LEAST_PHASE_CYCLES", 0)
