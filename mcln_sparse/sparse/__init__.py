"""Sparse convolution: voxels, the engine contract, its two engines and the layers written against it."""
