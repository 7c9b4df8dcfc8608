"""Running Graphviz, which comes inside pygraphviz's wheel.

It runs in a process of its own, because a layout holds the GIL and ignores Ctrl-C. A process
can be interrupted, and stopped if it takes too long.
"""

from __future__ import annotations

import importlib.util
import os
import re
import subprocess
import sys

MOST_SECONDS = 60

_PROGRAM = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode(), strict=False)
graph.graph_attr.update(setting.split("=") for setting in sys.argv[2:])
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


def render(source: str, format: str, *settings: str) -> bytes:
    """DOT `source` as a picture. Each of `settings` is an attribute of the graph, as "dpi=96"."""
    if importlib.util.find_spec("pygraphviz") is None:
        raise ModuleNotFoundError(
            "laying out a drawing needs pygraphviz: pip install pygraphviz. It has no wheel for "
            "Windows on ARM or for Pyodide. There, save the drawing as .dot or print its "
            ".dot.source, which any Graphviz can lay out",
            name="pygraphviz",
        )
    cure = "Draw less of the graph, with depth= or last=, or save it as .dot"
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _PROGRAM, format, *settings],
            input=source.encode(),
            capture_output=True,
            timeout=MOST_SECONDS,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"the layout was stopped after {MOST_SECONDS} s. {cure}") from None
    if done.returncode or not done.stdout:
        message = done.stderr.decode(errors="replace").strip()[-600:]
        raise RuntimeError(f"Graphviz could not draw this graph. {cure}. It said:\n{message}")
    return done.stdout


def svg(source: str) -> str:
    """DOT `source` as an SVG element."""
    document = render(source, "svg").decode()
    # The prologue has no place in a page, and titles would show our ids as tooltips.
    return re.sub(r"<!--.*?-->\s*|<title>.*?</title>\s*", "", document[document.index("<svg") :])
