"""Finding the layers of any model, by watching where its data flows.

A layer begins at the op where data meets a weight. Its activations are the last value of that
shape before the next weight, so `F.relu(self.fc(x))` in a `forward` counts as one layer.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ... import nn
from ...autograd.interpreter import Interpreter
from ...autograd.modes import current_scope
from ...autograd.op import Array, Op
from ...autograd.tensor import Tensor

# Ops on each element that are no activation. With a constant, neither is a product or a quotient.
_STRAIGHT = {"add", "astype", "detach", "identity", "negative", "noted", "subtract"}
_UNNAMED = ("divide", "gate", "maximum", "minimum", "multiply", "power", "where")
_COMPOSED = {"normal_cdf gate": "gelu", "sigmoid gate": "silu"} | dict.fromkeys(_UNNAMED, "φ")
BOUNDED = {"sigmoid": (0, 1), "softmax": (0, 1), "step": (0, 1), "tanh": (-1, 1)}


@dataclass(eq=False)
class Layer:
    """Some weights, and what one batch did in them."""

    path: str
    weights: list[Tensor]
    whole: nn.Module | None = None  # a module, such as an LSTM, that counts as one layer
    kind: str = ""  # "dense", "convolution" or neither
    seen: Any = None  # a dense layer's weight, as its op took it
    is_turned: bool = False  # that has a column for each unit, as in x @ W
    takes_columns: bool = False  # as in W @ x
    bias: Array = None  # what is added to the product, in a dense layer
    source: Layer | None = None  # whose activations it takes, if they are one layer's
    z: Array = None
    a: Array = None
    earlier: list[Array] = field(default_factory=list)  # `a` of its other uses
    bends: list[str] = field(default_factory=list)

    @property
    def matrix(self) -> Array:
        """A dense layer's weights, with a row for each unit."""
        return self.in_rows(self.seen._value)

    def in_rows(self, values: Array) -> Array:
        """An array in the shape of `seen`, with a row for each unit."""
        return np.atleast_2d(real(values.T if self.is_turned else values))

    @property
    def activation(self) -> str:
        """What to call the activation. It is "" if there is none."""
        if self.whole is not None:
            return type(self.whole).__name__
        name = " ".join(self.bends)
        return _COMPOSED.get(name, "φ" if len(self.bends) > 1 else name)

    @functools.cached_property
    def units(self) -> Array:
        """The activations of all its uses, with the samples first and the units last."""
        uses = [real(a) for a in (*self.earlier, self.a) if a.shape == self.a.shape]
        if self.kind == "convolution":
            uses = [np.moveaxis(a, 1, -1) for a in uses]
        elif self.takes_columns and self.a.ndim > 1:
            uses = [a.swapaxes(-1, -2) for a in uses]
        is_one_sample = self.a.ndim == (self.seen.ndim - 1 if self.kind == "dense" else 0)
        if is_one_sample:  # as in [model(row) for row in x]
            return np.reshape(uses, (len(uses), -1))
        uses = [a if a.ndim > 1 else a[:, None] for a in uses]
        return uses[0] if len(uses) == 1 else np.stack(uses, 1)


def real(values: Array) -> Array:
    """Complex numbers are shown by their sizes."""
    return np.abs(values) if np.iscomplexobj(values) else values


class Pass(NamedTuple):
    """What one batch did."""

    x: Array
    result: Any  # whatever the model returned
    outputs: Array  # a row for each sample, if it returned that
    layers: list[Layer]  # in the order of their first use
    work: int  # about how many numbers it made


def watch(model: nn.Module, x: Array) -> Pass:
    """Run a model on a batch."""
    batch = Tensor(x)
    watcher = _Watcher(model, batch)
    result = watcher.call(model, batch)
    main = result[0] if isinstance(result, tuple | list) and result else result
    has_rows = isinstance(main, Tensor) and main.shape[:1] == (len(x),) and main.dtype.kind != "c"
    outputs = main.numpy().reshape(len(x), -1).astype(float) if has_rows else None
    return Pass(x, result, outputs, watcher.used, watcher.work)


class _Flow(NamedTuple):
    """What is known of a value that depends on the data."""

    layers: frozenset[Layer] = frozenset()  # whose z it comes from
    is_bent: bool = True  # whether it has met their activation


def _candidates(model: nn.Module) -> list[Layer]:
    """A layer for each matrix or kernel. In a model that has none, one for each parameter."""
    found = []
    named = model.named_parameters()
    modules = dict(model.named_modules())
    groups: dict[str, list[tuple[str, Tensor]]] = {}
    for path, parameter in named:
        owner = path.rpartition(".")[0]
        is_neuron = isinstance(modules.get(owner), nn.Neuron) and path.endswith("weight")
        if parameter.ndim > 1 or is_neuron:
            groups.setdefault(owner, []).append((path, parameter))
    for owner, members in groups.items():
        module = modules.get(owner)
        name = owner or type(module).__name__
        is_ours = module is not None and module.forward.__module__.startswith(nn.__name__)
        if is_ours and len(members) > 1:
            found.append(Layer(name, [weight for _, weight in members], module))
        else:
            found += [Layer(name if path.endswith("weight") else path, [w]) for path, w in members]
    return found or [Layer(path, [parameter]) for path, parameter in named]


