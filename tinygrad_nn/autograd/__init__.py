"""The engine. Read `op.py`, `ops/arithmetic.py`, `tensor.py`, `graph.py` and `backward.py`.

The rest can wait: `writes/` carries out `+=` and `t[i] = x`, `safety/` turns wrong results into
errors, and `fast/` only saves time.
"""
