"""The docs' code runs, their links lead somewhere, and every public name is described."""

import re
from pathlib import Path

import pytest

from docs import make_api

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
