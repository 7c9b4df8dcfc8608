import pytest

from tinygrad_nn.autograd.fast import large


@pytest.fixture
def kernel_results(monkeypatch):
    """For each call that was offered to the compiler, whether a kernel took it."""
    found, run = [], large.kernels

    def noted(*args):
        found.append((out := run(*args)) is not None)
        return out

    monkeypatch.setattr(large, "kernels", noted)
    return found
