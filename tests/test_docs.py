"""The docs' code runs, their links lead somewhere, and every public name is described."""

import re
import sys
from pathlib import Path

import pytest

import tinygrad_nn as tn
from docs import make_api
from tinygrad_nn.autograd.fast import plain_forms

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    return list(re.finditer(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name
)
def test_the_code_of_a_page_runs_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for snippet in snippets(page):
        lines_before = snippet.string.count("\n", 0, snippet.start(1))
        exec(compile("\n" * lines_before + snippet[1], str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_has_a_docstring():
    sections = make_api.sections()
    assert {"Tensor", "fit", "sum"} <= sections["tn"].keys()
    members = {f"{title}.{k}": v for title, found in sections.items() for k, v in found.items()}
    assert [name for name, value in members.items() if not value.__doc__] == []


def test_the_api_page_is_current():
    assert make_api.PAGE.read_text("utf-8") == make_api.text(), "run python docs/make_api.py"


def test_the_api_page_marks_keywords():
    assert "`fit(model, x, y, loss, optimizer=None, *, epochs=10," in make_api.text()


def test_one_neuron_runs_through_the_files_of_the_guided_reading():
    def note(frame, event, _):
        if event == "call" and "tinygrad_nn" in frame.f_globals["__name__"]:
            files.add(frame.f_globals["__name__"].removeprefix("tinygrad_nn."))

    files, (w, x, b) = set(), map(tn.Value, (0.5, 2.0, 1.0))
    with plain_forms():
        sys.setprofile(note)
        (w * x + b).tanh().backward()
        sys.setprofile(None)
    textbook = {f"autograd.{file}" for file in ("tensor", "graph", "backward")}
    rules = {"autograd.ops.arithmetic", "autograd.ops.analytic", "maths.elementwise"}
    checks = {"autograd.passes", "autograd.safety.unselected"}
    checks |= {"freeing"} if sys.platform == "emscripten" else set()
    assert textbook | rules <= files <= textbook | rules | checks
