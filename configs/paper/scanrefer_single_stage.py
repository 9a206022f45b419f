"""MCLN on ScanRefer without a detector."""

from mcln_sparse.training.recipes import scanrefer

config = scanrefer(two_stage=False)
