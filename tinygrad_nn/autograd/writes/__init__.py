"""Writing to tensors: a write means what it means in NumPy, or raises.

No array is ever changed. A write is an op like any other, and its result becomes the tensor's new
value and node. So every graph keeps the values that it saw.
"""
