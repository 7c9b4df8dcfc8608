"""Weighing the scales of a finite difference against each other."""

import numpy as np
import pytest

from tinygrad_nn.check.differences import Line, examine


def accused(change, claim):
    line = Line(lambda t: np.array([change(t)]), noise=np.array([1e-16]))
    return examine(line, np.array([claim]))[1].item()


@pytest.mark.parametrize(("claim", "wrong"), [(2.0, False), (3.0, True), (-2.0, True)])
def test_a_term_that_rounding_swallows_at_small_steps_is_seen_at_large_ones(claim, wrong):
    assert accused(lambda t: t + ((1e10 + t) - 1e10), claim) == wrong


@pytest.mark.parametrize(("claim", "wrong"), [(1.0, False), (0.0, True), (-1.0, True)])
def test_fast_waves_are_judged_at_steps_finer_than_they_are(claim, wrong):
    assert accused(lambda t: np.sin(1e6 * t), 1e6 * claim) == wrong


@pytest.mark.parametrize(("claim", "wrong"), [(0.0, False), (-1.0, True)])
def test_a_fine_staircase_is_level_on_a_stair(claim, wrong):
    assert accused(lambda t: np.round(t * 1e8) / 1e8, claim) == wrong
