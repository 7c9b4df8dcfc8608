"""The bridge to scipy.optimize."""

import numpy as np
import pytest
from scipy import optimize

import tinygrad_nn as tn
from tinygrad_nn import nn

X = np.random.default_rng(0).normal(size=(20, 2))
Y = X @ [2.0, -1.0] + 0.5 + np.sin(np.arange(20)) / 10
LEAST_SQUARES = np.linalg.lstsq(np.c_[X, np.ones(20)], Y)[0]


def test_scipy_minimizes_it(assert_same):
    model = nn.Linear(2, 1)
    before = model.state_dict()
    objective = tn.Objective(model, X, Y, "mse")
    result = optimize.minimize(objective, objective.x0, jac=True)
    np.testing.assert_allclose(result.x, LEAST_SQUARES, atol=1e-5)
    assert_same(model.state_dict(), before)
    assert model.weight.grad is None
    objective.assign(result.x)
    assert [*model.weight.tolist()[0], model.bias.item()] == result.x.tolist()


@pytest.mark.parametrize("method", ["L-BFGS-B", "Nelder-Mead", "Newton-CG", "trust-exact"])
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_minimize_gives_each_method_what_it_needs(method):
    objective = tn.Objective(nn.Linear(2, 1), X, Y, "mse")
    assert objective.minimize(method, tol=1e-7).success
    np.testing.assert_allclose(objective.x0, LEAST_SQUARES, atol=1e-4)


def test_derivatives_match_finite_differences(blobs, new_net):
    objective = tn.Objective(new_net(noisy=True), *blobs, "cross_entropy")
    point, direction = np.random.default_rng(0).normal(size=(2, len(objective.x0)))
    value, gradient = objective(point)
    assert value == objective.value(point)  # so dropout is off
    ahead, behind = objective(point + 1e-6 * direction), objective(point - 1e-6 * direction)
    assert gradient @ direction == pytest.approx((ahead[0] - behind[0]) / 2e-6, rel=1e-6)
    curvature = objective.hessp(point, direction)
    np.testing.assert_allclose(curvature, (ahead[1] - behind[1]) / 2e-6, atol=1e-7)


def test_frozen_parameters_are_left_out_and_float32_stays():
    model = nn.MLP(2, [3, 1], dtype="float32")
    model.layers[0].freeze()
    frozen = model.layers[0].weight.tolist()
    objective = tn.Objective(model, X, Y, "mse")
    start, gradient = objective(objective.x0)
    assert (gradient.shape, gradient.dtype) == ((4,), np.float64)
    assert objective.minimize().fun < start
    assert model.layers[0].weight.tolist() == frozen
    assert model.layers[1].weight.dtype == np.float32


def test_errors_change_nothing():
    with pytest.raises(ValueError, match="all frozen"):
        tn.Objective(nn.Linear(2, 1).freeze(), X, Y, "mse")
    objective = tn.Objective(nn.Linear(2, 1), X, Y, lambda out, y: (-(out**2)).log().sum())
    before = objective.x0
    with pytest.raises(ValueError, match=r"shape \(2,\), but x0 has \(3,\)"):
        objective.assign([1, 2])
    with pytest.raises(tn.DivergenceError, match="unchanged"):
        objective.minimize()
    assert objective.x0.tolist() == before.tolist()


def test_a_loss_of_the_model_alone_may_hold_a_derivative():
    def misfit(model):
        slopes = tn.grad(lambda x: model(x).sum())(X)
        return ((slopes - [2, -1]) ** 2).mean() + (model([0, 0]) - 3).sum() ** 2

    model = nn.Linear(2, 1)
    tn.Objective(model, loss=misfit).minimize(tol=1e-14)
    np.testing.assert_allclose([*model.weight.data[0], model.bias.item()], [2, -1, 3], atol=1e-6)


@pytest.mark.parametrize("given", [(), (np.sum,), (X, Y), (X, None, np.sum), (None, None, "mse")])
def test_half_a_problem_names_both_forms(given):
    with pytest.raises(TypeError, match=r"x, y, loss\).*loss=lambda"):
        tn.Objective(nn.Linear(2, 1), *given)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("method", [None, "trust-ncg", "Powell"])
def test_a_dict_of_tensors_serves_as_the_model(method, jit):
    p = {"w": [tn.Value(0.0), tn.Value(0.0)], "b": tn.Value([0.0]), "fixed": tn.Tensor(1.0)}

    def loss(p):
        return ((X @ tn.stack(p["w"]) + p["b"] * p["fixed"] - Y) ** 2).mean()

    result = tn.Objective(p, loss=loss, jit=jit).minimize(method)
    np.testing.assert_allclose(result.x, LEAST_SQUARES, atol=1e-4)
    assert [p["w"][0].item(), p["w"][1].item(), p["b"].item()] == result.x.tolist()
    assert p["fixed"].item() == 1


def test_with_no_method_scipy_chooses_one_that_keeps_the_constraints():
    x = tn.Value([0.0, 0.0])
    on_line = {"type": "eq", "fun": lambda v: v.sum() - 2}
    tn.Objective(x, loss=lambda x: (x**2).sum()).minimize(None, constraints=on_line)
    np.testing.assert_allclose(x.data, [1, 1], atol=1e-6)


def test_a_list_may_hold_modules_and_a_tensor_twice():
    layer, scale = nn.Linear(2, 1), tn.Value(3.0)
    objective = tn.Objective([scale, layer, scale], loss=lambda p: p[0] * p[2] + p[1].bias.sum())
    assert objective(objective.x0)[1].tolist() == [6, 0, 0, 1]


def test_tensors_that_cannot_be_assigned_are_refused():
    for tensors in [{"a": np.ones(2)}, [tn.Value(1.0), tn.Value(1.0) * 2]]:
        with pytest.raises(ValueError, match=r"tn\.Value"):
            tn.Objective(tensors, loss=sum)
    with pytest.raises(TypeError, match="cannot be run on x"):
        tn.Objective([tn.Value(1.0)], X, Y, "mse")


@pytest.mark.filterwarnings("error")
def test_compiled_it_gives_the_same_and_traces_once_for_all_batches(monkeypatch, blobs, new_net):
    monkeypatch.setattr("tinygrad_nn.training.objective._BATCH_SIZE", 20)
    model, data = new_net(noisy=True), [np.concatenate([part] * 4) for part in blobs]
    eager, compiled = (tn.Objective(model, *data, "cross_entropy", jit=j) for j in (False, True))
    start = eager.x0
    for point, direction in np.random.default_rng(0).normal(size=(3, 2, len(start))):
        np.testing.assert_allclose(np.hstack(compiled(point)), np.hstack(eager(point)), atol=1e-12)
        assert compiled.value(point) == pytest.approx(eager.value(point), rel=1e-12)
        product = eager.hessp(point, direction)
        np.testing.assert_allclose(compiled.hessp(point, direction), product, atol=1e-12)
    assert len(compiled._terms) >= 10
    assert compiled._both._compiled._traces <= 2  # the last batch may be shorter
    assert eager.x0.tolist() == start.tolist()


def test_rows_that_meet_only_at_a_distance_are_kept_together():
    class Lagging(nn.Linear):
        def forward(self, x):
            return super().forward(x + tn.concatenate([tn.zeros((500, 1)), x])[: len(x)])

    model, x = Lagging(1, 1), tn.randn(2500, 1)
    objective = tn.Objective(model, x, x, "mse")
    assert objective.value(objective.x0) == pytest.approx((model(x) - x).square().mean().item())
