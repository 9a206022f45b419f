"""Table 10: both of ASA's terms, without their adaptive weights."""

from mcln_sparse.models.mcln.config import AsaConfig
from mcln_sparse.training.recipes import scanrefer

config = scanrefer(asa=AsaConfig(point_weights=False, mask_weights=False))
