"""`tn.batches` gives a hand-written loop the batches that `fit` takes."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


def stepping(model, optimizer, jit):
    def step(x, y):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()

    return tn.jit(step) if jit else step


@pytest.mark.parametrize("last_batch", ["short", "drop", "fill"])
def test_the_loop_is_fit_s(blobs, new_net, assert_same, last_batch):
    options, expected = {"batch_size": 16, "last_batch": last_batch}, new_net(noisy=True)
    tn.fit(expected, *blobs, "cross_entropy", epochs=3, **options)
    model, batches = new_net(noisy=True), tn.batches(*blobs, **options)
    step = stepping(model, optim.Adam(model.parameters()), jit=False)
    for _ in range(3):
        assert len([step(*batch) for batch in batches]) == len(batches)
    assert_same(model.state_dict(), expected.state_dict())


def test_the_loop_resumes_bit_for_bit(blobs, new_net, assert_same, tmp_path, jit):
    model = new_net()
    run = {"model": model, "opt": optim.Adam(model.parameters()), "random": tn.random_state}
    step = stepping(model, run["opt"], jit)

    def epoch():
        for batch in tn.batches(*blobs, batch_size=10):
            step(*batch)
        return model.state_dict()

    epoch()
    tn.save(run, tmp_path / "run")
    expected = epoch()
    tn.load(tmp_path / "run", into=run)
    assert_same(epoch(), expected)


@pytest.mark.parametrize("drops", [False, True])
def test_as_pytorch_s_loader(blobs, drops):
    torch = pytest.importorskip("torch")
    data = torch.utils.data.TensorDataset(*map(torch.tensor, blobs))
    theirs = torch.utils.data.DataLoader(data, 16, drop_last=drops)
    ours = tn.batches(*blobs, batch_size=16, shuffle=False, last_batch="drop" if drops else "short")
    assert len(ours) == len(theirs)
    assert [[t.tolist() for t in b] for b in ours] == [[t.tolist() for t in b] for b in theirs]


def test_data_keeps_its_dtype_its_pairing_and_its_gradient():
    rows, codes = np.arange(7), nn.Parameter(np.zeros(7))
    table = pd.DataFrame({"a": np.float32(rows), "b": np.float32("nan")}, index=rows[::-1])
    for x, labels, code in tn.batches(table, rows.tolist(), codes, batch_size=3):
        assert x.dtype == np.float32 and x[:, 0].tolist() == labels.tolist()
        (code * labels).sum().backward()
    assert codes.grad.tolist() == rows.tolist()
    assert [batch.tolist() for batch in tn.batches(rows, batch_size=None)] == [rows.tolist()]


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(TypeError, match="batch_size=32"):
        tn.batches([1, 2], [3, 4], 2)
    with pytest.raises(ValueError, match=r"\[2, 3\] rows"):
        tn.batches([1, 2], [3, 4, 5])
    with pytest.raises((TypeError, ValueError), match="argument 2 has 'b' in row 1"):
        tn.batches([1, 2], [3, "b"])
    with pytest.raises(ValueError, match="batch_size must be at least 1"):
        tn.batches([1, 2], batch_size=0)
