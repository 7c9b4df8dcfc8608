"""From the engine's graph to the boxes of a picture: choosing, folding and naming."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from .. import nn
from ..autograd import ops
from ..autograd.fast import trimming
from ..autograd.graph import Node
from ..autograd.ops import Array
from ..autograd.tensor import Tensor
from ..nn.functional.convolution import margins_for
from .calls import Call, Calls, shared_call, tensor_key
from .diagram import Box, Diagram, Item, Kind, has_lost_graph
from .formulas import built_in
from .text import count, printable

MOST_BOXES = 2500
MOST_EDGES = 5000

_WIDEST_CUT = 8  # under `last`, an op shows this many of the inputs whose history is left out
_COSTS = ("squared_error", "cross_entropy", "logistic_loss")
_NO_GRAPH = (
    "No graph: only ops on tensors that require a gradient are recorded, and none under no_grad. "
    "Make its inputs with Value(...)."
)

Roots = Sequence[tuple[str | None, Tensor]]  # each with the name that the caller gave it


def collect(roots: Roots, depth: int | None, last: int | None) -> Diagram:
    """The picture of `roots`, folded to `depth`, or else as little as lets it be laid out."""
    nodes = _ops_behind([tensor._node for _, tensor in roots])
    kept = nodes if last is None else nodes[-last:]
    # Ops outside modules cannot be folded, so a hopeless graph is known before any other work.
    if sum(node.scope is None for node in kept) <= MOST_BOXES:
        calls = Calls(kept)
        deepest = max(call.level for call in calls.all)
        for level in range(deepest, -1, -1) if depth is None else [depth]:
            if _fewest_boxes(calls, level) > MOST_BOXES:
                continue
            diagram = _Builder(calls, level, last is not None).build(kept, roots)
            if len(diagram.boxes) <= MOST_BOXES and len(diagram.edges()) <= MOST_EDGES:
                notes = [f"the last {len(kept):,} of {len(nodes):,} ops"] * (len(kept) < len(nodes))
                if depth is None and level < deepest:
                    notes.append(f"{count(len(kept), 'op')}, folded to depth={level} to fit")
                diagram.note = "; ".join(notes)
                return diagram
    cure = "a smaller depth= to fold its modules, or " if depth else ""
    raise ValueError(
        f"the graph has {count(len(nodes), 'op')} with {sum(len(n.parents) for n in nodes):,} "
        f"inputs, and a picture holds at most {MOST_BOXES:,} boxes and {MOST_EDGES:,} edges. Pass "
        f"{cure}last=100 to draw only the newest ops, or compute parts of it in nn.Modules, which "
        "fold into a box each"
    )


def _is_op(node: Node) -> bool:
    """A transform's argument and a tensor that lost its graph have an op, but act as leaves."""
    if node.op is ops.identity:
        return node.parents[0] is not None
    return node.op is not None and not has_lost_graph(node)


def original(node: Node | None) -> Node | None:
    """`node`, or what it is a mere copy of. Transforms make such copies of their arguments."""
    while node is not None and node.op is ops.identity:
        parent = node.parents[0]
        if parent is None or node.name not in (None, parent.name):
            break
        node = parent
    return node


def _ops_behind(roots: Sequence[Node | None]) -> list[Node]:
    """Oldest first. Unlike a backward pass, this also follows nodes that need no gradient."""
    found = [node for node in dict.fromkeys(roots) if node is not None and _is_op(node)]
    seen: set[Node | None] = {None, *found}
    for node in found:
        for parent in node.parents:
            if parent not in seen:
                seen.add(parent)
                assert parent is not None
                if _is_op(parent):
                    found.append(parent)
    found.sort(key=attrgetter("number"))
    trimming.restore(found)
    wanted = set(roots)
    return [n for n in found if n.op is not ops.identity or n in wanted or original(n) is n]


def _fewest_boxes(calls: Calls, depth: int) -> int:
    return sum(len(c.ops) if c.level <= depth else c.level == depth + 1 for c in calls.all)


@dataclass(eq=False)
class _Leaf:
    item: Item
    kind: Kind
    hint: str  # what to call it if it has no name
    is_owned: bool  # by a module
    note: str = ""
    users: dict[Box, None] = field(default_factory=dict)


