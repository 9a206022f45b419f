"""Table 4, "Mul": the offset code multiplies the seed's feature."""

from mcln_sparse.models.mcln.config import RsaConfig
from mcln_sparse.training.recipes import scanrefer

config = scanrefer(rsa=RsaConfig(offset_code="multiply"))
