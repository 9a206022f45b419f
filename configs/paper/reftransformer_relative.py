"""3DRefTransformer's base model with relative positions."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer(contrastive=False, relative_position=True)
