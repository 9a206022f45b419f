"""The built-in engine's CPU kernels."""
