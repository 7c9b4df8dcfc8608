"""The notebooks run, and show what their text says."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn

LESSONS = ["neurons", "networks", "descent", "backpropagation", "depth"]


def sources(notebook, kind):
    return ["".join(cell["source"]) for cell in notebook._cells if cell["cell_type"] == kind]


@pytest.mark.parametrize("name", LESSONS)
def test_a_notebook_is_saved_without_outputs_and_its_links_lead_to_files(lesson, name):
    notebook = lesson(name)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook._cells)
    links = re.findall(r"\]\(([\w./]+\.\w+)\)", "".join(sources(notebook, "markdown")))
    assert links and all((notebook._path.parent / link).exists() for link in links)


@pytest.mark.filterwarnings("error")  # such as a missing glyph, or a layout that collapses
@pytest.mark.parametrize("name", LESSONS)
def test_every_panel_has_a_title_and_no_legend_covers_a_curve(lesson, name):
    assert lesson(name)._figures
    for figure in lesson(name)._figures:
        figure.draw_without_rendering()
        for ax in figure.axes:
            assert ax.get_title() and ax.has_data()
            if legend := ax.get_legend():
                box = legend.get_window_extent().padded(-1)
                inside = box.overlaps(ax.bbox)
                paths = [line.get_transform().transform_path(line.get_path()) for line in ax.lines]
                assert not (inside and any(p.intersects_bbox(box, filled=False) for p in paths))


def test_a_lesson_shows_its_pictures_and_reports_in_jupyter(lesson, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    path = lesson("backpropagation")._path
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, timeout=300).execute(cwd=path.parents[2])
    data = [out.data for cell in notebook.cells for out in cell.get("outputs", []) if "data" in out]
    graph, replay, report, plot, exercise = data
    assert "image/svg+xml" in graph and "image/png" in plot and "<iframe" in replay["text/html"]
    assert "BP1-BP4 hold" in report["text/html"] and "BP1 is wrong" in exercise["text/html"]


def test_neurons(lesson):
    n = lesson("neurons")
    assert n.gate(n.corners).tolist() == n.learner(n.corners).tolist() == [0, 0, 0, 1]
    assert n.updates == 3 and not n.attempt.converged
    for model in (n.learner, n.single):  # no line runs through a sample
        weight = model.weight.data
        assert abs(n.corners @ weight + model.bias.data).min() > 0.2 * np.linalg.norm(weight)
    assert n.moves == {"step": 1, "sigmoid": pytest.approx(0.0025, rel=1e-4)} and n.agreement == 1
    assert n.active_share("relu", -6) < 0.001
    assert n.active_share("leaky_relu", -6) == 1 and n.active_share("step") == 0


def test_networks(lesson):
    n = lesson("networks")
    assert_allclose(n.a.data, n.net(n.points).data, atol=1e-14)
    assert n.triangle([[2, 2], [0, 2], [3.5, 2], [2, 0]]).ravel().tolist() == [1, 0, 0, 0]
    assert n.triangles([[1, 1], [3, 3], [2, 2]]).ravel().tolist() == [1, 1, 0]
    assert n.arrow([[2, 2], [1, 2]]).ravel().tolist() == [1, 0]
    assert_allclose(n.bump([[0.2], [0.45], [0.7]]).data.ravel(), [0, 1, 0], atol=1e-8)
    middles = (n.edges[:-1] + n.edges[1:])[:, None] / 2
    assert_allclose(n.steps(n.places, n.heights, 500)(middles).data, n.wiggle(middles))
    assert n.errors[5] > 3 * n.errors[20] > 20 * n.errors[200]


def test_descent(lesson):
    n = lesson("descent")
    least = n.cost(np.linalg.lstsq(n.x, n.y)[0].ravel()).item()
    assert n.cost(n.path[-1]) < 1.1 * least
    assert n.actual[1] == pytest.approx(n.predicted[1], rel=0.02) and n.actual[-1] > 0
    slow, right, large = (n.cost(path[-1]).item() for path in n.runs.values())
    assert right < 3 * least < slow < n.cost(n.start).item() < large
    lowest, local = (path[-1] for path in n.paths.values())
    assert n.valleys(local) > n.valleys(lowest) + 0.9 and abs(tn.grad(n.valleys)(local)) < 0.01
    whole, batches = (n.cost(path[-1]).item() for path in n.race.values())
    assert batches < whole / 10
    assert n.same_sign["sigmoid"] == 1 and 0.3 < n.same_sign["tanh"] < 0.7
    assert (np.diff(n.zigzag, axis=0).prod(1) > 0).all()
    assert_allclose(n.zigzag[-1], n.goal, atol=0.2)
    assert np.ptp(n.costs["step"]) == 0 and n.net(n.corners).data.round().ravel().tolist() == n.XOR


def test_backpropagation(lesson):
    n = lesson("backpropagation")
    assert_allclose(n.by_chain_rule.item(), n.w.grad.item())
    assert_allclose(n.delta2, [-0.132944, 0.146475], atol=5e-7)
    assert_allclose(n.delta1, [-0.009088, 0.034157], atol=5e-7)
    assert_allclose(n.slipped, [-0.037734, 0.014229], atol=5e-7)
    assert_allclose(n.report.engine.layers[0].grad_weight, n.grad_W1)
    assert_allclose(n.measured, n.grad_W1[0, 0], rtol=1e-6)
    assert_allclose(n.z.grad.data, n.z.sigmoid().data)  # a - y, for the cross-entropy


def test_the_exercise_asks_for_each_equation_in_turn_and_its_solution_passes(lesson):
    n = lesson("backpropagation")
    code = sources(n, "code")[-1].removesuffix("tn.backprop.grade(backprop)")
    names, asked = {"np": np, "sigmoid": n.sigmoid}, []
    solution = re.findall(r"^(.*)  # (BP\d)$", sources(n, "markdown")[-1], re.M)
    for line, equation in solution:
        exec(code, names)
        asked.append(tn.backprop.grade(names["backprop"]).equation)
        code = re.sub(rf"\S.*# {equation}: your turn", line, code)
    exec(code, names)
    assert asked == ["BP1", "BP3", "BP4", "BP2"] and tn.backprop.grade(names["backprop"])


def test_depth(lesson):
    n = lesson("depth")
    fading, steady, exploding = n.factors.values()
    assert 0.15 < fading < 0.25 and 0.8 < steady < 1.3 and exploding > 4
    assert n.moved["sigmoid"] < 1e-3 * n.moved["ReLU"]
    assert n.costs["sigmoid"][-1] > 0.69 and n.costs["ReLU"][-1] < 0.15
    assert n.saturated["normal"] > 0.7 and n.saturated["scaled"] < 0.01
    assert n.reaching["scaled"] < 1e-3
    assert np.ptp(n.recovery["ReLU"]) == 0 and n.recovery["leaky ReLU"][-1] < 1e-6
