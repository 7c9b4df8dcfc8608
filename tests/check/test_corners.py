"""Rare inputs of the checkers, and the small parts of their reports."""

import dataclasses
import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.planting import failure
from tests.check.test_grade import edited, student
from tinygrad_nn import nn
from tinygrad_nn.check.backprop import by_hand, grade, verify

X = np.random.default_rng(0).normal(size=(3, 2))


def test_a_net_with_no_biases_is_verified():
    assert verify(nn.MLP(2, [3, 2], "tanh", bias=False), X, X)


def test_targets_with_several_ones_are_not_taken_for_labels():
    assert verify(nn.MLP(2, [3, 3], "tanh"), X, 1 - np.eye(3), "cross_entropy")


@pytest.mark.parametrize(("outputs", "targets"), [(1, np.zeros((1, 3))), (3, 0.0)])
def test_targets_of_another_shape_are_refused(outputs, targets):
    with pytest.raises(ValueError, match="the targets have shape"):
        by_hand(nn.MLP(2, [outputs]), X, targets, "cross_entropy" if outputs > 1 else "quadratic")


def test_a_check_cannot_be_compiled():
    with pytest.raises(RuntimeError, match="gradcheck cannot be compiled"):
        tn.jit(lambda x: tn.gradcheck(tn.sin, x))(1.0)


def test_an_array_of_text_is_passed_on_as_it_is():
    report = tn.gradcheck(lambda x, words: x * len(words[0]), 2.0, np.array(["abc"]))
    assert [checked.worst.analytic for checked in report.inputs] == [3]


@pytest.mark.parametrize(("analytic", "ratio"), [(2.0, math.inf), (-2.0, -math.inf), (0.0, 1)])
def test_the_ratio_to_a_slope_of_zero(analytic, ratio):
    entry = tn.gradcheck(tn.sin, 1.0).inputs[0].worst
    assert dataclasses.replace(entry, analytic=analytic, numeric=0.0).ratio == ratio


def test_a_row_says_how_an_input_was_checked_and_where_it_is_worst():
    wrong = failure("wrong", np.sum, np.ones(3), gradient=lambda x: np.array([1.0, 5.0, 1.0]))
    assert wrong.inputs[0].row()[2:4] == ["each element", "[1]"]
    large = tn.gradcheck(lambda x: (x * x).sum(), np.ones(100_000))
    assert large.inputs[0].row()[2].endswith("random directions")


def test_a_grade_names_the_equation_and_the_layer_for_each_net():
    assert "BP3 is wrong in layer 2" in str(grade(edited(("delta.sum(0)", "-delta.sum(0)"))))


def test_nets_with_one_output_are_graded_unless_it_would_be_a_softmax():
    assert "-1, batch" in str(grade(student))
    assert "-1, batch" not in str(grade(student, cost="cross_entropy"))
