"""3DRefTransformer with PointNet++ on Sr3D."""

from mcln_sparse.models.reftransformer.model import RefTransformerConfig
from mcln_sparse.training.config import Config, DataConfig
from mcln_sparse.training.recipes import GROUPED_OPTIMISATION

config = Config(
    model=RefTransformerConfig(), data=DataConfig(dataset="sr3d"), optimisation=GROUPED_OPTIMISATION
)
