"""Reading a model, its data and a cost into the plain arrays that the equations take."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ... import nn
from ...autograd.modes import no_grad
from ...autograd.tensor import Tensor, TensorLike, as_tensor
from ...nn import functional as F
from ...nn.activations import FunctionModule
from ...nn.checks import check_width
from ...nn.functional.losses import check_probabilities
from . import formulas
from .equations import LayerPass, Pass, Problem, backpropagate
from .formulas import ACTIVATIONS, COSTS, Activation, Cost, Floats

CostLike: TypeAlias = str | Callable[..., Tensor]
Derivatives: TypeAlias = Mapping[Any, Callable[[Floats], Any]] | None

_PLAIN_SETTINGS = {"reduction": "mean", "ignore_index": None, "label_smoothing": 0}


def by_hand(
    model: nn.Module,
    x: TensorLike,
    y: TensorLike,
    cost: CostLike = "quadratic",
    *,
    derivatives: Derivatives = None,
) -> Pass:
    """z, a, δ, ∂C/∂W and ∂C/∂b of each layer, from BP1-BP4 in plain NumPy and float64.

    `model` is an `MLP`, a `Layer`, a `Neuron`, or a `Sequential` of layers and activations. `x` is
    one sample or a batch. `cost` is "quadratic", "binary_cross_entropy" or "cross_entropy", each
    summed over outputs and averaged over samples, or the loss that you train with.
    `derivatives` maps each activation of your own to its φ', a NumPy function of z.
    """
    result = backpropagate(read(model, x, y, cost, derivatives))
    if as_tensor(x).ndim > 1:
        return result
    layers = [LayerPass(z[0], a[0], delta[0], *rest) for z, a, delta, *rest in result.layers]
    return result._replace(layers=layers)


def read(
    model: nn.Module, x: TensorLike, y: TensorLike, cost: CostLike, derivatives: Derivatives
) -> Problem:
    """The problem that the arguments of `by_hand` describe."""
    layers, activations = zip(*stages(model), strict=True)
    weights = [np.atleast_2d(_floats(layer.weight)) for layer in layers]
    widths = [len(weight) for weight in weights]
    biases = [
        np.zeros(width) if layer.bias is None else _floats(layer.bias).reshape(width)
        for layer, width in zip(layers, widths, strict=True)
    ]
    batch = np.atleast_1d(_floats(x))
    check_width(as_tensor(batch), layers[0].nin, "the model")
    if batch.ndim > 2 or not batch.size:
        raise ValueError(
            f"x must be one sample, or have one in each row; its shape is {batch.shape}"
        )
    for k in range(1, len(layers)):
        if layers[k].nin != widths[k - 1]:
            raise ValueError(
                f"layer {k + 1} takes {layers[k].nin} inputs, but layer {k} has "
                f"{widths[k - 1]} neurons"
            )
    batch = np.atleast_2d(batch)
    known = [_activation(activation, derivatives or {}) for activation in activations]
    chosen = _cost(cost, known[-1], widths[-1])
    targets = _targets(_floats(y), (len(batch), widths[-1]), chosen)
    return Problem(weights, biases, known, batch, targets, chosen)


def _floats(data: TensorLike) -> Floats:
    return as_tensor(data, np.float64).numpy()


def _parts(model: Any) -> list[Any]:
    forward = getattr(type(model), "forward", None)
    if forward in (nn.MLP.forward, nn.Sequential.forward):
        inner = model.layers if isinstance(model, nn.MLP) else model
        return [part for item in inner for part in _parts(item)]
    is_idle = isinstance(model, nn.Dropout) and not model.training
    return [] if is_idle or isinstance(model, nn.Identity) else [model]


def stages(model: nn.Module) -> list[tuple[nn.Layer | nn.Neuron, Any]]:
    """Each dense layer of `model` with the activation that follows it."""
    if isinstance(model, nn.Neuron) and type(model).forward is nn.Neuron.forward:
        return [(model, model.activation)]
    found: list[tuple[nn.Layer | nn.Neuron, Any]] = []
    for part in _parts(model):
        is_activation = not isinstance(part, nn.Dropout) and not (
            isinstance(part, nn.Module) and part.parameters()
        )
        if getattr(type(part), "forward", None) is nn.Layer.forward:
            found.append((part, part.activation))
        elif is_activation and found and found[-1][1] in (None, "identity"):
            found[-1] = (found[-1][0], part)
        else:
            cure = "call model.eval()" if isinstance(part, nn.Dropout) else "use tn.gradcheck"
            raise TypeError(
                "BP1-BP4 describe dense layers with one activation each: an MLP, a Layer or a "
                f"Sequential of them. For a {type(part).__name__}, {cure}"
            )
    held = [id(p) for layer, _ in found for p in (layer.weight, layer.bias) if p is not None]
    if not held or len(set(held)) < len(held):
        raise ValueError("BP1-BP4 need layers that each have their own weights; use tn.gradcheck")
    return found


def _activation(given: Any, derivatives: Mapping[Any, Any]) -> Activation:
    if given in derivatives:
        function = F.activation_function(given)
        name = given if isinstance(given, str) else getattr(given, "__name__", repr(given))
        value = no_grad()(lambda z: _floats(function(Tensor(z))))
        return Activation(name, value, derivatives[given])
    function, settings = F.activation_function(given), {}
    if isinstance(given, FunctionModule) and type(given).forward is FunctionModule.forward:
        function, settings = type(given).function, given._keywords()
    for name, built_in in F.ACTIVATIONS.items():
        if function in (built_in, getattr(Tensor, name, None), getattr(np, name, None)):
            if name == "softmax" and settings.pop("dim", -1) not in (-1, 1):
                break
            return getattr(formulas, name)(**settings) if settings else ACTIVATIONS[name]
    raise ValueError(
        f"no derivative is written out for the activation {given!r}. Pass "
        "derivatives={activation: slope}, where slope(z) is its derivative in NumPy"
    )


def _cost(given: CostLike, last: Activation, outputs: int) -> Cost:
    if isinstance(given, str) and given in COSTS:
        return COSTS[given]
    if isinstance(given, FunctionModule) and type(given).forward is FunctionModule.forward:
        given = _plain_function(given)
    binary = COSTS["binary_cross_entropy"]._replace(weight=1 / outputs)
    if given is F.binary_cross_entropy and last.name != "sigmoid":
        raise ValueError(f"F.binary_cross_entropy needs sigmoid outputs, not {last.name}")
    losses: dict[Any, Cost] = {
        F.quadratic_cost: COSTS["quadratic"],
        F.mse_loss: COSTS["quadratic"]._replace(weight=2 / outputs),
        F.cross_entropy: COSTS["cross_entropy"]._replace(absorbs=None),
        F.binary_cross_entropy: binary,
        F.binary_cross_entropy_with_logits: binary._replace(absorbs=None),
    }
    if given not in losses:
        names = [*map(repr, COSTS), *(f"F.{loss.__name__}" for loss in losses)]
        raise ValueError(
            f"cost must be one of {', '.join(names)}, or the module of one. For another, use "
            "tn.gradcheck"
        )
    return losses[given]


def _plain_function(loss: FunctionModule) -> Callable[..., Tensor]:
    """The function that a loss module calls, if its settings leave the formula as it is."""
    for name, value in loss._keywords().items():
        if isinstance(value, Tensor) or value != _PLAIN_SETTINGS.get(name, value):
            raise ValueError(
                f"BP1 is written out for {type(loss).__name__}() with its default {name}. For "
                "another, use tn.gradcheck(model, x, y, loss=...)"
            )
    return type(loss).function


def _targets(y: Floats, shape: tuple[int, int], cost: Cost) -> Floats:
    """A row of targets per sample. Class labels become rows of zeros with a one."""
    samples, outputs = shape
    if cost.name == "cross_entropy":
        if outputs == 1:
            raise ValueError("cross_entropy needs an output per class; use binary_cross_entropy")
        if y.size == samples and y.shape in ((), (samples,), (samples, 1)):
            return _floats(F.one_hot(y.ravel(), outputs))
    if y.shape != shape and not (1 in shape and y.ndim < 2 and y.size == samples * outputs):
        raise ValueError(f"the outputs have shape {shape}, but the targets have shape {y.shape}")
    if cost.name != "quadratic":
        check_probabilities(as_tensor(y))
    return y.reshape(shape)
