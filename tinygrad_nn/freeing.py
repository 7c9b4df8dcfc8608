"""Freeing a deep graph in Pyodide, which alone imports this.

Python frees a node's parents from within the node's own freeing. Elsewhere it limits that
recursion, but in WebAssembly a chain of 3,000 ops overflows the stack and ends the interpreter.
"""

import sys
from typing import Any

from .autograd.graph import Node
from .autograd.writes.views import Source


def _free_in_a_loop(node: Node, waiting: list[Any] = []) -> None:  # noqa: B006 (it outlasts globals)
    is_outermost = not waiting
    try:
        # The lowest None says that the loop is running. Ctrl-C may have left the node half made.
        waiting += None, getattr(node, "parents", ()), getattr(node, "inputs", ())
        node.parents = node.inputs = ()
        while is_outermost and len(waiting) > 1:
            waiting.pop()
    finally:
        if is_outermost:
            waiting.clear()


def _unwind(source: Source) -> None:
    """A view of a view of a view holds a chain of tuples. Free those that no other view shares."""
    path, source.path, unshared = getattr(source, "path", None), None, [None]
    while path is not None and sys.getrefcount(path) <= sys.getrefcount(unshared):
        path = path[0]


Node.__del__ = _free_in_a_loop  # type: ignore[attr-defined]
Source.__del__ = _unwind  # type: ignore[attr-defined]
