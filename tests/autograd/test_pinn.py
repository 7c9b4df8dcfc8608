"""The example that solves a differential equation."""

import runpy
from pathlib import Path

import pytest

main = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pinn.py"))["main"]


@pytest.mark.parametrize("eager", [True, False])
def test_the_largest_error_is_under_a_thousandth(eager):
    assert main(steps=500, eager=eager) < 1e-3
