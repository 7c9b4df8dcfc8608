"""Loops, branches and recomputation. `loops.py` is plain Python; the rest serves the transforms."""
