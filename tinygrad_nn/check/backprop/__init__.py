"""Backpropagation by hand, to read, to check the engine against, and to grade your own with."""

from .equations import LayerPass, Pass
from .grading import Grade, grade
from .models import by_hand
from .verifying import Verification, verify

__all__ = ["Grade", "LayerPass", "Pass", "Verification", "by_hand", "grade", "verify"]
