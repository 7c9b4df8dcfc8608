"""`draw`, which picks the kind of picture for what it is given."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from ..autograd.graph import history
from ..autograd.modes import changed_mode
from ..autograd.tensor import Tensor, wrap
from ..autograd.writes.leaves import stored_value
from ..nn import Module
from ..nn.checks import one_of, whole
from ..nn.functional import quadratic_cost
from ..transforms.control.bundles import copies_of, needs_gradient
from .collect import Roots, collect
from .drawing import Drawing
from .graph_dot import graph_dot
from .models import evaluating
from .network import Cost, read_network
from .network_dot import network_dot
from .network_replay import network_steps
from .replay import replay
from .text import count


def draw(
    subject: Any,
    *more: Any,
    x: Any = None,
    y: Any = None,
    cost: Cost | None = None,
    neurons: int = 10,
    depth: int | None = None,
    last: int | None = None,
    direction: str = "LR",
) -> Drawing:
    """A picture of the graph behind some tensors, or of a model. It changes neither.

    `draw(loss)`, `draw(a, b)` and `draw({"name": tensor})` show each op with its value and its
    gradient. `depth` is how many levels of modules to open: 0 folds each outermost one into a
    box. `last` keeps only that many of the newest ops.

    `draw(model)` shows the neurons and weights of an MLP, up to `neurons` of each layer.
    `draw(model, x)` adds the activations for one sample, and `draw(model, x, y)` the errors δ
    under `cost(output, y)`, by default the quadratic cost. For a model of any other kind, or with
    `depth` or `last`, it shows the graph of that computation.

    `direction` is "LR", "TB", "RL" or "BT": from left to right, from top to bottom, and so on.
    """
    one_of("direction", direction, ("LR", "TB", "RL", "BT"))
    depth = None if depth is None else whole("depth", depth, 0)
    last = None if last is None else whole("last", last)
    if not isinstance(subject, Module):
        if not (x is None and y is None and cost is None):
            raise TypeError("x, y and cost go with a model: tn.draw(model, x, y)")
        return _graph(_roots((subject, *more)), depth, last, direction)

    if len(more) > 2 or any(given is not None for given in (x, y)[: len(more)]):
        raise TypeError("a model takes one sample and one target: tn.draw(model, x, y)")
    x, y = (*more, *(x, y)[len(more) :])
    if (x is None and y is not None) or (y is None and cost is not None):
        raise TypeError("a cost needs a target y, and a target needs a sample x")
    if not (cost is None or callable(cost)):
        raise TypeError(f"cost is a function of (output, y), such as F.cross_entropy, not {cost!r}")
    most = whole("neurons", neurons, 2)
    with evaluating(subject):
        network = read_network(subject, x, y, cost) if depth is None and last is None else None
        if network is None:
            roots = _roots(_computation(subject, x, y, cost))
            return _graph(roots, depth, last, direction, is_fresh=y is not None)
    dot = network_dot(network, most, direction)
    about = f"a {'-'.join(map(str, network.widths))} network"
    return Drawing(dot, about, lambda: (dot, network_steps(network, most)))


def _computation(model: Module, x: Any, y: Any, cost: Cost | None) -> Any:
    if x is None:
        raise ValueError(
            f"this {type(model).__name__} can only be drawn by what it computes, since the diagram "
            "of neurons is for a plain stack of dense layers and has no depth= or last=. Give it "
            "an input: tn.draw(model, x), or tn.draw(model(x))"
        )
    with changed_mode(recording=True):
        return model(x) if y is None else {"cost": (cost or quadratic_cost)(model(x), y)}


def _roots(things: Any, name: str | None = None) -> Roots:
    """The tensors in nested lists and dicts. A dict's keys name them."""
    if isinstance(things, Tensor):
        things._reveal("tn.draw")  # a compiled step cannot draw, and its tracer says so
        return [(name, things)]
    if isinstance(things, Mapping):
        return [root for key, thing in things.items() for root in _roots(thing, str(key))]
    if isinstance(things, list | tuple):
        return [root for thing in things for root in _roots(thing, name)]
    raise TypeError(
        f"tn.draw takes tensors or one model, not a {type(things).__name__}. Pass the tensor "
        "itself, not its .data or .item(); for a function, pass its result"
    )


def _opened(roots: Roots) -> Roots:
    """The same tensors, on a graph that shows the ops of recomputed and compiled functions."""
    nodes = history(filter(needs_gradient, (tensor._node for _, tensor in roots)))
    if not any(node.parents and node.op.opened for node in nodes):
        return roots
    copies = copies_of(nodes, {})
    return [(name, wrap(x._value, copies.get(x._node, x._node))) for name, x in roots]


def _graph(
    roots: Roots, depth: int | None, last: int | None, direction: str, is_fresh: bool = False
) -> Drawing:
    """`is_fresh` shows the gradients of a pass of its own, in place of those that are stored."""
    if not roots:
        raise ValueError("there is nothing to draw: no tensor was given")
    diagram = collect(_opened(roots), depth, last)
    stored = {item: stored_value(node) for node, item in diagram.item_of.items()}
    about = f"a graph of {count(len(diagram.boxes), 'node')}"
    dot = replay(diagram, direction)[0] if is_fresh else graph_dot(diagram, stored, direction)
    return Drawing(dot, about, functools.partial(replay, diagram, direction))
