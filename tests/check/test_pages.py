"""The pages on backpropagation and on reading the source quote the engine as it is."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/backpropagation.md").read_text(encoding="utf-8")
BOTH = PAGE + (ROOT / "docs/reading.md").read_text(encoding="utf-8")
QUOTES = re.findall(r"```py\n# (\S+)\n(.*?)\n```", BOTH, re.DOTALL)


@pytest.mark.parametrize(("path", "quote"), QUOTES)
def test_a_quoted_line_is_in_the_source(path, quote):
    source = [line.strip() for line in (ROOT / path).read_text(encoding="utf-8").splitlines()]
    assert [line for line in quote.splitlines() if line.strip() not in source] == []


def test_every_quote_names_its_file_and_every_equation_has_one():
    assert len(QUOTES) == BOTH.count("```py\n")
    equations = [section for section in PAGE.split("\n## ") if section.startswith("BP")]
    assert ["```py\n" in section for section in equations] == [True] * 4
