"""3DRefTransformer's base model without the spatial relation loss."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer(contrastive=False, relations=0)
