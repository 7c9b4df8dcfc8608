"""A film of a training run. Read `film.py` first."""

from .film import Film

__all__ = ["Film"]
