"""A tensor's place in the graph: its gradient, its name, and whether it needs a gradient."""

from __future__ import annotations

from typing import Any

from ..graph import Node
from ..modes import current_mode
from ..op import Array
from ..tensor import Tensor
from . import views
from .assignment import Held, fitted, held


def stored_gradient(node: Node) -> Any:
    """A node's gradient as a tensor. It is always the same one, so writes to it are kept."""
    interpreter = current_mode().interpreter
    if interpreter is not None:
        interpreter.touch_grad(node, reading=True)
    return gradient_handle(node)


def gradient_handle(node: Node) -> Any:
    """The same, unseen by any interpreter."""
    if node.grad is not None and not isinstance(node.grad, Held):
        handle = object.__new__(Held)
        handle._value, handle._node = stored_value(node), None
        node.grad = handle
    return node.grad


def stored_value(node: Node) -> Array:
    """A node's gradient as an array, or None."""
    return node.grad._value if isinstance(node.grad, Tensor) else node.grad


class Frozen(Node):
    """Stands in for a frozen leaf's node, so that its uses meanwhile never get a gradient.

    The leaf's own node is kept for the graphs recorded before, along with its gradient.
    """

    __slots__ = ("thawed",)

    def __init__(self, thawed: Node) -> None:
        self.thawed, grad = thawed, thawed.grad
        super().__init__()
        thawed.grad = grad
        self.requires_grad = thawed.requires_grad = False

    @property
    def grad(self) -> None:
        """None, so that optimizers pass the leaf by. Clearing it still counts."""

    @grad.setter
    def grad(self, gradient: Any) -> None:
        self.thawed.grad = gradient


class InGraph:
    """The attributes of a tensor that are kept in its node."""

    __slots__ = ()
    _has_draft = False  # whether writes have been noted, and not yet carried out; see drafts.py

    @property
    def grad(self: Any) -> Tensor | None:
        """The gradient that `backward()` left here, if any."""
        return None if self._node is None else stored_gradient(self._node)

    @grad.setter
    def grad(self: Any, gradient: Any) -> None:
        node = self._node
        if gradient is not None and not self.requires_grad:
            raise ValueError("a constant has no gradient; make it with requires_grad=True")
        if node is None:
            return
        interpreter = current_mode().interpreter
        if interpreter is not None:
            interpreter.touch_grad(node, reading=False)
        if gradient is None:
            node.grad = None
        elif gradient is node.grad:  # the end of `p.grad += x`
            gradient._node = None
        else:
            node.grad = held(fitted(gradient, self, "the gradient"))

    def zero_grad(self: Any) -> None:
        """Forget the gradient."""
        self.grad = None

    @property
    def requires_grad(self: Any) -> bool:
        """Whether this is a leaf that collects a gradient, or was computed from one."""
        node = self._node
        return node is not None and node.requires_grad

    @requires_grad.setter
    def requires_grad(self: Any, wanted: bool) -> None:
        if bool(wanted) == self.requires_grad:
            return
        if not self.is_leaf:
            raise ValueError("only a leaf can be frozen; use .detach() on a computed tensor")
        if self.dtype.kind not in "fc":
            raise TypeError(f"only floating-point tensors have gradients, not {self.dtype}")
        views.separate(self)  # a leaf has a value of its own
        name, node = self.name, self._node
        if isinstance(node, Frozen):
            self._node = node.thawed
            node.thawed.requires_grad = True
        else:
            self._node = Node() if node is None or wanted else Frozen(node)
        self.name = name

    @property
    def is_leaf(self: Any) -> bool:
        """Whether no gradient flows further back than this tensor."""
        node = self._node
        return node is None or not (node.requires_grad and node.parents)

    @property
    def name(self: Any) -> str | None:
        """The label in drawings and reports."""
        return None if self._node is None else self._node.name

    @name.setter
    def name(self: Any, name: str | None) -> None:
        if self._node is None:
            self._node = Node()
            self._node.requires_grad = False
        self._node.name = None if name is None else str(name)
