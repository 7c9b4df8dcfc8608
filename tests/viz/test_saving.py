"""Files, repeatability and notebooks."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import graphviz
import pytest

import tinygrad_nn as tn
from tests.viz.reading import Picture, neuron, worked_net
from tinygrad_nn.files import write_whole

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("make", [neuron, worked_net])
def test_each_format_with_no_system_graphviz(make, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    starts = {
        "svg": b"<svg",
        "PNG": b"\x89PNG",
        "pdf": b"%PDF",
        "dot": b"digraph",
        "html": b"<!DOC",
    }
    drawing = tn.draw(make())
    for suffix, start in starts.items():
        drawing.save(tmp_path / f"权重.{suffix}")
        assert (tmp_path / f"权重.{suffix}").read_bytes().startswith(start)
    assert len(list(tmp_path.iterdir())) == len(starts)


def test_changes_to_the_dot_graph_show():
    drawing = tn.draw(neuron())
    assert isinstance(drawing.dot, graphviz.Digraph)
    assert "Figure 1" not in drawing.svg
    drawing.dot.attr(label="Figure 1")
    assert "Figure 1" in Picture(drawing).texts
    drawing.dot.body.append("not ] dot")
    with pytest.raises(RuntimeError, match="Graphviz could not draw"):
        _ = drawing.svg


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("graph.jpg", ValueError, r"\.svg, \.png, \.pdf, \.dot, \.html"),
        ("graph", ValueError, "cannot tell the format"),
        ("missing/graph.dot", FileNotFoundError, "folder does not exist"),
        ("folder.dot", IsADirectoryError, "It is a folder"),
    ],
)
def test_a_bad_path_leaves_nothing(name, error, words, tmp_path):
    (tmp_path / "folder.dot").mkdir()
    with pytest.raises(error, match=words) as raised:
        tn.draw(neuron()).save(tmp_path / name)
    assert os.path.basename(name) in str(raised.value)
    assert [path.name for path in tmp_path.rglob("*")] == ["folder.dot"]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_keeps_the_old_file(failure, tmp_path, monkeypatch):
    def fail(descriptor):
        raise failure

    path = tmp_path / "kept"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        write_whole(path, b"new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
def test_links_permissions_and_special_files_are_respected(tmp_path, monkeypatch):
    target, link, pipe = tmp_path / "target", tmp_path / "link", tmp_path / "pipe"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_whole(link, b"new")
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="not a regular file"):
        write_whole(pipe, b"new")
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write to anything
    with pytest.raises(PermissionError, match="read-only"):
        write_whole(target, b"newer")
    assert target.read_bytes() == b"new"


PROGRAM = """
import sys, tinygrad_nn as tn
from tests.viz.reading import unrolled, worked_net
for _ in range(int(sys.argv[1])):
    tn.Value(1.0) * 2
tn.seed(0)
cell = tn.nn.LSTMCell(2, 2)
cost = unrolled(cell, 3)
cost.backward()
print(ascii([tn.draw(cost).svg, tn.draw(cost, depth=0).html, tn.draw(worked_net(), [1, 2]).svg]))
"""


def test_every_run_gives_the_same_svg():
    def run(seed):
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", PROGRAM, seed]
        return subprocess.check_output(command, cwd=ROOT, env=environment)

    first = run("1")
    assert b"LSTMCell, call 3" in first
    assert run("777") == first


def test_drawings_and_plots_show_themselves_in_a_notebook(monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    sources = [
        "import tinygrad_nn as tn\nx = tn.Value(3.0, 'x')\ntn.draw(x * x)",
        "tn.draw(tn.nn.MLP(2, [3, 1]))",
        "tn.plot.activation('tanh');",
        "tn.draw(x * x).replay()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.NotebookClient(notebook, timeout=120).execute(cwd=ROOT)
    graph, network, plot, replay = (cell.outputs[-1].data for cell in notebook.cells)
    assert "out = x × x" in graph["image/svg+xml"]
    assert "a graph of 2 nodes" in graph["text/plain"]
    assert "3 × relu" in network["image/svg+xml"]
    assert "image/png" in plot
    assert '<iframe srcdoc="&lt;!DOCTYPE html' in replay["text/html"]


WITHOUT_LAYOUT = """
import sys
sys.modules["pygraphviz"] = None
import tinygrad_nn as tn
for drawing in tn.draw(tn.Value(1.0, "\\u03b4") * 2), tn.draw(tn.nn.MLP(2, [1]), [1, 2], [0]):
    drawing.save(sys.argv[1] + "/picture.dot")
    for name in "picture.svg", "picture.png", "picture.html":
        try:
            drawing.save(sys.argv[1] + "/" + name)
        except ModuleNotFoundError as error:
            print(error)
"""


def test_without_pygraphviz_there_is_dot_and_a_clear_error(tmp_path):
    said = subprocess.check_output([sys.executable, "-c", WITHOUT_LAYOUT, tmp_path], cwd=ROOT)
    assert said.count(b"needs pygraphviz") == said.count(b"save the drawing as .dot") == 6
    assert [path.name for path in tmp_path.iterdir()] == ["picture.dot"]
    assert "δ = " in (tmp_path / "picture.dot").read_text("utf-8")
