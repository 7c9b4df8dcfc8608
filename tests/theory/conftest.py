import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest


@pytest.fixture
def example():
    """Loads `examples/theory_<name>.py`."""
    folder = Path(__file__).parents[2] / "examples"
    yield lambda name: SimpleNamespace(**runpy.run_path(str(folder / f"theory_{name}.py")))
    plt.close("all")
