"""CUDA kernels, which CuPy compiles when they are first used."""
