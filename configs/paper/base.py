"""Table 5, base: no ASA, its fusion included, and no offset code."""

from mcln_sparse.models.mcln.config import AsaConfig, RsaConfig
from mcln_sparse.training.recipes import scanrefer

config = scanrefer(asa=AsaConfig(fusion=False, focal=False, dice=False), rsa=RsaConfig(offset_code="none"))
