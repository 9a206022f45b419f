"""The full 3DRefTransformer on Nr3D."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer("nr3d")
