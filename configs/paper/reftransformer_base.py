"""3DRefTransformer's base model: no contrastive loss and no position embedding."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer(contrastive=False)
