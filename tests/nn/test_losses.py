import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, Value
from tinygrad_nn.nn import functional as F

PAIRED = [
    F.quadratic_cost, F.mse_loss, F.l1_loss, F.huber_loss, F.hinge_loss,
    F.binary_cross_entropy, F.binary_cross_entropy_with_logits,
]  # fmt: skip
A = np.array([0.2, 0.9, 0.6])


def targets_for(loss):
    return np.array([1, -1, 1] if loss is F.hinge_loss else [1, 0, 1])


def value_and_gradient(loss, x, target, **options):
    value, gradient = tn.value_and_grad(lambda x: loss(x, target, **options))(x)
    return value.item(), gradient.tolist()


def test_values_by_hand():
    a, y = [[1.0, 2.0], [0.0, 0.5]], [[0, 0], [0, 0]]
    assert F.quadratic_cost(a, y).item() == 5.25 / 4
    assert F.quadratic_cost(a, y, reduction="none").tolist() == [2.5, 0.125]
    assert F.quadratic_cost(a[0], y[0]).item() == 2.5
    assert F.mse_loss(a, y, reduction="sum").item() == 5.25
    assert F.l1_loss(a, y).item() == 3.5 / 4
    assert F.huber_loss(a, y, "none").tolist() == [[0.5, 1.5], [0, 0.125]]
    hinge = value_and_gradient(F.hinge_loss, [2.0, 0.5, 0.5], [1, 1, -1], reduction="sum")
    assert hinge == (2, [0, -1, 1])
    assert_allclose(F.cross_entropy([[0, math.log(3)]], [1]).data, -math.log(0.75))
    weighted = F.cross_entropy(np.log([[1, 3], [1, 1]]), [1, 0], [1, 3])
    assert_allclose(weighted.data, -(3 * math.log(0.75) + math.log(0.5)) / 4)


@pytest.mark.parametrize("loss", PAIRED)
def test_a_column_and_a_vector_are_compared_sample_by_sample(loss):
    y = targets_for(loss)
    each = [loss(A[i : i + 1], y[i : i + 1]).item() for i in range(3)]
    for a, target in [(A[:, None], y), (A, y[:, None]), (A[:, None], y[:, None])]:
        assert_allclose(loss(a, target).data, np.mean(each))
        assert_allclose(loss(a, target, reduction="sum").data, np.sum(each))
        assert_allclose(loss(a, target, reduction="none").data.ravel(), each)


@pytest.mark.parametrize("loss", PAIRED)
def test_other_mismatches_are_refused(loss):
    for a, y in [((3, 2), (3,)), ((3, 2), (2,)), ((3, 1), (1, 3)), ((3,), ()), ((3, 2), (3, 1))]:
        with pytest.raises(ValueError, match="one target for each prediction"):
            loss(np.ones(a), np.ones(y))
    with pytest.raises(ValueError, match="empty"):
        loss(np.ones((0, 1)), [])
    with pytest.raises(ValueError, match="'mean', 'sum', 'none'"):
        loss(A, targets_for(loss), reduction="avg")


@pytest.mark.parametrize("loss", [*PAIRED, F.cross_entropy])
def test_float32_stays_float32(loss):
    a = Tensor(A, requires_grad=True, dtype="float32")
    value = loss(a, [0.5, 0, 0.5] if loss is F.cross_entropy else targets_for(loss).astype(float))
    value.backward()
    assert value.dtype == a.grad.dtype == np.float32


