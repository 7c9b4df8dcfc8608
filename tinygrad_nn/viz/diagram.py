"""What a picture of a computation graph holds, before it is laid out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ..autograd.graph import Node
from ..autograd.ops import Array
from ..autograd.safety.values import LOST_GRAPH
from . import formulas
from .calls import Call
from .text import count, printable

Kind: TypeAlias = Literal["input", "parameter", "constant", "op", "module", "earlier", "result"]


def has_lost_graph(node: Node) -> bool:
    """Whether a node stands for a value that has lost its graph, such as a compiled result."""
    return node.op is LOST_GRAPH


@dataclass(eq=False)
class Item:
    """A tensor that the picture shows."""

    value: Array
    node: Node | None
    name: str = ""
    id: str = ""

    @property
    def needs_gradient(self) -> bool:
        """Whether a backward pass reaches it."""
        return self.node is not None and self.node.requires_grad and not has_lost_graph(self.node)


@dataclass(eq=False)
class Box:
    """A leaf, an op with its result, or a folded call of a module with its outputs."""

    kind: Kind
    call: Call  # the frame in which the box stands
    items: list[Item] = field(default_factory=list)
    op: Node | None = None
    folded: Call | None = None
    operands: list[Item | None] = field(default_factory=list)  # None: written in the formula
    note: str = ""
    id: str = ""

    @property
    def is_computed(self) -> bool:
        """Whether it is an op or a module, as opposed to a leaf."""
        return self.op is not None or self.folded is not None

    def operand_names(self, in_full: bool = False) -> list[str]:
        """The text for each input of the op. Inside its module, a parameter needs no path."""
        assert self.op is not None
        prefix = f"{self.call.path}." if self.call.path and not in_full else ""
        return [
            formulas.setting(value) if item is None else printable(item.name.removeprefix(prefix))
            for item, value in zip(self.operands, self.op.inputs, strict=True)
        ]

    def title(self, in_full: bool = False) -> str:
        """The first line of the box."""
        if self.folded is not None:
            return self.folded.title
        name = self.items[0].name
        if self.op is None:
            return name
        return f"{name} = {formulas.expression(self.op, self.operand_names(in_full))}"


@dataclass
class Diagram:
    """Boxes in the order of the forward pass, so each comes after those that feed it."""

    boxes: list[Box]
    box_of: dict[Item, Box]
    roots: list[Item]
    ran_in: dict[Node, Box]  # for each op that is drawn, alone or folded
    item_of: dict[Node, Item]
    note: str = ""

    @property
    def about(self) -> str:
        """Such as "a graph of 3 nodes"."""
        return f"a graph of {count(len(self.boxes), 'node')}"

    def edges(self) -> list[tuple[Item, Box]]:
        """Each use of a tensor by a box."""
        return [(item, box) for box in self.boxes for item in box.operands if item is not None]
