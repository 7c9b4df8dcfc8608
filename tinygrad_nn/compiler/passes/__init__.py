"""Rewrites of the list of statements, in the order fuse, split, tiling, memory."""
