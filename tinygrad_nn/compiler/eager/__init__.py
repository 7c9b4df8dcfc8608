"""Kernels for eager code: one formula on large arrays, in as few passes as the compiler can make.

patterns.py  traces a formula on small stand-ins, and compiles loops that take any size
calls.py     fits those loops to real arrays, and runs them
products.py  multiplies matrices of middling size
fused.py     gives a formula of several ops one node, and one kernel each way
"""
