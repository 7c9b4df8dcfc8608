"""Neurons, layers and nets. Read `module.py` first, then `mlp.py`."""

from . import functional, init
from .mlp import MLP, Layer, Neuron
from .module import Module
from .parameter import Buffer, Parameter

__all__ = ["MLP", "Buffer", "Layer", "Module", "Neuron", "Parameter", "functional", "init"]
