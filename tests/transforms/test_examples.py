"""The examples of loops find what they were given."""

import runpy
from pathlib import Path

import pytest


def run(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"]()


def test_the_neural_ode_follows_tracks_that_it_has_not_seen():
    assert run("neural_ode") < 0.02


def test_the_kalman_filter_finds_its_parameters():
    assert run("kalman_filter") == pytest.approx((0.3, 2.0), rel=0.05)
