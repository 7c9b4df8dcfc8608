"""Large graphs are drawn, folded or refused. None hangs."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.viz.reading import Picture, chain, texts, unrolled
from tinygrad_nn import Value, nn
from tinygrad_nn.viz import layout


def reused(length):
    x = y = Value(1.0, "x")
    for _ in range(length):
        y = y + x
    return y


def test_a_thousand_nodes_are_drawn_in_full():
    picture = Picture(tn.draw(reused(1000)))
    assert sum(" = " in title for title in picture.titles) == 1000
    assert len(picture.edges) == 2000
    assert picture.titles.count("↪ x") > 900  # long edges are what would make it slow


def test_a_very_long_graph_is_refused_with_its_size_and_the_cure():
    y = reused(100_000)
    with pytest.raises(ValueError, match=r"100,000 ops.*last=100"):
        tn.draw(y)
    picture = Picture(tn.draw(y, last=3))
    assert "the last 3 of 100,000 ops" in picture.texts
    assert picture.field("out", "value") == ["1e+5"]
    assert len(picture.nodes) == 5


def test_one_op_with_very_many_inputs():
    y = tn.stack([Value(1.0) for _ in range(6000)])
    with pytest.raises(ValueError, match="6,000 inputs"):
        tn.draw(y)
    assert "5,992 inputs not drawn" in Picture(tn.draw(y, last=100)).texts


class Long(nn.Module):
    def forward(self, x):
        for _ in range(2000):
            x = x.sin()
        return x


def test_a_large_graph_is_folded_by_module():
    model = nn.Sequential(Long(), Long())
    y = model(Value(1.0))
    picture = Picture(tn.draw(y))
    assert "4,000 ops, folded to depth=1 to fit" in picture.texts
    assert texts(picture.box("0: Long"))[1] == "2,000 ops"
    with pytest.raises(ValueError, match="a smaller depth="):
        tn.draw(y, depth=2)


def test_a_long_recurrence_folds_into_its_calls():
    cell = nn.LSTMCell(2, 2)
    assert "folded to depth=0" in tn.draw(unrolled(cell, 300)).dot.source


def test_too_many_weights_are_refused():
    with pytest.raises(ValueError, match=r"40,000 weights.*neurons=200"):
        tn.draw(nn.Layer(200, 200), neurons=200)


def test_a_slow_layout_is_stopped(monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "MOST_SECONDS", 0.001)
    with pytest.raises(TimeoutError, match="depth= or last="):
        tn.draw(chain(100)).save(tmp_path / "graph.svg")
    assert not list(tmp_path.iterdir())


def test_a_picture_too_large_for_a_png_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"too large for a legible PNG.*\.svg"):
        tn.draw(chain(500)).save(tmp_path / "graph.png")


def test_the_size_of_an_array_does_not_reach_the_picture():
    assert len(tn.draw(Value(np.ones((1000, 1000))).sum()).html) < 40_000
