"""Triton kernels for CUDA. Only `checked` can be imported without Triton."""
