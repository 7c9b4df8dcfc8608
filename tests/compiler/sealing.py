"""Programs that go through their native guards from the first call on."""

import pytest

pytest.importorskip("llvmlite")

from tinygrad_nn.compiler.function import Compiled


@pytest.fixture(autouse=True)
def sealed_at_once(monkeypatch):
    """The guards in Python are still tested: they run whenever the native ones fail."""
    drop_oldest = Compiled._drop_oldest  # it is called for each new program

    def seal_too(self):
        drop_oldest(self)
        self._variants[0].seal()
        self._shortcut = self._variants[0].shortcut

    monkeypatch.setattr(Compiled, "_drop_oldest", seal_too)
