"""The full 3DRefTransformer with four multimodal blocks."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer(multimodal_blocks=4)
