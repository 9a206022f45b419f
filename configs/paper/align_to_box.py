"""Table 3, "Box": align to the superpoints centred inside the predicted box."""

from mcln_sparse.models.mcln.config import AsaConfig
from mcln_sparse.training.recipes import scanrefer

config = scanrefer(asa=AsaConfig(target="box"))
