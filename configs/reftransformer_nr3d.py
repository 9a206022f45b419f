"""3DRefTransformer with PointNet++ on Nr3D."""

from mcln_sparse.models.reftransformer.model import RefTransformerConfig
from mcln_sparse.training.config import Config, DataConfig
from mcln_sparse.training.recipes import GROUPED_OPTIMISATION

config = Config(
    model=RefTransformerConfig(), data=DataConfig(dataset="nr3d"), optimisation=GROUPED_OPTIMISATION
)
