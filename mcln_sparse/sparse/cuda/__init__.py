"""The built-in engine's Triton kernels."""
