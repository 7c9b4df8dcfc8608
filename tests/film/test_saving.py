"""Thinning, the size of the files, the GIF, and bad input."""

import gc
import html
import runpy
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.film.reading import KINDS, filmed, points, read
from tinygrad_nn import nn
from tinygrad_nn.viz.film.camera import Camera, Shot

ROOT = Path(__file__).parents[2]


def test_a_long_run_keeps_few_frames_and_measures_few(monkeypatch):
    film, taken = tn.Film(nn.MLP(3, [2]), *points(9, 3), "cross_entropy"), []

    def shoot(_, step, then):
        taken.append(step)
        return Shot(step, {"diverged": False}, dict)

    monkeypatch.setattr(Camera, "shoot", shoot)
    for _ in range(200_001):
        film()
    steps = film.steps
    assert (len(steps), steps[0], steps[-1]) == (120, 0, 200_001)
    assert len(taken) < 700
    assert np.diff(steps).min() > 0
    assert np.diff(steps).max() < steps[-1] / 30
    assert steps[1] < 100  # the start, where most happens, is not lost


def test_a_call_that_takes_no_frame_calls_nothing():
    film, events = tn.Film(nn.MLP(3, [2]), *points(9, 3), "cross_entropy", frames=2), []
    for _ in range(40):
        film()
    sys.setprofile(lambda frame, event, _: event == "call" and events.append(frame.f_code.co_name))
    film()
    sys.setprofile(None)
    assert events == ["__call__"]


def test_a_frame_of_a_large_model_on_endless_data_is_small():
    model = nn.MLP(50, [600, 600, 2], dtype="float32")
    x, y = np.broadcast_to(np.ones(50), (10**10, 50)), np.broadcast_to(1, 10**10)
    film = tn.Film(model, x, y, "cross_entropy", frames=300)

    def held_after(calls):
        for _ in range(calls):
            model.layers[1].weight.data = model.layers[1].weight * 0.9
            film()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        growth = -held_after(1) + held_after(3)
    finally:
        tracemalloc.stop()
    assert growth < 3 * 40_000 < model.layers[1].weight.numpy().nbytes / 10
    assert read(film)[0]["total"] == 10**10


def test_the_page_stays_under_5_mb_even_if_no_frame_is_like_another():
    model, rng = nn.MLP(1024, [36, 2], "tanh"), np.random.default_rng(0)
    film = tn.Film(model, rng.random((2, 1024)), [0, 1], "cross_entropy")
    for _ in range(119):
        model.layers[0].weight.data = rng.uniform(-1, 1, (36, 1024))
        film()
    assert 4e6 < len(film._repr_html_().encode()) < 5e6
    steps = read(film)[0]["steps"]
    assert (steps[0], steps[-1]) == (0, 119)
    assert 60 < len(steps) < 120


def test_without_graphviz_there_is_a_film_with_no_replay(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    scene, arrays = read(filmed(nn.MLP(2, [2]), *points(), "cross_entropy"))
    assert (scene["replays"], len(arrays["loss"])) == (0, 4)


def test_a_notebook_gets_the_whole_page_in_a_frame():
    film = filmed(nn.MLP(2, [2]), *points(), "cross_entropy")
    assert f'<iframe srcdoc="{html.escape(film.html)}"' in film._repr_html_()
    assert repr(film).startswith("<Film of 3 epochs")


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_film_makes_a_gif_that_moves(kind, tmp_path):
    image = pytest.importorskip("PIL.Image")
    film = KINDS[kind]()
    film.save(tmp_path / "film.GIF")
    with image.open(tmp_path / "film.GIF") as gif:
        first = np.array(gif.convert("RGB"))
        gif.seek(len(film.steps) - 1)
        changed = (np.array(gif.convert("RGB")) != first).any(2)
        assert gif.n_frames == len(film.steps)
    assert changed[90:340, :580].any()  # the net
    assert changed[76:350, 590:].any() == bool(kind)  # the main picture


def test_the_example_untangles_its_spirals(tmp_path):
    film = runpy.run_path(str(ROOT / "examples" / "film.py"))["main"]([tmp_path / "film.html"])
    assert film.losses[-1] < 0.05 < 1 < film.losses[0]
    assert (tmp_path / "film.html").stat().st_size < 5e6
    assert (ROOT / "docs" / "images" / "film.gif").stat().st_size < 1.1e6


X, Y = points(6)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"model": np.tanh}, TypeError, "must be an nn.Module"),
        ({"x": X[:5]}, ValueError, "x has 5 rows, but y has 6"),
        ({"x": [], "y": []}, ValueError, "x has no rows"),
        ({"y": None}, TypeError, "y must be an array"),
        ({"y": list("aabbab")}, TypeError, "y: .* strings"),
        ({"x": np.where(np.arange(6)[:, None] == 4, np.nan, X)}, ValueError, "NaN .* row 4"),
        ({"x": np.ones((6, 3))}, ValueError, "width 2, but got width 3"),
        ({"y": Y + 5}, ValueError, "labels run from 0 to 1"),
        ({"loss": "crossentropy"}, ValueError, "cross_entropy"),
        ({"loss": lambda out, y: out}, ValueError, "one number"),
        ({"frames": 1}, ValueError, "frames"),
        ({"frames": 10**6}, ValueError, "at most 300"),
        ({"replay": [6]}, ValueError, "from 0 to 5"),
        ({"replay": 3}, ValueError, "replay lists"),
        ({"image": (3, 3)}, ValueError, "the 2 numbers"),
    ],
)
def test_bad_input_is_refused_before_the_run(changes, error, message):
    given = {"model": nn.MLP(2, [2]), "x": X, "y": Y, "loss": "cross_entropy"}
    with pytest.raises(error, match=message):
        tn.Film(**given | changes)


def test_an_unknown_format_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"\.html or \.gif"):
        tn.Film(nn.MLP(2, [2]), X, Y, "cross_entropy").save(tmp_path / "film.mp4")
    assert not list(tmp_path.iterdir())


def test_a_model_that_changes_shape_ends_the_film_but_not_the_run():
    model = nn.MLP(2, [3, 2])
    film = filmed(model, X, Y, "cross_entropy")
    model.layers = nn.MLP(2, [4, 2]).layers
    with pytest.warns(UserWarning, match="ends at epoch 3"):
        film()
    film()
    assert read(film)[0]["steps"] == [0, 1, 2, 3]
