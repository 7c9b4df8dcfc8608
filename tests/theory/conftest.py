import contextlib
import functools
import io
import json
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest

import tinygrad_nn as tn

COURSE = Path(__file__).parents[2] / "examples/course"


@functools.cache
def _run(name):
    (path,) = COURSE.glob(f"?_{name}.ipynb")
    cells = json.loads(path.read_text("utf-8"))["cells"]
    names, pipe = {}, io.TextIOWrapper(io.BytesIO(), "ascii")
    with plt.rc_context(), contextlib.redirect_stdout(pipe):
        for number, cell in enumerate(cells, 1):
            if cell["cell_type"] == "code":
                exec(compile("".join(cell["source"]), f"{path.name}, cell {number}", "exec"), names)
    figures = [plt.figure(number) for number in plt.get_fignums()]
    plt.close("all")
    return SimpleNamespace(**names, _path=path, _cells=cells, _figures=figures)


@pytest.fixture
def lesson():
    """Runs a notebook of the course, once, and gives its variables as they are at the end."""

    def run(name):
        variables = _run(name)
        tn.seed(0)  # so that a test draws the same numbers whether or not it was the first to ask
        return variables

    return run
