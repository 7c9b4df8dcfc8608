"""The examples, at a small size."""

import importlib
import io
import os
import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.datasets import load_digits

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture(scope="module")
def arrays():
    """scikit-learn's digits, enlarged into the layout of MNIST."""
    digits = load_digits()
    x = np.pad(digits.images.repeat(3, 1).repeat(3, 2) * 15, [(0, 0), (2, 2), (2, 2)])
    x, y = x.astype(np.uint8), digits.target.astype(np.uint8)
    return {"x_train": x[:1500], "y_train": y[:1500], "x_test": x[1500:], "y_test": y[1500:]}


@pytest.fixture
def mnist_file(arrays, tmp_path):
    np.savez(tmp_path / "mnist.npz", **arrays)
    return tmp_path / "mnist.npz"


def test_quickstart(example, tmp_path, capsys):
    pytest.importorskip("llvmlite")
    assert example("quickstart").main(tmp_path / "graph.svg") >= 0.96
    printed = capsys.readouterr().out
    assert printed.isascii() and len(printed.splitlines()) <= 12 and "BP1-BP4" in printed
    assert "accuracy on 397 digits" in printed and (EXAMPLES.parent / printed.split()[-1]).exists()
    assert "tanh" in "".join(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())


def test_mnist(example, mnist_file, capsys, jit):
    best = example("mnist").main(mnist_file, epochs=3, jit=jit)
    assert best["quadratic_net"] > 0.6 and best["cross_entropy_net"] > 0.8
    assert "epoch 3/3: 100%" in capsys.readouterr().err


def test_lenet(example, mnist_file, jit):
    assert example("lenet").main(mnist_file, epochs=3, jit=jit) > 0.7


@pytest.mark.parametrize("name", ["mnist", "lenet"])
def test_command_line(example, mnist_file, monkeypatch, capsys, name):
    options = ["--epochs", "1", "--samples", "20", "--eager"]
    monkeypatch.setattr(sys, "argv", [name, str(mnist_file), *options])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert "test accuracy" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_test": None}, "y_test is not a file"),
        ({"x_train": np.zeros((1500, 784), np.uint8)}, r"has uint8 \(1500, 784\)"),
        ({"x_train": np.zeros((1500, 28, 28), np.float32)}, "needs uint8 images"),
        ({"y_test": np.zeros(3)}, r"with \(3,\)"),
        ({"y_train": np.full(1500, 10)}, "digits 0 to 9"),
        ({"y_train": np.array([print])}, "cannot read"),
    ],
)
def test_wrong_arrays_are_named(example, arrays, tmp_path, changes, message):
    np.savez(tmp_path / "m.npz", **{k: v for k, v in (arrays | changes).items() if v is not None})
    with pytest.raises(SystemExit, match=message):
        example("mnist").load(tmp_path / "m.npz")


def test_a_missing_or_damaged_file_is_named(example, arrays, tmp_path):
    path, packed = tmp_path / "m.npz", io.BytesIO()
    with pytest.raises(SystemExit, match=r"cannot read .*m\.npz.*No such file"):
        example("mnist").load(path)
    np.savez_compressed(packed, **arrays)
    whole = packed.getvalue()
    for content in [b"", b"<html>Not found</html>", whole[:999], whole[:99] + whole[:98:-1]]:
        path.write_bytes(content)
        with pytest.raises(SystemExit, match=r"cannot read .*m\.npz"):
            example("mnist").load(path)


def test_transformer_learns_to_look_back(example, tmp_path, jit):
    """What follows "a" depends on the character before it, so only attention can tell."""
    path = tmp_path / "text"
    path.write_text("βa权aza" * 50, "utf-8")
    loss, text = example("transformer").main(path, 150, context=8, width=16, length=12, jit=jit)
    assert loss < 0.2  # with no look back, the least is ln(3) / 2 = 0.55
    assert text in "βa权aza" * 4


def test_transformer_cannot_look_ahead(example):
    model = example("transformer").Transformer(characters=5, context=4, width=8)
    one, other = model(np.array([[1, 2, 3, 4], [1, 2, 0, 0]])).numpy()
    np.testing.assert_allclose(one[:2], other[:2])
    assert not np.allclose(one[2], other[2])


def test_transformer_names_a_file_that_it_cannot_use(example, tmp_path):
    main, path = example("transformer").main, tmp_path / "text"
    with pytest.raises(SystemExit, match="cannot read"):
        main(path)
    path.write_text("too short")
    with pytest.raises(SystemExit, match="at least 330 characters"):
        main(path)


def test_overfitting_and_its_remedies(example, tmp_path):
    histories, costs = example("overfitting").main(plot=tmp_path / "curves.svg")
    training, validation = (np.array(histories["none"][key]) for key in ("loss", "val_loss"))
    turn = validation.argmin()
    assert (np.diff(training[turn::20]) < 0).all()
    assert (np.diff(validation[turn::20]) > 0).all()
    assert validation[-1] > 1.5 * validation[turn]
    for remedy in ("weight decay", "dropout", "early stopping"):
        assert costs[remedy] < 0.7 * costs["none"], remedy
    assert "early stopping" in (tmp_path / "curves.svg").read_text("utf-8")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_search_on_dask_matches_a_serial_one(example):
    pytest.importorskip("dask.distributed")
    dask_search = example("dask_search")
    grid = {"activation": ["relu", "tanh"], "jit": [False, True], "hidden_layer_sizes": [8]}
    settings = {"grid": grid, "samples": 150}
    serial = dask_search.search(**settings)
    with dask_search.local_cluster() as cluster, cluster.get_client() as client:
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
        assert len({os.getpid(), *client.run(os.getpid).values()}) == 3
        spread = dask_search.main(cluster, **settings)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert spread.best_params_ == serial.best_params_
    for key in (f"split{i}_test_score" for i in range(3)):
        np.testing.assert_array_equal(spread.cv_results_[key], serial.cv_results_[key])
