"""Proof that gradients are right: by finite differences, and by backpropagation done by hand."""

from .gradients import gradcheck
from .report import GradientError, Report

__all__ = ["GradientError", "Report", "gradcheck"]
