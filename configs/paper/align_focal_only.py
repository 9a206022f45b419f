"""Table 6: of ASA's two terms, only the weighted focal one."""

from mcln_sparse.models.mcln.config import AsaConfig
from mcln_sparse.training.recipes import scanrefer

config = scanrefer(asa=AsaConfig(dice=False))
