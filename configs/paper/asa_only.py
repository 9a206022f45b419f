"""Table 5: ASA, but no offset code."""

from mcln_sparse.models.mcln.config import RsaConfig
from mcln_sparse.training.recipes import scanrefer

config = scanrefer(rsa=RsaConfig(offset_code="none"))
