"""Backpropagation by hand, to read, to check the engine against, and to grade your own with."""

from .equations import LayerPass, Pass
from .models import by_hand
from .verifying import Verification, verify

__all__ = ["LayerPass", "Pass", "Verification", "by_hand", "verify"]
