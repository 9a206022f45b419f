"""MCLN on ScanRefer with a detector's boxes: the paper's full model."""

from mcln_sparse.training.recipes import scanrefer

config = scanrefer()
