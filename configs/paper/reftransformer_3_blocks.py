"""The full 3DRefTransformer with three multimodal blocks."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer(multimodal_blocks=3)
