"""Running a compiled program: its table of kernels, its threads, and its Python entry."""