class _Builder:
    def __init__(self, calls: Calls, depth: int, is_cut: bool) -> None:
        self.calls, self.depth, self.is_cut = calls, depth, is_cut
        self.diagram = Diagram([], {}, [], {}, {})
        self.leaves: dict[Hashable, _Leaf] = {}
        self.folds: dict[Call, Box] = {}
        self.entered: set[Call] = set()  # outermost calls
        self.begun: set[Call] = set()
        self.inputs: dict[Call, list[_Leaf]] = defaultdict(list)  # of each outermost call

    def build(self, nodes: Sequence[Node], roots: Roots) -> Diagram:
        diagram = self.diagram
        for node in nodes:
            self._add_op(node)
        for name, tensor in roots:
            self._add_root(name, tensor)
        computed = list(dict.fromkeys(diagram.ran_in.values()))
        hidden = self._absorb_leaves()
        for box in self.folds.values():
            box.operands = [item for item in dict.fromkeys(box.operands) if item not in hidden]
        leaves = [leaf for leaf in self.leaves.values() if leaf.item not in hidden]
        diagram.boxes = [*map(self._leaf_box, leaves), *computed]
        hints = {leaf.item: leaf.hint for leaf in leaves}
        results = [item for item in diagram.roots if hints.get(item, "v") in ("v", "c")]
        self._name(hints | dict.fromkeys(results, "out"))
        return diagram

    def _add_op(self, node: Node) -> None:
        call = self.calls.of(node.scope)
        if call.level <= self.depth:
            box = self.diagram.ran_in[node] = Box("op", call, op=node)
            self._output(node)
        else:
            folded = call.chain[self.depth + 1]
            if folded not in self.folds:
                self.folds[folded] = Box("module", call.chain[self.depth], folded=folded)
            box = self.diagram.ran_in[node] = self.folds[folded]
        parents = [original(parent) for parent in node.parents]
        is_entry = call.level > 0 and call.chain[1] not in self.entered
        if is_entry:
            self.entered.add(call.chain[1])
        # If the data has a node, as an op or a named constant, a bare array is something else.
        known = [
            p for p in parents if p is not None and tensor_key(p, None) not in self.calls.paths
        ]
        is_entry = is_entry and not any(_is_op(p) or not p.requires_grad for p in known)
        is_first = call not in self.begun
        self.begun.add(call)
        cut = 0
        for position, (parent, value) in enumerate(zip(parents, node.inputs, strict=True)):
            item = None
            if parent in self.diagram.ran_in:
                if self.diagram.ran_in[parent] is not box:
                    item = self._output(parent)
            elif parent is not None or (isinstance(value, np.ndarray) and value.ndim):
                cut += self.is_cut
                if cut <= _WIDEST_CUT or box.folded:
                    leaf = self._same_input(call, parent, value, is_first) or self._leaf(
                        parent, value
                    )
                    if not leaf.users:
                        self._read_role(leaf, node, position, call if is_entry else None)
                        if is_entry and leaf.kind == "input":
                            self.inputs[call.chain[1]].append(leaf)
                    leaf.users[box] = None
                    item = leaf.item
                else:
                    box.note = f"{count(cut - _WIDEST_CUT, 'input')} not drawn"
            if item is not None or box.folded is None:
                box.operands.append(item)

    def _output(self, node: Node) -> Item:
        """The item for an op's result. A folded op gets one only if it is used outside."""
        diagram = self.diagram
        if node not in diagram.item_of:
            item = diagram.item_of[node] = Item(ops.flat_results(node.value), node, node.name or "")
            diagram.box_of[item] = diagram.ran_in[node]
            diagram.ran_in[node].items.append(item)
        return diagram.item_of[node]

    def _same_input(
        self, call: Call, node: Node | None, value: Array, is_first: bool
    ) -> _Leaf | None:
        """The model's input, if `value` is it again: each use of a NumPy array makes a copy.

        Zeros or ones may be equal by chance, so they count only at a layer's first op.
        """
        if node is not None or not call.level or tensor_key(node, value) in self.calls.paths:
            return None
        for leaf in self.inputs[call.chain[1]]:
            if np.array_equal(leaf.item.value, value, equal_nan=True):
                return leaf if is_first or np.any(value != value.flat[:1]) else None
        return None

    def _leaf(self, node: Node | None, value: Array) -> _Leaf:
        key = tensor_key(node, value)
        leaf = self.leaves.get(key)
        if leaf is None:
            path = self.calls.paths.get(key)
            item = Item(value, node, (node and node.name) or path or "")
            leaf = self.leaves[key] = _Leaf(item, "constant", "c", path is not None)
            if node is not None and has_lost_graph(node):
                leaf.kind, leaf.hint = "earlier", "v"
                cause = re.split("[.;] ", node.inputs[1])[0]  # the rest is a cure for backward()
                leaf.note = f"No graph: {cause}. To draw one, compute it again in eager code."
            elif node is not None and _is_op(node):
                leaf.kind, leaf.hint = "earlier", "v"
                leaf.note = f"from {printable(node.op.name)}, not drawn"
            elif node is not None and node.op is None and (node.requires_grad or leaf.is_owned):
                leaf.kind, leaf.hint = "parameter", "p"
                leaf.note = "" if node.requires_grad else "frozen"
            elif node is not None:
                leaf.kind, leaf.hint = "input", "x"
        elif _has_changed(leaf.item.value, value):
            leaf.note = "its value at first; it changed between uses"
        return leaf

    def _read_role(self, leaf: _Leaf, user: Node, position: int, entry: Call | None) -> None:
        """Tell data from parameters and constants, by where a leaf is first used."""
        if leaf.is_owned or leaf.kind == "earlier":
            return
        name = built_in(user)
        if name == "linear" and position:
            leaf.hint = ("weight", "bias")[position - 1]
        elif name == "convolve" and not position and leaf.kind == "constant":
            layer = self.calls.of(user.scope).module
            leaf.kind, (leaf.hint, leaf.note) = "input", _as_convolved(layer)
        elif name in _COSTS and position == 1:
            leaf.kind, leaf.hint = "input", "y"
        elif entry is not None and (entry.module is not None or leaf.kind == "constant"):
            leaf.kind, leaf.hint = "input", "x"

    def _add_root(self, name: str | None, tensor: Tensor) -> None:
        node = tensor._node
        if node in self.diagram.ran_in:
            item = self._output(node)
            box = self.diagram.box_of[item]
            box.kind = "result" if box.folded is None else box.kind
        else:
            leaf = self._leaf(node, tensor._value)
            if not leaf.users and not leaf.item.needs_gradient:
                leaf.note = leaf.note or _NO_GRAPH
            leaf.users[Box("result", self.calls.top)] = None  # keeps it out of any module
            item = leaf.item
        item.name = name or item.name
        if item not in self.diagram.roots:
            self.diagram.roots.append(item)

    def _absorb_leaves(self) -> set[Item]:
        """The leaves that vanish into folded modules, which then say what they hold."""
        hidden = set()
        parameters: Counter[Box] = Counter()
        for leaf in self.leaves.values():
            is_private = len(leaf.users) == 1 and (
                leaf.kind == "constant"
                or (leaf.kind == "parameter" and all(_is_freed(box) for box in leaf.users))
            )
            if (leaf.is_owned or is_private) and all(box.folded for box in leaf.users):
                hidden.add(leaf.item)
                if leaf.kind == "parameter":
                    parameters.update(dict.fromkeys(leaf.users, np.size(leaf.item.value)))
        op_counts = Counter(self.diagram.ran_in.values())
        for box in self.folds.values():
            box.note = count(op_counts[box], "op")
            if parameters[box]:
                box.note += f", {count(parameters[box], 'parameter')}"
        return hidden

    def _leaf_box(self, leaf: _Leaf) -> Box:
        call = self.calls.top
        if leaf.is_owned:  # if its module is called again, the later calls refer back to it
            call = next(iter(leaf.users)).call
        elif leaf.kind in ("parameter", "constant"):
            call = shared_call(box.call for box in leaf.users)
        box = self.diagram.box_of[leaf.item] = Box(leaf.kind, call, [leaf.item], note=leaf.note)
        if leaf.item.node is not None:
            self.diagram.item_of[leaf.item.node] = leaf.item
        return box

    def _name(self, hints: dict[Item, str]) -> None:
        """Give every tensor a name of its own, for formulas to use, and ids in a fixed order."""
        items = [item for box in self.diagram.boxes for item in box.items]
        for index, box in enumerate(self.diagram.boxes):
            box.id = f"box{index}"
        for index, item in enumerate(items):
            item.id, item.name = f"item{index}", printable(item.name)
        reserved, taken = {item.name for item in items}, set()
        unnamed = Counter(hints.get(item, "v") for item in items if not item.name)
        spare: dict[str, Iterator[str]] = {}
        for item in items:
            if not item.name or item.name in taken:
                hint = hints.get(item, "v")
                stem = f"{item.name}#" if item.name else hint
                is_alone = not item.name and hint != "v" and unnamed[hint] == 1
                if stem not in spare:
                    suffixes = itertools.chain(
                        [""] * is_alone, itertools.count(1 + bool(item.name))
                    )
                    spare[stem] = map(stem.__add__, map(str, suffixes))
                item.name = next(name for name in spare[stem] if name not in reserved)
                reserved.add(item.name)
            taken.add(item.name)


def _has_changed(first: Array, later: Array) -> bool:
    """A mere cast to another dtype is no change."""
    is_cast = np.result_type(first) != np.result_type(later)
    return not (first is later or is_cast or np.array_equal(first, later, equal_nan=True))


def _as_convolved(layer: Any) -> tuple[str, str]:
    """A name and a note for the data of a convolution, whose padding left no node."""
    if not isinstance(layer, nn.Conv1d | nn.Conv2d):
        return "images", "as the convolution got them, after any padding"
    if np.any(margins_for(layer.padding, layer.kernel_size, layer.stride, layer.dilation)):
        return "x_padded", "x with the layer's padding round it"
    return "x", ""


def _is_freed(box: Box) -> bool:
    """Whether a folded module is gone, so that it cannot say which parameters were its own."""
    return box.folded is not None and box.folded.module is None
