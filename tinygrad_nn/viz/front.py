"""`draw`, which picks the kind of picture for what it is given."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..autograd import trees
from ..autograd.graph import history
from ..autograd.tensor import Tensor, wrap
from ..autograd.writes.leaves import stored_value
from ..nn import Module
from ..nn.checks import one_of, whole
from ..nn.columns import Columns
from ..transforms.control.bundles import copies_of, needs_gradient
from .collect import Roots, collect
from .computation import computation
from .drawing import Drawing
from .graph_dot import graph_dot
from .layout import svg
from .models import evaluating, in_order
from .network import Cost, read_network
from .network_dot import Plan, network_dot
from .network_replay import NetworkReplay
from .page import Step, page
from .replay import BackwardPass, GraphReplay
from .undisturbed import undisturbed


def draw(
    subject: Any,
    *more: Any,
    x: Any = None,
    y: Any = None,
    cost: Cost | None = None,
    inputs: Any = None,
    symbolic: bool = False,
    neurons: int = 10,
    depth: int | None = None,
    last: int | None = None,
    direction: str | None = None,
) -> Drawing:
    """A picture of the graph behind some tensors, or of a model. It changes neither.

    `draw(loss)`, `draw(a, b)` and `draw({"name": tensor})` show each op with its value and its
    gradient. `depth` is how many levels of modules to open: 0 folds each outermost one into a
    box. `last` keeps only that many of the newest ops.

    `draw(model)` shows the neurons and weights of an MLP, up to `neurons` of each layer, or if
    `symbolic` their symbols. `draw(model, x)` adds z and a for one sample, and `draw(model, x, y)`
    the errors δ and the gradients under `cost(output, y)`, by default the quadratic cost. `inputs`
    names the inputs, as a DataFrame's columns do. For a model of any other kind, or with `depth`
    or `last`, it shows the graph of that computation.

    `direction` is "LR", "TB", "RL" or "BT": from left to right, from top to bottom, and so on. By
    default it is "LR", and a replay turns to "TB" where that suits the window.
    """
    if direction is not None:
        one_of("direction", direction, ("LR", "TB", "RL", "BT"))
    depth = None if depth is None else whole("depth", depth, 0)
    last = None if last is None else whole("last", last)
    if not isinstance(subject, Module):
        if not (x is None and y is None and cost is None and inputs is None) or symbolic:
            raise TypeError("x, y, cost, inputs and symbolic go with a model: tn.draw(model, x, y)")
        return _graph(_roots((subject, *more)), depth, last, direction)

    if len(more) > 2 or any(given is not None for given in (x, y)[: len(more)]):
        raise TypeError("a model takes one sample and one target: tn.draw(model, x, y)")
    x, y = (*more, *(x, y)[len(more) :])
    if (x is None and y is not None) or (y is None and cost is not None):
        raise TypeError("a cost needs a target y, and a target needs a sample x")
    if not (cost is None or callable(cost)):
        raise TypeError(f"cost is a function of (output, y), such as F.cross_entropy, not {cost!r}")
    if symbolic and x is not None:
        raise TypeError("a symbolic diagram has no numbers; leave out x, or symbolic=True")
    most, known = whole("neurons", neurons, 2), Columns.of(subject)
    x, y = in_order(x, known.x, "x"), in_order(y, known.y, "y")
    with undisturbed(subject, cost), evaluating(subject):
        is_whole = depth is None and last is None
        network = read_network(subject, x, y, cost, inputs) if is_whole else None
        if network is None:
            if x is None or inputs is not None:
                raise ValueError(
                    f"this {type(subject).__name__} can only be drawn by what it computes, since "
                    "the diagram of neurons, with its inputs= and symbolic=, is for a plain stack "
                    "of dense layers and has no depth= or last=. Give it just an input: "
                    "tn.draw(model, x), or tn.draw(model(x))"
                )
            roots = _roots(computation(subject, x, y, cost))
            return _graph(roots, depth, last, direction, is_fresh=y is not None)
    dot = network_dot(Plan(network, most, symbolic), direction or "LR")
    if symbolic:
        steps = [Step("start", "the symbols", notes=["A raised [1] means layer 1."])]
        return Drawing(dot, network.about, lambda: page(network.about, [svg(dot.source)], steps))
    return Drawing(dot, network.about, lambda: NetworkReplay(network, most, direction).html)


def _roots(things: Any, name: str | None = None) -> Roots:
    """The tensors in nested lists and dicts. A dict's keys name them."""
    if isinstance(things, Tensor):
        things._reveal("tn.draw")  # a compiled step cannot draw, and its tracer says so
        return [(name, things)]
    if isinstance(things, Mapping):
        return [root for key, thing in things.items() for root in _roots(thing, str(key))]
    if trees.is_branch(things) and not isinstance(things, list | tuple):
        return _roots(trees.items(things))
    if isinstance(things, list | tuple):
        return [root for thing in things for root in _roots(thing, name)]
    if things is None:  # as in a model's (output, None)
        return []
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
    roots: Roots, depth: int | None, last: int | None, direction: str | None, is_fresh: bool = False
) -> Drawing:
    """`is_fresh` shows the gradients of a pass of its own, in place of those that are stored."""
    if not roots:
        raise ValueError("there is nothing to draw: no tensor was given")
    diagram = collect(_opened(roots), depth, last)
    stored = {item: stored_value(node) for node, item in diagram.item_of.items()}
    gradients = BackwardPass(diagram).totals if is_fresh else stored
    dot = graph_dot(diagram, gradients, direction or "LR")
    return Drawing(dot, diagram.about, lambda: GraphReplay(diagram).html(direction))
