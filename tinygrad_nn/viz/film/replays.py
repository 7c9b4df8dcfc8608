"""The numbers with which the replay of BP1-BP4 shows some samples at each frame's weights."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ... import nn
from ...autograd.op import Array
from ...autograd.tensor import Tensor
from ...nn import functional as F
from ...nn.named_losses import LOSSES, Score, plain_loss
from ..models import activation_name
from ..network import Dense, Network, read_network
from ..network_replay import NetworkReplay
from ..undisturbed import measuring
from .layers import Layer, Pass
from .pictures import Frame, stored
from .samples import Samples

_MOST_LAYERS = 64
_SMALL = 30_000  # parameters, up to which each frame can keep them all


class Replays:
    """The replays of a dense net, computed on a plain twin that takes each frame's weights."""

    def __init__(self, model: nn.Module, first: Pass, samples: Samples, loss: Score) -> None:
        """Raises a ValueError if BP1-BP4 do not describe the model, or one sample has no loss."""
        self._model, self._samples = model, samples
        layers = self._dense(first.layers)
        if not 0 < len(layers) <= _MOST_LAYERS or not isinstance(first.result, Tensor):
            raise ValueError("not a dense net")
        self._layers = [_twin(layer) for layer in layers]
        later = (layer.activations[1:] for layer in layers)
        parts = ([twin, *more] for twin, more in zip(self._layers, later, strict=True))
        self._twin = nn.Sequential(*(part for group in parts for part in group))
        outputs = self._twin(first.x.reshape(len(first.x), -1)).numpy()
        size = sum(parameter.size for parameter in self._twin.parameters())
        has_more = size != sum(tensor.size for tensor in model.parameters() + model.buffers())
        if has_more or not np.allclose(outputs, first.outputs, 1e-4, 1e-6, equal_nan=True):
            raise ValueError("the model computes more than its dense layers")
        is_ours = plain_loss(loss) in LOSSES.values()
        self._loss = loss if is_ours else _on_rows(loss, first.result.shape, samples.y.shape)
        # Most frames are thinned out, so their numbers are put off, if nothing else goes into them.
        self._can_wait = is_ours and size <= _SMALL
        neurons = 10 if len(layers) <= 12 else 4  # in a layer of the picture
        self._replay = NetworkReplay(self._network(0, samples.names or None), neurons)
        self.count = len(samples.x)

    def _dense(self, found: list[Layer]) -> list[Dense]:
        """A plain stack says what it is. Any other model is taken to be what it was seen to do."""
        if network := read_network(self._model, None, None, None):
            return network.layers
        if not all(layer.kind == "dense" for layer in found):
            return []
        phis = [getattr(F, layer.activation or "identity", None) for layer in found]
        pairs = zip(found, phis, strict=True) if all(phis) else ()
        return [Dense(layer.path, layer.matrix, layer.bias, [phi]) for layer, phi in pairs]

    def _network(self, sample: int, names: list[str] | None = None) -> Network:
        x, y = self._samples.x[sample], self._samples.y[sample]
        network = read_network(self._twin, x, y, self._loss, names)
        if network is None:
            raise ValueError("not a dense net")
        return network

    def shoot(self, found: list[Layer]) -> Callable[[], Frame]:
        """A function that gives the numbers at the present weights."""
        layers = self._dense(found)
        if self._can_wait:
            return functools.cache(functools.partial(self._numbers, layers))
        numbers = self._numbers(layers)
        return lambda: numbers

    def _numbers(self, layers: list[Dense]) -> Frame:
        try:
            with measuring(self._twin, self._loss):
                for twin, layer in zip(self._layers, layers, strict=True):
                    _fill(twin, layer)
                networks = list(map(self._network, range(self.count)))
                weights = self._replay.weights(networks[0])
                samples = np.stack(list(map(self._replay.sample, networks)))
        except ValueError:  # a loss may refuse the outputs of a run that has diverged
            return {}
        return {"replayWeights": stored(weights), "replaySamples": stored(samples)}

    @functools.cached_property
    def html(self) -> str:
        """The replay's page. It is empty if there is no Graphviz to lay it out."""
        try:
            with measuring(self._twin, self._loss):
                return self._replay.html
        except ModuleNotFoundError:
            return ""


def _twin(layer: Dense) -> nn.Layer:
    (nout, nin), phi = layer.weight.shape, next(iter(layer.activations), None)
    twin = nn.Layer(nin, nout, phi, bias=layer.bias is not None, dtype=layer.weight.dtype)
    _fill(twin, layer)
    return twin


def _fill(twin: nn.Layer, layer: Dense) -> None:
    twin.weight = layer.weight
    if layer.bias is not None:
        twin.bias = layer.bias


def _on_rows(loss: Score, outputs: tuple[int, ...], targets: tuple[int, ...]) -> Score:
    """A user's loss, given one sample in the shapes that it gets in training."""

    def cost(output: Tensor, y: Tensor) -> Array:
        return loss(output.reshape(1, *outputs[1:]), y.reshape(1, *targets[1:]))

    cost.__name__ = activation_name(loss)
    return cost
