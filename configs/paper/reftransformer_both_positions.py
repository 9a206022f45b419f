"""3DRefTransformer's base model with absolute and relative positions."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer(contrastive=False, absolute_position=True, relative_position=True)
