"""The manual's lists of ops and functions come from the code. A failure prints the new table."""

import importlib
import pkgutil
from pathlib import Path

from tinygrad_nn import maths
from tinygrad_nn.autograd import ops

MANUAL = Path(__file__).parents[2] / "docs" / "engine.md"


def listed(names):
    return " ".join(f"`{name}`" for name in sorted(names))


def by_file(package, things):
    """For each file of a package, the names of the things that it defines and does not import."""
    for info in pkgutil.iter_modules(package.__path__):
        module = importlib.import_module(f"{package.__name__}.{info.name}")
        lines = Path(module.__file__).read_text(encoding="utf-8").splitlines()
        starts = tuple(
            line.removeprefix("def ").replace(":", " ").replace("(", " ") for line in lines
        )
        defined = {line.partition(" ")[0] for line in starts}
        names = [name for name, variable in things.items() if variable in defined]
        if names:
            yield info.name, names


def check(rows, count):
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    assert table.count("`") == 2 * count
    assert f"---|\n{table}\n\n" in MANUAL.read_text(encoding="utf-8") + "\n", f"write:\n{table}"


def test_the_list_of_ops():
    variables = {op.name: name for name, op in vars(ops).items() if isinstance(op, ops.Op)}
    rows = [
        (
            file,
            listed(name for name in names if ops.OPS[name].differentiable),
            listed(name for name in names if not ops.OPS[name].differentiable),
        )
        for file, names in by_file(ops, variables)
    ]
    check(rows, len(ops.OPS))


def test_the_list_of_functions():
    files = by_file(maths, {name: name for name in maths.__all__})
    check([(file, listed(names)) for file, names in files], len(maths.__all__))
