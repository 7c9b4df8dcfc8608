"""Complex parameters train, resume and are saved, as pairs of real numbers."""

import numpy as np
import pytest
import safetensors

import tinygrad_nn as tn
from tests.interrupts import contents
from tinygrad_nn import nn, optim

X = np.random.default_rng(0).normal(size=(20, 2, 2)) @ [1, 1j]
WEIGHTS = np.array([1 - 2j, 0.5j])
Y = X @ WEIGHTS + 1


class Filter(nn.Module):
    def __init__(self, dtype="D"):
        self.weight = nn.Parameter(np.array([0.3 + 0.1j, -1j], dtype))
        self.gain = nn.Parameter(np.array(1 + 0.2j, dtype))
        self.bias = nn.Parameter(np.zeros((), dtype).real)

    def forward(self, x):
        return x @ self.weight * self.gain + self.bias


def error(outputs, y):
    return (abs(outputs - y) ** 2).mean()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("Adagrad", {"initial_accumulator_value": 0.5}),
        ("Adadelta", {}),
    ],
)
def test_rules_and_clipping_follow_pytorch(name, options):
    torch = pytest.importorskip("torch")
    ours = Filter().parameters()
    theirs = [torch.tensor(p.numpy(), requires_grad=True) for p in ours]
    for library, params, wrap in [(optim, ours, tn.Tensor), (torch.optim, theirs, torch.tensor)]:
        optimizer = getattr(library, name)(params, lr=0.02, **options)
        for _ in range(10):
            optimizer.zero_grad()
            error(wrap(X) @ params[0] * params[1] + params[2], wrap(Y)).backward()
            (nn if library is optim else torch.nn).utils.clip_grad_norm_(params, 5.0)
            optimizer.step()
    for p, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(p.numpy(), expected.detach().numpy(), rtol=1e-9)


@pytest.mark.parametrize("dtype", ["F", "D"])
def test_fit_learns_and_resumes(tmp_path, jit, dtype):
    def start():
        model = Filter(dtype)
        return {"m": model, "o": optim.Adam(model.parameters(), 0.1), "r": tn.random_state}

    def fit(run):
        return tn.fit(run["m"], X, Y, error, run["o"], epochs=40, batch_size=10, jit=jit)

    whole, resumed = start(), start()
    fit(whole)
    tn.save(whole, tmp_path / "run")
    assert fit(whole).last["loss"] < 1e-3
    tn.load(tmp_path / "run", into=resumed)
    fit(resumed)
    assert contents(resumed["m"], resumed["o"]) == contents(whole["m"], whole["o"])
    assert tn.predict(whole["m"], X).dtype == dtype
    assert tn.predict(whole["m"], X.real).dtype == dtype


def test_objective(jit):
    objective = tn.Objective(model := Filter(), X, Y, error, jit=jit)
    start, direction = objective.x0, np.linspace(-1, 1, 7)
    assert start.tolist() == [0.3, 0.1, 0, -1, 1, 0.2, 0]
    (high, up), (low, down) = (objective(start + h * direction) for h in (1e-6, -1e-6))
    assert objective(start)[1] @ direction == pytest.approx((high - low) / 2e-6)
    np.testing.assert_allclose(objective.hessp(start, direction), (up - down) / 2e-6, atol=1e-6)
    objective.minimize()
    np.testing.assert_allclose((model.weight * model.gain).numpy(), WEIGHTS, atol=1e-4)
    with pytest.raises(TypeError, match="must be real"):
        objective(start + 0j)


def test_no_imaginary_part_is_dropped():
    with pytest.raises(TypeError, match="must be a real number"):
        tn.evaluate(Filter(), X, Y, lambda outputs, y: (outputs - y).mean())
    with pytest.raises(ValueError, match="y has NaN in row 1"):
        tn.fit(Filter(), X[:2], [1, complex(0, np.nan)], error)
    with pytest.raises(TypeError, match="complex"):
        tn.predict(nn.Linear(2, 1), X)


@pytest.mark.parametrize(
    ("value", "version"),
    [(X.astype("F"), "1"), (X.T, "2"), (np.array(1j), "2"), (complex(np.inf, -1), "2")],
)
def test_format_2_is_written_only_when_it_is_needed(tmp_path, value, version):
    tn.save({"a": [value], "pairs": {"complex": 1}}, tmp_path / "a")
    (found,) = tn.load(tmp_path / "a")["a"]
    np.testing.assert_array_equal(found, value, strict=True)
    assert type(found) is type(value)
    with safetensors.safe_open(tmp_path / "a", "numpy") as file:
        assert file.metadata()["tinygrad_nn.format_version"] == version
