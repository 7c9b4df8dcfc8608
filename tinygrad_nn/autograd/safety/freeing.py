"""Freeing a deep graph in Pyodide, which alone imports this.

Python frees a node's parents from within the node's own freeing. Elsewhere it limits that
recursion, but in WebAssembly a chain of 3,000 ops overflows the stack and ends the interpreter.
"""

from typing import Any

from ..graph import Node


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


Node.__del__ = _free_in_a_loop  # type: ignore[attr-defined]
