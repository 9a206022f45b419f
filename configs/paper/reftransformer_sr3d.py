"""The full 3DRefTransformer on Sr3D."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer("sr3d")
