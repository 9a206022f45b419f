"""MCLN on Sr3D, with true boxes and a classifier's classes."""

from mcln_sparse.training.recipes import referit3d

config = referit3d("sr3d")