class _Watcher(Interpreter):
    """Fills in the layers of a model while it runs on `x`."""

    def __init__(self, model: nn.Module, x: Tensor) -> None:
        layers = _candidates(model)
        self.used: list[Layer] = []
        self.work = 0  # numbers made from the data, and products in hundreds
        self._wholes = {id(layer.whole): layer for layer in layers if layer.whole is not None}
        # Values are known by their ids, so each is kept alive.
        self._weights = {id(w): layer for layer in layers for w in layer.weights}
        self._flows = {id(x._value): _Flow()}
        self._alive: list[Array] = [x._value]

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        out = super().apply(op, args)
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        keys = [id(t) if id(t) in self._weights else id(t._value) for t in tensors]
        flows = [self._flows[key] for key in keys if key in self._flows]
        weighted = [self._weights[key] for key in keys if key in self._weights]
        value = out._value
        if not isinstance(value, np.ndarray | np.generic):  # several results
            self._flows[id(value)] = _joined(flows, bends=False)
        elif flows:
            self.work += value.size
            scope = current_scope()
            if scope and (whole := self._wholes.get(id(scope[0]()))):
                self._begin(whole, value)
                flow = _Flow(frozenset([whole]))
            elif weighted:
                self._meet(weighted[0], op, args, value, flows[0])
                flow = _Flow(frozenset(weighted[:1]), is_bent=False)
            else:
                flow = self._follow(op, flows, value)
                if op.name == "add" and len(flows) == 1 and not flow.is_bent:
                    _note_bias(flow, [t for t in tensors if id(t._value) not in self._flows])
            self._flows[id(value)] = flow
        elif weighted:  # a transpose, say
            self._weights[id(value)] = weighted[0]
        self._alive.append(value)
        return out

    def _begin(self, layer: Layer, z: Array) -> None:
        if layer.z is None:
            self.used.append(layer)
        elif layer.whole is None:
            layer.earlier.append(layer.a)
        layer.z, layer.a, layer.bends = z, z, []

    def _meet(self, layer: Layer, op: Op, args: list[Any], z: Array, flow: _Flow) -> None:
        self._begin(layer, z)
        layer.source = next(iter(flow.layers)) if len(flow.layers) == 1 else None
        if op.name in ("linear", "matmul", "convolve"):
            self.work += z.size * (layer.weights[0].size // max(len(layer.weights[0]), 1)) // 100
            is_first = id(args[0]._value) not in self._flows
            weight = args[not is_first]
            if op.name == "convolve":
                layer.kind = "convolution"
            elif weight.ndim <= 2 and not (is_first and op.name == "linear"):
                layer.kind, layer.seen, layer.takes_columns = "dense", weight, is_first
                layer.is_turned = op.name == "matmul" and not is_first
                layer.bias = getattr(args[2], "_value", None) if op.name == "linear" else None

    def _follow(self, op: Op, flows: list[_Flow], value: Array) -> _Flow:
        is_straight = op.name in _STRAIGHT or (
            op.name in ("multiply", "multiply_add", "divide") and len(flows) == 1
        )
        bends = op.name.endswith("softmax") or (op.elementwise and not is_straight)
        bends &= value.dtype.kind in "fc"
        is_kept = value.dtype.kind in "fc" and op.name not in ("transpose", "getitem", "roll")
        is_z = not all(each.is_bent for each in flows)
        flow = _joined(flows, bends)
        for layer in flow.layers:
            is_same = value.shape == layer.a.shape
            if layer.kind == "convolution" and is_z and op.name == "concatenate":  # of its groups
                layer.z, layer.earlier, is_same = value, [], True
            # Pooling may come between a convolution and its activation.
            is_pooled = layer.kind == "convolution" and value.shape[:2] == layer.z.shape[:2]
            if (is_same or (bends and is_z and is_pooled)) and layer.whole is None and is_kept:
                layer.a = value
                layer.bends += [op.name] * bends
        return flow


def _note_bias(flow: _Flow, added: list[Tensor]) -> None:
    for layer in flow.layers:
        if layer.kind == "dense" and added and added[0].size == len(layer.matrix):
            layer.bias = np.ravel(added[0]._value)


def _joined(flows: list[_Flow], bends: bool) -> _Flow:
    """A z stays its layer's whatever is added to it, but the activations of two layers do not."""
    straight = frozenset().union(*(flow.layers for flow in flows if not flow.is_bent))
    if straight:
        return _Flow(straight, bends or any(f.is_bent and f.layers == straight for f in flows))
    return flows[0] if len(set(flows)) == 1 else _Flow()
