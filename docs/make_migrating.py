"""Write the tables of spellings into migrating.md: `python docs/make_migrating.py`."""

import re
from pathlib import Path

from tinygrad_nn.autograd.safety import habits
from tinygrad_nn.autograd.safety.porting import Row

PAGE = Path(__file__).with_name("migrating.md")


def _table(rows, last):
    lines = [f"| for | write | {last} |", "|---|---|---|"]
    for row in (Row(*row) for row in rows):
        lines.append(f"| `{row.theirs}` | {row.ours and f'`{row.ours}`'} | {row.note} |")
    return "\n".join(lines)


def text():
    raising = [f"### {title}\n\n{_table(rows, 'note')}" for title, rows in habits.RAISING.items()]
    parts = {"SILENT": _table(habits.SILENT, "because here"), "RAISING": "\n\n".join(raising)}
    return re.sub(
        r"(<!-- habits\.(\w+).*?-->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n{parts[found[2]]}\n\n{found[3]}",
        PAGE.read_text("utf-8"),
        flags=re.S,
    )


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
