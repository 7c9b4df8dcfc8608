"""Optimizers, learning-rate schedules and gradient clipping."""

from .optimizer import Optimizer, ParamGroup
from .rules import SGD, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "ParamGroup", "RMSprop"]
