"""The full 3DRefTransformer with the relation loss's weight as the paper prints it."""

from mcln_sparse.training.recipes import reftransformer

config = reftransformer(relations=3.3)
