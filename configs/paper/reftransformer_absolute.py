"""3DRefTransformer's base model with absolute positions."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer(contrastive=False, absolute_position=True)