@pytest.mark.parametrize("labels", [[1.0, 0.0], [[1], [0]], [True, False], np.uint8([1, 0])])
def test_labels_in_any_form(labels):
    logits = [[0.3, 1.0, -2.0], [2.0, 0.0, 0.1]]
    for loss in (F.cross_entropy, F.nll_loss):
        assert value_and_gradient(loss, logits, labels) == value_and_gradient(loss, logits, [1, 0])


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize(
    ("shape", "labels", "message"),
    [
        ((2, 3), [0, -1], "0 to 2, but one is -1"),
        ((2, 3), [0, -100], "-100.*ignore_index"),
        ((2, 3), [0, 3], "0 to 2, but one is 3"),
        ((2, 3), [0, 1.5], "whole numbers, but one is 1.5"),
        ((2, 3), [0, math.nan], "whole numbers"),
        ((2, 3), [0, math.inf], "whole numbers"),
        ((2, 3), [0, 1, 2], r"labels of shape \(2,\)"),
        ((2, 3), ["a", "b"], "strings"),
        ((0, 3), [], "empty"),
        ((2, 1), [0, 0], "one class"),
    ],
)
def test_bad_labels(loss, shape, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        loss(np.zeros(shape), labels)


def test_bad_targets_and_weights():
    with pytest.raises(ValueError, match=r"2 \* y - 1"):
        F.hinge_loss(A, [1, 0, 1])
    for loss in (F.binary_cross_entropy, F.binary_cross_entropy_with_logits, F.cross_entropy):
        with pytest.raises(ValueError, match="from 0 to 1, but one is -1"):
            loss(A, [1, -1, 1])
    with pytest.raises(ValueError, match=r"\(3,\), but has shape \(2,\)"):
        F.cross_entropy([A], [0], [1, 2])
    with pytest.raises(ValueError, match="does not broadcast"):
        F.binary_cross_entropy(A, A, np.ones((2, 3)))
    with pytest.raises(ValueError, match="every sample is ignored"):
        F.cross_entropy([A], [0], ignore_index=0)


def test_a_weight_for_each_sample_may_be_flat_beside_a_column():
    losses = F.binary_cross_entropy([[0.5], [0.5]], [1, 0], [1, 3], reduction="none")
    assert_allclose(losses.data, [[math.log(2)], [3 * math.log(2)]])


@pytest.mark.parametrize("target", [[1], [[0, 1, 0]]])
def test_cross_entropy_at_the_extremes(target):
    logits = [[1000, -1000, -math.inf]]
    assert value_and_gradient(F.cross_entropy, logits, target) == (2000, [[1, -1, 0]])


def test_an_ignored_row_may_hold_an_impossible_class():
    logits = [[-math.inf, 0.0], [0.0, 0.0]]
    value, gradient = value_and_gradient(F.cross_entropy, logits, [-1, 0], ignore_index=-1)
    assert (value, gradient) == (math.log(2), [[0, 0], [-0.5, 0.5]])


@pytest.mark.parametrize("options", [{}, {"pos_weight": 1.0}])
@pytest.mark.parametrize(("z", "y", "gradient"), [(40.0, 0, 1), (-1000.0, 1, -1)])
def test_a_saturated_logit_still_learns(z, y, gradient, options):
    loss = F.binary_cross_entropy_with_logits
    assert value_and_gradient(loss, z, y, **options) == (abs(z), gradient)


@pytest.mark.parametrize(("z", "y"), [(40.0, 0), (40.0, 0.5), (-1000.0, 1), (np.float32(-88), 1)])
def test_a_rounded_probability_is_refused(z, y):
    with pytest.raises(ValueError, match=r"gradient is lost.*with_logits"):
        F.binary_cross_entropy(Value(z).sigmoid(), y)


def test_a_certain_and_right_probability_is_fine():
    result = value_and_gradient(F.binary_cross_entropy, [1.0, 0.0], [1, 0], reduction="sum")
    assert result == (0, [-1, 1])
    with pytest.raises(ValueError, match=r"one is 1\.5.*with_logits"):
        F.binary_cross_entropy([1.5], [1])


def test_huber_is_smooth_where_its_parts_meet():
    result = value_and_gradient(F.huber_loss, [-2.0, 2.0], [0, 0], delta=2, reduction="sum")
    assert result == (4, [-2, 2])


@pytest.mark.parametrize("labels", [[1, 0, 1], [1.0, 0.0, 1.0], [0, 0, 0]])
def test_a_flat_batch_of_binary_scores_is_not_taken_for_one_sample(labels):
    with pytest.raises(ValueError, match=r"add up to.*with_logits"):
        F.cross_entropy(A, labels)


def test_one_hot():
    assert F.one_hot([2, 0]).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert F.one_hot(1.0, 3).tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="one is -1"):
        F.one_hot([-1])
