"""The example that fits a Gaussian process."""

import runpy
from pathlib import Path

main = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gaussian_process.py"))["main"]


def test_it_finds_the_noise_and_knows_its_own_error():
    noise, errors, deviations = main()
    assert 0.08 < noise < 0.12
    assert errors.mean() < 0.05
    assert deviations.mean() < 0.05
    assert (errors < 3 * deviations).all()
